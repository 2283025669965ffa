/* What follows when a machine has been gone for a lease: the stewards of its tasks lapse its runs,
 * and its heirs take over its jobs and caps. peer/role.h decides when a machine is gone. */
#include "node/core/steward/private.h"

enum {
    SCAN_DELAY_MS = 100, /* gathers the changes of a mass failure into few scans */
    PEERS_PER_SCAN_DELAY_MS = 10,
    RECHECK_MS = 500,
};

void leases_scan_soon(struct steward *steward)
{
    int64_t delay_ms =
        SCAN_DELAY_MS + (int64_t)swim_peer_count(steward->swim) / PEERS_PER_SCAN_DELAY_MS;
    steward->scan_leases_at_ms =
        MIN(steward->scan_leases_at_ms, steward_now_ms(steward) + delay_ms);
}

void steward_lease_news(struct steward *steward)
{
    steward->scan_leases_at_ms = 0;
}

static void scan_again_later(struct steward *steward)
{
    steward->scan_leases_at_ms =
        MIN(steward->scan_leases_at_ms, steward_now_ms(steward) + RECHECK_MS);
}

/* Whether the change may have left the job waiting on a machine that is absent. */
static bool needs_scan(const struct steward *steward, const struct job_change *change)
{
    const struct job *job = change->job;
    const struct entry *grant = job_change_cause(change, ENTRY_GRANT);
    bool has_new_term = term_compare(change->before.term, job->term) != 0;
    struct cap_name cap;
    if (!change->before.is_open && policy_lacks_cap_steward(steward->policy, job->spec, &cap))
        return true;
    if (!peer_is_steward(steward->peer, job)) {
        bool is_news = has_new_term ||
                       change->after.queued.pending > change->before.queued.pending ||
                       (change->record && change->record->kind >= ENTRY_LAPSE) ||
                       (grant && change->before.queued.pending == 0);
        return is_news && peer_job_lacks_steward(steward->peer, job);
    }
    if (has_new_term)
        return job->steward_change || job->runs.count > 0;
    return grant && !member_is_up(swim_find(steward->swim, grant->grant.holder));
}

void leases_job_changed(struct steward *steward, const struct job_change *change)
{
    bool is_resume = job_change_cause(change, ENTRY_RESUME) != NULL;
    if (is_resume)
        peer_forget_absence(steward->peer, change->record->author);
    if (is_resume || needs_scan(steward, change))
        leases_scan_soon(steward);
}

/* Begins a new term, which leaves the attempts behind as a takeover does. */
static void leave_attempts_behind(struct steward *steward, const struct job *job,
                                  const attempts_vec *unseen)
{
    struct entry entry = {ENTRY_STEWARD,
                          .steward.term = {job->term.number + 1, steward->link->self}};
    if (job->spec->at_most_once)
        vec_each (attempts, unseen)
            ranges_add_all(&entry.steward.lost, &attempts->tasks);
    ranges_intersect(&entry.steward.lost, &job->spec->tasks);
    peer_append(steward->peer, job->id, &entry);
    entry_free(&entry);
}

/* After several hand-overs in a row, the granter need not be the steward that came last. */
static bool is_granter_gone(struct steward *steward, const struct job_view *view, node_id granter)
{
    int64_t since_ms = job_view_term_seen_ms(view);
    int64_t lease_ms = view->job->spec->lease_ms;
    int64_t *again_at_ms = &steward->scan_leases_at_ms;
    return granter == steward->link->self
               ? peer_wait_has_passed(steward->peer, since_ms, lease_ms, lease_ms, again_at_ms)
               : peer_is_gone(steward->peer, granter, since_ms, lease_ms, lease_ms, again_at_ms);
}

/* A hand-over names all grants, but those of a steward that died meanwhile may never come. Each
 * lapsed attempt costs every node memory, so there is a limit to how many are lapsed. */
static void lapse_unseen(struct steward *steward, const struct job_view *view)
{
    job_id id = view->job->id;
    attempts_vec unseen = job_unseen_attempts(view->job);
    VEC(struct attempts) due = {0}; /* borrowed from `unseen` */
    uint64_t count = 0;
    vec_each (attempts, &unseen) {
        if (is_granter_gone(steward, view, attempts->round.term.steward)) {
            link_reach(steward->link, "lease: lapses grants that never came");
            vec_push(&due, *attempts);
            count += ranges_size(&attempts->tasks);
        }
    }
    if (count <= MAX_GRANT_TASKS) {
        vec_each (attempts, &due)
            peer_append(steward->peer, id, &(struct entry){ENTRY_LAPSE, .lease = {*attempts, 1}});
    } else if (due.count == unseen.count) { /* a new term would leave the others behind too */
        leave_attempts_behind(steward, view->job, &unseen);
    }
    vec_free(&due);
    attempts_vec_free(&unseen);
}

const struct record *leases_lapse(struct steward *steward, job_id id, struct run run)
{
    link_reach(steward->link, "lease: lapsed");
    struct attempts attempts = {run.round, ranges_of_one(run.task)};
    return peer_append(steward->peer, id,
                       &(struct entry){ENTRY_LAPSE, .lease = {attempts, run.resumed + 1}});
}

static void lapse_runs(struct steward *steward, const struct job_view *view)
{
    for (size_t i = 0; i < view->job->runs.count; i++) {
        struct run run = view->job->runs.items[i];
        if (!run_is_live(&run) || run.holder == steward->link->self ||
            member_is_up(swim_find(steward->swim, run.holder)) ||
            !peer_is_gone(steward->peer, run.holder, 0,
                          peer_lease_of_run(steward->peer, view->job, &run),
                          view->job->spec->lease_ms, &steward->scan_leases_at_ms))
            continue;
        struct role role = peer_job_role(steward->peer, view);
        if (!peer_is_informed(steward->peer, &role)) {
            scan_again_later(steward);
            return;
        }
        leases_lapse(steward, view->job->id, run);
    }
}

/* The record that named a cap's first steward can be lost with a disk, while a later setting of the
 * cap survives. Nobody could inherit such a cap, so after a lease the steward of a job that needs
 * it names a first steward again. */
static void name_missing_cap_stewards(struct steward *steward, const struct job_view *view)
{
    int64_t since_ms = MAX(job_view_term_seen_ms(view), steward->reviewed_all_ms);
    int64_t lease_ms = peer_lease(steward->peer).ms;
    struct entry entry = {ENTRY_SETTING};
    cap_name_vec caps = ledger_caps_of(steward->ledger, view->job->spec);
    vec_each (cap, &caps)
        if (!ledger_cap_term(steward->ledger, cap->text).term.steward &&
            peer_wait_has_passed(steward->peer, since_ms, lease_ms, lease_ms,
                                 &steward->scan_leases_at_ms))
            steward_draft_first_term(steward, &entry.settings, cap->text);
    if (entry.settings.count > 0) {
        link_reach(steward->link, "lease: names a steward for a cap that has none");
        peer_append(steward->peer, (job_id){0}, &entry);
    }
    vec_free(&caps);
    entry_free(&entry);
}

static void review_job(struct steward *steward, const struct job_view *view)
{
    struct role role = peer_job_role(steward->peer, view);
    if (peer_inherits(steward->peer, &role, &steward->scan_leases_at_ms)) {
        link_reach(steward->link, "lease: took over");
        struct term term = {role.term.number + 1, steward->link->self};
        peer_append(steward->peer, view->job->id,
                    &(struct entry){ENTRY_STEWARD, .steward.term = term});
    }
    if (peer_is_steward(steward->peer, view->job)) {
        lapse_unseen(steward, view);
        lapse_runs(steward, view);
        name_missing_cap_stewards(steward, view);
    }
}

/* An older agent may not count the tasks of newer jobs, and does not know to hand the cap over. So
 * the cap is seized from it, and also before it can inherit the cap from an absent steward. */
static bool must_seize(struct steward *steward, const char *cap, const struct role *role)
{
    const struct member *next_steward = swim_find(steward->swim, role->term.steward);
    if (member_is_absent(next_steward))
        next_steward = peer_best_steward(steward->peer, role->hash, 0);
    if (!member_seems_outdated(next_steward, peer_revision(steward->peer)))
        return false;
    uint32_t revision = ledger_cap_revision(steward->ledger, cap);
    if (!member_seems_outdated(next_steward, revision) ||
        !peer_is_picked(steward->peer, role->hash, revision))
        return false;
    if (peer_check_quorum(steward->peer, role->lease_ms) == AUTHORITY_YES)
        return true;
    scan_again_later(steward);
    return false;
}

static void review_cap(struct steward *steward, const char *cap)
{
    node_id self = steward->link->self;
    struct role role = peer_cap_role(steward->peer, cap);
    if (must_seize(steward, cap, &role)) {
        link_reach(steward->link, "lease: seized a cap from an older agent");
        caps_begin_term(steward, cap, self, true);
    } else if (peer_inherits(steward->peer, &role, &steward->scan_leases_at_ms)) {
        link_reach(steward->link, "lease: took a cap over");
        caps_begin_term(steward, cap, self, false);
    } else if (role.term.steward == self && ledger_cap_term(steward->ledger, cap).is_seized &&
               peer_wait_has_passed(steward->peer, role.seen_ms, role.lease_ms, role.lease_ms,
                                    &steward->scan_leases_at_ms)) {
        caps_begin_term(steward, cap, self, false); /* the old steward has stopped by now */
    }
}

int64_t leases_step(struct steward *steward)
{
    if (steward->scan_leases_at_ms > steward_now_ms(steward))
        return steward->scan_leases_at_ms;
    steward->scan_leases_at_ms = NEVER;
    ledger_each (view, steward->ledger)
        if ((!view->finished || job_is_open(view->job)) &&
            peer_understands(steward->peer, view->job))
            review_job(steward, view);
    map_each (entry, &ledger_settings(steward->ledger)->objects) {
        const struct settings_object *object = entry->value;
        if (object->scope == SCOPE_CAP)
            review_cap(steward, object->name);
    }
    peer_sweep_absences(steward->peer);
    return steward->scan_leases_at_ms;
}
