/* A job with pending tasks. Of all that holds it, the reason is the cause that would still hold it
 * if those after it were gone: machines, then stewards, then caps, then room. */
#include "node/core/explain.h"

#include <inttypes.h>

const char *explain_absent_steward(struct inquest *inquest)
{
    const struct core *core = inquest->core;
    const struct job *job = inquest->job;
    struct buf *detail = inquest->detail;
    const struct member *steward = swim_find(core->swim, job->term.steward);
    buf_append_string(detail, "its steward, ");
    explain_name(core, job->term.steward, detail);
    if (!steward_is_absent(steward))
        buf_append_string(detail, ", needs an upgrade; ");
    else
        buf_append_string(detail,
                          member_is_up(steward) ? ", cannot write its store; " : ", is gone; ");
    if (job->spec->at_most_once) {
        buf_append_string(detail,
                          "an at-most-once job waits until it is back, or for 'shoal node forget ");
        explain_name(core, job->term.steward, detail);
        buf_append_string(detail, "'");
    } else {
        buf_printf(detail, "another machine takes over after the lease of %g s",
                   (double)job->spec->lease_ms / 1000);
    }
    return "no-steward";
}

/* Only a steward calls the roll, and so learns when the cut began. Others go by the deaths. */
static bool came_since_cut(const struct core *core, const struct job_view *view)
{
    struct view members = core_view(core);
    for (size_t slot = 0; slot < members.member_count && !core_is_steward(core, view->job);
         slot++) {
        const struct member *member = &members.members[slot];
        if (member->identity && member->state == MEMBER_DEAD &&
            member_changed_at_ms(member) > job_view_term_seen_ms(view))
            return false;
    }
    return steward_came_since_cut(core, view);
}

static const char *explain_quorum(struct inquest *inquest, bool is_steward_absent)
{
    size_t roster;
    size_t up;
    quorum_count_roster(inquest->core, &roster, &up);
    if (2 * up >= roster)
        return NULL;
    cap_name_vec caps = caps_of_job(inquest->core, inquest->job->spec);
    bool shares_a_cap = caps.count > 0;
    vec_free(&caps);
    bool may_run_elsewhere = is_steward_absent || !came_since_cut(inquest->core, inquest->view);
    if (!may_run_elsewhere && !shares_a_cap)
        return NULL;
    buf_printf(inquest->detail,
               "only %zu of the %zu machines on the roster are up, and the others may be %s; if "
               "they are gone for good, use 'shoal node forget'",
               up, roster,
               may_run_elsewhere ? "running it" : "using up its limit or its queue's cap");
    return "no-quorum";
}

static const char *explain_cap_steward(struct inquest *inquest, const char *cap)
{
    const struct core *core = inquest->core;
    bool is_gone = steward_is_absent(swim_find(core->swim, cap_steward_of(core, cap)));
    buf_printf(inquest->detail,
               "the steward of its cap %s %s; another machine takes over after the lease of %g s",
               cap, is_gone ? "is gone" : "must make way for an upgraded one",
               (double)core->lease_ms / 1000);
    return "no-steward";
}

static const char *explain_stewards(struct inquest *inquest)
{
    const struct core *core = inquest->core;
    bool is_absent = job_lacks_steward(core, inquest->job);
    const char *reason = explain_quorum(inquest, is_absent);
    if (reason || chance_can_be_granted(core, inquest->view))
        return reason;
    if (is_absent)
        return explain_absent_steward(inquest);
    struct cap_name cap;
    if (standing_knows_settings(core, inquest->view) &&
        cap_steward_is_absent(core, inquest->job->spec, &cap))
        return explain_cap_steward(inquest, cap.text);
    buf_append_string(inquest->detail,
                      "this agent has yet to learn the settings of its queue or limits");
    return "syncing";
}

static const char *explain_preempting(struct inquest *inquest)
{
    uint64_t leaving = preemption_count_leaving(inquest->core, inquest->job->id);
    if (leaving == 0)
        return NULL;
    buf_printf(inquest->detail,
               "it gets the room of %" PRIu64
               " preempted task%s, which may take %s --grace to stop",
               leaving, plural(leaving), leaving == 1 ? "its" : "their");
    return "preempting";
}

/* The reason is prefer-wait only if the job could start but for that. */
static const char *explain_preference(struct inquest *inquest)
{
    const struct field *field = &inquest->field;
    if (field->lesser.count == 0)
        return NULL;
    int64_t left_ms =
        standing_prefers_until_ms(inquest->core, inquest->view) - core_now_ms(inquest->core);
    buf_append_string(inquest->detail, "; for another ");
    explain_time(left_ms, inquest->detail);
    buf_printf(inquest->detail, " its --prefer-wait takes only the best score, %g, and then also ",
               chance_least_score(inquest->core, inquest->view));
    explain_list_machines(&field->lesser, inquest->detail);
    if (field->lesser.items[0].room == 0)
        return NULL;
    inquest->why->wait_left_ms = left_ms;
    return "prefer-wait";
}

static const char *explain_no_room(struct inquest *inquest)
{
    const struct field *field = &inquest->field;
    struct buf *detail = inquest->detail;
    if (field->open.count == 0) {
        buf_append_string(detail, "the machines that it prefers stay away from it");
    } else {
        buf_printf(detail, "no room on the %zu machine%s that can run it (", field->open.count,
                   plural(field->open.count));
        explain_list_machines(&field->open, detail);
        buf_append_string(detail, ")");
    }
    const char *reason = explain_preference(inquest);
    explain_left_out(field, detail);
    if (reason || field->open.count == 0)
        return reason ? reason : "busy";
    explain_ahead(inquest);
    if (inquest->why->ahead.count == 0)
        buf_append_string(detail, "; no waiting job goes before it");
    explain_own_hold(inquest);
    reason = explain_quota(inquest);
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

static const char *explain_room(struct inquest *inquest)
{
    if (all_pending_have_failed(inquest->job)) {
        buf_append_string(inquest->detail,
                          "it failed, and a retry comes after 1 s, doubling up to a minute");
        return "retry-wait";
    }
    if (crashes_run_apart(inquest->job)) {
        buf_append_string(
            inquest->detail,
            "one more crash would fail it, so it waits for a machine that runs no other such task");
        return "busy";
    }
    if (inquest->core->catchup.is_behind) {
        buf_append_string(inquest->detail, "this agent is catching up with its peers");
        return "syncing";
    }
    buf_printf(inquest->detail, "%s has room, and is about to claim work",
               inquest->field.open.items[0].member->identity->name);
    explain_ahead(inquest);
    return "starting";
}

const char *explain_wait(struct inquest *inquest)
{
    static const char *(*const causes[])(struct inquest *) = {explain_machines, explain_stewards,
                                                              explain_cap, explain_preempting};
    for (size_t i = 0; i < COUNT_OF(causes); i++) {
        const char *reason = causes[i](inquest);
        if (reason)
            return reason;
    }
    if (inquest->field.with_room == 0)
        return explain_no_room(inquest);
    const char *reason = explain_reserved(inquest);
    return reason ? reason : explain_room(inquest);
}
