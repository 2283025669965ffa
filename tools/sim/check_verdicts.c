/* A task may fail without a failed run: by going down with too many machines, or because no machine
 * has its program. These check the records that say so against what really happened. */
#include "tools/sim/checker.h"

enum {
    ACQUAINTED_US = 30000000, /* by then, agents that can reach each other have met */
    LONGEST_SEARCH = 256,     /* the machines that are tried for a missing program */
};

/* NULL if the attempt never started. */
static const struct sim_run *find_run(const struct sim_task *task, struct round_id round)
{
    vec_each (run, &task->runs)
        if (round_id_compare((*run)->assignment.id.round, round) == 0)
            return *run;
    return NULL;
}

/* Nobody can tell whether a task that was granted to a machine had started when that went down. */
static bool went_down(const struct sim *sim, const struct sim_job *job, const struct sim_task *task,
                      const struct grant_entry *grant)
{
    bool has_lapsed = excuses_count_lapses(task, grant->attempts.round) > 0;
    const struct sim_run *run = find_run(task, grant->attempts.round);
    if (run)
        return run->interrupted || has_lapsed;
    return !grant->is_prefetch &&
           (has_lapsed || world_life(sim, grant->holder)->agent_ended_us >= job->submitted_us);
}

void check_crash_verdict(struct sim_node *node, struct sim_job *job, const struct attempts *fatal)
{
    for (struct ranges_walk walk = {&fatal->tasks}; ranges_step(&walk);) {
        struct sim_task *task = requests_find_task(job, walk.number);
        uint32_t crashes = 0;
        vec_each (grant, &task->grants)
            crashes += went_down(node->sim, job, task, &entry_of(*grant)->grant);
        if (crashes < sim_plan_max_crashes(&job->plan))
            world_fail(node->sim, node, "it failed %s:%u, which went down with only %u machines",
                       job_id_format(job->id).text, walk.number, crashes);
        task->has_crashed = true;
    }
}

static bool could_have_run_it(const struct sim_node *node, const struct sim_job *job)
{
    return node->state == NODE_RUNNING && !node->leave && !node->drain_asked &&
           node->sim->now_us - node->started_us > ACQUAINTED_US && !node->machine.lacks_program &&
           sim_plan_fits(&job->plan, &node->machine, (struct resources){0});
}

/* A new seed takes a moment to bring two groups together. */
static bool can_introduce(const struct sim_node *node)
{
    return node->state == NODE_RUNNING && !node->life->left_cleanly &&
           !(node->reseeded_us && node->sim->now_us - node->reseeded_us < ACQUAINTED_US);
}

/* A machine joins through its seed, and that through its own. Whether this chain leads to `goal`,
 * or to its end if that is NULL, with an agent at every step. */
static bool joins_through(const struct sim_node *node, const struct sim_node *goal)
{
    size_t steps_left = node->sim->nodes.count;
    for (; node && steps_left > 0; node = node->seed, steps_left--) {
        if (!can_introduce(node))
            return false;
        if (node == goal)
            return true;
    }
    return !goal;
}

static bool cannot_have_met(const struct sim_node *node, const struct sim_node *other)
{
    if (swim_find(core_members(node->core), other->life->id))
        return false;
    vec_each (common, &node->sim->nodes)
        if (joins_through(node, *common) && joins_through(other, *common))
            return false;
    return !joins_through(node, NULL) || !joins_through(other, NULL);
}

void check_unfit_verdict(struct sim_node *node, struct sim_job *job, const struct attempts *failed)
{
    struct sim *sim = node->sim;
    for (struct ranges_walk walk = {&failed->tasks}; ranges_step(&walk);)
        requests_find_task(job, walk.number)->unfit_failures++;
    if (!job->plan.needs_program || !node->machine.lacks_program)
        world_fail(sim, node, "it failed %s, for which it is fit", job_id_format(job->id).text);
    if (!outages_all_calm(sim) || sim->nodes.count > LONGEST_SEARCH)
        return;
    struct period lately = {sim->now_us - ACQUAINTED_US, sim->now_us};
    vec_each (other, &sim->nodes)
        if (could_have_run_it(*other, job) && !cannot_have_met(node, *other) &&
            !outages_kept_apart(node->life, (*other)->life, lately))
            world_fail(sim, node, "it failed %s for want of a program that %s has",
                       job_id_format(job->id).text, (*other)->name);
}
