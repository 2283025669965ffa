/* Whether a task may start here and now, and whether it may be stopped. */
#include "tools/sim/checker.h"
#include "tools/sim/describe.h"

enum {
    MAX_EXCUSED_RUNS = 200 /* beyond this it is a loop, whatever the faults were */
};

/* How many runs after its first the task's own history accounts for. */
static size_t repeats_earned(const struct sim_job *job, const struct sim_task *task)
{
    size_t failures = 0;
    size_t interruptions = 0;
    size_t cancellations = 0;
    vec_each (item, &task->runs) {
        const struct sim_run *run = *item;
        if (run->running)
            continue;
        failures += attempt_failed(&run->end);
        interruptions += run->interrupted || run->end.ending == ENDING_AGENT_LEFT ||
                         run->end.ending == ENDING_PREEMPTED;
        cancellations += run->end.ending == ENDING_CANCELLED;
    }
    size_t asked = job->retries_asked;
    size_t retries = job->plan.retries * (1 + asked);
    vec_each (run, &task->runs)
        retries += retries < failures && attempt_failed(&(*run)->end) && policy_could_forgive(*run);
    size_t earned = asked + MIN(failures, retries);
    if (job->plan.at_most_once)
        return earned;
    /* A cancel that a retry has undone may still reach a holder first. */
    return earned + interruptions + (asked ? cancellations : 0);
}

static void check_repeat(const struct sim_run *run)
{
    struct sim *sim = run->node->sim;
    const struct sim_job *job = run->job;
    const struct sim_task *task = &job->tasks[run->assignment.id.task];
    vec_each (earlier, &task->runs)
        if (attempt_id_equal(&(*earlier)->assignment.id, &run->assignment.id))
            world_fail(sim, run->node, "P4: the attempt %s has already started on %s",
                       describe_run(run).text, (*earlier)->node->name);
    if (task->runs.count <= repeats_earned(job, task))
        return;
    if (!job->plan.at_most_once && task->runs.count < MAX_EXCUSED_RUNS &&
        excuses_cover(sim, job, run->assignment.id.task)) {
        world_reach(sim, "sim: a fault excused a second run");
        return;
    }
    const struct sim_run *last = task->runs.items[task->runs.count - 1];
    world_fail(sim, run->node, "%s: %s is run %zu of its task, without cause; the last, on %s: %s",
               job->plan.at_most_once ? "P5" : "P4", describe_run(run).text, task->runs.count + 1,
               last->node->name, last->running ? "running" : ending_name(last->end.ending));
}

static bool knows_a_later_term(const struct sim_run *run)
{
    vec_each (record, &run->job->terms)
        if (disk_stores(run->node, (*record)->id) &&
            term_compare(entry_of(*record)->steward.term, run->assignment.id.round.term) > 0)
            return true;
    return false;
}

static const char *why_not_here(const struct sim_run *run)
{
    const struct sim_job *job = run->job;
    const struct sim_node *node = run->node;
    if (!sim_plan_fits(&job->plan, &node->machine, (struct resources){0}))
        return "P3: the machine does not meet its requirements";
    if (!sim_plan_fits(&job->plan, &node->machine, node->usage))
        return "P3: the machine has no room";
    if (job->refused)
        return "P2: the job was refused";
    if (job->plan.held && !job->release_asked)
        return "the job was never released";
    if (!disk_find_record(node->sim, node->sim->jobs.items[job->batch.last]->id))
        return "P2: its batch is not on any disk";
    const struct attempt_id *id = &run->assignment.id;
    const struct grant_entry *grant = check_find_grant(&job->tasks[id->task], id->round);
    if (!grant || grant->holder != node->life->id)
        return "P4: no disk has a grant to this machine";
    if (knows_a_later_term(run))
        return "P4: the machine has a later term on disk";
    return policy_objection(run);
}

void check_start(const struct sim_run *run)
{
    const char *objection = why_not_here(run);
    if (objection)
        world_fail(run->node->sim, run->node, "%s, but %s started", objection,
                   describe_run(run).text);
    check_repeat(run);
    check_start_after_end(run);
    caps_check_start(run);
}

void check_stop(const struct sim_run *run, enum ending ending)
{
    struct sim *sim = run->node->sim;
    const struct sim_job *job = run->job;
    uint32_t task = run->assignment.id.task;
    if (ending == ENDING_PREEMPTED) {
        policy_check_preemption(run);
        return;
    }
    if (job->cancel_asked || policy_could_be_cancelled(sim, job) || run->node->leave ||
        job->tasks[task].runs.count > 1 || excuses_cover(sim, job, task))
        return;
    world_fail(sim, run->node, "P4: %s was stopped without cause, as %s", describe_run(run).text,
               ending_name(ending));
}
