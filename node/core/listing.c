#include "node/core/listing.h"

#include "node/core/state.h"

/* Of a vector that may grow between calls. False at the end. */
static bool next_slot(struct job_walk *walk, size_t count, size_t *slot)
{
    if (!walk->has_begun)
        walk->place = walk->backwards ? count : 0;
    walk->has_begun = walk->backwards ? walk->place > 0 : walk->place < count;
    if (walk->has_begun)
        *slot = walk->backwards ? --walk->place : walk->place++;
    return walk->has_begun;
}

bool core_walk_jobs(const struct core *core, struct job_walk *walk, struct listed_job *next)
{
    const struct ledger *ledger = &core->ledger;
    size_t slot;
    while (!walk->is_in_archive && next_slot(walk, ledger->jobs.count, &slot)) {
        *next = (struct listed_job){ledger->jobs.items[slot].job};
        if (ledger->jobs.items[slot].in_effect)
            return true;
    }
    walk->is_in_archive = true;
    while (!walk->skips_archive && next_slot(walk, ledger->archive.slots.count, &slot)) {
        *next = (struct listed_job){.summary = ledger->archive.slots.items[slot]};
        if (next->summary)
            return true;
    }
    return false;
}

struct listed_job core_listed_job(const struct core *core, job_id id)
{
    const struct summary *summary = archive_find(&core->ledger.archive, id);
    return (struct listed_job){summary ? NULL : core_job(core, id), summary};
}

void core_count_jobs(const struct core *core, uint64_t counts[STATE_COUNT])
{
    memcpy(counts, core->ledger.archive.counts, sizeof(core->ledger.archive.counts));
    vec_each (view, &core->ledger.jobs)
        if (view->in_effect)
            counts[job_state(view->job)]++;
}

const char *listed_queue(const struct core *core, struct listed_job it)
{
    return it.job ? core_queue_of(core, it.job) : summary_queue(it.summary);
}

char *listed_name(struct listed_job it)
{
    return it.job ? spec_name(it.job->spec) : alloc_string(summary_name(it.summary));
}

void listed_count_tasks(struct listed_job it, uint64_t counts[STATE_COUNT])
{
    if (it.job)
        job_count_tasks(it.job, counts);
    else
        summary_count_tasks(it.summary, counts);
}
