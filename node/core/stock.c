#include "node/core/state.h"

enum {
    QUICK_MS = 50,
    MIN_STREAK = 8,
    PERIOD_MS = 25, /* the stock is what ended in one to two of these, and so lasts about as long */
    MAX_PER_SLOT = 4,
    SHELF_LIFE_MS = 200,
};

static uint64_t nonce_of(const struct lot *lot)
{
    return entry_of(lot->grant)->grant.nonce;
}

static void lot_free(struct core *core, struct lot *lot)
{
    record_release(&core->pool->records, lot->grant);
    ranges_free(&lot->tasks);
}

void stock_free(struct core *core)
{
    vec_each (lot, &core->stock.lots)
        lot_free(core, lot);
    vec_free(&core->stock.lots);
}

void stock_task_ended(struct core *core, const struct held_task *task,
                      const struct attempt_end *end)
{
    struct stock *stock = &core->stock;
    if (!attempt_succeeded(end)) {
        stock_give_up(core); /* the machine may be sick */
    } else if (core_now_ms(core) - task->started_ms >= QUICK_MS) {
        stock->streak = 0;
    } else {
        stock->demand = task->assignment.demand;
        stock->streak = MIN(stock->streak + 1, MIN_STREAK);
        pace_note(&stock->ended, core_now_ms(core) / PERIOD_MS);
    }
}

void stock_add(struct core *core, const struct record *grant, const struct job *job)
{
    struct stock *stock = &core->stock;
    struct lot lot = {record_retain(grant), .demand = job->class->demand,
                      .until_ms = core_now_ms(core) + MIN(SHELF_LIFE_MS, job->spec->lease_ms / 4)};
    ranges_add_all(&lot.tasks, &entry_of(grant)->grant.attempts.tasks);
    size_t index = stock->lots.count;
    while (index > 0 && nonce_of(&stock->lots.items[index - 1]) > nonce_of(&lot))
        index--;
    vec_insert(&stock->lots, index, lot);
}

void stock_give_up(struct core *core)
{
    struct stock *stock = &core->stock;
    stock->streak = 0;
    vec_each (lot, &stock->lots) {
        link_reach(&core->link, "stock: hands tasks back");
        holder_hand_back(core, lot->grant, &lot->tasks);
        lot_free(core, lot);
    }
    vec_free(&stock->lots);
}

void stock_add_usage(const struct core *core, struct resources *used)
{
    vec_each (lot, &core->stock.lots)
        resources_add(used, &lot->demand, (int64_t)ranges_size(&lot->tasks));
}

/* It waits until half is gone, so that one claim, one sync and one message serve several tasks. */
uint32_t stock_shortfall(struct core *core)
{
    struct stock *stock = &core->stock;
    const struct machine *machine = core_machine_of(swim_self(core->swim));
    if (stock->streak < MIN_STREAK || !machine || !claimer_takes_work(core))
        return 0;
    struct resources used = claimer_usage(core);
    if (resources_room(&machine->capacity, &used, &stock->demand) > 0)
        return 0;
    uint64_t slots = resources_room(&machine->capacity, &(struct resources){0}, &stock->demand);
    uint64_t ended = pace_count(&stock->ended, core_now_ms(core) / PERIOD_MS);
    uint64_t wanted = MIN(ended, MAX_PER_SLOT * slots);
    uint64_t had = 0;
    vec_each (lot, &stock->lots)
        had += ranges_size(&lot->tasks);
    vec_each (open, &core->claimer.claims)
        had += open->claim.is_ahead ? open->claim.tasks : 0;
    return 2 * had <= wanted ? (uint32_t)MIN(wanted - had, MAX_GRANT_TASKS) : 0;
}

/* Earlier claims keep their room, so tasks start in the order in which they were chosen. */
static uint32_t room_for(const struct core *core, const struct lot *lot)
{
    const struct machine *machine = core_machine_of(swim_self(core->swim));
    struct resources used = core->holder.used;
    vec_each (open, &core->claimer.claims)
        if (!open->claim.is_ahead || open->claim.nonce < nonce_of(lot))
            resources_add(&used, &open->demand, open->claim.tasks);
    return machine ? resources_room(&machine->capacity, &used, &lot->demand) : 0;
}

/* False if its tasks should go back. */
static bool start_from(struct core *core, struct lot *lot)
{
    if (lot->until_ms <= core_now_ms(core) || !claimer_takes_work(core))
        return false;
    uint32_t room = room_for(core, lot);
    if (room == 0)
        return true;
    const struct job *job = ledger_job(&core->ledger, lot->grant->subject);
    if (!job || !ahead_is_still_first(core, job))
        return false;
    for (; room > 0 && lot->tasks.count > 0; room--) {
        struct ranges next = job_first_tasks(job, &lot->tasks, 1);
        if (!holder_start_from_stock(core, lot->grant, ranges_at(&next, 0).first))
            return false;
        link_reach(&core->link, "stock: starts a task");
        ranges_remove_all(&lot->tasks, &next);
    }
    return true;
}

int64_t stock_step(struct core *core)
{
    struct stock *stock = &core->stock;
    while (stock->lots.count > 0) {
        struct lot *lot = &stock->lots.items[0];
        if (!start_from(core, lot)) {
            stock_give_up(core);
            claimer_stir(core);
        } else if (lot->tasks.count > 0) {
            return lot->until_ms;
        } else {
            lot_free(core, lot);
            vec_remove(&stock->lots, 0);
        }
    }
    return NEVER;
}
