/* Passes events on to the steward's parts, and steps them. */
#include "node/core/steward/private.h"
#include "node/job/failures.h"

enum {
    FREED_CAP_MS = 20 /* the machine that freed a cap will most likely claim again by then */
};

struct steward *steward_create(struct peer *peer, struct policy *policy)
{
    struct steward *steward = alloc_one(struct steward);
    *steward = (struct steward){peer_link(peer),
                                peer_swim(peer),
                                peer_log(peer),
                                peer_ledger(peer),
                                peer,
                                policy,
                                .preemption.plan_at_ms = NEVER,
                                .hand_over.is_due = true};
    return steward;
}

void steward_destroy(struct steward *steward)
{
    claims_free(steward);
    backoffs_free(&steward->backoffs);
    vec_free(&steward->invitations);
    vec_free(&steward->crashed);
    vec_free(&steward->retention.kept);
    dependencies_free(&steward->dependencies);
    map_free_values(&steward->preemption.pauses);
    probes_destroy(steward->hand_over.candidates);
    vec_free(&steward->hand_over.heirs);
    free(steward);
}

/* A task that has failed waits for its retry. A task whose run was superseded waits too: another
 * run of it is alive or has succeeded, so it seems pending only because the news of that run is
 * late. The steward fetches that news, and gives it a lease to arrive. */
static void delay_tasks(struct steward *steward, const struct job *job, const struct record *record)
{
    const struct result_entry *result = &entry_of(record)->result;
    for (struct ranges_walk walk = {&result->attempts.tasks}; ranges_step(&walk);) {
        if (!ranges_has(&job->waiting, walk.number))
            continue;
        int64_t delay_ms = retry_delay_ms(job_task_failures(job, walk.number));
        if (result->end.ending == ENDING_SUPERSEDED) {
            link_reach(steward->link, "steward: waits for news of the run that won");
            log_sync_with(steward->log, record->author == steward->link->self ? 0 : record->author);
            delay_ms = job->spec->lease_ms;
        }
        backoffs_add(&steward->backoffs, job, walk.number, steward_now_ms(steward) + delay_ms);
    }
}

/* Tasks that have become pending are offered to idle machines. */
static void offer_tasks(struct steward *steward, const struct job_change *change)
{
    const struct queued_job *before = &change->before.queued;
    const struct queued_job *after = &change->after.queued;
    const struct entry *cause = job_change_cause(change, ENTRY_RESULT);
    if (after->pending == 0 || !peer_has_started(steward->peer))
        return;
    if (cause &&
        (attempt_failed(&cause->result.end) || cause->result.end.ending == ENDING_SUPERSEDED))
        delay_tasks(steward, change->job, change->record);
    else if (after->pending > before->pending ||
             change->before.term.steward != steward->link->self ||
             after->max_running != before->max_running)
        invitations_add(steward, change->id, 0);
    else if (after->max_running && after->running < before->running)
        invitations_add(steward, change->id, FREED_CAP_MS);
}

void steward_job_changed(struct steward *steward, const struct job_change *change)
{
    dependencies_job_changed(steward, change);
    preemption_wake(steward);
    if (!change->job)
        return;
    leases_job_changed(steward, change);
    if (!peer_is_steward(steward->peer, change->job))
        return;
    offer_tasks(steward, change);
    crashes_job_changed(steward, change);
    steward->hand_over.is_due = true;
    if (change->job->reserved > 0) {
        steward->must_release_permits = true;
        peer_step_again(steward->peer);
    }
}

void steward_member_changed(struct steward *steward, const struct member *member,
                            const struct member *before)
{
    preemption_wake(steward);
    /* Who inherits an absent member's roles depends on who else can be a steward. */
    bool has_changed = can_steward(member) != can_steward(before) ||
                       revision_of(member) != revision_of(before) ||
                       member_is_up(member) != member_is_up(before) ||
                       member->is_replaced != before->is_replaced ||
                       (before->identity &&
                        steward_tier(member, JOB_REVISION) != steward_tier(before, JOB_REVISION)) ||
                       (member->state == MEMBER_LEFT) != (before->state == MEMBER_LEFT);
    bool is_found_outdated = before->identity &&
                             member_is_outdated(member, peer_revision(steward->peer)) &&
                             !member_is_outdated(before, peer_revision(steward->peer));
    if (is_found_outdated || (has_changed && (before->identity || !member_is_up(member))))
        leases_scan_soon(steward);
    if (has_changed)
        hand_over_members_changed(steward);
}

void steward_review_all(struct steward *steward)
{
    steward->reviewed_all_ms = steward_now_ms(steward);
    steward->hand_over.is_due = true;
    preemption_wake(steward);
    leases_scan_soon(steward);
}

/* The decisions that no claim asks for. They wait while this node is behind, since it may not know
 * of a retry, a resumed run or the end of its own term. */
static int64_t step_own_decisions(struct steward *steward)
{
    if (peer_is_behind(steward->peer) || log_disk_failure(steward->log))
        return NEVER;
    crashes_step(steward);
    int64_t next_ms = dependencies_step(steward);
    if (peer_is_leaving(steward->peer))
        return next_ms;
    int64_t leases_ms = leases_step(steward);
    int64_t preemption_ms = preemption_step(steward);
    int64_t retention_ms = retention_step(steward);
    return MIN(MIN(next_ms, leases_ms), MIN(preemption_ms, retention_ms));
}

int64_t steward_step(struct steward *steward)
{
    int64_t own_ms = step_own_decisions(steward);
    for (job_id id; backoffs_take_due(&steward->backoffs, steward_now_ms(steward), &id);)
        invitations_add(steward, id, 0);
    int64_t claims_ms = claims_step(steward);
    int64_t invitations_ms = invitations_step(steward);
    int64_t hand_over_ms = hand_over_step(steward);
    return MIN(MIN(own_ms, backoffs_next_ms(&steward->backoffs)),
               MIN(MIN(claims_ms, invitations_ms), hand_over_ms));
}
