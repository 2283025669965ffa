/* What the handlers share. A call is a request in progress. A handler is a step: it answers the
 * call, or names the next step and what that waits for. Steps run only from the loop, never inside
 * the core, and may be woken early, so each looks afresh at what it waits for. */
#pragma once

#include "node/api/fields.h"
#include "node/io/clock.h"
#include "node/service/describe/describe.h"
#include "node/service/request.h"
#include "node/service/service.h"

enum {
    TICKET_NUMBER_BITS = 20, /* a ticket is its call's serial, then a number */
    RECALL_NUMBER = (1 << TICKET_NUMBER_BITS) - 1, /* the number of every request_recall() */
    LOOK_FOR_MS = 2000,  /* for a job that is unknown here, among the peers */
    MAX_LOOKED_FOR = 64, /* at a time */
};

struct call;
struct history;
struct activity_query;

/* Does a handler's work for one of the call's targets. It may end the call. */
typedef void visit_fn(struct call *call, struct target *target);

struct note {
    node_id from;
    struct buf bytes;
};

struct service {
    struct core *core;
    struct store *store;
    struct files *files;
    struct background *background;
    struct runner_client *runner; /* or NULL */
    char *data_dir;
    const struct enforcement *enforcement;
    const struct keyring *keys;
    const struct agent_config *config;
    struct events *events;
    char *http_url; /* or NULL */
    struct api_hooks hooks;
    void (*wake)(void *context);
    void *wake_context;
    uint64_t started_us;

    uint64_t next_serial;
    size_t steps_run;        /* says whose turn it is */
    struct map calls;        /* by serial */
    struct map watchers;     /* by job */
    struct map output_reads; /* for peers, by query */
    VEC(struct note) notes;
    size_t staged_bytes;  /* of every session */
    size_t history_tasks; /* likewise */
};

/* A submission that comes in several requests. */
struct staging {
    spec_vec jobs;
    size_t bytes;
    size_t memory; /* its part of the service's `staged_bytes` */
};

struct session {
    struct service *service;
    const struct caller *caller;
    session_reply_fn *reply;
    void *context;
    struct call *call;
    struct staging staging;
    struct history *history; /* kept between the pages of a long list of tasks */
    bool has_refreshed;
};

/* A handler's way through a call's targets, a page of them in each turn of the loop. */
struct target_walk {
    visit_fn *visit; /* NULL if the handler does not walk */
    step_fn *then;
    VEC(size_t) pass;    /* the positions of the targets that this pass visits */
    size_t visited;      /* of those */
    VEC(size_t) changed; /* the positions for the next pass */
    bool *is_changed;    /* by position: whether it is in that list, and not visited since */
};

struct call {
    struct service *service;
    struct session *session;
    struct request request;
    size_t request_bytes;
    uint64_t serial;
    int64_t began_ms;
    json_t *warnings;

    step_fn *step;
    bool woken;
    bool answered;
    int64_t wake_at_ms;
    uint32_t tickets_given;
    uint32_t tickets_out;         /* the next step waits for all of them, except during a walk */
    enum request_outcome outcome; /* the worst of the tickets' */
    bool watching;
    bool awaits_events;
    struct target_walk walk;
    uint32_t recalls_out; /* archived jobs that the core is reading back; every step waits */
    bool recall_failed;

    step_fn *after_history;
    struct activity_query *activity_query; /* or NULL */
    struct map activities; /* its answers: struct activity_report by attempt_id_key() */
    void *state;           /* the handler's own */
    void (*free_state)(void *state);
};

/* Takes over the result. */
void call_answer(struct call *call, json_t *result);
void call_refuse(struct call *call, const struct error *error);
PRINTF_LIKE(2) void call_fail(struct call *call, const char *format, ...);
PRINTF_LIKE(2) void call_warn(struct call *call, const char *format, ...);

/* Warns of the queues in the request's filter that do not exist. */
void call_warn_of_queues(struct call *call);

/* Takes over the value as the call's `state`, in place of an earlier one. */
void call_keep_json(struct call *call, json_t *value);

/* Runs `step` when the call is woken, or at `wake_at_ms`, which may be NEVER. */
void call_then(struct call *call, step_fn *step, int64_t wake_at_ms);
void call_wake(struct call *call);
/* call_wake(), as a callback for another module. */
void call_wake_callback(void *call);
/* Runs `step` at once, or else when the jobs that it needs have been read from the archive. */
void call_enter(struct call *call, step_fn *step);
/* For one request to the core. If the core takes that, call call_await_ticket(). */
uint64_t call_ticket(struct call *call);
void call_await_ticket(struct call *call, step_fn *step);
/* Runs `step` once all that the core knows now is on this disk, or cannot be put there. */
void call_flush(struct call *call, step_fn *step);
/* For jobs of revision 0, whose deliveries the log does not record. Whether a target's outputs are
 * still on their way to this machine: then `step` is run again in a moment. If not, it warns of
 * those that cannot come. */
bool call_await_old_outputs(struct call *call, step_fn *step);
/* Why the agent cannot write to its disk. */
const char *call_disk_failure(const struct call *call);
/* After a change's tickets: warns of one that is on one disk alone. False if it is on none, which
 * has ended the call. */
bool call_change_is_stored(struct call *call);
/* The last step of a change that has no result. */
step_fn call_answer_if_stored;

/* The first step of every call. It checks and prepares, and then runs the operation's handler. */
step_fn call_begin;

/* targets.c: the jobs that a request names. */

/* Whether the job is in effect here, be it in the archive or not. */
bool service_has_job(const struct service *service, job_id id);
/* Says why service_has_job() is false. */
void service_explain_missing_job(const struct service *service, job_id id, struct error *error);
/* The target's job. NULL if that is missing, if the caller has no right to it, or if it has no such
 * task. An index inside a chunk becomes the chunk's first, which names the task. */
const struct job *call_check_target(const struct call *call, struct target *target,
                                    struct error *error);
/* The job of a call that has one target. If it is missing, that refuses the call. */
const struct job *call_job(struct call *call);
/* For each target, the position of the next one in the same job, or 0. The caller frees it. */
NEVER_NULL size_t *targets_link_by_job(const target_vec *targets);
/* From now on, a change to a target's job wakes the call. */
void call_watch_targets(struct call *call);
void call_unwatch_targets(struct call *call);
/* Visits every target in order, and then runs `then`. */
void call_visit_targets(struct call *call, visit_fn *visit, step_fn *then);
/* After that, for a call that watches its targets: waits until some of their jobs change or until
 * `wake_at_ms`, visits the first target in each job that did, and runs the same `then`. */
void call_visit_changed_jobs(struct call *call, visit_fn *visit, int64_t wake_at_ms);
bool call_is_walking(const struct call *call);
/* Whether the jobs that the next step needs are in memory. If not, it asks the core for them. */
bool call_recall_targets(struct call *call);
void call_free_targets(struct call *call);

void session_drop_staging(struct session *session);
void session_drop_history(struct session *session);
/* Frees the note. */
void service_send_note(struct service *service, node_id to, struct buf *note);

static inline bool state_is_final(enum job_state state)
{
    return state != STATE_PENDING && state != STATE_HELD && state != STATE_RUNNING;
}
