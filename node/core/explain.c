/* Which machines could run a job, and why it waits, by the same ranking that places it. */
#include "node/core/state.h"
#include "node/core/why.h"

#include <inttypes.h>

static enum verdict_kind explain_no_match(const struct core *core, const struct job_class *class,
                                          struct buf *out)
{
    struct view view = core_view(core);
    VEC(struct judged_machine) machines = {0};
    const struct member *absent_match = NULL;
    for (size_t slot = 0; slot < view.member_count; slot++) {
        const struct member *member = &view.members[slot];
        const struct machine *machine = member->identity ? core_machine_of(member) : NULL;
        if (machine && member_is_up(member))
            vec_push(&machines,
                     (struct judged_machine){machine, member->load_centi, member->identity->name});
        else if (machine && class_judge(class, machine, member->load_centi).kind == VERDICT_MATCH)
            absent_match = member;
    }
    struct survey survey =
        class_survey(&(struct survey_request){class, machines.items, machines.count}, out);
    enum verdict_kind nearest = survey.nearest;
    survey_free(&survey);
    if (absent_match)
        buf_printf(out, "; %s could run it, but %s", absent_match->identity->name,
                   absent_match->state == MEMBER_LEFT ? "has left" : "is dead");
    vec_free(&machines);
    return nearest;
}

void core_match(const struct core *core, const struct job_spec *spec, placement_vec *out,
                struct buf *why_none)
{
    const struct job_class *class = class_intern(core->pool->classes, spec, spec->priority);
    struct view view = core_view(core);
    candidate_vec ranked = rank_all(&view, class, class->key.low);
    vec_each (candidate, &ranked)
        vec_push(out, (struct placement){candidate->member, candidate->score, candidate->room});
    if (ranked.count == 0)
        explain_no_match(core, class, why_none);
    vec_free(&ranked);
    class_release(core->pool->classes, class);
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static void append_name(const struct core *core, node_id id, struct buf *out)
{
    const struct member *member = swim_find(core->swim, id);
    if (member)
        buf_append_string(out, member->identity->name);
    else
        buf_printf(out, "%016" PRIx64, id);
}

static const char *explain_absent_steward(const struct core *core, const struct job *job,
                                          struct buf *detail)
{
    const struct member *steward = swim_find(core->swim, job->term.steward);
    buf_append_string(detail, "its steward, ");
    append_name(core, job->term.steward, detail);
    buf_append_string(detail, member_is_up(steward) ? ", cannot write its store; " : ", is gone; ");
    if (job->spec->at_most_once) {
        buf_append_string(detail,
                          "an at-most-once job waits until it is back, or for 'shoal node forget ");
        append_name(core, job->term.steward, detail);
        buf_append_string(detail, "'");
    } else {
        buf_printf(detail, "another machine takes over after the lease of %g s",
                   (double)job->spec->lease_ms / 1000);
    }
    return "no-steward";
}

static bool all_running_are_cancelled(const struct job *job)
{
    vec_each (run, &job->runs)
        if (run_is_live(run) && !job_task_is_cancelled(job, run->task))
            return false;
    return true;
}

static const char *explain_running(const struct core *core, const struct job *job,
                                   struct buf *detail)
{
    uint64_t running = ranges_size(&job->running);
    const struct run *absent = NULL;
    const struct run *first = NULL;
    vec_each (run, &job->runs) {
        if (run_is_live(run) && !first)
            first = run;
        if (run_is_live(run) && !absent && !member_is_up(swim_find(core->swim, run->holder)))
            absent = run;
    }
    if (running == 1 && first) {
        buf_printf(detail, "%s running on ", job->spec->is_array ? "its last task is" : "it is");
        append_name(core, first->holder, detail);
    } else {
        buf_printf(detail, "%" PRIu64 " tasks are running, and none is waiting", running);
    }
    const struct member *holder = absent ? swim_find(core->swim, absent->holder) : NULL;
    if (holder && holder->state == MEMBER_LEFT) {
        buf_printf(detail, "; %s is leaving, and gives up its tasks once they have stopped",
                   holder->identity->name);
    } else if (absent && steward_is_absent(swim_find(core->swim, job->term.steward))) {
        buf_append_string(detail, "; ");
        explain_absent_steward(core, job, detail);
    } else if (absent) {
        buf_append_string(detail, "; ");
        append_name(core, absent->holder, detail);
        buf_printf(detail, " is gone, and its lease lapses after %g s",
                   (double)job->spec->lease_ms / 1000);
    }
    if (!all_running_are_cancelled(job))
        return "running";
    buf_printf(detail, "; it has been cancelled, and gets %g s to stop",
               (double)job->spec->grace_ms / 1000);
    return "stopping";
}

static size_t count_jobs_ahead(const struct core *core, const struct job *job)
{
    struct walk *walk = walk_begin(standing_tree(core), &(struct walk_rules){.now_us = core->link.time.wall_us});
    size_t ahead = 0;
    for (const struct entrant *next; (next = walk_peek(walk)) && next->submit != job->submit; ahead++)
        walk_pass(walk);
    walk_end(walk);
    return ahead;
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

/* At least one machine matches. */
static const char *explain_matched(const struct core *core, const struct job *job,
                                   const candidate_vec *ranked, struct buf *detail)
{
    size_t roster;
    size_t up;
    quorum_count_roster(core, &roster, &up);
    bool is_steward_absent = steward_is_absent(swim_find(core->swim, job->term.steward));
    const struct job_view *view = ledger_view(&core->ledger, job->id);
    if (2 * up < roster && (is_steward_absent || !steward_came_since_cut(core, view))) {
        buf_printf(
            detail,
            "only %zu of the %zu machines on the roster are up, and the others may be running "
            "it; if they are gone for good, use 'shoal node forget'",
            up, roster);
        return "no-quorum";
    }
    if (is_steward_absent)
        return explain_absent_steward(core, job, detail);
    if (ranked->items[0].room == 0) {
        size_t ahead = count_jobs_ahead(core, job);
        buf_printf(detail,
                   "no room on the %zu machine%s that can run it; %zu waiting job%s before it",
                   ranked->count, plural(ranked->count), ahead, ahead == 1 ? " goes" : "s go");
        return "busy";
    }
    if (all_pending_have_failed(job)) {
        buf_append_string(detail,
                          "it failed, and a retry comes after 1 s, doubling up to a minute");
        return "retry-wait";
    }
    if (core->catchup.is_behind) {
        buf_append_string(detail, "this agent is catching up with its peers");
        return "syncing";
    }
    buf_printf(detail, "%s has room, and is about to claim work",
               ranked->items[0].member->identity->name);
    return "starting";
}

const char *core_why(const struct core *core, const struct job *job, struct buf *detail)
{
    uint64_t counts[STATE_COUNT];
    job_count_tasks(job, counts);
    if (job_is_finished(job)) {
        enum job_state state = job_state(job);
        buf_printf(detail, "it has finished: %s", job_state_name(state));
        if (state != STATE_SUCCEEDED)
            buf_printf(detail, "; 'shoal retry %s' runs it again", job_id_format(job->id).text);
        return "finished";
    }
    if (counts[STATE_HELD] > 0) {
        buf_printf(detail, "it is held; 'shoal release %s' lets it run",
                   job_id_format(job->id).text);
        return "held";
    }
    if (counts[STATE_PENDING] == 0)
        return explain_running(core, job, detail);
    if (counts[STATE_RUNNING] > 0)
        buf_printf(detail, "%" PRIu64 " running and %" PRIu64 " waiting: ", counts[STATE_RUNNING],
                   counts[STATE_PENDING]);

    struct view view = core_view(core);
    candidate_vec ranked = rank_all(&view, job->class, job_hash_of(job->id));
    const char *reason = NULL;
    if (ranked.count > 0)
        reason = explain_matched(core, job, &ranked, detail);
    else
        reason = explain_no_match(core, job->class, detail) == VERDICT_TOO_SMALL ? "too-large"
                                                                                 : "no-match";
    vec_free(&ranked);
    return reason;
}

struct why core_explain(const struct core *core, const struct job *job)
{
    struct why why = {0};
    why.reason = core_why(core, job, &why.detail);
    return why;
}

void why_free(struct why *why)
{
    buf_free(&why->detail);
    survey_free(&why->survey);
}

const char *cap_option_name(enum cap_kind kind)
{
    static const char *const names[] = {
        [CAP_NONE] = "none",         [CAP_MAX_RUNNING] = "max-running",
        [CAP_LIMIT] = "limit",       [CAP_MAX_CPUS] = "max-cpus",
        [CAP_MAX_GPUS] = "max-gpus", [CAP_MAX_MEMORY] = "max-memory",
        [CAP_USER_MAX] = "user-max", [CAP_NO_SURPLUS] = "no-surplus",
    };
    return names[kind];
}
