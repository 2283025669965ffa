/* Changes of steward that do not wait for a lease. A node hands its jobs and caps to heirs that
 * answer when it leaves, and also when another is more likely to stay. An operator can declare a
 * member gone for good. */
#include "node/core/steward/private.h"

enum {
    MAX_HEIRS_ASKED = 32,
    MAX_SEARCHES = 3,
    PATIENCE_MS = 1500,
    MIN_PERIOD_MS = 250, /* each look goes through all the members and all the jobs */
    RETRY_MS = 5000,
};

static void note_heir(struct hand_over *hand_over, node_id heir)
{
    vec_each (known, &hand_over->heirs)
        if (*known == heir)
            return;
    if (hand_over->heirs.count < MAX_HEIRS_ASKED)
        vec_push(&hand_over->heirs, heir);
}

/* The best of the candidates that have answered, or 0 for none. A node that stays in the cluster
 * chooses only one that outranks it, and only once it has all the records that the heir will need.
 */
static node_id choose_heir(struct steward *steward, const struct role *role, uint32_t revision)
{
    const struct probes *candidates = steward->hand_over.candidates;
    const struct member *heir =
        candidates ? probes_choose_steward(candidates, role->hash, revision) : NULL;
    if (!heir || peer_may_have_been_replaced(steward->peer, role))
        return 0;
    bool outranks = steward_tier(heir, revision) > steward_tier(swim_self(steward->swim), revision);
    return peer_is_leaving(steward->peer) || (outranks && peer_is_informed(steward->peer, role))
               ? heir->identity->id
               : 0;
}

/* A job needs a steward for as long as it can be retried. */
static bool needs_heir(const struct steward *steward, const struct job *job)
{
    return peer_is_steward(steward->peer, job) &&
           (job_state(job) != STATE_SUCCEEDED || job_is_open(job)) &&
           (peer_is_leaving(steward->peer) ||
            steward_tier(swim_self(steward->swim), job->spec->revision) < TOP_STEWARD_TIER);
}

/* These three return false if they found no heir. */
static bool hand_job_over(struct steward *steward, const struct job_view *view)
{
    const struct job *job = view->job;
    struct role role = peer_job_role(steward->peer, view);
    struct term term = {job->term.number + 1, choose_heir(steward, &role, role.revision)};
    if (!term.steward)
        return false;
    struct entry entry = {ENTRY_STEWARD, .steward = {term, job_granted_attempts(job)}};
    /* The heir must hear of every grant. If those do not fit a record, this node keeps the job. */
    if (entry_fits_a_record(&entry)) {
        link_reach(steward->link, "steward: handed a job over");
        peer_append(steward->peer, job->id, &entry);
        note_heir(&steward->hand_over, term.steward);
    }
    entry_free(&entry);
    return true;
}

static bool hand_cap_over(struct steward *steward, const char *cap)
{
    bool is_seized = ledger_cap_term(steward->ledger, cap).is_seized;
    struct role role = peer_cap_role(steward->peer, cap);
    node_id heir = choose_heir(steward, &role, peer_revision(steward->peer));
    /* An older agent will do if it understands all the jobs under the cap. */
    if (!heir && !is_seized)
        heir = choose_heir(steward, &role, ledger_cap_revision(steward->ledger, cap));
    if (!heir)
        return false;
    link_reach(steward->link, "steward: handed a cap over");
    caps_begin_term(steward, cap, heir, is_seized);
    note_heir(&steward->hand_over, heir);
    return true;
}

static bool hand_all_over(struct steward *steward)
{
    bool is_done = true;
    ledger_each (view, steward->ledger)
        if (needs_heir(steward, view->job))
            is_done &= hand_job_over(steward, view);
    map_each (entry, &ledger_settings(steward->ledger)->objects) {
        const struct settings_object *object = entry->value;
        if (object->scope == SCOPE_CAP &&
            ledger_cap_term(steward->ledger, object->name).term.steward == steward->link->self)
            is_done &= hand_cap_over(steward, object->name);
    }
    return is_done;
}

/* Probes candidates for heirs. False if that has been tried often enough. */
static bool search_again(struct steward *steward)
{
    struct hand_over *hand_over = &steward->hand_over;
    if (hand_over->searches == MAX_SEARCHES)
        return false;
    hand_over->searches++;
    probes_destroy(hand_over->candidates);
    hand_over->candidates = probes_create(steward->peer);
    probes_add_candidates(hand_over->candidates);
    peer_step_again(steward->peer);
    return true;
}

static void forget_searches(struct hand_over *hand_over)
{
    probes_destroy(hand_over->candidates);
    hand_over->candidates = NULL;
    hand_over->searches = 0;
    hand_over->heirs.count = 0;
}

void steward_leave(struct steward *steward)
{
    forget_searches(&steward->hand_over);
    steward->hand_over.is_due = true;
}

void hand_over_members_changed(struct steward *steward)
{
    steward->hand_over.look_at_ms =
        MIN(steward->hand_over.look_at_ms, steward_now_ms(steward) + MIN_PERIOD_MS);
}

/* All that this node has written must be on another disk before it goes, and best on the heirs'. */
static void replicate_own_records(struct steward *steward)
{
    struct hand_over *hand_over = &steward->hand_over;
    id_set written = log_own_records(steward->log);
    if (id_set_size(&written) != hand_over->records_asked) {
        hand_over->records_asked = id_set_size(&written);
        if (hand_over->heirs.count == 0)
            vec_push(&hand_over->heirs, 0);
        int64_t patience_ms = swim_peer_count(steward->swim) > 0 ? PATIENCE_MS : 0;
        vec_each (heir, &hand_over->heirs)
            peer_replicate(steward->peer, &written, *heir, patience_ms, (struct completion){0});
        hand_over->heirs.count = 0;
    }
    id_set_free(&written);
}

static bool is_searching(const struct hand_over *hand_over)
{
    return hand_over->candidates && !probes_are_settled(hand_over->candidates);
}

/* A node that is behind may not know that its term has ended. */
static bool may_hand_over(const struct steward *steward)
{
    return steward->hand_over.is_due && !peer_is_behind(steward->peer) &&
           !log_disk_failure(steward->log);
}

/* A node that stays in the cluster passes its roles on only with a quorum. Without one, they may
 * have been taken over, and an heir on this side of the cut could not act. */
static void yield_roles(struct steward *steward)
{
    struct hand_over *hand_over = &steward->hand_over;
    int64_t next_ms = NEVER;
    if (peer_is_outranked(steward->peer)) {
        enum authority quorum = peer_check_quorum(steward->peer, peer_lease(steward->peer).ms);
        if (quorum == AUTHORITY_SOON)
            return;
        hand_over->is_due = quorum == AUTHORITY_NO || !hand_all_over(steward);
        if (hand_over->is_due && quorum == AUTHORITY_YES && search_again(steward))
            return;
        next_ms = steward_now_ms(steward) + (hand_over->is_due ? RETRY_MS : MIN_PERIOD_MS);
    }
    forget_searches(hand_over);
    hand_over->look_at_ms = next_ms;
}

int64_t hand_over_step(struct steward *steward)
{
    struct hand_over *hand_over = &steward->hand_over;
    int64_t now_ms = steward_now_ms(steward);
    if (!peer_is_leaving(steward->peer)) {
        if (hand_over->look_at_ms <= now_ms && may_hand_over(steward) && !is_searching(hand_over))
            yield_roles(steward);
        return hand_over->is_due && hand_over->look_at_ms > now_ms ? hand_over->look_at_ms : NEVER;
    }
    /* If it finds no heir, this node stays the steward, and carries on when it comes back. */
    if (may_hand_over(steward) && !is_searching(hand_over) &&
        ledger_recall_retriable(steward->ledger, steward->link->self))
        hand_over->is_due = !hand_all_over(steward) && search_again(steward);
    if (!peer_is_replicating(steward->peer))
        replicate_own_records(steward);
    return NEVER;
}

bool steward_is_busy(const struct steward *steward)
{
    return steward->pending.count > 0 || may_hand_over(steward) ||
           is_searching(&steward->hand_over);
}

/* Takes over an at-most-once job, and marks its tasks lost. The old steward may have granted any
 * task that has not succeeded: even a failed or cancelled one, if it saw a retry that this node has
 * not, or missed a cancel. The records reach this disk in one batch, so this node never grants on
 * the strength of only some of them. */
static void take_over_as_lost(struct steward *steward, const struct job *job, id_set *written)
{
    link_reach(steward->link, "forget: took over an at-most-once job");
    job_id id = job->id;
    struct term term = {job->term.number + 1, steward->link->self};
    attempts_vec lost = {0};
    vec_push(&lost, (struct attempts){.tasks = ranges_copy(&job->spec->tasks)});
    ranges_remove_all(&lost.items[0].tasks, &job->succeeded);
    while (lost.count > 0) {
        attempts_vec part = attempts_vec_take_part(&lost);
        struct entry entry = {ENTRY_STEWARD, .steward = {term, .lost = part.items[0].tasks}};
        id_set_add_id(written, peer_append(steward->peer, id, &entry)->id);
        attempts_vec_free(&part);
    }
    attempts_vec_free(&lost);
}

void steward_replace(struct steward *steward, node_id member, id_set *written)
{
    ledger_each (view, steward->ledger) {
        if (!peer_understands(steward->peer, view->job))
            continue;
        if (view->job->term.steward == member && view->job->spec->at_most_once &&
            job_state(view->job) != STATE_SUCCEEDED)
            take_over_as_lost(steward, view->job, written);
        for (size_t i = 0; i < view->job->runs.count; i++) {
            struct run run = view->job->runs.items[i];
            if (run.holder == member && run_is_live(&run))
                id_set_add_id(written, leases_lapse(steward, view->job->id, run)->id);
        }
    }
}
