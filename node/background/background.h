/* What the agent's work with directories and files shares: a thread pool, a step on the event loop,
 * and a view of the cluster.
 *
 * That work is polled. An event only changes some state and calls background_wake(). One step then
 * looks at all that is under way, so the modules above this one need few callbacks. */
#pragma once

#include "node/core/core.h"
#include "node/io/thread_pool.h"

#include <assert.h>
#include <uv.h>

enum {
    /* How long work under a path may be silent before a stop no longer waits for it, and before
     * the path is reported as hung. */
    PATH_STALLED_MS = 1000,
    PATH_HUNG_MS = 5000,
    /* For background_wake_within(). */
    BUSY_TICK_MS = 100,
    IDLE_TICK_MS = 1000,
};

struct background_listener {
    void *context;
    void (*step)(void *context);
    /* Call core_step() before the loop next sleeps. */
    void (*wake_core)(void *context);
};

struct background;

struct background *background_create(uv_loop_t *loop, struct background_listener listener,
                                     struct error *error);
/* Steps begin now. The core has loaded its records, and outlives this. */
void background_start(struct background *background, struct core *core);
/* Returns false if a thread hangs: then nothing that its work can reach may ever be freed.
 * Otherwise the memory is freed on the loop's next turn. Takes NULL. */
bool background_destroy(struct background *background);

/* Asks for a step as soon as the loop has read its sockets. Finished work does so by itself. */
void background_wake(struct background *background);
/* Asks for the step after this one to come within the delay. Call it only during a step. */
void background_wake_within(struct background *background, int64_t delay_ms);
/* The clock stands still during a step, so a slow step cannot make a peer look silent. */
int64_t background_now_ms(const struct background *background);

/* For queries. NULL before background_start(). */
const struct core *background_core(const struct background *background);
/* For handing the core an event. The core is stepped afterwards. */
struct core *background_core_for_event(struct background *background);
void background_wake_core(struct background *background);
/* NULL unless the job is in effect here, and outside the archive. */
const struct job *background_job(const struct background *background, job_id id);
node_id background_self(const struct background *background);
bool background_is_up(const struct background *background, node_id id);
const char *background_name_of(const struct background *background, node_id id);

/* These fill in `work`, which must not be busy, and run it on a thread. */

/* For work below a path that a user named. It waits only for other work below the same path. */
void background_run_at(struct background *background, const char *path, struct work *work,
                       void (*run)(void *context), void *context);
/* For short work in the agent's data directory. */
void background_run(struct background *background, struct work *work, void (*run)(void *context),
                    void *context);
/* For work that waits on a socket. It gets a thread at once. */
void background_run_waiting(struct background *background, struct work *work,
                            void (*run)(void *context), void *context);
struct thread_pool *background_threads(const struct background *background);

/* A call is work whose data the background owns, so whoever started it may go away meanwhile. */
struct background_call_kind {
    const char *lane;
    void (*run)(void *data);  /* on a thread */
    void (*done)(void *data); /* on the loop, unless it was abandoned or the agent stops first */
    void (*destroy)(void *data);
};

struct background_call;

/* Takes over the data. Returns NULL if too many calls of that kind are waiting already. The result
 * is valid until `done` is called. */
struct background_call *background_call_start(struct background *background,
                                              const struct background_call_kind *kind, void *data);
/* Takes NULL. */
void background_call_abandon(struct background_call *call);

/* For how long no work below the path has made progress. 0 if none is running. */
int64_t background_silence_ms(const struct background *background, const char *path);
/* Whether that is at least PATH_HUNG_MS, which the error then says. */
bool background_path_hangs(const struct background *background, const char *path,
                           struct error *error);
void background_describe_hang(const struct background *background, const char *path,
                              struct error *error);
/* A sentence for each path that hangs. The caller frees them. */
string_vec background_hung_paths(const struct background *background);
