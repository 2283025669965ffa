/* A machine's clocks, and all that can befall it. */
#include "tools/sim/checker.h"

#include <assert.h>
#include <inttypes.h>

#define WALL_AT_START_US (INT64_C(1800000000) * US_PER_S)
#define MAX_UPTIME_US (INT64_C(86400) * US_PER_S)

struct instant machine_time(const struct sim_node *node)
{
    int64_t now_us = node->sim->now_us;
    return (struct instant){
        .now_ms = (now_us - node->booted_us) / US_PER_MS,
        .wall_us = (uint64_t)MAX(WALL_AT_START_US + now_us + node->clock_error_us, 0),
    };
}

int64_t machine_world_time_us(const struct sim_node *node, int64_t boot_clock_ms)
{
    return node->booted_us + boot_clock_ms * US_PER_MS;
}

static void begin_life(struct sim_node *node)
{
    struct sim_life *life = alloc_one(struct sim_life);
    life->id = rng_next(&node->sim->rng) | 1;
    life->node = node;
    life->agent_ended_us = LONG_AGO;
    map_put(&node->sim->lives, key_of(life->id), life);
    node->life = life;
    outages_note_machine(node);
}

struct sim_node *sim_add_node(struct sim *sim, const struct sim_machine *machine)
{
    struct sim_node *node = alloc_one(struct sim_node);
    node->sim = sim;
    node->index = (uint32_t)sim->nodes.count;
    struct buf name = {0};
    if (machine->name)
        buf_append_string(&name, machine->name);
    else
        buf_printf(&name, "n%u", node->index);
    node->name = buf_take_text(&name);
    node->machine = *machine;
    node->seed = sim->nodes.count ? sim->nodes.items[0] : NULL;
    begin_life(node);
    vec_push(&sim->nodes, node);
    return node;
}

void machine_free(struct sim_node *node)
{
    agent_end(node);
    disk_free(&node->disk);
    vec_free(&node->journal);
    free(node->name);
    free(node);
}

static void enter(struct sim_node *node, enum sim_node_state state)
{
    bool was_running = node->state == NODE_RUNNING;
    node->state = state;
    if (state == NODE_RUNNING)
        node->absent_since_us = NEVER;
    else if (was_running)
        runner_agent_absent(node);
    if (was_running && !node->life->left_cleanly)
        node->sim->disturbed_us = node->sim->now_us;
    outages_note_machine(node);
}

static void boot(struct sim_node *node, bool use_seed)
{
    struct sim *sim = node->sim;
    if (node->state == NODE_OFF) {
        int64_t most_us = node->epoch == 0 ? MAX_UPTIME_US : 10 * US_PER_S;
        node->booted_us = sim->now_us - rng_between(&sim->rng, 0, most_us);
    }
    TRACE(node, "starts as %016" PRIx64 ", with %u cpus%s", node->life->id, node->machine.cpus,
          node->machine.transient ? ", transient" : "");
    node->life->has_started = true;
    node->life->left_cleanly = false;
    enter(node, NODE_RUNNING);
    agent_start(node, use_seed);
    caps_sample_all(sim);
}

void sim_start(struct sim_node *node)
{
    if (node->state != NODE_OFF && node->state != NODE_STOPPED)
        return;
    node->sim->disturbed_us = node->sim->now_us;
    boot(node, true);
    agent_step(node);
}

void sim_start_converged(struct sim *sim)
{
    assert(!sim->config.separate_pools);
    vec_each (node, &sim->nodes)
        boot(*node, false);
    for (size_t i = 1; i < sim->nodes.count; i++)
        core_introduce(sim->nodes.items[0]->core, sim->nodes.items[i]->core);
    for (size_t i = 1; i < sim->nodes.count; i++) {
        agent_enter(sim->nodes.items[i]);
        core_introduce(sim->nodes.items[i]->core, sim->nodes.items[0]->core);
    }
    vec_each (node, &sim->nodes)
        agent_step(*node);
}

void sim_crash(struct sim_node *node)
{
    if (!node->core)
        return;
    TRACE(node, "its agent ends");
    node->life->agent_ended_us = node->sim->now_us;
    outages_note_exit(node);
    returns_note_exit(node);
    disk_interrupt(node);
    agent_end(node);
    enter(node, NODE_STOPPED);
}

void sim_power_off(struct sim_node *node)
{
    if (node->state == NODE_OFF || node->state == NODE_GONE)
        return;
    sim_crash(node);
    TRACE(node, "loses power");
    runner_lose_power(node);
    enter(node, NODE_OFF);
}

static void end_life(struct sim_node *node)
{
    sim_power_off(node);
    sim_set_disk_full(node, false);
    disk_erase(node);
    node->journal.count = 0;
    node->life->gone = true;
    node->life->left_cleanly &= !node->life->left_last;
    node->sim->disturbed_us = node->sim->now_us;
}

void sim_lose_disk(struct sim_node *node)
{
    if (node->state == NODE_GONE)
        return;
    end_life(node);
    TRACE(node, "loses its disk");
    begin_life(node);
}

void sim_scrap(struct sim_node *node)
{
    if (node->state == NODE_GONE)
        return;
    end_life(node);
    TRACE(node, "is gone for good");
    node->state = NODE_GONE;
}

void sim_pause(struct sim_node *node)
{
    if (node->state != NODE_RUNNING)
        return;
    TRACE(node, "is paused");
    node->sim->disturbed_us = node->sim->now_us;
    idle_review(node->sim); /* while it can still be told */
    enter(node, NODE_PAUSED);
}

void sim_wake(struct sim_node *node)
{
    if (node->state != NODE_PAUSED)
        return;
    TRACE(node, "wakes");
    node->sim->disturbed_us = node->sim->now_us;
    enter(node, NODE_RUNNING);
    agent_read_backlog(node);
    agent_step(node);
}

void sim_set_disk_full(struct sim_node *node, bool full)
{
    if (node->disk.full == full || node->state == NODE_GONE)
        return;
    TRACE(node, "its disk %s", full ? "is full" : "has room");
    node->disk.full = full;
    outages_note_disk(node);
    node->sim->disturbed_us = node->sim->now_us;
}

void sim_install(struct sim_node *node, uint32_t upgrades)
{
    sim_crash(node);
    TRACE(node, "gets revision %u", JOB_REVISION + upgrades);
    node->machine.upgrades = upgrades;
}

void sim_set_fault(struct sim_node *node, const char *fault)
{
    if (node->state == NODE_PAUSED)
        sim_wake(node);
    TRACE(node, "its fault: %s", fault ? fault : "none");
    node->machine.fault = fault;
    if (!node->core)
        return;
    struct buf profile = {0};
    sim_machine_encode(&profile, &node->machine, node->name);
    core_set_profile(node->core, machine_time(node), buf_slice(&profile));
    buf_free(&profile);
    agent_step(node);
}

void sim_hang_mount(struct sim_node *node, bool hangs)
{
    TRACE(node, "its mount %s", hangs ? "hangs" : "answers");
    node->mount_hangs = hangs;
    if (hangs || node->state != NODE_RUNNING)
        return;
    core_end_pauses(node->core, machine_time(node));
    agent_step(node);
}

void sim_set_clock_error(struct sim_node *node, int64_t error_ms)
{
    TRACE(node, "its wall clock is off by %" PRId64 " ms", error_ms);
    node->clock_error_us = error_ms * US_PER_MS;
    node->clock_set_us = node->sim->now_us;
}

void sim_set_slowness(struct sim_node *node, int64_t delay_ms, double inbound_loss)
{
    TRACE(node, "hears %" PRId64 " ms late, and misses %.0f%%", delay_ms, 100 * inbound_loss);
    node->delay_us = delay_ms * US_PER_MS;
    node->inbound_loss = inbound_loss;
    node->sim->disturbed_us = node->sim->now_us;
    outages_note_machine(node);
}

void sim_set_seed(struct sim_node *node, const struct sim_node *seed)
{
    seed = seed == node ? NULL : seed;
    if (seed != node->seed)
        node->reseeded_us = node->sim->now_us;
    node->seed = seed;
    if (node->state == NODE_RUNNING) {
        agent_use_seed(node);
        agent_step(node);
    }
}

size_t sim_node_count(const struct sim *sim)
{
    return sim->nodes.count;
}

struct sim_node *sim_node_at(const struct sim *sim, size_t index)
{
    assert(index < sim->nodes.count);
    return sim->nodes.items[index];
}

size_t sim_node_index(const struct sim_node *node)
{
    return node->index;
}

enum sim_node_state sim_node_state(const struct sim_node *node)
{
    return node->state;
}

node_id sim_node_id(const struct sim_node *node)
{
    return node->life->id;
}

const char *sim_node_name(const struct sim_node *node)
{
    return node->name;
}

const struct sim_machine *sim_node_machine(const struct sim_node *node)
{
    return &node->machine;
}

struct resources sim_node_usage(const struct sim_node *node)
{
    return node->usage;
}

const struct core *sim_core(const struct sim_node *node)
{
    return node->core;
}
