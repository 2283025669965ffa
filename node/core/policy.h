/* The part of a core's interface that is about the cluster's settings: queues, limits and machines.
 * Requests and queries are as in core.h. A setting's fields change one by one, and of two changes
 * to one field, all nodes keep the same. */
#pragma once

#include "match/queue/tree.h"
#include "node/core/core.h"

/* Requests. Before one, core_refresh() with a zero id catches up with a peer. */

/* As for queue_settings_set(). */
struct queue_change {
    const char *field;
    string_vec values;
};

/* Also creates the queue and its ancestors. Refuses a bad name or value, and a child under a queue
 * that holds jobs. */
bool core_set_queue(struct core *core, struct instant time, const char *name,
                    const struct queue_change *changes, size_t count, uint64_t ticket,
                    struct error *error);
/* Refuses the default queue, and one with children or unfinished jobs. */
bool core_remove_queue(struct core *core, struct instant time, const char *name, uint64_t ticket,
                       struct error *error);
bool core_set_limit(struct core *core, struct instant time, const char *name, uint32_t max,
                    uint64_t ticket, struct error *error);
/* Refuses one that unfinished jobs name. */
bool core_remove_limit(struct core *core, struct instant time, const char *name, uint64_t ticket,
                       struct error *error);
/* A drained machine finishes its tasks and takes no more. It may be away when this is asked. */
bool core_drain(struct core *core, struct instant time, node_id id, bool drains, uint64_t ticket,
                struct error *error);
/* Each is NAME=VALUE, or NAME= to take such a change back. The machine's own host applies them. */
bool core_set_attrs(struct core *core, struct instant time, node_id id,
                    const string_vec *assignments, uint64_t ticket, struct error *error);

/* Queries. */

/* Whether a job may name this queue, these limits and these dependencies. core_submit() asks too.
 */
bool core_check_job(const struct core *core, const struct job_spec *spec, struct error *error);
const struct tree *core_queues(const struct core *core);
/* The name of the leaf that the job is in. */
const char *core_queue_of(const struct core *core, const struct job *job);
struct job_share core_share_of(const struct core *core, const struct job *job);
/* The cap on its own tasks, with a percentage worked out; CAP_NONE if it has none. */
struct cap core_own_cap_of(const struct core *core, const struct job *job);
/* Who permits the tasks under a limit, or under the caps of a queue; 0 for nobody. */
node_id core_cap_steward(const struct core *core, const char *name, bool is_limit);
/* By the settings, which the machine itself may not have seen yet. */
bool core_is_drained(const struct core *core, node_id id);
/* What core_set_attrs() has left in force for a machine, as NAME=VALUE. The caller frees it. */
string_vec core_attrs_set_on(const struct core *core, node_id id);

/* A machine that fails a job which succeeds elsewhere bars itself from that job for a time. */
struct bar {
    job_id job;
    node_id machine;
    uint64_t until_us;
};

typedef VEC(struct bar) bar_vec;

/* Those in force, of one job, or of all for NULL. The caller frees them. */
bar_vec core_bars(const struct core *core, const struct job *job);
