#include "node/runner/workers.h"

#include "gossip/base/vec.h"
#include "gossip/wire/link.h"
#include "node/io/fifo.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    USUAL_WORKERS = 16,
    MAX_WORKERS = 4096,
    STALL_MS = 100, /* with no work finished, after which there may be more than the usual */
    WORKER_STACK_BYTES = 1 << 20,
};

typedef FIFO(struct work) work_fifo;

struct workers {
    /* The loop's own. */
    VEC(pthread_t) threads;
    size_t outstanding;
    bool has_moved;   /* since the last step */
    int64_t stall_ms; /* when more threads are due, unless it moves */

    int event;
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    work_fifo waiting;
    work_fifo finished;
    bool ending;
};

/* NULL when it is time to end. */
static struct work *await_work(struct workers *workers)
{
    pthread_mutex_lock(&workers->mutex);
    while (!workers->waiting.first && !workers->ending)
        pthread_cond_wait(&workers->wake, &workers->mutex);
    struct work *work;
    fifo_pop(&workers->waiting, &work);
    pthread_mutex_unlock(&workers->mutex);
    return work;
}

static void *serve(void *context)
{
    struct workers *workers = context;
    clockid_t clock = 0;
    pthread_getcpuclockid(pthread_self(), &clock);
    for (struct work *work; (work = await_work(workers));) {
        work->clock = clock;
        work->run(work->context);
        pthread_mutex_lock(&workers->mutex);
        fifo_push(&workers->finished, work);
        pthread_mutex_unlock(&workers->mutex);
        eventfd_write(workers->event, 1);
    }
    return NULL;
}

/* Returns an errno, or 0. */
static int add_thread(struct workers *workers)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WORKER_STACK_BYTES);
    pthread_t thread;
    int failure = pthread_create(&thread, &attributes, serve, workers);
    pthread_attr_destroy(&attributes);
    if (failure == 0)
        vec_push(&workers->threads, thread);
    return failure;
}

struct workers *workers_create(struct error *error)
{
    struct workers *workers = alloc_one(struct workers);
    pthread_mutex_init(&workers->mutex, NULL);
    pthread_cond_init(&workers->wake, NULL);
    workers->event = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    int failure = workers->event < 0 ? errno : add_thread(workers);
    if (failure == 0)
        return workers;
    error_failed(error, "cannot start a thread: %s", strerror(failure));
    workers_destroy(workers);
    return NULL;
}

void workers_destroy(struct workers *workers)
{
    if (!workers || workers_are_busy(workers))
        return;
    pthread_mutex_lock(&workers->mutex);
    workers->ending = true;
    pthread_mutex_unlock(&workers->mutex);
    pthread_cond_broadcast(&workers->wake);
    vec_each (thread, &workers->threads)
        pthread_join(*thread, NULL);
    vec_free(&workers->threads);
    if (workers->event >= 0)
        close(workers->event);
    pthread_cond_destroy(&workers->wake);
    pthread_mutex_destroy(&workers->mutex);
    free(workers);
}

bool workers_are_busy(const struct workers *workers)
{
    return workers->outstanding > 0;
}

int workers_fd(const struct workers *workers)
{
    return workers->event;
}

void workers_submit(struct workers *workers, struct work *work)
{
    pthread_mutex_lock(&workers->mutex);
    fifo_push(&workers->waiting, work);
    pthread_mutex_unlock(&workers->mutex);
    pthread_cond_signal(&workers->wake);
    if (++workers->outstanding > workers->threads.count && workers->threads.count < USUAL_WORKERS)
        add_thread(workers);
}

void workers_collect(struct workers *workers)
{
    eventfd_t count;
    eventfd_read(workers->event, &count);
    pthread_mutex_lock(&workers->mutex);
    work_fifo finished = workers->finished;
    workers->finished = (work_fifo){0};
    pthread_mutex_unlock(&workers->mutex);
    for (struct work *work; fifo_pop(&finished, &work);) {
        workers->outstanding--;
        workers->has_moved = true;
        work->done(work->context);
    }
}

int64_t workers_step(struct workers *workers, int64_t now_ms)
{
    size_t wanted = MIN(MIN(workers->outstanding, 2 * workers->threads.count), MAX_WORKERS);
    if (workers->threads.count >= wanted) {
        workers->has_moved = true;
        return NEVER;
    }
    if (!workers->has_moved && now_ms < workers->stall_ms)
        return workers->stall_ms;
    while (!workers->has_moved && workers->threads.count < wanted && add_thread(workers) == 0)
        continue;
    workers->has_moved = false;
    workers->stall_ms = now_ms + STALL_MS;
    return workers->stall_ms;
}

int64_t work_progress(const struct work *work)
{
    clockid_t clock = work->clock;
    struct timespec used = {0};
    if (clock)
        clock_gettime(clock, &used);
    return (int64_t)used.tv_sec * 1000000000 + used.tv_nsec;
}
