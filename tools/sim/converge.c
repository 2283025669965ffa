/* P8, and the rest of P2: once the faults have stopped, the agents come to agree, and every
 * acknowledged job that can run does. Each test here says what is still wrong, if anything. */
#include "node/core/core.h"
#include "node/job/outputs.h"
#include "tools/sim/checker.h"

#include <inttypes.h>

enum {
    POLL_MS = 500,
    FORGET_EVERY_POLLS = 6,
    /* Beside some leases, what may pass with no task running: the longest back-off, and the time
     * to find a peer that has long been dead. */
    PATIENCE_MS = 180000,
    PATIENCE_LEASES = 4,
    LONGEST_BAR_MS = 20 * 60000, /* by a clock that is behind */
    MAX_CONVERGE_MS = 24 * 3600 * 1000,
};

static struct sim_node *first_agent(const struct sim *sim)
{
    vec_each (node, &sim->nodes)
        if ((*node)->core)
            return *node;
    return NULL;
}

static bool requests_are_answered(const struct sim *sim, struct error *problem)
{
    for (size_t i = 0; i < sim->requests.count; i++) {
        const struct sim_request *request = sim->requests.items[i];
        if (!request->done && request->epoch == request->node->epoch)
            return error_failed(problem, "%s has not answered request %zu", request->node->name,
                                i + 1);
    }
    return true;
}

static bool sees_everybody(const struct sim_node *node, struct error *problem)
{
    const struct swim *swim = core_members(node->core);
    size_t agents = 0;
    vec_each (other, &node->sim->nodes) {
        if (!(*other)->core)
            continue;
        agents++;
        const struct member *member = swim_find(swim, (*other)->life->id);
        if (!member || member->state != MEMBER_ALIVE)
            return error_failed(problem, "%s sees %s as %s", node->name, (*other)->name,
                                member ? member_state_name(member->state) : "unknown");
        if (!member->profile)
            return error_failed(problem, "%s lacks the profile of %s", node->name, (*other)->name);
    }
    if (swim_peer_count(swim) + 1 != agents)
        return error_failed(problem, "%s sees an agent as up that has ended", node->name);
    return true;
}

static bool logs_agree(const struct sim_node *first, struct error *problem)
{
    uint64_t digest = core_log_digest(first->core);
    vec_each (node, &first->sim->nodes) {
        if (!(*node)->core)
            continue;
        if (!query_status(core_query((*node)->core)).synced)
            return error_failed(problem, "%s has not synced", (*node)->name);
        if (core_log_digest((*node)->core) != digest)
            return error_failed(problem, "the logs of %s and %s differ", first->name,
                                (*node)->name);
        if ((*node)->journal.count > 0)
            return error_failed(problem, "%s keeps %s in its journal", (*node)->name,
                                job_id_format((*node)->journal.items[0]->job->id).text);
    }
    return true;
}

/* Also for one that was lost with the only disks that had it. */
static bool awaits_another(const struct sim_node *judge, const struct sim_job *job)
{
    for (size_t i = 0; i < SIM_MAX_DEPENDENCIES; i++) {
        const struct sim_job *other = job->plan.after[i].job;
        const struct job *state = other ? core_job(judge->core, other->id) : NULL;
        if (state ? !job_is_finished(state)
                  : other && !core_job_was_dropped(judge->core, other->id))
            return true;
    }
    return false;
}

static bool could_run(const struct sim_node *judge, const struct sim_job *job)
{
    if (caps_forbid(judge, job))
        return false;
    vec_each (node, &judge->sim->nodes)
        if ((*node)->core && !ledger_is_drained(core_ledger(judge->core), (*node)->life->id) &&
            sim_plan_fits(&job->plan, &(*node)->machine, (struct resources){0}))
            return true;
    return false;
}

static bool is_on_some_disk(const struct sim *sim, struct record_id id)
{
    vec_each (node, &sim->nodes)
        if (disk_stores(*node, id) || id_set_has(&(*node)->disk.compacted, id))
            return true;
    return false;
}

static bool survives_on_disk(const struct sim *sim, const struct sim_job *job)
{
    for (uint32_t i = job->batch.first; i <= job->batch.last; i++)
        if (!is_on_some_disk(sim, sim->jobs.items[i]->id))
            return false;
    return true;
}

static bool explain_wait(const struct sim_node *node, const struct job *state,
                         struct error *problem)
{
    const struct sim_life *steward = world_life(node->sim, state->term.steward);
    struct why why = query_why(core_query(node->core), state);
    error_failed(
        problem, "%s is still %s, with steward %s%s; %s says %s: %s", job_id_format(state->id).text,
        job_state_name(job_state(state)), steward ? steward->node->name : "unknown",
        steward && steward->gone ? " (gone)" : "", node->name, why.reason, buf_text(&why.detail));
    why_free(&why);
    return false;
}

static bool has_gone_as_far_as_it_can(const struct sim_node *judge, const struct sim_job *job,
                                      const struct job *state)
{
    if (job_is_finished(state) || (job_is_held(state) && state->running.count == 0))
        return true;
    if (job_awaits_others(state) && state->running.count == 0)
        return awaits_another(judge, job);
    return state->running.count == 0 && !could_run(judge, job);
}

static bool job_is_settled(const struct sim_node *node, const struct sim_job *job,
                           struct error *problem)
{
    const struct job *state = core_job(node->core, job->id);
    if (!state && !core_job_was_dropped(node->core, job->id)) {
        if (job->acknowledged && survives_on_disk(node->sim, job))
            return error_failed(problem, "P2: the acknowledged job %s is lost",
                                job_id_format(job->id).text);
        return true;
    }
    if (job->refused || (!state && !job->acknowledged))
        return !state || error_failed(problem, "P2: the refused job %s is in effect",
                                      job_id_format(job->id).text);
    if (state && !has_gone_as_far_as_it_can(node, job, state))
        return explain_wait(node, state, problem);
    for (uint32_t task = 0; task < sim_plan_task_count(&job->plan); task++) {
        if (state ? outcome_is_true(node->sim, job, task, job_task_state(state, task))
                  : outcome_could_be_final(node->sim, job, task))
            continue;
        return error_failed(problem, "%s:%u is %s, which its runs do not bear out",
                            job_id_format(job->id).text, task,
                            state ? job_state_name(job_task_state(state, task)) : "dropped");
    }
    return true;
}

static bool jobs_agree(const struct sim_node *first, const struct sim_node *other,
                       struct error *problem)
{
    vec_each (job, &first->sim->jobs) {
        const struct job *a = core_job(first->core, (*job)->id);
        const struct job *b = core_job(other->core, (*job)->id);
        if (a != b && !(a && b && job_equal(a, b)))
            return error_failed(problem, "%s shows %s as %s, and %s differently, as %s",
                                first->name, job_id_format((*job)->id).text,
                                a ? job_state_name(job_state(a)) : "absent", other->name,
                                b ? job_state_name(job_state(b)) : "absent");
    }
    return true;
}

static void describe_policy(const struct core *core, struct buf *out)
{
    const struct tree *tree = query_queues(core_query(core));
    for (const struct queue *queue = NULL; (queue = tree_next(tree, queue));) {
        struct queue_state state = tree_state(tree, queue);
        const struct queue_settings *settings = state.settings;
        buf_printf(out,
                   "%s (%" PRIu64 " jobs, priority %d, quota %g, %s, flags %d%d%d, caps %" PRId64
                   " %" PRId64 ") ",
                   state.name, state.jobs, state.has_priority ? state.priority : 0,
                   state.has_quota ? state.quota_cpus : -1, queue_order_name(settings->order),
                   settings->fence, settings->surplus, settings->preempt,
                   (int64_t)settings->max.cpus, (int64_t)settings->user_max_cpus);
    }
    struct limit_state limit;
    for (size_t cursor = 0; tree_next_limit(tree, &cursor, &limit);)
        buf_printf(out, "%s (%" PRIu64 " of %" PRIu64 ") ", limit.name, limit.used, limit.max);
}

static bool policies_agree(const struct sim_node *first, const struct sim_node *other,
                           struct error *problem)
{
    struct buf a = {0};
    struct buf b = {0};
    describe_policy(first->core, &a);
    describe_policy(other->core, &b);
    bool agree = slice_equal(buf_slice(&a), buf_slice(&b)) ||
                 error_failed(problem, "%s shows %sand %s shows %s", first->name, buf_text(&a),
                              other->name, buf_text(&b));
    buf_free(&a);
    buf_free(&b);
    return agree;
}

/* The final checks read whole jobs. They thus also show that the archive gives back what it took.
 */
static bool has_recalled_all(const struct sim *sim, struct error *problem)
{
    bool are_whole = true;
    for (size_t i = 0; sim->config.archives && i < sim->nodes.count; i++) {
        struct sim_node *node = sim->nodes.items[i];
        vec_each (job, &sim->jobs)
            are_whole &= !node->core || core_want_job(node->core, machine_time(node), (*job)->id);
    }
    return are_whole || error_failed(problem, "a job does not come back from the archive");
}

static bool is_settled(const struct sim *sim, struct error *problem)
{
    const struct sim_node *first = first_agent(sim);
    if (!first)
        return error_failed(problem, "no agent is running");
    vec_each (node, &sim->nodes)
        if ((*node)->core && !sees_everybody(*node, problem))
            return false;
    if (!requests_are_answered(sim, problem) || !logs_agree(first, problem) ||
        !has_recalled_all(sim, problem))
        return false;
    vec_each (job, &sim->jobs)
        if (!job_is_settled(first, *job, problem))
            return false;
    vec_each (node, &sim->nodes)
        if ((*node)->core &&
            !(jobs_agree(first, *node, problem) && policies_agree(first, *node, problem)))
            return false;
    return true;
}

static void check_single_runs(struct sim *sim)
{
    vec_each (node, &sim->nodes) {
        vec_each (run, &(*node)->journal) {
            uint32_t task = (*run)->assignment.id.task;
            size_t live = 0;
            vec_each (other, &(*run)->job->tasks[task].runs)
                live += (*other)->running && !(*other)->stopping;
            if (live > 1)
                world_fail(sim, *node, "P8: %s:%u still has %zu live runs",
                           job_id_format((*run)->job->id).text, task, live);
        }
    }
}

/* An at-most-once job, or a permit of one, waits for this even when its steward has left or been
 * expelled. Only an agent that understands the job can take it over. */
static bool is_waited_for(const struct core *core, node_id gone)
{
    uint32_t revision = revision_of(swim_self(core_members(core)));
    ledger_each (view, core_ledger(core))
        if (view->job->term.steward == gone && view->job->spec->at_most_once &&
            job_is_open(view->job) && view->job->spec->revision <= revision)
            return true;
    return false;
}

static void forget_on_some_agent(struct sim *sim, node_id gone)
{
    size_t start = rng_below(&sim->rng, sim->nodes.count);
    for (size_t i = 0; i < sim->nodes.count; i++) {
        struct sim_node *node = sim->nodes.items[(start + i) % sim->nodes.count];
        const struct member *member = node->core ? swim_find(core_members(node->core), gone) : NULL;
        bool is_dead = member && member->state == MEMBER_DEAD;
        if ((is_dead || (node->core && is_waited_for(node->core, gone))) && sim_forget(node, gone))
            return;
    }
}

static void forget_the_gone(struct sim *sim)
{
    map_each (entry, &sim->lives) {
        const struct sim_life *life = entry->value;
        if (life->gone)
            forget_on_some_agent(sim, life->id);
    }
}

static void fetch_outputs(struct sim *sim)
{
    struct sim_node *node = first_agent(sim);
    for (size_t i = 0; node && i < sim->jobs.count; i++) {
        const struct sim_job *job = sim->jobs.items[i];
        const struct job *state = job->plan.delivery ? core_job(node->core, job->id) : NULL;
        if (state && job_has_pending_output(state))
            sim_deliver(node, job);
    }
}

bool sim_converge(struct sim *sim, bool forget_gone)
{
    int64_t patience_us = (PATIENCE_MS + PATIENCE_LEASES * sim->config.lease_ms) * US_PER_MS;
    int64_t began_us = sim->now_us;
    int64_t progress_us = sim->now_us;
    uint64_t starts = sim->totals.starts;
    world_trace(sim, NULL, "waits for convergence");
    for (uint64_t poll = 0; sim_run_for(sim, POLL_MS); poll++) {
        if (forget_gone && poll % FORGET_EVERY_POLLS == 0) {
            forget_the_gone(sim);
            fetch_outputs(sim);
        }
        bool is_barred =
            sim->barred_us && sim->now_us - sim->barred_us < LONGEST_BAR_MS * US_PER_MS;
        if (sim->totals.running > 0 || sim->totals.starts != starts || is_barred)
            progress_us = sim->now_us;
        starts = sim->totals.starts;
        if (sim->now_us - began_us > patience_us / 2)
            check_single_runs(sim);

        struct error problem = {.text = "tasks still run"};
        if (sim->totals.running == 0 && is_settled(sim, &problem))
            return !sim_failure(sim);
        if (sim->now_us - progress_us > patience_us ||
            sim->now_us - began_us > MAX_CONVERGE_MS * US_PER_MS)
            world_fail(sim, NULL, "P8: no convergence in %" PRId64 " s: %s",
                       (sim->now_us - began_us) / US_PER_S, problem.text);
    }
    return false;
}
