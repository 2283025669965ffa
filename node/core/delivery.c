#include "node/core/delivery.h"

#include "node/core/state.h"

static const struct ranges *marked(const struct job *job, enum attempt_mark mark,
                                   struct round_id round)
{
    return attempts_vec_in(&job_extras(job)->marked[mark], round);
}

enum delivery_state job_delivery_of(const struct job *job, uint32_t task, struct round_id round)
{
    if (!ranges_has(marked(job, MARK_OWING, round), task))
        return DELIVERY_DONE;
    return ranges_has(marked(job, MARK_WITHHELD, round), task) ? DELIVERY_WITHHELD
                                                               : DELIVERY_PENDING;
}

struct job_outputs job_outputs(const struct job *job)
{
    struct job_outputs outputs = {.kept_aside = job_extras(job)->kept_aside};
    vec_each (owing, &job_extras(job)->marked[MARK_OWING]) {
        struct ranges pending = ranges_copy(&owing->tasks);
        ranges_remove_all(&pending, marked(job, MARK_WITHHELD, owing->round));
        outputs.pending += ranges_size(&pending);
        outputs.withheld += ranges_size(&owing->tasks) - ranges_size(&pending);
        ranges_free(&pending);
    }
    return outputs;
}

static bool owes(const struct job *job, enum attempt_mark among)
{
    return job->spec->revision > 0 && job->spec->cwd && job_extras(job)->marked[among].count > 0;
}

bool job_owes_outputs(const struct job *job)
{
    return owes(job, MARK_OWING);
}

bool job_owes_results(const struct job *job)
{
    return owes(job, MARK_OWING_SUCCESS);
}

void core_note_delivery(struct core *core, struct instant time, const struct attempt_id *id,
                        enum delivery_state state, bool kept_aside)
{
    core_set_time(core, time);
    if (log_is_retired(core->log, id->job))
        return;
    const struct job *job = ledger_job(&core->ledger, id->job);
    if (job && job_attempt_has_ended(job, id->task, id->round)) {
        enum delivery_state known = job_delivery_of(job, id->task, id->round);
        if ((known == DELIVERY_DONE || known == state) &&
            (!kept_aside || job_extras(job)->kept_aside))
            return;
    }
    struct delivery_entry delivery = {{id->round, ranges_of_one(id->task)}, state, kept_aside};
    core_write(core, id->job, &(struct entry){ENTRY_DELIVERY, .delivery = delivery});
}
