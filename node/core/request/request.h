/* Users' commands. The host has checked the caller's rights, and chooses the ticket. Unless the
 * request returns false, the host gets the ticket back once, from a later step. A change is done
 * when its records are on two disks. */
#pragma once

#include "node/core/steward/steward.h"
#include "node/core/worker/worker.h"

struct requests;

struct request_host {
    void *context;
    void (*done)(void *context, uint64_t ticket, enum request_outcome outcome);
};

struct requests *requests_create(struct peer *peer, struct policy *policy, struct steward *steward,
                                 struct worker *worker, struct request_host host);
void requests_destroy(struct requests *requests);
/* As in struct log_listener. */
void requests_log_synced(struct requests *requests, node_id member, int64_t began_ms);
int64_t requests_step(struct requests *requests);

/* Jobs. */

/* All or none. The specs have passed spec_check(), and have owners. It fills in `ids`, and a job
 * whose owner and idempotency key are known already gets the old id. If it accepts them, it takes
 * the specs over and empties the vector. They may still be read until the next step. */
bool request_submit(struct requests *requests, spec_vec *specs, job_id *ids, uint64_t ticket,
                    struct error *error);

/* Done when the job is not in the archive. REQUEST_DISK_FAILED if that takes over 30 s. */
void request_recall(struct requests *requests, job_id id, uint64_t ticket);
/* For just before a change, which outranks only the changes that its author has seen. Done when
 * this node has recalled the job and compared logs with its steward, or has waited a moment for
 * that. With a zero id, it compares with any peer. */
void request_refresh(struct requests *requests, job_id id, uint64_t ticket);
bool request_control(struct requests *requests, job_id id, enum control_field field, int32_t value,
                     uint64_t ticket, struct error *error);
/* `tasks` is NULL for the whole job. */
bool request_cancel(struct requests *requests, job_id id, const struct ranges *tasks,
                    uint64_t ticket, struct error *error);
/* Makes the failed, lost and cancelled tasks pending again. */
bool request_retry(struct requests *requests, job_id id, uint64_t ticket, struct error *error);
/* Records that an attempt's outputs are DELIVERY_DONE or DELIVERY_WITHHELD, unless that is known.
 */
void request_note_delivery(struct requests *requests, const struct attempt_id *id,
                           enum delivery_state state, bool kept_aside);

/* Settings. Their fields change one by one, and of two changes to one field, all nodes keep the
 * same. */

/* As for queue_settings_set(). */
struct queue_change {
    const char *field;
    string_vec values;
};

/* Also creates the queue and its ancestors. Refuses a child under a queue that has jobs. */
bool request_set_queue(struct requests *requests, const char *name,
                       const struct queue_change *changes, size_t count, uint64_t ticket,
                       struct error *error);
/* Refuses the default queue, and one with children or unfinished jobs. */
bool request_remove_queue(struct requests *requests, const char *name, uint64_t ticket,
                          struct error *error);
bool request_set_limit(struct requests *requests, const char *name, uint32_t max, uint64_t ticket,
                       struct error *error);
/* Refuses one that unfinished jobs name. */
bool request_remove_limit(struct requests *requests, const char *name, uint64_t ticket,
                          struct error *error);
/* A drained machine finishes its tasks and takes no more. It may be away when this is asked. */
bool request_drain(struct requests *requests, node_id id, bool drains, uint64_t ticket,
                   struct error *error);
/* Each is NAME=VALUE, or NAME= to take such a change back. The machine's own host applies them. */
bool request_set_attrs(struct requests *requests, node_id id, const string_vec *assignments,
                       uint64_t ticket, struct error *error);

enum {
    MAX_REVOKED_TOKENS = 4096 /* one by one, for each user */
};

/* Tokens are not stored, only their revocations. Ending all of a user's tokens begins a new
 * generation, so no clocks are compared. */
bool request_revoke_token(struct requests *requests, const char *user, uint64_t serial,
                          uint64_t ticket, struct error *error);
bool request_revoke_all_tokens(struct requests *requests, const char *user, uint64_t ticket,
                               struct error *error);

/* Nodes. */

/* Declares a member that is not up gone for good. */
bool request_forget(struct requests *requests, node_id id, uint64_t ticket, struct error *error);
/* Done when all that this node knows now is on its own disk. */
void request_flush(struct requests *requests, uint64_t ticket);
/* The same, after it has handed back its prefetched tasks: after the restart, it could not tell
 * that they never started. */
void request_prepare_restart(struct requests *requests, uint64_t ticket);
/* Stops the tasks, hands the jobs over and says goodbye. When it is done, the host may exit. That
 * is at most about ten seconds after the last task has ended. */
void request_leave(struct requests *requests, uint64_t ticket);
