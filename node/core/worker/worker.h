/* The worker: this machine's own tasks. When it has room it picks a job (match/pick), and sends a
 * claim to that job's steward. It starts the tasks that a grant in the log gives it, stops those
 * that should not go on, and writes their results. It reaches a steward only by a message, also on
 * the same machine. */
#pragma once

#include "node/core/policy/policy.h"

/* The host's functions for tasks. struct host, in node/core/core.h, explains them. */
struct task_host {
    void *context;
    void (*start)(void *context, const struct assignment *assignment, const struct job_spec *spec);
    void (*stop)(void *context, const struct attempt_id *id, enum ending ending);
    void (*forget)(void *context, const struct attempt_id *id);
};

struct worker;

struct worker *worker_create(struct peer *peer, struct policy *policy, struct task_host host);
void worker_destroy(struct worker *worker);

/* Messages. */

void worker_receive_invitation(struct worker *worker, struct message *message);
void worker_receive_answer(struct worker *worker, struct message *message);

/* Events. */

/* A task that an earlier run of this agent started. */
void worker_adopt_task(struct worker *worker, const struct assignment *assignment);
/* Harmless for an attempt that it does not know. */
void worker_task_ended(struct worker *worker, const struct attempt_id *id,
                       const struct attempt_end *reported);
void worker_job_changed(struct worker *worker, const struct job_change *change);
void worker_grant_applied(struct worker *worker, const struct record *grant);
void worker_result_is_durable(struct worker *worker, const struct record *result);
/* Something has changed that may let the worker claim. */
void worker_wake(struct worker *worker);
/* The same, when the agent has started, or the machine's offer has changed. */
void worker_gained_room(struct worker *worker);
/* The same, when the settings have changed what all jobs may do. */
void worker_settings_changed(struct worker *worker);
/* The local tasks may have to stop: some jobs were dropped, or the node is leaving. */
void worker_review_tasks(struct worker *worker);
/* Hands back the prefetched tasks, and prefetches no more until tasks have ended quickly again. */
void worker_return_prefetched(struct worker *worker);

int64_t worker_step(struct worker *worker);

/* Questions. */

struct worker_counts {
    size_t tasks;
    size_t open_claims;
    uint64_t claims; /* these two since the start */
    uint64_t claims_refused;
};

struct worker_counts worker_count(const struct worker *worker);
/* The job of the task that ended here last, or zero. */
job_id worker_last_job(const struct worker *worker);

/* A machine on which a job's tasks keep failing leaves that job to other machines. */
enum health_kind {
    HEALTH_CLEAR,
    HEALTH_BACKS_OFF,
    HEALTH_BARRED,
    HEALTH_LEAVES_RETRIES, /* all that is pending has failed here, and another machine can try */
};

struct health_verdict {
    enum health_kind kind;
    int64_t until_ms;   /* when to ask again */
    uint64_t tasks;     /* that it may claim */
    bool takes_repeats; /* tasks that have failed here */
};

/* For a job that has pending tasks. */
struct health_verdict worker_judge_health(const struct worker *worker, const struct job_view *view);
