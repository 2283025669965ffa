/* The whole of an agent that is not I/O. The agent drives it with libuv, and the simulator drives
 * thousands in one process.
 *
 * A host hands it one or more events, each with the time, and then calls core_step(). Effects come
 * out through `struct host`, whose functions only note or start the work: they may call the
 * queries below that take a const core, but never an event or a request. */
#pragma once

#include "node/core/ledger/loader.h"
#include "node/core/ledger/pool.h"
#include "node/core/query/query.h"
#include "node/core/request/request.h"

struct host {
    void *context;
    void (*send)(void *context, const struct address *to, enum channel channel,
                 struct slice message);
    void (*notice)(void *context, enum notice_level level, const char *text);
    reach_fn *reach; /* may be NULL */

    /* Write and sync, then call core_written(). One at a time. The batch and its records stay as
     * they are until then, so another thread may read them. */
    void (*write)(void *context, const struct disk_batch *batch);
    /* Copy `wanted`, read, then call core_read(). */
    void (*read)(void *context, uint64_t token, const id_set *wanted, size_t byte_budget);
    /* Keep this for the next start's `remembered_peers`. No answer. May be NULL. */
    void (*remember_peers)(void *context, struct slice peers);

    /* Journal the assignment, start the task, and later call core_task_ended() once. The journal
     * entry of an at-most-once task is synced before it starts. */
    void (*start_task)(void *context, const struct assignment *assignment,
                       const struct job_spec *spec);
    /* SIGTERM, then SIGKILL after its grace. It ends with this ending, unless it had ended. */
    void (*stop_task)(void *context, const struct attempt_id *id, enum ending ending);
    /* Its result is on disk, so its journal entry can go. */
    void (*forget_task)(void *context, const struct attempt_id *id);

    /* The job is in effect and has changed, or has been dropped. Also while loading. */
    void (*job_changed)(void *context, job_id id, bool dropped);
    /* Comes from a later core_step(), never from the request itself. */
    void (*request_done)(void *context, uint64_t ticket, enum request_outcome outcome);
    /* query_attrs_set_on() has changed for this machine. Also while loading. May be NULL. */
    void (*attrs_changed)(void *context);
    /* A result that has pending outputs, also while loading, and perhaps twice. May be NULL. */
    void (*output_pending)(void *context, const struct record *result);
    /* From core_send_note() on another node. */
    void (*note)(void *context, node_id from, struct slice note);
};

/* For a host that reports or checks what happens. Any may be NULL. Like the effects, these only
 * take note. */
struct core_observer {
    void *context;
    /* Each record once, just before it takes effect. */
    void (*record)(void *context, const struct record *record);
    void (*job)(void *context, const struct job_change *change);
    /* As in struct swim_listener. */
    void (*member)(void *context, const struct member *member, const struct member *before);
    /* Each message from this node to itself, which the host is not asked to send. */
    void (*own_message)(void *context, struct message message);
};

enum {
    DEFAULT_MAX_FINISHED_JOBS = 500000
};
#define DEFAULT_RETENTION_MS (7LL * 24 * 3600 * 1000)

struct core_config {
    node_id id;
    uint32_t run; /* higher at each start with this id */
    const char *name;
    struct address address;
    bool transient;
    struct slice profile; /* from machine_encode() */
    bool has_seeds;       /* it was told to join, even if no name has resolved yet */
    struct slice remembered_peers;
    struct lease_setting lease;
    int64_t retention_ms;
    uint32_t max_finished_jobs;
    uint64_t seed; /* different at each start: it names the streams and the claims */
};

struct core;

struct core *core_create(struct pool *pool, const struct core_config *config, struct host host,
                         struct instant time);
void core_destroy(struct core *core);

/* Replaces the observer. Zero is none. */
void core_observe(struct core *core, struct core_observer observer);

/* Starting: these, in this order, before any other event. */

void core_load_sets(struct core *core, const id_set *compacted, const id_set *retired);
/* Each stored record, in any order. False if it is malformed. */
bool core_load_record(struct core *core, struct slice bytes);
/* In place of that, for a host that has an archive. */
struct loader *core_loader(struct core *core, struct archive_host host);
/* Each entry of the runner's journal. If it has ended, say so after core_start(). */
void core_load_task(struct core *core, const struct assignment *assignment);
void core_start(struct core *core, struct instant time);
/* For a simulation that starts converged: knows `other` as a member, and counts as synced. */
void core_introduce(struct core *core, const struct core *other);
/* An event, for a simulation in which all agree: leaves out idle gossip, or takes it up again. */
void core_pause_gossip(struct core *core, struct instant time, bool pauses);

/* Events. */

/* An authentic message. It may still contain anything. */
void core_receive(struct core *core, struct instant time, struct slice bytes);
void core_port_refused(struct core *core, struct instant time, const struct address *address);
/* `failure` is NULL, or says why the batch is not on disk. The core will try again. */
void core_written(struct core *core, struct instant time, const char *failure);
void core_read(struct core *core, struct instant time, uint64_t token,
               const struct disk_page *page);
/* Harmless for an attempt that it does not know. */
void core_task_ended(struct core *core, struct instant time, const struct attempt_id *id,
                     const struct attempt_end *end);
/* Something that hindered tasks here has passed, so the machine tries their jobs again soon. */
void core_end_pauses(struct core *core, struct instant time);
void core_set_seeds(struct core *core, struct instant time, const struct address *seeds,
                    size_t count);
/* From machine_encode(). */
void core_set_profile(struct core *core, struct instant time, struct slice profile);
/* The default for jobs submitted here, and how long finished ones are kept. */
void core_set_periods(struct core *core, struct lease_setting lease, int64_t retention_ms,
                      uint32_t max_finished_jobs);
void core_set_load(struct core *core, struct instant time, double load);
/* Acts on the events and requests since the last step, and on what is due. Returns the `now_ms` at
 * which to step again if nothing happens. After a stall, deliver what waits in the sockets first.
 */
int64_t core_step(struct core *core, struct instant time);

/* Requests. */

/* For one call of a function in request/request.h. */
struct requests *core_requests(struct core *core, struct instant time);
/* Asks some peers for a job that is unknown here. If they have it, `job_changed` follows. */
void core_look_for(struct core *core, struct instant time, job_id id);
/* True if the job is not in the archive. Otherwise it is recalled, and `job_changed` follows. */
bool core_want_job(struct core *core, struct instant time, job_id id);
/* Hands bytes to another node's host, at best. False if that member is unknown. */
bool core_send_note(struct core *core, struct instant time, node_id to, struct slice note);

/* Queries. Pointers are valid until the next event, request or step. */

const struct ledger *core_ledger(const struct core *core);
const struct query *core_query(const struct core *core);
const struct swim *core_members(const struct core *core);
/* NULL unless the job is in effect here, and outside the archive. */
const struct job *core_job(const struct core *core, job_id id);
bool core_job_was_dropped(const struct core *core, job_id id);
bool core_is_synced(const struct core *core);
/* Equal on nodes that have seen the same records. */
uint64_t core_log_digest(const struct core *core);
