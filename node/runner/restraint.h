/* What holds one task to its memory and cpus: its cgroup if it has one, and a watch for whatever
 * that does not cover. All calls come from the runner's first thread. */
#pragma once

#include "node/runner/cgroup.h"
#include "node/runner/forest.h"
#include "node/runner/watch.h"

struct restraint {
    /* The launch sets these two. */
    const char *cgroup; /* NULL unless the task is in it */
    struct cgroup_bounds bounds;

    const struct resources *demand;
    bool watched;
    bool cgroup_killed;
    struct watch watch;
};

/* Once the task has been launched. It borrows `demand`. */
void restraint_begin(struct restraint *restraint, const struct resources *demand, int64_t now_ms);
/* Returns when to step again. */
int64_t restraint_step(struct restraint *restraint, struct watcher *watcher,
                       const struct tree *tree, int64_t now_ms);
/* Whether the task is over its memory, and it falls to us to kill it. */
bool restraint_exceeded(const struct restraint *restraint);
/* Whether a worker still uses it. */
bool restraint_busy(const struct restraint *restraint);
/* When the processes are gone: adds what was measured to `end`. Returns whether the task was killed
 * for memory, which the detail then explains. */
bool restraint_end(struct restraint *restraint, struct watcher *watcher, struct attempt_end *end);
