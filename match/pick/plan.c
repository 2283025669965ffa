/* Chooses along policy order. Machines that come free together would all claim the same task, so
 * each chooses by hash from a window of the first few, which is one task when all is calm.
 *
 * There is a contest when usage decides the order, as between fair shares. Each machine then plans
 * the picks for all the room that it sees free, and its claim carries a ceiling: the number of
 * running tasks that the plan gives the job. A view that lags shows less room, and so gives a lower
 * ceiling. */
#include "match/pick/private.h"

enum {
    REFUSALS_TO_CROSS_PRIORITIES = 3,
    MAX_STEPS = 2048,
    STEPS_PER_PLAN = 128, /* a step takes more than one task where there is more room than this */
    SLOTS_PER_WINDOW_TASK = 100, /* in a large pool, the window may cover 1% even if less is free */
    MAX_PEERS_TO_COUNT_ROOM = 128,
};

/* A job that the plan has come to. */
struct option {
    struct queued_job job; /* as it was before the plan gave it any tasks */
    struct eligibility eligibility;
    enum claimability claimability;
    bool is_capped;
    int32_t queue_priority; /* these two only in a contest */
    const struct queue *queue;
    uint64_t planned;    /* how many tasks the plan gives it */
    uint64_t cpus_ahead; /* that the plan had given out when it came to this job */
};

#define NO_OPTION SIZE_MAX

struct plan {
    struct search *search;
    struct walk *walk;
    bool is_contested;
    bool crosses;       /* the window may cross priorities */
    uint64_t free_cpus; /* on all machines; without a contest, as many as it takes */
    uint64_t planned_cpus;
    uint64_t window;      /* in tasks */
    uint64_t window_cpus; /* the window ends here at the latest */
    uint64_t reach_cpus;  /* without a contest: the window ends here, once it has a job in it */
    uint64_t tasks_seen;  /* that this machine could claim */
    VEC(struct option) options;
    size_t best;
    uint64_t best_weight;
};

/* The cpus of the tasks that a steward has counted and the log does not show, by this entry. */
static uint64_t reported_cpus(const struct pick_view *view, const struct unlogged *entry)
{
    struct queued_job job;
    uint64_t tasks = entry->kind == UNLOGGED_COUNT ? search_unlogged_tasks(view, entry, &job) : 0;
    return tasks > 0 ? tasks * job.spec->cpus : 0;
}

/* A steward counts finished tasks as running until their results reach it. Supposing that they run
 * can leave its job no task in the walk, and the job's rivals would then seem to have all the room.
 */
static bool has_heard_of_a_contest(const struct pick_view *view)
{
    vec_each (entry, &view->unlogged)
        if (entry->is_at_share && reported_cpus(view, entry) > 0)
            return true;
    return false;
}

/* False if the log or the stewards tell of more running tasks than there is room for. */
static bool measure_room(struct plan *plan, const struct job_class *class)
{
    const struct pick_view *view = plan->search->view;
    uint64_t cpus = class->demand.cpus;
    uint64_t own = MAX(pick_room(view->self, class, &view->used), 1);
    uint64_t free_cpus =
        (own + rank_count_room(&view->machines, class, -INFINITY, view->self, UINT64_MAX)) * cpus;
    uint64_t unseen_cpus = 0;
    int64_t until_ms = NEVER;
    vec_each (entry, &view->unlogged) {
        uint64_t more = entry->kind == UNLOGGED_EXCESS ? rank_count_excess_cpus(&view->machines)
                                                       : reported_cpus(view, entry);
        unseen_cpus += more;
        if (more > 0)
            until_ms = MIN(until_ms, entry->until_ms);
    }
    if (unseen_cpus >= free_cpus) {
        plan->search->awaits_log = true;
        search_again_at(plan->search, until_ms);
        return false;
    }
    plan->free_cpus = free_cpus - unseen_cpus;
    uint64_t room = MAX(plan->free_cpus / cpus, 1);
    if (view->refusals_in_a_row > 0 && !plan->search->has_no_window)
        plan->window = MAX(plan->window, room);
    plan->window_cpus = plan->free_cpus;
    if (plan->window > room) {
        uint64_t slots = view->cluster.supply(view->cluster.context, class).slots;
        plan->window_cpus = MAX(plan->free_cpus, slots / SLOTS_PER_WINDOW_TASK * cpus);
    }
    return true;
}

/* The cpus that such tasks could take now, on all machines. It stops counting beyond `enough`. */
static uint64_t count_free_cpus(const struct pick_view *view, const struct job_class *class,
                                uint64_t enough)
{
    uint64_t cpus = class->demand.cpus;
    uint64_t unseen = 0;
    vec_each (entry, &view->unlogged)
        unseen += reported_cpus(view, entry) / cpus;
    uint64_t others = rank_count_room(&view->machines, class, -INFINITY, view->self,
                                      MIN(enough / cpus, UINT32_MAX) + unseen);
    return (MAX(pick_room(view->self, class, &view->used), 1) + others - MIN(others, unseen)) *
           cpus;
}

static size_t find_option(const struct plan *plan, const struct queued_job *job)
{
    /* The walk comes back to a job only in a contest, and only if some of its tasks are running. */
    for (size_t i = plan->is_contested && job->running > 0 ? plan->options.count : 0; i-- > 0;)
        if (plan->options.items[i].job.submit == job->submit)
            return i;
    return NO_OPTION;
}

static struct option describe(const struct plan *plan, const struct queued_job *job)
{
    struct option option = {*job, .cpus_ahead = plan->planned_cpus};
    if (plan->is_contested) {
        const struct tree *tree = plan->search->view->tree;
        option.queue = tree_leaf_for(tree, spec_queue(job->spec));
        option.queue_priority = tree_state(tree, option.queue).priority;
    }
    return option;
}

static bool is_less_urgent(const struct option *a, const struct option *b)
{
    return a->queue == b->queue ? a->job.priority < b->job.priority
                                : a->queue_priority < b->queue_priority;
}

/* Under a cap few jobs are open at a time, so refusals there are no reason to look further. */
static bool ends_window(const struct plan *plan, const struct option *next)
{
    const struct option *best = &plan->options.items[plan->best];
    if (!plan->crosses && is_less_urgent(next, best))
        return true;
    return !plan->is_contested && next->job.class != best->job.class && best->is_capped;
}

/* False if this machine cannot start the job at all. */
static bool weigh(struct search *search, struct option *option)
{
    const struct queued_job *job = &option->job;
    option->eligibility = search_judge(search, job, false);
    if (option->eligibility.tasks == 0 || search_room(search, job) == 0)
        return false;
    struct job_facts facts = facts_of(search->view, job);
    uint64_t tasks =
        facts.is_capped ? MIN(job->pending, tree_cap(search->view->tree, job).room) : job->pending;
    option->is_capped = facts.is_capped;
    option->claimability =
        option->eligibility.is_invited ? INVITED : rivals_weigh(search, job, &facts, MAX(tasks, 1));
    return true;
}

/* Lets the job compete for the claim, with a weight that the hash gives it on this machine. */
static void enter(struct plan *plan, size_t index, uint64_t tasks)
{
    const struct option *option = &plan->options.items[index];
    if (option->claimability < CAN_CLAIM)
        return;
    uint64_t job_hash = job_hash_of(option->job.submit->id) + option->planned;
    uint64_t weight = (uint64_t)(option->claimability == INVITED) << 63 |
                      rendezvous(job_hash, plan->search->view->self->identity->id) >> 1;
    if (plan->best == NO_OPTION || weight > plan->best_weight) {
        plan->best = index;
        plan->best_weight = weight;
    }
    plan->tasks_seen += tasks;
}

static bool goes_on(const struct plan *plan)
{
    bool has_room = plan->planned_cpus < plan->free_cpus;
    if (plan->best == NO_OPTION)
        return has_room;
    const struct option *best = &plan->options.items[plan->best];
    return plan->tasks_seen < plan->window ||
           (plan->is_contested && has_room && best->planned < best->job.pending);
}

/* False if the job was passed over. */
static bool step(struct plan *plan, const struct queued_job *job)
{
    size_t index = find_option(plan, job);
    if (index == NO_OPTION) {
        struct option option = describe(plan, job);
        if (plan->best != NO_OPTION && ends_window(plan, &option))
            plan->window = 0;
        if (plan->tasks_seen < plan->window && !weigh(plan->search, &option))
            return false;
        index = plan->options.count;
        vec_push(&plan->options, option);
    }
    uint64_t cpus = job->class->demand.cpus;
    uint64_t tasks =
        walk_take(plan->walk, plan->is_contested ? MAX(plan->free_cpus / STEPS_PER_PLAN / cpus, 1)
                                                 : UINT64_MAX);
    if (plan->tasks_seen < plan->window)
        enter(plan, index, tasks);
    plan->options.items[index].planned += tasks;
    plan->planned_cpus += tasks * cpus;
    if (plan->planned_cpus >= plan->window_cpus ||
        (plan->best != NO_OPTION && plan->planned_cpus >= plan->reach_cpus))
        plan->window = 0;
    return true;
}

static struct pick pick_of(const struct plan *plan, const struct option *option)
{
    uint64_t room = search_room(plan->search, &option->job);
    struct pick pick = {option->job.submit->id, .takes_repeats = option->eligibility.takes_repeats};
    if (plan->is_contested && option->planned < option->job.pending) {
        pick.ceiling = (uint32_t)MIN(option->job.running + option->planned, UINT32_MAX);
        uint64_t planned_cpus = option->planned * option->job.spec->cpus;
        room = (room * planned_cpus + plan->planned_cpus - 1) / plan->planned_cpus;
    }
    pick.tasks = (uint32_t)MIN(room, MIN(option->planned, option->eligibility.tasks));
    return pick;
}

/* Whether the jobs before the option would fill all machines. */
static bool is_out_of_reach(const struct plan *plan, const struct option *option)
{
    uint64_t ahead = option->cpus_ahead;
    return ahead > 0 && count_free_cpus(plan->search->view, option->job.class, ahead) <= ahead &&
           count_free_cpus(plan->search->view, plan->options.items[0].job.class, ahead) <= ahead;
}

/* Chooses by the hash among the jobs that there is room for, and that no better machine is wanted
 * for. Those that may want one are waited for. */
static struct pick pick_in_reach(const struct plan *plan, const struct option *best)
{
    uint64_t reach_cpus = count_free_cpus(plan->search->view, best->job.class, best->cpus_ahead);
    const struct option *chosen = NULL;
    uint64_t chosen_weight = 0;
    bool waits = false;
    vec_each (option, &plan->options) {
        if (option->cpus_ahead >= reach_cpus)
            break;
        bool may_prefer =
            option->claimability == LEFT_TO_INVITED && option->job.class->has_preferences;
        uint64_t weight =
            rendezvous(job_hash_of(option->job.submit->id), plan->search->view->self->identity->id);
        waits |= may_prefer;
        if (!may_prefer && option->claimability != LEFT_TO_PREFERRED && weight >= chosen_weight) {
            chosen = option;
            chosen_weight = weight;
        }
    }
    if (!chosen && waits)
        return (struct pick){0};
    return pick_of(plan, chosen ? chosen : best);
}

static struct pick conclude(const struct plan *plan)
{
    if (plan->best == NO_OPTION)
        return (struct pick){0};
    const struct option *best = &plan->options.items[plan->best];
    /* The hash is no reason to start a job of lower priority, nor is an invitation. Every earlier
     * option is looked at, since those of other queues may lie between two of one queue. */
    for (const struct option *option = plan->options.items; !plan->crosses && option < best;
         option++) {
        bool is_open = option->claimability == LEFT_TO_EQUAL ||
                       (option->claimability >= CAN_CLAIM && option->queue == best->queue);
        if (is_open && is_less_urgent(best, option))
            return pick_of(plan, option);
    }
    if (!plan->is_contested && plan->options.items[0].claimability < CAN_CLAIM &&
        is_out_of_reach(plan, best))
        return pick_in_reach(plan, best);
    return pick_of(plan, best);
}

struct pick plan_pick(struct search *search)
{
    const struct pick_view *view = search->view;
    struct resources room = search_free_room(search);
    struct plan plan = {search,
                        search_begin_walk(search, search_admits, &room),
                        .free_cpus = UINT64_MAX,
                        .window_cpus = UINT64_MAX,
                        .reach_cpus = UINT64_MAX,
                        .window = search->has_no_window ? 1 : view->window,
                        .best = NO_OPTION};
    plan.crosses =
        !search->has_no_window && view->refusals_in_a_row >= REFUSALS_TO_CROSS_PRIORITIES;
    const struct queued_job *job = walk_peek(plan.walk);
    plan.is_contested = job && (walk_is_contested(plan.walk) || has_heard_of_a_contest(view));
    if (plan.is_contested && !measure_room(&plan, job->class))
        job = NULL;
    /* However many machines aim at the same jobs, none need look past the room that there is. */
    if (job && !plan.is_contested && plan.window > 1 &&
        (plan.crosses || view->peer_count <= MAX_PEERS_TO_COUNT_ROOM))
        plan.reach_cpus = count_free_cpus(view, job->class, UINT64_MAX);
    for (size_t steps = 0; job && steps < MAX_STEPS;) {
        if (step(&plan, job))
            steps++;
        else
            search_pass(search, plan.walk);
        job = goes_on(&plan) ? walk_peek(plan.walk) : NULL;
    }
    search->met_wide_job |= walk_lacked_room(plan.walk);
    walk_end(plan.walk);
    struct pick pick = conclude(&plan);
    vec_free(&plan.options);
    return pick;
}
