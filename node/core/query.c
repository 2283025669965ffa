/* What a host can ask of a core without changing it. */
#include "node/core/state.h"

struct view core_view(const struct core *core)
{
    struct view view = {.used = core->ledger.used.items,
                        .used_count = core->ledger.used.count,
                        .extras_used = &core->ledger.extras_used};
    view.members = swim_members(core->swim, &view.member_count);
    return view;
}

const struct job *core_job(const struct core *core, job_id id)
{
    return ledger_job(&core->ledger, id);
}

bool core_job_was_dropped(const struct core *core, job_id id)
{
    return log_is_retired(core->log, id);
}

const struct job *core_next_job(const struct core *core, size_t *cursor)
{
    while (*cursor < core->ledger.jobs.count) {
        const struct job_view *view = &core->ledger.jobs.items[(*cursor)++];
        if (view->in_effect)
            return view->job;
    }
    return NULL;
}

const struct swim *core_members(const struct core *core)
{
    return core->swim;
}

const struct machine *core_machine_of(const struct member *member)
{
    return offer_of(member) ? offer_of(member)->machine : NULL;
}

struct resources core_usage_of(const struct core *core, const struct member *member)
{
    struct view view = core_view(core);
    return view_usage(&view, member->identity->slot);
}

bool core_is_synced(const struct core *core)
{
    return !core->catchup.is_behind;
}

uint64_t core_log_digest(const struct core *core)
{
    return log_digest(core->log);
}

struct core_status core_status(const struct core *core)
{
    struct core_status status = {
        .synced = core_is_synced(core),
        .leaving = core->leave.is_leaving,
        .disk_failure = log_disk_failure(core->log),
        .tasks_here = core->holder.tasks.count,
        .claims = core->claimer.claim_count,
        .claims_refused = core->claimer.refusal_count,
    };
    quorum_count_roster(core, &status.roster, &status.roster_up);
    vec_each (view, &core->ledger.jobs)
        status.jobs_stewarded +=
            view->in_effect && !view->finished && core_is_steward(core, view->job);
    return status;
}
