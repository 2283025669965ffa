/* Threads for what may block. A chore has no callback: its owner is woken, and looks.
 *
 * Chores wait in lanes, one for each path that they work under. Each lane gets threads of its own,
 * so a file server that hangs holds up only the chores that use it. */
#pragma once

#include "gossip/base/vec.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <uv.h>

/* Zero is an idle chore. While it is busy, what its context holds is the thread's. */
struct chore {
    atomic_bool busy;
    atomic_bool cancelled; /* a plea to the work, which is run all the same */
    _Atomic int64_t pulse_ms;
    void (*work)(void *context);
    void *context;
    struct lane *lane;
    struct chore *next;
};

struct crew;

/* Threads are made as they are needed. `wake` is sent after each chore. */
struct crew *crew_create(size_t lane_threads, uv_async_t *wake);
/* Cancels the chores in hand, and waits for them. Those not yet begun are never run. Returns false
 * if one hangs: then nothing that a chore can reach may ever be freed. */
bool crew_destroy(struct crew *crew);
void crew_give_at(struct crew *crew, const char *path, struct chore *chore,
                  void (*work)(void *context), void *context);
/* For work in the agent's own folders. */
void crew_give(struct crew *crew, struct chore *chore, void (*work)(void *context), void *context);
/* How many chores have a thread, or are about to get one. */
size_t crew_load(struct crew *crew);
/* For how long no chore in hand under the path has made progress; 0 if there is none. */
int64_t crew_silence_ms(struct crew *crew, const char *path);
/* The paths that have been silent for so long. The caller frees them. */
string_vec crew_silent_paths(struct crew *crew, int64_t least_ms);
/* Tells that the calling thread's chore, if it has one, is making progress. */
void chore_pulse(void);
