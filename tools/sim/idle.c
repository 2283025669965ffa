/* Idle agents probe each other and compare digests every second, which would be nearly all of the
 * cost of a five-hour task. While all agree, those find nothing, so the agents are told to leave
 * them out. Any record or fault wakes them. Their own deadlines come as ever. */
#include "tools/sim/world.h"

enum {
    QUIET_US = 1000000, /* without a record or a fault, before idle gossip stops */
    REVIEW_GAP_US = 1000000,
};

static bool sees_just(const struct sim_node *node, size_t agents)
{
    size_t count;
    const struct member *members = swim_members(core_members(node->core), &count);
    size_t alive = 0;
    for (size_t slot = 0; slot < count; slot++)
        alive += members[slot].identity && members[slot].state == MEMBER_ALIVE &&
                 member_profile_is_current(&members[slot]);
    return alive == agents && swim_peer_count(core_members(node->core)) + 1 == agents;
}

bool sim_agents_agree(const struct sim *sim)
{
    size_t agents = 0;
    uint64_t digest = 0;
    vec_each (node, &sim->nodes) {
        const struct core *core = (*node)->core;
        if (!core)
            continue;
        uint64_t own = core_log_digest(core);
        if (!core_is_synced(core) || (agents++ > 0 && own != digest))
            return false;
        digest = own;
    }
    vec_each (node, &sim->nodes)
        if ((*node)->core && !sees_just(*node, agents))
            return false;
    return true;
}

/* A machine that is off is no trouble, once all know of it. */
static bool has_trouble(const struct sim *sim)
{
    vec_each (item, &sim->nodes) {
        const struct sim_node *node = *item;
        if (node->state == NODE_STOPPED || node->state == NODE_PAUSED || node->cuts ||
            node->disk.full || node->delay_us > 0 || node->inbound_loss > 0)
            return true;
    }
    return false;
}

static void set_idle(struct sim *sim, bool is_idle)
{
    if (sim->is_idle == is_idle)
        return;
    sim->is_idle = is_idle;
    world_trace(sim, NULL, "idle gossip %s", is_idle ? "stops" : "starts again");
    vec_each (node, &sim->nodes) {
        if ((*node)->core) {
            core_pause_gossip((*node)->core, machine_time(*node), is_idle);
            agent_step(*node);
        }
    }
}

void idle_review(struct sim *sim)
{
    if (!sim->config.skips_idle_gossip)
        return;
    if (sim->now_us - MAX(sim->written_us, sim->disturbed_us) < QUIET_US) {
        set_idle(sim, false);
    } else if (sim->now_us >= sim->idle_review_us) {
        /* Also while it has stopped: a lost answer to a last probe may yet raise a suspicion. */
        sim->idle_review_us = sim->now_us + REVIEW_GAP_US;
        set_idle(sim, !has_trouble(sim) && sim_agents_agree(sim));
    }
}

void sim_skip_idle_gossip(struct sim *sim)
{
    sim->config.skips_idle_gossip = true;
}

bool sim_run_idly_for(struct sim *sim, int64_t duration_ms)
{
    bool was_allowed = sim->config.skips_idle_gossip;
    sim->config.skips_idle_gossip = true;
    bool holds = sim_run_for(sim, duration_ms);
    set_idle(sim, false);
    sim->config.skips_idle_gossip = was_allowed;
    return holds;
}
