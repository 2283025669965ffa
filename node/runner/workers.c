#include "node/runner/workers.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    MAX_WORKERS = 16,
    WORKER_STACK_BYTES = 1 << 20,
};

struct queue {
    struct work *first;
    struct work *last;
};

struct workers {
    /* The loop's own. */
    pthread_t threads[MAX_WORKERS];
    size_t thread_count;
    size_t outstanding;

    int event;
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    struct queue waiting;
    struct queue finished;
    bool ending;
};

static void queue_push(struct queue *queue, struct work *work)
{
    work->next = NULL;
    if (queue->first)
        queue->last->next = work;
    else
        queue->first = work;
    queue->last = work;
}

/* NULL when it is time to end. */
static struct work *await_work(struct workers *workers)
{
    pthread_mutex_lock(&workers->mutex);
    while (!workers->waiting.first && !workers->ending)
        pthread_cond_wait(&workers->wake, &workers->mutex);
    struct work *work = workers->waiting.first;
    if (work)
        workers->waiting.first = work->next;
    pthread_mutex_unlock(&workers->mutex);
    return work;
}

static void *serve(void *context)
{
    struct workers *workers = context;
    for (struct work *work; (work = await_work(workers));) {
        work->run(work->context);
        pthread_mutex_lock(&workers->mutex);
        queue_push(&workers->finished, work);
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
    int failure =
        pthread_create(&workers->threads[workers->thread_count], &attributes, serve, workers);
    pthread_attr_destroy(&attributes);
    workers->thread_count += failure == 0;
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
    if (!workers)
        return;
    assert(!workers_busy(workers));
    pthread_mutex_lock(&workers->mutex);
    workers->ending = true;
    pthread_mutex_unlock(&workers->mutex);
    pthread_cond_broadcast(&workers->wake);
    for (size_t i = 0; i < workers->thread_count; i++)
        pthread_join(workers->threads[i], NULL);
    if (workers->event >= 0)
        close(workers->event);
    pthread_cond_destroy(&workers->wake);
    pthread_mutex_destroy(&workers->mutex);
    free(workers);
}

int workers_fd(const struct workers *workers)
{
    return workers->event;
}

void workers_submit(struct workers *workers, struct work *work)
{
    pthread_mutex_lock(&workers->mutex);
    queue_push(&workers->waiting, work);
    pthread_mutex_unlock(&workers->mutex);
    pthread_cond_signal(&workers->wake);
    if (++workers->outstanding > workers->thread_count && workers->thread_count < MAX_WORKERS)
        add_thread(workers);
}

void workers_collect(struct workers *workers)
{
    eventfd_t count;
    eventfd_read(workers->event, &count);
    pthread_mutex_lock(&workers->mutex);
    struct work *next = workers->finished.first;
    workers->finished.first = NULL;
    pthread_mutex_unlock(&workers->mutex);
    while (next) {
        struct work *work = next;
        next = work->next;
        workers->outstanding--;
        work->done(work->context);
    }
}

bool workers_busy(const struct workers *workers)
{
    return workers->outstanding > 0;
}
