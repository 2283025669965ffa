#include "node/core/delivery.h"

#include "node/core/state.h"

static const struct ranges *marked(const struct job *job, enum attempt_mark mark,
                                   struct round_id round)
{
    return attempts_vec_in(&job_extras(job)->marked[mark], round);
}

enum delivery_state job_delivery_of(const struct job *job, uint32_t task, struct round_id round)
{
    if (!ranges_has(marked(job, MARK_OWING, round), task) ||
        ranges_has(marked(job, MARK_DELIVERED, round), task))
        return DELIVERY_DONE;
    return ranges_has(marked(job, MARK_WITHHELD, round), task) ? DELIVERY_WITHHELD
                                                               : DELIVERY_PENDING;
}

static struct job_outputs count_undelivered(const struct job *job, enum attempt_mark among)
{
    struct job_outputs outputs = {.kept_aside = job_extras(job)->kept_aside};
    vec_each (owing, &job_extras(job)->marked[among]) {
        struct ranges tasks = ranges_copy(&owing->tasks);
        ranges_remove_all(&tasks, marked(job, MARK_DELIVERED, owing->round));
        uint64_t undelivered = ranges_size(&tasks);
        ranges_intersect(&tasks, marked(job, MARK_WITHHELD, owing->round));
        outputs.withheld += ranges_size(&tasks);
        outputs.pending += undelivered - ranges_size(&tasks);
        ranges_free(&tasks);
    }
    return outputs;
}

struct job_outputs job_outputs(const struct job *job)
{
    return count_undelivered(job, MARK_OWING);
}

static bool owes(const struct job *job, enum attempt_mark among)
{
    if (job->spec->revision == 0 || !job->spec->cwd)
        return false;
    struct job_outputs outputs = count_undelivered(job, among);
    return outputs.pending + outputs.withheld > 0;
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
