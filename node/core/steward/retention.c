/* Chooses the finished jobs to drop: those whose retention has ended, and the oldest sooner when
 * there are too many. drops.c writes the records. */
#include "gossip/base/least.h"
#include "node/core/ledger/dependencies.h"
#include "node/core/ledger/listing.h"
#include "node/core/steward/private.h"
#include "node/job/outputs.h"

enum {
    MIN_SWEEP_MS = 1000,
    MAX_SWEEP_MS = 10 * 60 * 1000,
    EXCESS_SWEEP_MS = 10000,
    MAX_DROPS_PER_SWEEP = 20000,
    MIN_WATCHED_MS = 3600 * 1000,
};

void steward_set_retention(struct steward *steward, int64_t retention_ms, size_t max_finished)
{
    steward->retention =
        (struct retention){retention_ms, max_finished, .kept = steward->retention.kept};
}

void steward_keep_dependencies(struct steward *steward, const struct job_spec *spec,
                               uint64_t ticket)
{
    awaited_vec all = dependencies_of(spec);
    vec_each (awaited, &all)
        vec_push(&steward->retention.kept, (struct kept_job){awaited->id, ticket});
    vec_free(&all);
}

void steward_submit_ended(struct steward *steward, uint64_t ticket)
{
    __auto_type kept = &steward->retention.kept;
    size_t count = 0;
    vec_each (job, kept)
        if (job->ticket != ticket)
            kept->items[count++] = *job;
    kept->count = count;
}

/* A finished job, from memory or from its summary in the archive. */
struct finished_job {
    job_id id;
    node_id author;
    uint64_t updated_us;
    uint32_t changed_s;
    uint32_t revision;
    bool owes_outputs;
    struct listed_job listed;
};

static bool next_finished(const struct steward *steward, struct job_walk *walk,
                          struct finished_job *next)
{
    for (struct listed_job it; ledger_walk(steward->ledger, walk, &it);) {
        const struct summary *old = it.summary;
        const struct job *job = it.job;
        if (old)
            *next = (struct finished_job){
                old->id, old->author, old->updated_us, old->changed_s, old->revision, false, it};
        else if (job_is_finished(job))
            *next = (struct finished_job){job->id,
                                          job->submit->author,
                                          job->updated_us,
                                          ledger_view(steward->ledger, job->id)->changed_s,
                                          job->spec->revision,
                                          job_has_pending_output(job),
                                          it};
        else
            continue;
        return true;
    }
    return false;
}

/* Finished jobs with an earlier stamp are beyond the number that is kept. */
static uint64_t excess_cutoff_us(const struct steward *steward)
{
    size_t count = ledger_finished_count(steward->ledger);
    if (count <= steward->retention.max_finished)
        return 0;
    struct least stamps = {count - steward->retention.max_finished};
    struct finished_job job;
    for (struct job_walk walk = {0}; next_finished(steward, &walk, &job);)
        least_offer(&stamps, job.updated_us);
    return least_take(&stamps, 0) + 1;
}

/* Only the wall clock spans restarts. It may be wrong, so it counts only for a job that this agent
 * has seen finished for an hour since its start. */
static bool has_expired(const struct steward *steward, struct finished_job job)
{
    int64_t retention_ms = steward->retention.retention_ms;
    int64_t watched_ms = steward_now_ms(steward) - (int64_t)job.changed_s * 1000;
    if (watched_ms >= retention_ms || watched_ms < MIN_WATCHED_MS)
        return watched_ms >= retention_ms;
    return job.updated_us + (uint64_t)retention_ms * 1000 <= steward->link->time.wall_us;
}

/* The node that accepted a job drops it. While that is down, one heir drops its whole stream. */
static bool is_ours_to_drop(const struct steward *steward, struct finished_job job)
{
    if (job.author == steward->link->self)
        return job.revision <= peer_revision(steward->peer);
    const struct member *author = swim_find(steward->swim, job.author);
    return (!member_is_up(author) || member_is_outdated(author, job.revision)) &&
           peer_is_picked(steward->peer, hash_mix(job.id.stream), job.revision);
}

static int64_t sweep_lease_ms(const struct steward *steward)
{
    return MAX(peer_lease(steward->peer).ms, INT64_C(4) * MIN_SWEEP_MS);
}

/* A node that is back from an absence may have synced only with peers that were away too. So it
 * gives the news of a retry a lease to arrive. */
static int64_t news_due_ms(const struct steward *steward)
{
    int64_t back_ms = peer_back_ms(steward->peer);
    return back_ms ? back_ms + sweep_lease_ms(steward) : 0;
}

/* `changed_s` is rounded up and a stamp may be from a wrong clock, so either may tell that the job
 * had ended before this node was back. */
static bool may_have_missed_a_retry(const struct steward *steward, struct finished_job job)
{
    int64_t back_ms = peer_back_ms(steward->peer);
    uint64_t since_us = (uint64_t)(steward_now_ms(steward) - back_ms) * 1000;
    return steward_now_ms(steward) < news_due_ms(steward) &&
           ((int64_t)job.changed_s * 1000 <= back_ms ||
            job.updated_us + since_us <= steward->link->time.wall_us);
}

/* The ids of the jobs that unfinished ones, or submits in progress, wait for. The caller frees
 * them. */
static id_set find_awaited(const struct steward *steward)
{
    id_set ids = {0};
    vec_each (kept, &steward->retention.kept)
        id_set_add_id(&ids, kept->id);
    ledger_each (view, steward->ledger) {
        if (view->finished)
            continue;
        awaited_vec all = dependencies_of(view->job->spec);
        vec_each (awaited, &all)
            id_set_add_id(&ids, awaited->id);
        vec_free(&all);
    }
    return ids;
}

/* False if it could not go through all jobs. */
static bool sweep(struct steward *steward)
{
    id_set awaited = find_awaited(steward);
    uint64_t cutoff_us = excess_cutoff_us(steward);
    struct map drafts = {0};
    size_t count = 0;
    bool goes_on = !ledger_has_waiting_records(steward->ledger);
    struct finished_job job;
    for (struct job_walk walk = {0}; goes_on && next_finished(steward, &walk, &job);) {
        if (!(has_expired(steward, job) || job.updated_us < cutoff_us) || job.owes_outputs ||
            id_set_has(&awaited, job.id) || !is_ours_to_drop(steward, job) ||
            may_have_missed_a_retry(steward, job))
            continue;
        /* Without a quorum, the other side of a cut may have retried the job. */
        goes_on = count++ < MAX_DROPS_PER_SWEEP &&
                  peer_check_quorum(steward->peer, sweep_lease_ms(steward)) == AUTHORITY_YES;
        if (!goes_on)
            break;
        link_reach(steward->link, "retention: dropped a job");
        const struct summary *old = job.listed.summary;
        drops_add(steward, &drafts, job.id,
                  old ? summary_usage_rate(old) : usage_rate_of(job.listed.job->spec),
                  old ? &old->use : &job.listed.job->use);
    }
    drops_write(steward, &drafts);
    id_set_free(&awaited);
    return goes_on;
}

int64_t retention_step(struct steward *steward)
{
    struct retention *retention = &steward->retention;
    if (ledger_finished_count(steward->ledger) == 0)
        return NEVER;
    if (ledger_finished_count(steward->ledger) > retention->max_finished)
        retention->sweep_at_ms = MIN(retention->sweep_at_ms, retention->swept_ms + EXCESS_SWEEP_MS);
    if (retention->sweep_at_ms <= steward_now_ms(steward)) {
        int64_t period_ms = MIN(MAX(retention->retention_ms / 8, MIN_SWEEP_MS), MAX_SWEEP_MS);
        retention->swept_ms = steward_now_ms(steward);
        retention->sweep_at_ms =
            steward_now_ms(steward) + (sweep(steward) ? period_ms : MIN_SWEEP_MS);
        if (news_due_ms(steward) > steward_now_ms(steward))
            retention->sweep_at_ms = MIN(retention->sweep_at_ms, news_due_ms(steward));
    }
    return retention->sweep_at_ms;
}
