/* The machine's processes, as /proc shows them. It is slow, so tasks that end cleanly avoid it. */
#pragma once

#include "gossip/base/vec.h"

#include <sys/types.h>

struct process {
    pid_t pid;
    pid_t parent;
    pid_t group;
    pid_t session;
    uint64_t start_ticks; /* with the id, it names the process for good */
    bool dead;            /* but not reaped yet */
};

struct census {
    VEC(struct process) all; /* in the order of their parents */
};

typedef VEC(const struct process *) process_vec;

/* Empty if /proc is missing, or is that of another namespace. */
struct census census_take(void);
void census_free(struct census *census);
/* Replaces `tree` with the process and its descendants. */
void census_tree(const struct census *census, const struct process *root, process_vec *tree);
/* Does nothing if the id has since gone to another process. SIGTERM also wakes a stopped one. */
bool census_signal(const struct process *process, int signal);
/* /proc/PID/NAME, terminated, and cut if it is longer. */
bool census_read_file(pid_t pid, const char *name, char *text, size_t capacity);
