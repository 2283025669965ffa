#include "tools/cli/companion.h"

#include <poll.h>
#include <string.h>

enum {
    WAKE_SIGNAL = SIGURG, /* which is ignored by default, so catching it changes nothing else */
    WAKE_AGAIN_US = 100,  /* since a signal that comes just before a wait does not end it */
};

static void on_wake(int number)
{
    (void)number;
}

static void *run(void *context)
{
    struct companion *companion = context;
    companion->work(companion);
    return NULL;
}

bool companion_start(struct companion *companion, const struct client *main,
                     void (*work)(struct companion *companion), void *context, struct error *error)
{
    *companion = (struct companion){.work = work, .context = context};
    client_init(&companion->client, main->path);
    companion->client.interrupted = &companion->must_stop;
    sigaction(WAKE_SIGNAL, &(struct sigaction){.sa_handler = on_wake}, NULL);
    /* The user's signals must interrupt the main thread. */
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    sigdelset(&blocked, WAKE_SIGNAL);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    int failure = pthread_create(&companion->thread, NULL, run, companion);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    companion->is_running = failure == 0;
    if (failure)
        client_free(&companion->client);
    return failure == 0 || error_failed(error, "cannot start a thread: %s", strerror(failure));
}

void companion_stop(struct companion *companion)
{
    if (!companion->is_running)
        return;
    companion->must_stop = true;
    while (pthread_tryjoin_np(companion->thread, NULL) != 0) {
        pthread_kill(companion->thread, WAKE_SIGNAL);
        nanosleep(&(struct timespec){0, WAKE_AGAIN_US * 1000L}, NULL);
    }
    client_free(&companion->client);
    companion->is_running = false;
}

bool companion_pause(const struct companion *companion, int fd, int64_t pause_ms)
{
    if (!companion->must_stop)
        poll(&(struct pollfd){fd, POLLIN}, 1, (int)pause_ms);
    return !companion->must_stop;
}
