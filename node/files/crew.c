#include "node/files/crew.h"

#include "gossip/base/map.h"
#include "node/io/clock.h"
#include "node/io/fifo.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

enum {
    MAX_THREADS = 2048,
    GIVE_UP_MS = 1000, /* on a silent chore, at the end */
    END_POLL_US = 1000,
};

struct lane {
    char *path;
    size_t admitted; /* chores that are ready or in hand */
    FIFO(struct chore) waiting;
    VEC(struct chore *) in_hand;
};

struct crew {
    uv_async_t *wake;
    size_t lane_threads;
    VEC(pthread_t) threads;
    pthread_mutex_t mutex; /* for the rest */
    pthread_cond_t stirred;
    struct map lanes; /* by path */
    FIFO(struct chore) ready;
    size_t admitted;
    bool closing;
};

static _Thread_local struct chore *own_chore;

void chore_pulse(void)
{
    if (own_chore)
        own_chore->pulse_ms = clock_now_ms();
}

static struct key key_of_path(const char *path)
{
    return key_of_bytes(slice_of_string(path));
}

static void lane_destroy(struct lane *lane)
{
    vec_free(&lane->in_hand);
    free(lane->path);
    free(lane);
}

/* Its place goes to the next chore of its lane. */
static void retire(struct crew *crew, struct chore *chore)
{
    struct lane *lane = chore->lane;
    for (size_t i = lane->in_hand.count; i-- > 0;)
        if (lane->in_hand.items[i] == chore)
            vec_remove(&lane->in_hand, i);
    struct chore *next;
    if (fifo_pop(&lane->waiting, &next)) {
        fifo_push(&crew->ready, next);
        return;
    }
    crew->admitted--;
    if (--lane->admitted == 0)
        lane_destroy(map_remove(&crew->lanes, key_of_path(lane->path)));
}

/* With the mutex held, before and after. False if none is ready. */
static bool do_first(struct crew *crew)
{
    struct chore *chore;
    if (!fifo_pop(&crew->ready, &chore))
        return false;
    vec_push(&chore->lane->in_hand, chore);
    own_chore = chore;
    chore_pulse();
    pthread_mutex_unlock(&crew->mutex);
    chore->work(chore->context);
    pthread_mutex_lock(&crew->mutex);
    own_chore = NULL;
    retire(crew, chore);
    chore->busy = false;
    if (!crew->closing)
        uv_async_send(crew->wake);
    return true;
}

static void *serve(void *context)
{
    struct crew *crew = context;
    pthread_mutex_lock(&crew->mutex);
    while (!crew->closing)
        if (!do_first(crew))
            pthread_cond_wait(&crew->stirred, &crew->mutex);
    pthread_mutex_unlock(&crew->mutex);
    return NULL;
}

static void add_thread(struct crew *crew)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    if (pthread_create(&thread, NULL, serve, crew) == 0)
        vec_push(&crew->threads, thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

struct crew *crew_create(size_t lane_threads, uv_async_t *wake)
{
    struct crew *crew = alloc_one(struct crew);
    crew->wake = wake;
    crew->lane_threads = lane_threads;
    pthread_mutex_init(&crew->mutex, NULL);
    pthread_cond_init(&crew->stirred, NULL);
    return crew;
}

/* With the mutex held. Takes NULL. */
static int64_t silence_of(const struct lane *lane)
{
    if (!lane || lane->in_hand.count == 0)
        return 0;
    int64_t latest_ms = 0;
    vec_each (chore, &lane->in_hand)
        latest_ms = MAX(latest_ms, (*chore)->pulse_ms);
    return clock_now_ms() - latest_ms;
}

size_t crew_load(struct crew *crew)
{
    pthread_mutex_lock(&crew->mutex);
    size_t load = crew->admitted;
    pthread_mutex_unlock(&crew->mutex);
    return load;
}

int64_t crew_silence_ms(struct crew *crew, const char *path)
{
    pthread_mutex_lock(&crew->mutex);
    int64_t silence_ms = silence_of(map_get(&crew->lanes, key_of_path(path)));
    pthread_mutex_unlock(&crew->mutex);
    return silence_ms;
}

string_vec crew_silent_paths(struct crew *crew, int64_t least_ms)
{
    string_vec paths = {0};
    pthread_mutex_lock(&crew->mutex);
    map_each (entry, &crew->lanes) {
        const struct lane *lane = entry->value;
        if (silence_of(lane) >= least_ms)
            vec_push(&paths, alloc_string(lane->path));
    }
    pthread_mutex_unlock(&crew->mutex);
    return paths;
}

/* Returns whether some chore is still worth waiting for. */
static bool cancel_chores(struct crew *crew, bool *some_hang)
{
    bool some_work = *some_hang = false;
    pthread_mutex_lock(&crew->mutex);
    crew->closing = true;
    map_each (entry, &crew->lanes) {
        const struct lane *lane = entry->value;
        vec_each (chore, &lane->in_hand) {
            (*chore)->cancelled = true;
            *(silence_of(lane) < GIVE_UP_MS ? &some_work : some_hang) = true;
        }
    }
    pthread_cond_broadcast(&crew->stirred);
    pthread_mutex_unlock(&crew->mutex);
    return some_work;
}

bool crew_destroy(struct crew *crew)
{
    bool some_hang;
    while (cancel_chores(crew, &some_hang))
        usleep(END_POLL_US);
    if (some_hang)
        return false;
    vec_each (thread, &crew->threads)
        pthread_join(*thread, NULL);
    pthread_cond_destroy(&crew->stirred);
    pthread_mutex_destroy(&crew->mutex);
    map_each (entry, &crew->lanes)
        lane_destroy(entry->value);
    map_free(&crew->lanes);
    vec_free(&crew->threads);
    free(crew);
    return true;
}

static void admit(struct crew *crew, struct chore *chore)
{
    chore->lane->admitted++;
    fifo_push(&crew->ready, chore);
    if (++crew->admitted > crew->threads.count && crew->threads.count < MAX_THREADS)
        add_thread(crew);
    /* If no thread can be had, a late loop is better than work that is never done. */
    if (crew->threads.count == 0)
        do_first(crew);
    pthread_cond_signal(&crew->stirred);
}

void crew_give_at(struct crew *crew, const char *path, struct chore *chore,
                  void (*work)(void *context), void *context)
{
    pthread_mutex_lock(&crew->mutex);
    struct lane *lane = map_get(&crew->lanes, key_of_path(path));
    if (!lane) {
        lane = alloc_one(struct lane);
        lane->path = alloc_string(path);
        map_put(&crew->lanes, key_of_path(path), lane);
    }
    *chore = (struct chore){.busy = true, .work = work, .context = context, .lane = lane};
    if (lane->admitted < crew->lane_threads)
        admit(crew, chore);
    else
        fifo_push(&lane->waiting, chore);
    pthread_mutex_unlock(&crew->mutex);
}

void crew_give(struct crew *crew, struct chore *chore, void (*work)(void *context), void *context)
{
    crew_give_at(crew, "", chore, work, context);
}
