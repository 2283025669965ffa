/* Threads for what may block. A chore has no callback: its owner is woken, and looks. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <uv.h>

/* Zero is an idle chore. While it is busy, what its context holds is the thread's. */
struct chore {
    atomic_bool busy;
    atomic_bool cancelled; /* a plea to the work, which is run all the same */
    void (*work)(void *context);
    void *context;
    struct chore *next;
};

struct crew;

/* Threads are made as they are needed. `wake` is sent after each chore. */
struct crew *crew_create(size_t most_threads, uv_async_t *wake);
/* Cancels the chores in hand, and waits for them. Those not yet begun are never run. */
void crew_destroy(struct crew *crew);
void crew_give(struct crew *crew, struct chore *chore, void (*work)(void *context), void *context);
