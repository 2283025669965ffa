/* Passes events on to the worker's parts, and steps them. */
#include "node/core/worker/private.h"

struct worker *worker_create(struct peer *peer, struct policy *policy, struct task_host host)
{
    struct worker *worker = alloc_one(struct worker);
    *worker = (struct worker){
        peer_link(peer), peer_swim(peer), peer_log(peer), peer_ledger(peer), peer, policy, host};
    return worker;
}

static void release_records(struct worker *worker, record_vec *records)
{
    vec_each (record, records)
        record_release(ledger_records(worker->ledger), *record);
    vec_free(records);
}

void worker_destroy(struct worker *worker)
{
    release_records(worker, &worker->grants);
    release_records(worker, &worker->results);
    vec_free(&worker->tasks);
    map_free(&worker->unsynced);
    vec_free(&worker->deferred_ends);
    vec_free(&worker->redundant_ends);
    vec_free(&worker->claims);
    map_free_values(&worker->refusals);
    prefetch_free(worker);
    health_free(&worker->health);
    vec_free(&worker->unlogged);
    vec_free(&worker->reservations);
    free(worker);
}

void worker_job_changed(struct worker *worker, const struct job_change *change)
{
    picking_job_changed(worker, change);
    health_job_changed(worker, change);
    local_tasks_job_changed(worker, change);
}

int64_t worker_step(struct worker *worker)
{
    grants_step(worker);
    int64_t next_ms = prefetch_step(worker);
    local_tasks_step(worker);
    results_step(worker);
    health_step(worker);
    claims_follow_up(worker);
    int64_t pick_ms = picking_step(worker);
    vec_each (open, &worker->claims)
        next_ms = MIN(next_ms, open->ask_at_ms);
    return MIN(next_ms, pick_ms);
}

struct worker_counts worker_count(const struct worker *worker)
{
    return (struct worker_counts){worker->tasks.count, worker->claims.count, worker->last_nonce,
                                  worker->refusal_count};
}

job_id worker_last_job(const struct worker *worker)
{
    return worker->last_job;
}
