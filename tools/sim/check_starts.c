/* Whether a task may start here and now, and whether it may be stopped. */
#include "tools/sim/checker.h"
#include "tools/sim/describe.h"

/* Whether it ended in a way that puts its task back in the queue, and uses up no retry. */
static bool was_interrupted(const struct sim_run *run)
{
    return !run->running && (run->interrupted || run->end.ending == ENDING_AGENT_LEFT ||
                             run->end.ending == ENDING_PREEMPTED);
}

/* How many runs after its first the task's own history accounts for. After a takeover, each of the
 * two stewards may spend the task's retries without hearing of the other's. */
static size_t count_earned_reruns(const struct sim_job *job, const struct sim_task *task,
                                  size_t stewards)
{
    size_t failures = 0;
    size_t interruptions = 0;
    size_t cancellations = 0;
    vec_each (item, &task->runs) {
        const struct sim_run *run = *item;
        if (run->running)
            continue;
        failures += attempt_failed(&run->end);
        interruptions += was_interrupted(run);
        cancellations += run->end.ending == ENDING_CANCELLED;
    }
    size_t asked = job->retries_asked;
    size_t retries = job->plan.retries * (1 + asked) * stewards;
    vec_each (run, &task->runs)
        retries += retries < failures && attempt_failed(&(*run)->end) && policy_could_forgive(*run);
    size_t earned = asked * stewards + MIN(failures, retries);
    if (job->plan.at_most_once)
        return earned;
    /* A cancel that a retry has undone may still reach a holder first. */
    return earned + interruptions + (asked ? cancellations : 0);
}

/* Each justified lapse of one of the task's runs pays for one rerun, and so does each justified
 * takeover that came between two of its runs. */
static size_t count_allowed_reruns(const struct sim_run *run)
{
    const struct sim *sim = run->node->sim;
    const struct sim_task *task = world_task_of(run);
    if (run->job->plan.at_most_once)
        return count_earned_reruns(run->job, task, 1);
    size_t lapses = excuses_count_lapses(task, run->assignment.id.round);
    bool spans_terms = false;
    vec_each (earlier, &task->runs) {
        struct round_id round = (*earlier)->assignment.id.round;
        lapses += excuses_count_lapses(task, round);
        spans_terms |= term_compare(round.term, run->assignment.id.round.term) != 0;
    }
    size_t takeovers = spans_terms ? excuses_count_takeovers(sim, run->job) : 0;
    return count_earned_reruns(run->job, task, 1 + takeovers) + lapses + takeovers;
}

/* Grants need not start in the order in which they were made, so either may have hidden the other.
 */
static bool may_coincide(const struct sim_run *a, const struct sim_run *b)
{
    return excuses_lapse_hid(a, b->grant) || excuses_takeover_hid(a, b->grant) ||
           excuses_lapse_hid(b, a->grant);
}

static void check_against_earlier_run(const struct sim_run *run, const struct sim_run *earlier)
{
    struct sim *sim = run->node->sim;
    if (attempt_id_equal(&earlier->assignment.id, &run->assignment.id))
        world_fail(sim, run->node, "P4: the attempt %s has already started on %s",
                   describe_run(run).text, earlier->node->name);
    bool is_over =
        !earlier->running && (was_interrupted(earlier) || !attempt_succeeded(&earlier->end));
    if (is_over || (run->job->plan.at_most_once && !run->job->retries_asked))
        return; /* the number of runs decides */
    if (may_coincide(earlier, run))
        world_reach(sim, "sim: a fault excused a second run");
    else
        world_fail(sim, run->node, "P4: %s started, but %s %s on %s, and %s",
                   describe_run(run).text, describe_run(earlier).text,
                   earlier->running ? "still runs" : "has succeeded", earlier->node->name,
                   excuses_explain(earlier));
}

static void check_rerun(const struct sim_run *run)
{
    const struct sim_task *task = world_task_of(run);
    vec_each (earlier, &task->runs)
        check_against_earlier_run(run, *earlier);
    if (task->runs.count == 0 || task->runs.count <= count_allowed_reruns(run))
        return;
    const struct sim_run *last = task->runs.items[task->runs.count - 1];
    world_fail(run->node->sim, run->node,
               "%s: %s is run %zu of its task, without cause; the last, on %s: %s",
               run->job->plan.at_most_once ? "P5" : "P4", describe_run(run).text,
               task->runs.count + 1, last->node->name,
               last->running ? "running" : ending_name(last->end.ending));
}

static bool knows_a_later_term(const struct sim_run *run)
{
    vec_each (each, &run->job->terms)
        if (disk_stores(run->node, each->record->id) &&
            term_compare(each->term, run->assignment.id.round.term) > 0)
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
    if (!run->grant || entry_of(run->grant)->grant.holder != node->life->id)
        return "P4: no disk has a grant to this machine";
    if (knows_a_later_term(run))
        return "P4: the machine has a later term on disk";
    return policy_objection(run);
}

void check_start(struct sim_run *run)
{
    run->grant = check_find_grant(world_task_of(run), run->assignment.id.round);
    const char *objection = why_not_here(run);
    if (objection) {
        world_fail(run->node->sim, run->node, "%s, but %s started", objection,
                   describe_run(run).text);
    }
    if (sim_failure(run->node->sim))
        return;
    order_note_start(run);
    check_rerun(run);
    check_start_after_end(run);
    returns_check_start(run);
    caps_check_start(run);
}

/* A job can end, and be dropped, while a run of it is taken for lapsed or is not known of. After
 * a takeover, either steward may end the job without knowing of the other's runs. */
static bool was_dropped_unawares(const struct sim_run *run)
{
    return run->job->jobs_at_drop &&
           (excuses_count_lapses(world_task_of(run), run->assignment.id.round) > 0 ||
            excuses_had_two_stewards(run));
}

/* A job that is cancelled may be dropped before its run is stopped, or be retried. */
static bool shows_cancelled(const struct sim_run *run)
{
    const struct job *state = core_job(run->node->core, run->job->id);
    return !state || state->retry_epoch > 0 ||
           job_task_is_cancelled(state, run->assignment.id.task);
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
    if ((outcomes_may_be_cancelled(sim, job) && shows_cancelled(run)) || run->node->leave ||
        job->tasks[task].runs.count > 1 || was_dropped_unawares(run))
        return;
    world_fail(sim, run->node, "P4: %s was stopped without cause, as %s", describe_run(run).text,
               ending_name(ending));
}
