/* The machine's processes, as /proc shows them. A whole census is slow, so tasks that end cleanly
 * avoid it. */
#pragma once

#include "gossip/base/vec.h"

#include <sys/types.h>

struct process {
    pid_t pid;
    pid_t parent;
    pid_t group;
    pid_t session;
    uint64_t start_ticks; /* with the id, it names the process for good */
    uint64_t cpu_ms;      /* with that of the children that it has reaped */
    uint32_t threads;
    bool dead; /* but not reaped yet */
};

typedef VEC(struct process) process_list;
typedef VEC(pid_t) pid_vec;

struct census {
    process_list all; /* in the order of their parents */
};

typedef VEC(const struct process *) process_vec;

/* Empty if /proc is missing, or is that of another namespace. */
struct census census_take(void);
void census_free(struct census *census);
/* Replaces `tree` with the process and its descendants. */
void census_tree(const struct census *census, const struct process *root, process_vec *tree);
/* Replaces `tree` with a child of ours and its descendants, at a cost that grows with them alone.
 */
void census_descend(pid_t root, process_list *tree);
bool census_read(pid_t pid, struct process *process);
/* The CPU time of all its threads, exact and cheap. 0 if there is no such process. */
uint64_t census_cpu_clock_ns(pid_t pid);
/* The caller frees them. */
pid_vec census_threads(const struct process *process);
/* Appends the numbers of a list that white space separates. */
void census_parse_pids(const char *text, pid_vec *pids);
/* Does nothing if the id has since gone to another process. SIGTERM also wakes a stopped one. */
bool census_signal(const struct process *process, int signal);
/* /proc/PID/NAME, terminated, and cut if it is longer. */
bool census_read_file(pid_t pid, const char *name, char *text, size_t capacity);
