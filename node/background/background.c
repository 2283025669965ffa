#include "node/background/background.h"

#include "gossip/base/map.h"
#include "node/io/clock.h"

#include <sys/eventfd.h>

enum {
    THREADS_PER_PATH = 16,
    DATA_DIR_THREADS = 4,
    THREADS_PER_CALL_KIND = 4,
    MAX_CALLS_PER_KIND = 4096,
};

struct background {
    struct background_listener listener;
    struct core *core;
    struct thread_pool *threads;
    struct map calls; /* by address */
    uv_poll_t poll;   /* on the pool's eventfd, to which background_wake() writes too */
    uv_timer_t timer;
    int references; /* from its open handles, and from its owner */
    bool is_woken;
    bool is_stepping;
    int64_t now_ms;   /* when the step began */
    int64_t delay_ms; /* until the next step; NEVER if nobody has asked for one */
};

struct background_call {
    struct work work;
    struct background *background;
    const struct background_call_kind *kind;
    void *data;
};

static void call_destroy(struct background_call *call)
{
    call->kind->destroy(call->data);
    free(call);
}

void background_wake(struct background *background)
{
    if (!background->is_woken)
        eventfd_write(thread_pool_fd(background->threads), 1);
    background->is_woken = true;
}

void background_wake_within(struct background *background, int64_t delay_ms)
{
    assert(background->is_stepping);
    background->delay_ms = MIN(background->delay_ms, delay_ms);
}

int64_t background_now_ms(const struct background *background)
{
    return background->is_stepping ? background->now_ms : clock_now_ms();
}

/* The timer only asks for a step, so that after a stall the sockets are read first. */
static void on_timer(uv_timer_t *timer)
{
    background_wake(timer->data);
}

static void on_woken(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    struct background *background = poll->data;
    thread_pool_collect(background->threads);
    background->is_woken = false;
    if (!background->core)
        return;
    background->now_ms = clock_now_ms();
    background->delay_ms = NEVER;
    background->is_stepping = true;
    background->listener.step(background->listener.context);
    background->is_stepping = false;
    if (background->delay_ms != NEVER)
        uv_timer_start(&background->timer, on_timer, (uint64_t)background->delay_ms, 0);
}

struct background *background_create(uv_loop_t *loop, struct background_listener listener,
                                     struct error *error)
{
    struct thread_pool *threads = thread_pool_create(MAX_POOL_THREADS, error);
    if (!threads)
        return NULL;
    struct background *background = alloc_one(struct background);
    *background = (struct background){listener, .threads = threads, .references = 3};
    uv_poll_init(loop, &background->poll, thread_pool_fd(threads));
    uv_timer_init(loop, &background->timer);
    background->poll.data = background->timer.data = background;
    uv_poll_start(&background->poll, UV_READABLE, on_woken);
    return background;
}

void background_start(struct background *background, struct core *core)
{
    background->core = core;
    background_wake(background);
}

static void on_closed(uv_handle_t *handle)
{
    struct background *background = handle->data;
    if (--background->references == 0)
        free(background);
}

bool background_destroy(struct background *background)
{
    if (!background)
        return true;
    background->is_woken = true; /* so that later wakes leave the closed eventfd alone */
    uv_close((uv_handle_t *)&background->poll, on_closed);
    uv_close((uv_handle_t *)&background->timer, on_closed);
    if (!thread_pool_destroy(background->threads))
        return false;
    map_each (entry, &background->calls)
        call_destroy(entry->value);
    map_free(&background->calls);
    background->references--;
    return true;
}

/* The cluster. */

const struct core *background_core(const struct background *background)
{
    return background->core;
}

void background_wake_core(struct background *background)
{
    background->listener.wake_core(background->listener.context);
}

struct core *background_core_for_event(struct background *background)
{
    /* Outside a step, the caller may be one of the core's own effects. */
    assert(background->is_stepping);
    background_wake_core(background);
    return background->core;
}

const struct job *background_job(const struct background *background, job_id id)
{
    return background->core ? core_job(background->core, id) : NULL;
}

node_id background_self(const struct background *background)
{
    return swim_self(core_members(background->core))->identity->id;
}

bool background_is_up(const struct background *background, node_id id)
{
    return id == background_self(background) ||
           member_is_up(swim_find(core_members(background->core), id));
}

const char *background_name_of(const struct background *background, node_id id)
{
    const struct member *member = swim_find(core_members(background->core), id);
    return member ? member->identity->name : "a machine that is gone";
}

/* Threads. A lane is named after an absolute path, or else it is one of the agent's own. */

struct thread_pool *background_threads(const struct background *background)
{
    return background->threads;
}

static void run_in_lane(struct background *background, const char *lane, size_t width,
                        struct work *work, void (*run)(void *context), void *context)
{
    assert(!work->busy);
    *work = (struct work){run, .context = context};
    thread_pool_submit_in_lane(background->threads, lane, width, work);
}

void background_run_at(struct background *background, const char *path, struct work *work,
                       void (*run)(void *context), void *context)
{
    run_in_lane(background, path, THREADS_PER_PATH, work, run, context);
}

void background_run(struct background *background, struct work *work, void (*run)(void *context),
                    void *context)
{
    run_in_lane(background, "data directory", DATA_DIR_THREADS, work, run, context);
}

void background_run_waiting(struct background *background, struct work *work,
                            void (*run)(void *context), void *context)
{
    run_in_lane(background, "sockets", SIZE_MAX, work, run, context);
}

static void run_call(void *context)
{
    const struct background_call *call = context;
    if (!call->work.cancelled)
        call->kind->run(call->data);
}

static void finish_call(void *context)
{
    struct background_call *call = context;
    map_remove(&call->background->calls, key_of((uintptr_t)call));
    if (!call->work.cancelled)
        call->kind->done(call->data);
    call_destroy(call);
}

struct background_call *background_call_start(struct background *background,
                                              const struct background_call_kind *kind, void *data)
{
    if (thread_pool_lane_length(background->threads, kind->lane) >= MAX_CALLS_PER_KIND) {
        kind->destroy(data);
        return NULL;
    }
    struct background_call *call = alloc_one(struct background_call);
    *call = (struct background_call){{run_call, finish_call, call}, background, kind, data};
    map_put(&background->calls, key_of((uintptr_t)call), call);
    thread_pool_submit_in_lane(background->threads, kind->lane, THREADS_PER_CALL_KIND, &call->work);
    return call;
}

void background_call_abandon(struct background_call *call)
{
    if (call)
        call->work.cancelled = true;
}

int64_t background_silence_ms(const struct background *background, const char *path)
{
    return thread_pool_silence_ms(background->threads, path);
}

void background_describe_hang(const struct background *background, const char *path,
                              struct error *error)
{
    error_failed(error, "%.150s does not answer on %s: check its file server", path,
                 background_name_of(background, background_self(background)));
}

bool background_path_hangs(const struct background *background, const char *path,
                           struct error *error)
{
    bool hangs = background_silence_ms(background, path) >= PATH_HUNG_MS;
    if (hangs)
        background_describe_hang(background, path, error);
    return hangs;
}

string_vec background_hung_paths(const struct background *background)
{
    string_vec lanes = thread_pool_silent_lanes(background->threads, PATH_HUNG_MS);
    string_vec sentences = {0};
    vec_each (lane, &lanes) {
        if (**lane != '/')
            continue;
        struct error hang;
        background_describe_hang(background, *lane, &hang);
        vec_push(&sentences, alloc_string(hang.text));
    }
    string_vec_free(&lanes);
    return sentences;
}
