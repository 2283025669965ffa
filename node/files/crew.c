#include "node/files/crew.h"

#include "gossip/base/vec.h"
#include "node/io/fifo.h"

#include <pthread.h>
#include <signal.h>

struct crew {
    uv_async_t *wake;
    size_t most_threads;
    VEC(pthread_t) threads;

    pthread_mutex_t mutex; /* for the rest */
    pthread_cond_t stirred;
    FIFO(struct chore) waiting;
    size_t unfinished;
    VEC(struct chore *) in_hand;
    bool closing;
};

/* With the mutex held, before and after. False if none waits. */
static bool do_first(struct crew *crew)
{
    struct chore *chore;
    if (!fifo_pop(&crew->waiting, &chore))
        return false;
    vec_push(&crew->in_hand, chore);
    pthread_mutex_unlock(&crew->mutex);
    chore->work(chore->context);
    pthread_mutex_lock(&crew->mutex);
    for (size_t i = crew->in_hand.count; i-- > 0;)
        if (crew->in_hand.items[i] == chore)
            vec_remove(&crew->in_hand, i);
    crew->unfinished--;
    chore->busy = false;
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

struct crew *crew_create(size_t most_threads, uv_async_t *wake)
{
    struct crew *crew = alloc_one(struct crew);
    crew->wake = wake;
    crew->most_threads = most_threads;
    pthread_mutex_init(&crew->mutex, NULL);
    pthread_cond_init(&crew->stirred, NULL);
    return crew;
}

void crew_destroy(struct crew *crew)
{
    pthread_mutex_lock(&crew->mutex);
    crew->closing = true;
    vec_each (chore, &crew->in_hand)
        (*chore)->cancelled = true;
    pthread_cond_broadcast(&crew->stirred);
    pthread_mutex_unlock(&crew->mutex);
    vec_each (thread, &crew->threads)
        pthread_join(*thread, NULL);
    pthread_cond_destroy(&crew->stirred);
    pthread_mutex_destroy(&crew->mutex);
    vec_free(&crew->threads);
    vec_free(&crew->in_hand);
    free(crew);
}

void crew_give(struct crew *crew, struct chore *chore, void (*work)(void *context), void *context)
{
    *chore = (struct chore){.busy = true, .work = work, .context = context};
    pthread_mutex_lock(&crew->mutex);
    fifo_push(&crew->waiting, chore);
    if (++crew->unfinished > crew->threads.count && crew->threads.count < crew->most_threads)
        add_thread(crew);
    /* If no thread can be had, a late loop is better than work that is never done. */
    if (crew->threads.count == 0)
        do_first(crew);
    pthread_cond_signal(&crew->stirred);
    pthread_mutex_unlock(&crew->mutex);
}
