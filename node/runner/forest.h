/* The process trees of the running tasks: reaping them, signalling them, and knowing when one is
 * gone. All calls come from the runner's first thread. */
#pragma once

#include "gossip/base/vec.h"

#include <sys/resource.h>
#include <sys/types.h>

struct tree {
    _Atomic pid_t main; /* 0 until a worker has made the process */
    uint64_t mark;
    int64_t grace_ms;
    bool launched; /* its owner sets it when the worker is done */

    bool reaped; /* the main process; then the next three are set */
    int status;
    struct rusage usage;
    int64_t reaped_us;

    bool gone;      /* all of it, and it has left the forest */
    bool abandoned; /* gone, but only in that killing it was given up */

    int64_t kill_ms; /* when its grace is over */
    enum {
        TERM_NONE,
        TERM_WANTED,
        TERM_GROUP_SENT, /* to the main process's group, and not yet to the rest */
        TERM_SENT,
    } term;
    bool killing;
    size_t alive; /* by the last census */
    unsigned empty_censuses;
};

struct forest {
    uint64_t family;
    uint32_t last_serial;
    VEC(struct tree *) trees;
    bool changed; /* since the last census */
    int64_t census_ms;
    int64_t census_gap_ms;
};

/* Gives the tree its mark. It must stay where it is until it is gone. */
void forest_add(struct forest *forest, struct tree *tree, int64_t grace_ms);
/* SIGTERM at the next step, and SIGKILL after `grace_ms`. A second call can only hasten that. */
void tree_stop(struct tree *tree, int64_t now_ms, int64_t grace_ms);
/* SIGKILL at the next step, and no SIGTERM before it. */
void tree_kill(struct tree *tree, int64_t now_ms);
void forest_reap(struct forest *forest);
/* Stops what a main process left behind, and sends the signals that are due. Returns when to step
 * again, unless a child exits first. */
int64_t forest_step(struct forest *forest, int64_t now_ms);
void forest_free(struct forest *forest);
