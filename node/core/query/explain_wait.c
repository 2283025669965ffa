/* For `why`: a job with pending tasks. Several things may block it at once, and the reason is the
 * first of these that applies: machines, then stewards, then caps, then room. */
#include "gossip/base/units.h"
#include "node/core/query/private.h"

#include <inttypes.h>

const char *explain_absent_steward(struct explanation *explanation)
{
    const struct query *query = explanation->query;
    const struct job *job = explanation->job;
    struct buf *detail = explanation->detail;
    const struct member *steward = swim_find(query->swim, job->term.steward);
    buf_append_string(detail, "its steward, ");
    explain_name(query, job->term.steward, detail);
    if (!member_is_absent(steward))
        buf_append_string(detail, ", needs an upgrade; ");
    else
        buf_append_string(detail,
                          member_is_up(steward) ? ", cannot write its store; " : ", is gone; ");
    if (job->spec->at_most_once) {
        buf_append_string(detail,
                          "an at-most-once job waits until it is back, or for 'shoal node forget ");
        explain_name(query, job->term.steward, detail);
        buf_append_string(detail, "'");
    } else {
        buf_printf(detail, "another machine takes over after the lease of %g s",
                   (double)job->spec->lease_ms / 1000);
    }
    return "no-steward";
}

/* Whether the job was submitted after the partition began. Only a steward probes for a quorum, and
 * so learns when that was. Other nodes go by when they found members dead. */
static bool came_since_cut(const struct query *query, const struct job_view *view)
{
    struct cluster_view members = peer_view(query->peer);
    for (size_t slot = 0; slot < members.member_count && !peer_is_steward(query->peer, view->job);
         slot++) {
        const struct member *member = &members.members[slot];
        if (member->identity && member->state == MEMBER_DEAD &&
            member_changed_at_ms(member) > job_view_term_seen_ms(view))
            return false;
    }
    struct role role = peer_job_role(query->peer, view);
    return peer_created_since_cut(query->peer, &role);
}

static const char *explain_quorum(struct explanation *explanation, bool is_steward_absent)
{
    struct roster_count roster = peer_count_roster(explanation->query->peer);
    if (roster.has_half_up)
        return NULL;
    bool shares_a_cap = ledger_needs_permits(explanation->query->ledger, explanation->job->spec);
    bool may_run_elsewhere =
        is_steward_absent || !came_since_cut(explanation->query, explanation->view);
    if (!may_run_elsewhere && !shares_a_cap)
        return NULL;
    buf_printf(explanation->detail,
               "only %zu of the %zu machines on the roster are up, and the others may be %s; if "
               "they are gone for good, use 'shoal node forget'",
               roster.up, roster.all,
               may_run_elsewhere ? "running it" : "using up its limit or its queue's cap");
    return "no-quorum";
}

static const char *explain_cap_steward(struct explanation *explanation, const char *cap)
{
    const struct query *query = explanation->query;
    bool is_gone =
        member_is_absent(swim_find(query->swim, ledger_cap_term(query->ledger, cap).term.steward));
    buf_printf(explanation->detail,
               "the steward of its cap %s %s; another machine takes over after the lease of %g s",
               cap, is_gone ? "is gone" : "must make way for an upgraded one",
               (double)peer_lease(query->peer).ms / 1000);
    return "no-steward";
}

static const char *explain_awaited(struct explanation *explanation)
{
    const struct query *query = explanation->query;
    const node_id_vec *awaited = peer_awaited_members(query->peer);
    if (awaited->count == 0 || (peer_knows_job_waits(query->peer, explanation->view) &&
                                !ledger_needs_permits(query->ledger, explanation->job->spec)))
        return NULL;
    struct buf *detail = explanation->detail;
    buf_append_string(detail, "this agent has been off, and none of the machines that were up when "
                              "it stopped has answered: ");
    explain_name(query, awaited->items[0], detail);
    if (awaited->count > 1)
        buf_printf(detail, " and %zu more", awaited->count - 1);
    buf_append_string(detail, "; older jobs may have run there, and so wait until one answers; for "
                              "a machine that is gone for good, use 'shoal node forget ");
    explain_name(query, awaited->items[0], detail);
    buf_append_string(detail, "'");
    return "no-quorum";
}

/* Only the steward itself knows of this wait. */
static const char *explain_recovery(struct explanation *explanation)
{
    const struct peer *peer = explanation->query->peer;
    struct role role = peer_job_role(peer, explanation->view);
    if (!peer_is_steward(peer, explanation->job) || !peer_may_have_been_replaced(peer, &role))
        return NULL;
    buf_printf(explanation->detail,
               "this agent is its steward and could not write its store; it waits for up to %g s "
               "to hear whether another machine has taken over",
               (double)role.lease_ms / 1000);
    return "syncing";
}

static const char *explain_stewards(struct explanation *explanation)
{
    const struct query *query = explanation->query;
    bool is_absent = peer_job_lacks_steward(query->peer, explanation->job);
    const char *reason = explain_quorum(explanation, is_absent);
    if (!reason && !is_absent)
        reason = explain_recovery(explanation);
    if (reason || policy_can_be_granted(query->policy, explanation->view))
        return reason;
    if (is_absent)
        return explain_absent_steward(explanation);
    struct cap_name cap;
    if (policy_knows_settings(query->policy, explanation->view) &&
        policy_lacks_cap_steward(query->policy, explanation->job->spec, &cap))
        return explain_cap_steward(explanation, cap.text);
    buf_append_string(explanation->detail,
                      "this agent has yet to learn the settings of its queue or limits");
    return "syncing";
}

static const char *explain_preempting(struct explanation *explanation)
{
    uint64_t leaving = 0;
    ledger_each (view, explanation->query->ledger)
        vec_each (run, &view->job->runs)
            leaving +=
                run_is_live(run) && record_id_equal(run->preempted_for, explanation->job->id);
    if (leaving == 0)
        return NULL;
    buf_printf(explanation->detail,
               "it gets the room of %" PRIu64
               " preempted task%s, which may take %s --grace to stop",
               leaving, plural(leaving), leaving == 1 ? "its" : "their");
    return "preempting";
}

/* The reason is prefer-wait only if the job could start but for that. */
static const char *explain_preference(struct explanation *explanation)
{
    const struct query *query = explanation->query;
    const candidate_vec *others = &explanation->groups[GROUP_NOT_PREFERRED];
    if (others->count == 0)
        return NULL;
    int64_t left_ms =
        policy_prefers_until_ms(query->policy, explanation->view) - query->link->time.now_ms;
    buf_printf(explanation->detail,
               "; for another %s its --prefer-wait takes only the best score, %g, and then also ",
               units_format_duration((left_ms + 999) / 1000 * 1000).text,
               policy_least_score(query->policy, explanation->view));
    explain_list_machines(others, explanation->detail);
    if (others->items[0].room == 0)
        return NULL;
    explanation->why->wait_left_ms = left_ms;
    return "prefer-wait";
}

static const char *explain_no_room(struct explanation *explanation)
{
    const candidate_vec *willing = &explanation->groups[GROUP_WILLING];
    struct buf *detail = explanation->detail;
    if (willing->count == 0) {
        buf_append_string(detail, "the machines that it prefers stay away from it");
    } else {
        buf_printf(detail, "no room on the %zu machine%s that can run it (", willing->count,
                   plural(willing->count));
        explain_list_machines(willing, detail);
        buf_append_string(detail, ")");
    }
    const char *reason = explain_preference(explanation);
    explain_left_out(explanation->groups, detail);
    if (reason || willing->count == 0)
        return reason ? reason : "busy";
    explain_ahead(explanation);
    if (explanation->why->ahead.count == 0)
        buf_append_string(detail, "; no waiting job goes before it");
    explain_own_reservation(explanation);
    reason = explain_quota(explanation);
    return reason ? reason : "busy";
}

static bool all_pending_have_failed(const struct job *job)
{
    struct ranges untried = job_pending_tasks(job);
    vec_each (round, &job->rounds) {
        struct ranges failed = ranges_copy(&round->failed);
        ranges_remove_all(&failed, &round->forgiven);
        ranges_remove_all(&untried, &failed);
        ranges_free(&failed);
    }
    bool all = untried.count == 0;
    ranges_free(&untried);
    return all;
}

static const char *explain_room(struct explanation *explanation)
{
    if (all_pending_have_failed(explanation->job)) {
        buf_append_string(explanation->detail,
                          "it failed, and a retry comes after 1 s, doubling up to a minute");
        return "retry-wait";
    }
    if (job_has_only_last_chances(explanation->job)) {
        buf_append_string(
            explanation->detail,
            "one more crash would fail it, so it waits for a machine that runs no other such task");
        return "busy";
    }
    if (peer_is_behind(explanation->query->peer)) {
        buf_append_string(explanation->detail, "this agent is catching up with its peers");
        return "syncing";
    }
    buf_printf(explanation->detail, "%s has room, and is about to claim work",
               explanation->groups[GROUP_WILLING].items[0].member->identity->name);
    explain_ahead(explanation);
    return "starting";
}

const char *explain_wait(struct explanation *explanation)
{
    static const char *(*const causes[])(struct explanation *) = {
        explain_machines, explain_awaited, explain_stewards, explain_cap, explain_preempting};
    for (size_t i = 0; i < COUNT_OF(causes); i++) {
        const char *reason = causes[i](explanation);
        if (reason)
            return reason;
    }
    if (explanation->with_room == 0)
        return explain_no_room(explanation);
    const char *reason = explain_reserved(explanation);
    return reason ? reason : explain_room(explanation);
}
