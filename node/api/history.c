#include "node/api/history.h"

#include "node/api/call.h"
#include "node/io/store.h"

enum {
    PAGE_BYTES = 256 << 10
};

/* Which attempt speaks for a task: the one of the highest standing. */
enum standing {
    STANDING_NONE,
    STANDING_SUPERSEDED,
    STANDING_ORDINARY, /* the latest of these */
    STANDING_DECISIVE, /* a running one, or a failure of a task that has failed */
    STANDING_SUCCESS,  /* the earliest of these */
};

struct task {
    uint32_t index;
    enum job_state state;
    enum standing standing;
    uint32_t number;
    struct locator locator;
    uint64_t started_us;

    bool has_result; /* and so the rest */
    enum ending ending;
    int32_t exit_code;
    uint32_t signal;
    uint64_t stamp_us;
    uint64_t elapsed_us;
    uint64_t cpu_us;
    uint64_t peak_memory_kib;
    const char *node_name;
    const char *detail;
};

struct history {
    job_id job;
    VEC(struct task) tasks;
    struct map texts; /* one copy of each node's name and each detail */
    bool one_round;
    struct round_id round;
    bool needs_records;

    struct store *store;
    struct record_id last_read;
    bool loading;
    bool failed;
    void (*done)(void *context); /* NULL once it has been destroyed while loading */
    void *context;
};

static bool wants_round(const struct history *history, struct round_id round)
{
    return !history->one_round || round_id_compare(round, history->round) == 0;
}

static void add_task(struct history *history, const struct job *job, uint32_t index)
{
    struct task task = {.index = index, .state = job_task_state(job, index)};
    size_t count;
    const struct run *runs = job_task_runs(job, index, &count);
    for (size_t i = 0; i < count; i++) {
        const struct run *run = &runs[i];
        /* Of two live runs the older goes on, so it stays once it has been chosen. */
        if (!run->holder || !wants_round(history, run->round) || task.standing == STANDING_DECISIVE)
            continue;
        task.standing = run_is_live(run) && !run->evicted ? STANDING_DECISIVE : STANDING_ORDINARY;
        task.number = run->number;
        task.locator = (struct locator){run->round, run->holder};
        task.started_us = run->granted_us;
    }
    vec_push(&history->tasks, task);
}

struct history *history_create(const struct job *job, uint32_t from, size_t most,
                               const struct round_id *only_round)
{
    struct history *history = alloc_one(struct history);
    history->job = job->id;
    history->one_round = only_round;
    if (only_round)
        history->round = *only_round;
    const struct range *ranges = ranges_items(&job->spec->tasks);
    for (uint32_t i = 0; i < job->spec->tasks.count && history->tasks.count < most; i++)
        for (uint64_t index = MAX(ranges[i].first, from);
             index <= ranges[i].last && history->tasks.count < most; index++)
            add_task(history, job, (uint32_t)index);
    vec_each (task, &history->tasks) {
        for (size_t i = 0; i < job->rounds.count && !history->needs_records; i++)
            history->needs_records = wants_round(history, job->rounds.items[i].id) &&
                                     ranges_has(&job->rounds.items[i].ended, task->index);
    }
    return history;
}

void history_destroy(struct history *history)
{
    if (!history)
        return;
    vec_free(&history->tasks);
    map_free_values(&history->texts);
    history->done = NULL;
    if (!history->loading)
        free(history);
}

/* The position of the first task at or after the index. */
static size_t first_from(const struct history *history, uint32_t index)
{
    size_t low = 0;
    for (size_t high = history->tasks.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (history->tasks.items[middle].index < index)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const char *intern(struct history *history, const char *text)
{
    if (!text || !*text)
        return NULL;
    struct key key = key_of_bytes(slice_of_string(text));
    if (!map_get(&history->texts, key))
        map_put(&history->texts, key, alloc_string(text));
    return map_get(&history->texts, key);
}

static enum standing standing_of(const struct task *task, const struct attempt_end *end)
{
    if (attempt_succeeded(end))
        return STANDING_SUCCESS;
    if (task->state == STATE_FAILED && attempt_failed(end))
        return STANDING_DECISIVE;
    return end->ending == ENDING_SUPERSEDED ? STANDING_SUPERSEDED : STANDING_ORDINARY;
}

static void offer_result(struct history *history, struct task *task, const struct record *record,
                         const struct result_entry *result)
{
    const struct attempt_end *end = &result->end;
    enum standing standing = standing_of(task, end);
    /* The task was still running when its state was copied, and must be shown so throughout. */
    if (task->state == STATE_RUNNING && task->standing == STANDING_DECISIVE)
        return;
    bool better = standing > task->standing;
    if (standing == task->standing)
        better = standing == STANDING_SUCCESS
                     ? record->time_us < task->stamp_us
                     : round_id_compare(result->attempts.round, task->locator.round) > 0;
    if (!better)
        return;
    *task = (struct task){.index = task->index,
                          .state = task->state,
                          .standing = standing,
                          .number = result->number,
                          .locator = {result->attempts.round, record->author},
                          .started_us = end->started_us,
                          .has_result = true,
                          .ending = end->ending,
                          .exit_code = end->exit_code,
                          .signal = end->signal,
                          .stamp_us = record->time_us,
                          .elapsed_us = end->elapsed_us,
                          .cpu_us = end->cpu_us,
                          .peak_memory_kib = end->peak_memory_kib,
                          .node_name = intern(history, result->node_name),
                          .detail = intern(history, end->detail)};
}

static void apply_record(struct history *history, const struct record *record)
{
    struct entry *entry =
        record->kind == ENTRY_RESULT ? entry_decode(record->kind, record->body) : NULL;
    if (entry && entry->result.end.ending != ENDING_UNSTARTED &&
        wants_round(history, entry->result.attempts.round)) {
        const struct ranges *indexes = &entry->result.attempts.tasks;
        for (uint32_t i = 0; i < indexes->count; i++) {
            struct range range = ranges_items(indexes)[i];
            for (size_t at = first_from(history, range.first);
                 at < history->tasks.count && history->tasks.items[at].index <= range.last; at++)
                offer_result(history, &history->tasks.items[at], record, &entry->result);
        }
    }
    entry_destroy(entry);
}

static void take_page(void *context, const struct disk_page *page)
{
    struct history *history = context;
    if (!history->done) {
        free(history);
        return;
    }
    struct record_id before = history->last_read;
    for (struct reader in = {buf_slice(&page->records)}; reader_more(&in);) {
        struct record record;
        if (!record_parse(read_bytes(&in), &record))
            continue;
        history->last_read = record.id;
        apply_record(history, &record);
    }
    bool stuck = !page->complete && record_id_equal(before, history->last_read);
    history->failed = page->failed || stuck;
    history->loading = !page->complete && !history->failed;
    if (history->loading)
        store_read_subject(history->store, history->job, history->last_read, PAGE_BYTES, take_page,
                           history);
    else
        history->done(history->context);
}

void history_load(struct history *history, struct store *store, void (*done)(void *context),
                  void *context)
{
    history->store = store;
    history->done = done;
    history->context = context;
    history->loading = true;
    store_read_subject(store, history->job, history->last_read, PAGE_BYTES, take_page, history);
}

bool history_needs_records(const struct history *history)
{
    return history->needs_records;
}

bool history_is_loading(const struct history *history)
{
    return history->loading;
}

bool history_load_failed(const struct history *history)
{
    return history->failed;
}

size_t history_count(const struct history *history)
{
    return history->tasks.count;
}

size_t history_find(const struct history *history, job_id job, uint32_t index)
{
    size_t at = first_from(history, index);
    bool found = record_id_equal(job, history->job) && at < history->tasks.count &&
                 history->tasks.items[at].index == index;
    return found ? at : history->tasks.count;
}

uint32_t history_index_at(const struct history *history, size_t position)
{
    return history->tasks.items[position].index;
}

static void describe_result(json_t *object, const struct task *task)
{
    field_set_time(object, "end",
                   task->started_us ? task->started_us + task->elapsed_us : task->stamp_us);
    field_set(object, "elapsed", field_of_real((double)task->elapsed_us / 1e6));
    field_set_text(object, "ending", ending_name(task->ending));
    if (task->signal)
        field_set_integer(object, "signal", task->signal);
    if (task->detail)
        field_set_text(object, "detail", task->detail);
    field_set(object, "cpu_time", field_of_real((double)task->cpu_us / 1e6));
    field_set(object, "peak_memory", field_of_real((double)task->peak_memory_kib / 1024));
}

json_t *history_describe(const struct history *history, size_t position, const struct core *core)
{
    const struct task *task = &history->tasks.items[position];
    json_t *object = json_object();
    field_set_integer(object, "index", task->index);
    field_set_text(object, "state", job_state_name(task->state));
    field_set(object, "node",
              task->node_name || !task->locator.holder ? field_of_text(task->node_name)
                                                       : describe_node(core, task->locator.holder));
    field_set_integer(object, "attempt", task->number);
    bool has_code = task->has_result && task->exit_code >= 0;
    field_set(object, "exit_code", has_code ? json_integer(task->exit_code) : json_null());
    if (!task->locator.holder)
        return object;
    field_set_time(object, "start", task->started_us);
    if (task->has_result)
        describe_result(object, task);
    field_set(object, "locator", locator_to_json(task->locator));
    return object;
}
