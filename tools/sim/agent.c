/* Hosts one core: starts it from the disk and the journal, hands it events, and keeps its timer. */
#include "tools/sim/checker.h"

#include <inttypes.h>

enum {
    STEP_AGAIN_US = 100,        /* for a core that wants another step at once */
    MAX_SPINS = 20000,          /* such steps in a row */
    MAX_UNREAD_DATAGRAMS = 256, /* what a socket holds for a paused agent */
};

static void on_notice(void *host, enum notice_level level, const char *text)
{
    const struct sim_node *node = host;
    TRACE(node, "%s: %s", level == NOTICE_WARNING ? "warning" : "notice", text);
}

static void on_reach(void *host, const char *branch)
{
    const struct sim_node *node = host;
    TRACE(node, "reaches %s", branch);
    world_reach(node->sim, branch);
}

static void on_note(void *host, node_id from, struct slice note)
{
    const struct sim_node *node = host;
    (void)from;
    world_fail(node->sim, node, "it got a note of %zu bytes, but nobody sends any", note.size);
}

static struct host host_of(struct sim_node *node)
{
    return (struct host){
        .context = node,
        .send = network_send,
        .notice = on_notice,
        .reach = on_reach,
        .write = disk_write,
        .read = disk_read,
        .remember_peers = node->sim->config.forgets_peers ? NULL : disk_remember_peers,
        .start_task = runner_start,
        .stop_task = runner_stop,
        .forget_task = runner_forget,
        .job_changed = check_note_change,
        .request_done = requests_done,
        .note = on_note,
    };
}

void agent_enter(const struct sim_node *node)
{
    if (node->sim->config.on_enter)
        node->sim->config.on_enter(node->index);
}

static void create_core(struct sim_node *node, bool has_seeds)
{
    struct sim *sim = node->sim;
    node->pool = sim->config.separate_pools ? pool_create() : sim->pool;
    struct buf profile = {0};
    struct buf peers = {0}; /* a copy, since the core may remember others while it reads these */
    sim_machine_encode(&profile, &node->machine, node->name);
    buf_append(&peers, buf_text(&node->disk.peers), node->disk.peers.size);
    struct core_config config = {
        .id = node->life->id,
        .run = ++node->disk.runs,
        .name = node->name,
        .address = network_address(node),
        .transient = node->machine.transient,
        .profile = buf_slice(&profile),
        .has_seeds = has_seeds,
        .remembered_peers = buf_slice(&peers),
        .lease = {sim->config.lease_ms, sim->config.lease_grows},
        .retention_ms = sim->config.retention_ms,
        .max_finished_jobs = sim->config.max_finished_jobs,
        .seed = rng_next(&sim->rng),
    };
    node->core = core_create(node->pool, &config, host_of(node), machine_time(node));
    disk_load(node);
    vec_each (run, &node->journal)
        core_load_task(node->core, &(*run)->assignment);
    core_start(node->core, machine_time(node));
    core_observe(node->core, (struct core_observer){node, .member = outages_note_member,
                                                    .own_message = order_note_message});
    buf_free(&profile);
    buf_free(&peers);
}

void agent_use_seed(struct sim_node *node)
{
    if (!node->seed)
        return;
    struct address address = network_address(node->seed);
    core_set_seeds(node->core, machine_time(node), &address, 1);
}

void agent_start(struct sim_node *node, bool use_seed)
{
    node->started_us = node->sim->now_us;
    node->timer_us = NEVER;
    node->spins = 0;
    node->write_has_failed = false;
    node->disk_busy_since_us = NEVER;
    order_watch_agent(node);
    agent_enter(node);
    create_core(node, use_seed && node->seed);
    vec_each (run, &node->journal)
        if (!(*run)->running)
            vec_push(&node->unread, (struct event){.kind = EVENT_TASK_ENDED, .data = *run});
    agent_read_backlog(node);
    if (use_seed)
        agent_use_seed(node);
    check_changed_jobs(node);
}

void agent_end(struct sim_node *node)
{
    if (!node->core)
        return;
    core_destroy(node->core);
    if (node->pool != node->sim->pool)
        pool_destroy(node->pool);
    vec_each (event, &node->unread)
        event_discard(*event);
    vec_free(&node->unread);
    vec_free(&node->ends_seen);
    order_forget_agent(node);
    node->sim->changed.count = 0;
    node->core = NULL;
    node->pool = NULL;
    node->leave = NULL;
    node->epoch++;
}

static void tell_core(struct sim_node *node, struct event event)
{
    struct instant time = machine_time(node);
    if (event.kind == EVENT_PACKET) {
        const struct packet *packet = event.data;
        node->life->awaits_peers = false;
        core_receive(node->core, time, (struct slice){packet->bytes, packet->size});
    } else if (event.kind == EVENT_PORT_REFUSED) {
        struct address address = network_address(event.data);
        core_port_refused(node->core, time, &address);
    } else if (event.kind == EVENT_READ) {
        const struct disk_read *read = event.data;
        core_read(node->core, time, read->token, &read->page);
    } else if (event.kind == EVENT_TASK_ENDED) {
        const struct sim_run *run = event.data;
        core_task_ended(node->core, time, &run->assignment.id, runner_journaled_end(run));
    } else {
        node->write_has_failed = event.kind == EVENT_WRITE_FAILED;
        core_written(node->core, time, node->write_has_failed ? "database or disk is full" : NULL);
    }
    event_discard(event);
}

void agent_handle(struct event event)
{
    struct sim_node *node = event.node;
    if (node->state == NODE_RUNNING) {
        agent_enter(node);
        tell_core(node, event);
        agent_step(node);
        return;
    }
    bool is_datagram = event.kind == EVENT_PACKET &&
                       ((const struct packet *)event.data)->channel == CHANNEL_DATAGRAM;
    if (is_datagram && node->unread.count >= MAX_UNREAD_DATAGRAMS)
        event_discard(event);
    else
        vec_push(&node->unread, event);
}

void agent_read_backlog(struct sim_node *node)
{
    vec_each (event, &node->unread)
        tell_core(node, *event);
    vec_free(&node->unread);
}

static void arm_timer(struct sim_node *node)
{
    if (node->step_due_us >= node->timer_us)
        return;
    node->timer_us = node->step_due_us;
    world_schedule(node->sim, node->timer_us - node->sim->now_us,
                   (struct event){.kind = EVENT_TIMER, .node = node});
}

void agent_step(struct sim_node *node)
{
    agent_enter(node);
    struct instant time = machine_time(node);
    int64_t due_ms = core_step(node->core, time);
    knowledge_note_step(node);
    check_changed_jobs(node);
    order_note_step(node);
    if (++node->steps == node->sim->config.max_steps)
        world_fail(node->sim, node, "livelock: its core has been stepped %" PRIu64 " times",
                   node->steps);
    if (due_ms > time.now_ms) {
        bool never = due_ms > NEVER / (2 * US_PER_MS);
        node->step_due_us = never ? NEVER : machine_world_time_us(node, due_ms);
        node->spins = 0;
    } else {
        node->step_due_us = node->sim->now_us + STEP_AGAIN_US;
        if (++node->spins > MAX_SPINS)
            world_fail(node->sim, node, "its core keeps asking to be stepped at once");
    }
    arm_timer(node);
}

/* A core gets no step that it did not ask for, which would hide a timer that it forgot. */
void agent_timer(struct sim_node *node)
{
    if (node->timer_us != node->sim->now_us)
        return;
    node->timer_us = NEVER;
    if (node->state != NODE_RUNNING)
        return;
    if (node->step_due_us <= node->sim->now_us)
        agent_step(node);
    else
        arm_timer(node);
}
