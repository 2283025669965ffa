#include "node/core/state.h"

enum {
    HOLD_AFTER_EVICTION_MS = 30000, /* for a job whose steward does not answer */
};

void holds_add_evicted(struct core *core, job_id for_job, const struct resources *victim)
{
    vec_each (hold, &core->claimer.holds) {
        if (!hold->is_wide && record_id_equal(hold->job, for_job)) {
            hold->tasks++;
            return;
        }
    }
    vec_push(&core->claimer.holds, (struct hold){for_job, false, 1, *victim, NEVER});
    if (!ledger_job(&core->ledger, for_job))
        log_look_for(core->log, for_job);
}

uint64_t hold_count_needed(const struct core *core, const struct job_view *view, uint64_t tasks,
                           const struct member *except)
{
    struct view members = hindrance_view(core, view->job);
    uint64_t room =
        rank_count_room(&members, view->job->class, chance_least_score(core, view), except, tasks);
    return tasks - MIN(tasks, room);
}

/* Older jobs wait there, and room held for them would shut the new ones out. */
static bool is_in_a_minority(const struct core *core)
{
    size_t roster;
    size_t up;
    quorum_count_roster(core, &roster, &up);
    return 2 * up < roster;
}

bool hold_falls_to(const struct core *core, const struct job_view *view, uint64_t count,
                   const struct member *member)
{
    const struct job *job = view->job;
    struct view members = hindrance_view(core, job);
    uint64_t job_hash = job_hash_of(job->id);
    struct candidate own;
    if (!rank_could_take(&members, member->identity->slot, job->class, &own))
        return false;
    uint64_t better = 0;
    for (size_t slot = 0; slot < members.member_count && better < count; slot++) {
        struct candidate other;
        if (!rank_could_take(&members, slot, job->class, &other) || other.score < own.score)
            continue;
        node_id id = other.member->identity->id;
        bool wins = other.score > own.score ||
                    rendezvous(job_hash, id) > rendezvous(job_hash, member->identity->id);
        /* One that has failed the job may be leaving it to others. */
        better += wins && !job_failer(job, id);
    }
    return better < count && !is_in_a_minority(core);
}

static bool falls_to_us(const struct core *core, const struct job_view *view, uint64_t tasks)
{
    const struct member *self = swim_self(core->swim);
    return hold_falls_to(core, view, hold_count_needed(core, view, tasks, self), self);
}

bool holds_add_wide(struct core *core, const struct job_view *view, uint64_t tasks)
{
    if (!falls_to_us(core, view, tasks))
        return false;
    link_reach(&core->link, "hold: keeps room for a wide job");
    vec_push(&core->claimer.holds, (struct hold){view->job->id, true, 1, .until_ms = NEVER});
    return true;
}

const struct job *holds_wide_job(const struct core *core)
{
    vec_each (hold, &core->claimer.holds)
        if (hold->is_wide)
            return ledger_job(&core->ledger, hold->job);
    return NULL;
}

void holds_drop_wide(struct core *core)
{
    hold_vec *holds = &core->claimer.holds;
    for (size_t i = holds->count; i-- > 0;)
        if (holds->items[i].is_wide)
            vec_remove(holds, i);
}

static bool awaits_victim(const struct core *core, job_id id)
{
    vec_each (task, &core->holder.tasks)
        if (record_id_equal(task->stops_for, id))
            return true;
    return false;
}

static bool is_of_use(const struct core *core, struct hold *hold)
{
    bool is_vacating = !hold->is_wide && awaits_victim(core, hold->job);
    if (!hold->is_wide && !is_vacating && hold->until_ms == NEVER)
        hold->until_ms = core_now_ms(core) + HOLD_AFTER_EVICTION_MS;
    if (hold->tasks == 0 || hold->until_ms <= core_now_ms(core) ||
        log_is_retired(core->log, hold->job))
        return false;
    const struct job_view *view = ledger_view(&core->ledger, hold->job);
    if (!view || !view->in_effect)
        return true;
    uint64_t pending = job_pending_count(view->job);
    if (pending == 0 || claimer_room(core, view->job->class, &(struct resources){0}) == 0)
        return false;
    if (is_vacating)
        return true;
    uint64_t tasks = MIN(pending, standing_cap(core, view->job).room);
    if (hold->is_wide)
        return tasks > 0 && chance_here(core, view).is_open && falls_to_us(core, view, tasks);
    return tasks > 0 && claimer_room(core, view->job->class, &core->holder.used) > 0 &&
           !hindrance_pause_ends_ms(core, view->job, core->link.self);
}

int64_t holds_review(struct core *core)
{
    hold_vec *holds = &core->claimer.holds;
    int64_t next_ms = NEVER;
    for (size_t i = holds->count; i-- > 0;) {
        if (is_of_use(core, &holds->items[i]))
            next_ms = MIN(next_ms, holds->items[i].until_ms);
        else
            vec_remove(holds, i);
    }
    return next_ms;
}

void holds_claimed(struct core *core, job_id id, uint32_t tasks)
{
    vec_each (hold, &core->claimer.holds)
        if (record_id_equal(hold->job, id))
            hold->tasks -= MIN(hold->tasks, tasks);
}

bool holds_include(const struct core *core, job_id id)
{
    vec_each (hold, &core->claimer.holds)
        if (record_id_equal(hold->job, id))
            return true;
    return false;
}

static int compare_deadlines(const void *a, const void *b)
{
    return COMPARE((*(const struct held_task *const *)a)->deadline_ms,
                   (*(const struct held_task *const *)b)->deadline_ms);
}

/* A task without a timeout could end at any moment. */
static int64_t ready_ms(const struct core *core, const struct job_class *class)
{
    VEC(const struct held_task *) tasks = {0};
    vec_each (task, &core->holder.tasks)
        vec_push(&tasks, task);
    vec_sort(&tasks, compare_deadlines);
    struct resources used = core->holder.used;
    int64_t time_ms = core_now_ms(core);
    for (size_t i = 0; i < tasks.count && claimer_room(core, class, &used) == 0; i++) {
        resources_add(&used, &tasks.items[i]->assignment.demand, -1);
        time_ms = MAX(time_ms, tasks.items[i]->deadline_ms);
    }
    vec_free(&tasks);
    return time_ms;
}

/* A job that lacks something else gets some cpus with that, from whichever task ends. */
static uint32_t cpus_sure_to_come(const struct core *core, const struct job_class *class)
{
    struct resources used = claimer_usage(core);
    uint32_t capacity = core_machine_of(swim_self(core->swim))->capacity.cpus;
    if (used.cpus + class->demand.cpus > capacity || claimer_room(core, class, &used) > 0)
        return 0;
    uint32_t least = class->demand.cpus;
    vec_each (task, &core->holder.tasks)
        least = MIN(least, task->assignment.demand.cpus);
    return least;
}

struct reservation holds_reservation(const struct core *core, bool with_wide)
{
    struct reservation reservation = {.ready_ms = NEVER};
    vec_each (hold, &core->claimer.holds) {
        const struct job *job = ledger_job(&core->ledger, hold->job);
        if (hold->is_wide && !with_wide)
            continue;
        resources_add(&reservation.demand, job ? &job->class->demand : &hold->demand, hold->tasks);
        if (hold->is_wide && job)
            reservation.demand.cpus -= cpus_sure_to_come(core, job->class);
        int64_t time_ms = hold->is_wide && job ? ready_ms(core, job->class) : core_now_ms(core);
        reservation.ready_ms = MIN(reservation.ready_ms, time_ms);
    }
    return reservation;
}
