/* P7: a start must not take what really runs over a cap.
 *
 * Usage comes from the runners alone. A cap's value comes from the agents' settings, since changes
 * race and take time to spread: it is the highest that any agent holds. A higher one that the last
 * agent has given up still covers older jobs for a while, whose grants may be in flight. Lowering
 * a cap stops nothing, so only starts are judged. */
#include "tools/sim/checker.h"
#include "tools/sim/describe.h"

#include <inttypes.h>
#include <math.h>

enum {
    IN_FLIGHT_LEASES = 2, /* one for a unit of the cap, and one for the grant that uses it */
    PERCENT_SCALE = 10000,
};

struct former_value {
    uint64_t value;
    int64_t until_us;
};

struct ceiling {
    enum cap_kind kind;
    char *name;                /* of the limit or the queue */
    const struct sim_job *job; /* for its own cap */
    uint64_t value;
    VEC(struct former_value) former;
};

typedef VEC(struct ceiling *) ceiling_vec;

static const char *const kind_names[] = {
    [CAP_MAX_RUNNING] = "--max-running of", [CAP_LIMIT] = "limit",
    [CAP_MAX_CPUS] = "--max cpus of",       [CAP_MAX_GPUS] = "--max gpus of",
    [CAP_MAX_MEMORY] = "--max memory of",   [CAP_USER_MAX] = "--user-max of",
    [CAP_NO_SURPLUS] = "quota of",
};

static struct ceiling *ceiling_for(struct sim *sim, enum cap_kind kind, struct slice name)
{
    struct key key = key_of_bytes(name);
    key.high += kind;
    struct ceiling *ceiling = map_get(&sim->ceilings, key);
    if (!ceiling) {
        ceiling = alloc_one(struct ceiling);
        *ceiling = (struct ceiling){kind, alloc_text(name.data, name.size), .value = NO_CAP};
        map_put(&sim->ceilings, key, ceiling);
    }
    return ceiling;
}

static ceiling_vec ceilings_over(struct sim *sim, const struct sim_job *job)
{
    ceiling_vec all = {0};
    if (job->cap_asked) {
        struct job_id_text id = job_id_format(job->id);
        vec_push(&all, ceiling_for(sim, CAP_MAX_RUNNING, slice_of_string(id.text)));
        all.items[0]->job = job;
    }
    for (size_t i = 0; i < SIM_MAX_LIMITS && job->plan.limits[i].name; i++)
        vec_push(&all, ceiling_for(sim, CAP_LIMIT, slice_of_string(job->plan.limits[i].name)));
    struct slice queue = slice_of_string(sim_plan_queue(&job->plan));
    for (size_t size = 1; sim->queue_caps_asked && size <= queue.size; size++)
        if (size == queue.size || queue.data[size] == '.')
            for (enum cap_kind kind = CAP_MAX_CPUS; kind <= CAP_NO_SURPLUS; kind++)
                vec_push(&all, ceiling_for(sim, kind, (struct slice){queue.data, size}));
    return all;
}

/* Percentages count every machine that there ever was, since any may still seem to be up. */
static uint64_t all_slots(const struct sim *sim, const struct sim_plan *plan)
{
    uint64_t slots = 0;
    vec_each (node, &sim->nodes)
        slots += plan ? sim_plan_room(plan, &(*node)->machine, (struct resources){0})
                      : (*node)->machine.cpus;
    return slots;
}

static uint64_t own_cap_at(const struct sim_node *node, const struct sim_job *job)
{
    const struct job *state = core_job(node->core, job->id);
    int64_t cap = state ? job_max_running(state) : job->plan.max_running;
    if (cap >= 0)
        return cap ? (uint64_t)cap : NO_CAP;
    uint64_t share = all_slots(node->sim, &job->plan) * (uint64_t)-cap / PERCENT_SCALE;
    return MAX(share, 1);
}

static uint64_t queue_cap_at(const struct sim_node *node, const struct ceiling *ceiling)
{
    const struct tree *tree = core_queues(node->core);
    const struct queue *queue = tree_find(tree, ceiling->name);
    if (!queue)
        return NO_CAP;
    const struct queue_settings *settings = tree_state(tree, queue).settings;
    switch (ceiling->kind) {
    case CAP_MAX_CPUS:
        return settings->max.cpus;
    case CAP_MAX_GPUS:
        return settings->max.gpus;
    case CAP_MAX_MEMORY:
        return settings->max.memory_mib;
    case CAP_USER_MAX:
        return settings->user_max_cpus;
    default:
        break;
    }
    if (settings->surplus || !settings->quota.is_set)
        return NO_CAP;
    double scale = settings->quota.is_percent ? (double)all_slots(node->sim, NULL) / 100 : 1;
    return (uint64_t)ceil(settings->quota.amount * scale);
}

static uint64_t value_at(const struct sim_node *node, const struct ceiling *ceiling)
{
    if (ceiling->kind == CAP_MAX_RUNNING)
        return own_cap_at(node, ceiling->job);
    if (ceiling->kind != CAP_LIMIT)
        return queue_cap_at(node, ceiling);
    struct limit_state limit;
    return tree_find_limit(core_queues(node->core), ceiling->name, &limit) ? limit.max : 0;
}

static void sample(const struct sim *sim, struct ceiling *ceiling)
{
    uint64_t highest = 0;
    for (size_t i = 0; i < sim->nodes.count && highest != NO_CAP; i++) {
        uint64_t value = sim->nodes.items[i]->core ? value_at(sim->nodes.items[i], ceiling) : 0;
        highest = MAX(highest, value);
    }
    if (highest < ceiling->value)
        vec_push(&ceiling->former, (struct former_value){ceiling->value, sim->now_us});
    ceiling->value = highest;
}

void caps_sample(struct sim *sim, const struct sim_job *job)
{
    if (!sim->config.checks_promises)
        return;
    ceiling_vec all = ceilings_over(sim, job);
    vec_each (ceiling, &all)
        sample(sim, *ceiling);
    vec_free(&all);
}

void caps_sample_all(struct sim *sim)
{
    map_each (entry, &sim->ceilings)
        sample(sim, entry->value);
}

static uint64_t allowed_for(const struct sim *sim, const struct ceiling *ceiling,
                            const struct sim_job *job)
{
    int64_t since_us =
        MAX(job->submitted_us, sim->now_us - IN_FLIGHT_LEASES * sim->config.lease_ms * US_PER_MS);
    uint64_t allowed = ceiling->value;
    vec_each (former, &ceiling->former)
        if (former->until_us > since_us)
            allowed = MAX(allowed, former->value);
    return allowed;
}

/* What a task of `job` adds to the usage that a task of `asker` is held to. */
static uint64_t charge(const struct ceiling *ceiling, const struct sim_job *job,
                       const struct sim_job *asker)
{
    const struct sim_plan *plan = &job->plan;
    if (ceiling->kind == CAP_MAX_RUNNING)
        return job == ceiling->job;
    if (ceiling->kind == CAP_LIMIT)
        return sim_plan_units(plan, ceiling->name);
    if (!sim_plan_is_under(plan, ceiling->name) ||
        (ceiling->kind == CAP_USER_MAX &&
         strcmp(sim_plan_owner(plan), sim_plan_owner(&asker->plan)) != 0))
        return 0;
    if (ceiling->kind == CAP_MAX_GPUS)
        return plan->gpus;
    return ceiling->kind == CAP_MAX_MEMORY ? plan->memory_mib : MAX(plan->cpus, 1);
}

static bool began_just_before(const struct sim_run *run, const struct ceiling *ceiling)
{
    const struct sim *sim = run->node->sim;
    vec_each (former, &ceiling->former)
        if (former->value == NO_CAP && former->until_us >= run->started_us &&
            sim->now_us - former->until_us < sim->config.lease_ms * US_PER_MS)
            return true;
    return false;
}

/* A task that is older than a queue's new cap needed no permit, so the cap's steward can count it
 * only once its grant has spread. That may take a lease. */
static bool is_unheard_of(const struct sim_run *other, const struct ceiling *ceiling,
                          const struct sim_node *judge)
{
    const struct attempt_id *id = &other->assignment.id;
    if (ceiling->kind < CAP_MAX_CPUS || other->job->tasks[id->task].has_queue_permit ||
        !began_just_before(other, ceiling))
        return false;
    node_id steward = core_cap_steward(judge->core, ceiling->name, false);
    vec_each (node, &judge->sim->nodes) {
        if ((*node)->core && (*node)->life->id == steward) {
            const struct job *job = core_job((*node)->core, id->job);
            return !job || !job_find_run(job, id->task, id->round);
        }
    }
    return false;
}

static void check_ceiling(const struct sim_run *run, const struct ceiling *ceiling)
{
    struct sim *sim = run->node->sim;
    uint64_t allowed = allowed_for(sim, ceiling, run->job);
    uint64_t usage = charge(ceiling, run->job, run->job);
    if (allowed == NO_CAP || usage == 0)
        return;
    vec_each (node, &sim->nodes) {
        vec_each (other, &(*node)->journal)
            if ((*other)->running && !is_unheard_of(*other, ceiling, run->node))
                usage += charge(ceiling, (*other)->job, run->job);
    }
    if (usage == allowed)
        world_reach(sim, "sim: a start filled a cap");
    else if (usage > allowed && (excuses_cover_anybody(sim) || (ceiling->kind != CAP_MAX_RUNNING &&
                                                                excuses_cover_an_island(sim))))
        world_reach(sim, "sim: a fault excused a start over a cap");
    else if (usage > allowed)
        world_fail(sim, run->node, "P7: with %s, %" PRIu64 " are in use, but the %s %s is %" PRIu64,
                   describe_run(run).text, usage, kind_names[ceiling->kind], ceiling->name,
                   allowed);
}

void caps_check_start(const struct sim_run *run)
{
    ceiling_vec all = ceilings_over(run->node->sim, run->job);
    if (all.count > 0)
        excuses_note_island(run->node);
    vec_each (ceiling, &all) {
        sample(run->node->sim, *ceiling);
        check_ceiling(run, *ceiling);
    }
    vec_free(&all);
}

/* With the quota as it has been scaled, which the value above only bounds. */
static uint64_t exact_value_at(const struct sim_node *node, const struct ceiling *ceiling)
{
    uint64_t value = value_at(node, ceiling);
    if (ceiling->kind != CAP_NO_SURPLUS || value == NO_CAP)
        return value;
    const struct tree *tree = core_queues(node->core);
    return (uint64_t)tree_state(tree, tree_find(tree, ceiling->name)).quota_cpus;
}

bool caps_forbid(const struct sim_node *node, const struct sim_job *job)
{
    ceiling_vec all = ceilings_over(node->sim, job);
    bool forbids = false;
    vec_each (ceiling, &all)
        forbids |= charge(*ceiling, job, job) > exact_value_at(node, *ceiling);
    vec_free(&all);
    return forbids;
}

void caps_free(struct sim *sim)
{
    map_each (entry, &sim->ceilings) {
        struct ceiling *ceiling = entry->value;
        free(ceiling->name);
        vec_free(&ceiling->former);
    }
    map_free_values(&sim->ceilings);
}
