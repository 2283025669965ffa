#include "node/runner/workers.h"

#include "node/io/fifo.h"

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

typedef FIFO(struct work) work_fifo;

struct workers {
    /* The loop's own. */
    pthread_t threads[MAX_WORKERS];
    size_t thread_count;
    size_t outstanding;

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
    for (struct work *work; (work = await_work(workers));) {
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
    assert(workers->outstanding == 0);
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
    fifo_push(&workers->waiting, work);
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
    work_fifo finished = workers->finished;
    workers->finished = (work_fifo){0};
    pthread_mutex_unlock(&workers->mutex);
    for (struct work *work; fifo_pop(&finished, &work);) {
        workers->outstanding--;
        work->done(work->context);
    }
}
