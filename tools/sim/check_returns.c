/* An agent that has been off starts no older job until a peer that was up when it stopped answers,
 * or is forgotten. That peer may have run the job meanwhile, unless it only submits.
 *
 * The checker holds an agent to this only while it has had no message from anybody, and has been
 * asked to forget nobody. Either of those clears `awaits_peers`. */
#include "tools/sim/checker.h"
#include "tools/sim/describe.h"

enum {
    SAVING_US = 2000000 /* by then an agent has stored that a member is up */
};

void returns_note_exit(const struct sim_node *node)
{
    if (node->sim->config.forgets_peers || node->life->full.count > 0)
        return;
    int64_t last_step_us = MIN(node->sim->now_us, node->absent_since_us);
    size_t count;
    const struct member *members = swim_members(core_members(node->core), &count);
    for (const struct member *member = members; member < members + count; member++)
        node->life->awaits_peers |=
            member_is_up(member) && !member->identity->transient &&
            (!machine_of(member) || machine_of(member)->capacity.cpus > 0) &&
            member->identity->id != node->life->id &&
            machine_world_time_us(node, member_changed_at_ms(member)) + SAVING_US < last_step_us;
}

void returns_check_start(const struct sim_run *run)
{
    const struct sim_node *node = run->node;
    if (node->life->awaits_peers && run->job->submitted_us < node->started_us)
        world_fail(node->sim, node,
                   "P9: it started %s, an older job, though no peer has answered since its return",
                   describe_run(run).text);
}
