/* P4 lets a task run again if its holder or a steward of its job lost its disk, or was out of reach
 * for a whole lease. This keeps that account from the faults themselves.
 *
 * Troubles less than a lease apart make one spell, since peers need not have noticed the recovery
 * in between. A cut troubles only those inside it, if they are sure to lack a quorum, and otherwise
 * everybody. Loss, duplication, reordering, full disks and wrong clocks excuse nothing. */
#include "tools/sim/checker.h"

enum {
    REUNION_US = 30000000 /* beside some leases: for the sides of a healed cut to meet */
};

static int64_t lease_us(const struct sim *sim)
{
    return sim->config.lease_ms * US_PER_MS;
}

static bool is_troubled(const struct sim_node *node)
{
    const struct sim *sim = node->sim;
    if (node->life->left_cleanly || (node->disk.runs == 0 && node->state == NODE_OFF))
        return false;
    return node->state != NODE_RUNNING || node->cuts || sim->wide_cuts || node->delay_us > 0 ||
           node->inbound_loss > 0;
}

/* The last time at which it had been in trouble for a lease. */
static int64_t excused_until_us(const struct sim *sim, const struct sim_life *life)
{
    bool long_spell = life->in_trouble && sim->now_us - life->spell_began_us >= lease_us(sim);
    return long_spell ? sim->now_us : life->excused_until_us;
}

static void update_life(struct sim_node *node)
{
    struct sim *sim = node->sim;
    struct sim_life *life = node->life;
    if (life->gone || life->in_trouble == is_troubled(node))
        return;
    if (life->in_trouble) {
        life->excused_until_us = excused_until_us(sim, life);
        life->trouble_ended_us = sim->now_us;
        sim->troubles--;
    } else {
        if (sim->now_us - life->trouble_ended_us > lease_us(sim))
            life->spell_began_us = sim->now_us;
        sim->troubles++;
    }
    life->in_trouble = !life->in_trouble;
    sim->disturbed_us = sim->now_us;
}

void excuses_update(struct sim_node *node)
{
    struct sim *sim = node->sim;
    uint32_t cuts = sim->outbound_cuts | sim->inbound_cuts;
    if (!sim->roster_is_plain && sim->wide_cuts != cuts) {
        sim->wide_cuts = cuts;
        vec_each (other, &sim->nodes)
            update_life(*other);
    }
    update_life(node);
}

void excuses_grant(struct sim_node *node)
{
    node->life->excused_until_us = node->sim->now_us;
}

static bool has_run_for_a_lease(const struct sim_node *node)
{
    return node->core && node->sim->now_us - node->started_us >= lease_us(node->sim);
}

void excuses_note_island(const struct sim_node *node)
{
    /* This takes the agent's word for whom it has met, so only while it may still be joining. */
    if (!has_run_for_a_lease(node) || node->sim->now_us - node->started_us > REUNION_US)
        return;
    size_t all = 0;
    size_t strangers = 0;
    vec_each (other, &node->sim->nodes) {
        if (!has_run_for_a_lease(*other))
            continue;
        all++;
        strangers += !swim_find(core_members(node->core), (*other)->life->id);
    }
    if (2 * strangers >= all)
        node->sim->island_seen_us = node->sim->now_us;
}

bool excuses_cover_an_island(const struct sim *sim)
{
    return sim->island_seen_us && sim->now_us - sim->island_seen_us <= 2 * lease_us(sim);
}

bool excuses_all_calm(const struct sim *sim)
{
    return sim->troubles == 0 && sim->now_us - sim->disturbed_us > lease_us(sim);
}

bool excuses_cover_life(const struct sim *sim, const struct sim_life *life, int64_t since_us)
{
    /* What was decided at the end of a spell may take effect a little after it. */
    since_us -= lease_us(sim) / 2;
    /* A job may be given to a steward that is gone, by a node that has not noticed yet. */
    return (life->gone && !life->left_cleanly) || excused_until_us(sim, life) >= since_us;
}

bool excuses_cover(const struct sim *sim, const struct sim_job *job, uint32_t task)
{
    vec_each (run, &job->tasks[task].runs)
        if (excuses_cover_life(sim, (*run)->holder, (*run)->started_us))
            return true;
    vec_each (steward, &job->stewards)
        if (excuses_cover_life(sim, *steward, job->submitted_us))
            return true;
    return false;
}

bool excuses_cover_anybody(const struct sim *sim)
{
    int64_t since_us = sim->now_us - REUNION_US - 2 * lease_us(sim);
    map_each (entry, &sim->lives) {
        const struct sim_life *life = entry->value;
        if ((life->gone ? life->excused_until_us : excused_until_us(sim, life)) >= since_us)
            return true;
    }
    return false;
}
