/* A thread with its own connection to the agent, for what must go on while the main thread is
 * blocked in writing its output. */
#pragma once

#include "tools/cli/client.h"

#include <pthread.h>

/* Zero is one that does not run. */
struct companion {
    struct client client;
    void (*work)(struct companion *companion);
    void *context;
    volatile sig_atomic_t must_stop; /* it also ends the client's requests */
    bool is_running;
    pthread_t thread;
};

/* It talks to the agent of `main`, which has connected. */
bool companion_start(struct companion *companion, const struct client *main,
                     void (*work)(struct companion *companion), void *context, struct error *error);
/* Interrupts its waits until it has returned. */
void companion_stop(struct companion *companion);
/* For the work. Sleeps, but not past input on `fd`, which may be -1. False if it must stop. */
bool companion_pause(const struct companion *companion, int fd, int64_t pause_ms);
