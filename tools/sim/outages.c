/* The history of the injected faults: when each machine was down or slow, and when each partition
 * was in force. The checker asks it whether two machines were really out of touch. Loss,
 * duplication, reordering, full disks and wrong clocks put nobody out of touch. */
#include "tools/sim/checker.h"

enum {
    /* A larger roster is only sampled, so a narrow minority may take itself for a quorum. */
    LARGEST_COUNTED_ROSTER = 32,
    SAMPLING_MARGIN = 4,
};

static bool is_open(const period_vec *periods)
{
    return periods->count > 0 && periods->items[periods->count - 1].until_us == NEVER;
}

static void set_open(struct sim *sim, period_vec *periods, bool open)
{
    if (open == is_open(periods))
        return;
    if (open)
        vec_push(periods, (struct period){sim->now_us, NEVER});
    else
        periods->items[periods->count - 1].until_us = sim->now_us;
}

static bool is_slow(const struct sim_node *node)
{
    return node->delay_us > 0 || node->inbound_loss > 0;
}

void outages_note_machine(struct sim_node *node)
{
    set_open(node->sim, &node->life->down, node->state != NODE_RUNNING);
    set_open(node->sim, &node->life->slow, is_slow(node));
}

void outages_note_disk(struct sim_node *node)
{
    set_open(node->sim, &node->life->full, node->disk.full);
}

/* An agent says goodbye as it begins to leave. Peers count its lease from then, though they lapse
 * nothing until it has stopped answering. */
void outages_note_exit(const struct sim_node *node)
{
    if (node->leave)
        vec_push(&node->life->leaving, (struct period){node->leave_asked_us, node->sim->now_us});
}

void outages_note_cut(struct sim *sim, uint32_t handle)
{
    struct sim_cut cut = {handle, {sim->now_us, NEVER}};
    vec_each (node, &sim->nodes)
        vec_push(&cut.is_inside, ((*node)->cuts & handle) != 0);
    vec_push(&sim->cut_history, cut);
}

void outages_note_far_end(const struct sim_node *node)
{
    node->sim->cut_history.items[node->sim->cut_history.count - 1].far_end = node;
}

void outages_note_mending(struct sim *sim, uint32_t handles)
{
    vec_each (cut, &sim->cut_history)
        if (cut->handle & handles)
            cut->period.until_us = MIN(cut->period.until_us, sim->now_us);
}

void outages_free(struct sim *sim)
{
    vec_each (cut, &sim->cut_history)
        vec_free(&cut->is_inside);
    vec_free(&sim->cut_history);
    map_each (entry, &sim->lives) {
        struct sim_life *life = entry->value;
        vec_free(&life->down);
        vec_free(&life->leaving);
        vec_free(&life->forgotten_by);
        vec_free(&life->meetings);
        vec_free(&life->slow);
        vec_free(&life->full);
    }
}

bool outages_all_calm(const struct sim *sim)
{
    vec_each (item, &sim->nodes) {
        const struct sim_node *node = *item;
        bool is_expected = node->disk.runs > 0 && !node->life->left_cleanly;
        if (node->cuts || node->disk.full ||
            (is_expected && (node->state != NODE_RUNNING || is_slow(node))))
            return false;
    }
    return sim->now_us - sim->disturbed_us > world_lease_us(sim);
}

static bool is_inside(const struct sim_cut *cut, const struct sim_node *node)
{
    return node->index < cut->is_inside.count && cut->is_inside.items[node->index];
}

/* In at least one direction. */
static bool separates(const struct sim_cut *cut, const struct sim_node *a, const struct sim_node *b)
{
    return is_inside(cut, a) != is_inside(cut, b) &&
           (!cut->far_end || cut->far_end == a || cut->far_end == b);
}

static int compare_beginnings(const void *a, const void *b)
{
    return COMPARE(((const struct period *)a)->from_us, ((const struct period *)b)->from_us);
}

static void append_periods(period_vec *all, const period_vec *more)
{
    vec_each (period, more)
        vec_push(all, *period);
}

/* Sorted by their beginnings. The caller frees them. */
static period_vec list_outages(const struct sim_life *observer, const struct sim_life *other)
{
    period_vec all = {0};
    append_periods(&all, &other->down);
    append_periods(&all, &other->leaving);
    append_periods(&all, &other->slow);
    append_periods(&all, &observer->slow);
    vec_each (cut, &observer->node->sim->cut_history)
        if (separates(cut, observer->node, other->node))
            vec_push(&all, cut->period);
    vec_sort(&all, compare_beginnings);
    return all;
}

period_vec outages_between(const struct sim_life *observer, const struct sim_life *other,
                           struct period when)
{
    int64_t lease_us = world_lease_us(observer->node->sim);
    period_vec outages = list_outages(observer, other);
    period_vec joined = {0};
    vec_each (outage, &outages) {
        if (outage->from_us > when.until_us)
            break;
        if (joined.count == 0 ||
            outage->from_us - joined.items[joined.count - 1].until_us > lease_us)
            vec_push(&joined, (struct period){outage->from_us, outage->from_us});
        struct period *last = &joined.items[joined.count - 1];
        last->until_us = MAX(last->until_us, MIN(outage->until_us, when.until_us));
    }
    vec_free(&outages);
    while (joined.count > 0 && joined.items[0].until_us + lease_us < when.from_us)
        vec_remove(&joined, 0);
    return joined;
}

bool outages_kept_apart(const struct sim_life *observer, const struct sim_life *other,
                        struct period when)
{
    period_vec outages = outages_between(observer, other, when);
    bool found = false;
    vec_each (outage, &outages)
        found |= outage->until_us - outage->from_us >= world_lease_us(observer->node->sim);
    vec_free(&outages);
    return found;
}

void outages_note_member(void *node, const struct member *member, const struct member *before)
{
    const struct sim_node *observer = node;
    const struct sim *sim = observer->sim;
    if (member->identity && !before->identity && sim->totals.starts > 0)
        vec_push(&observer->life->meetings,
                 (struct sim_meeting){member->identity->id, sim->now_us});
}

bool outages_met_since(const struct sim_life *observer, node_id other, int64_t since_us)
{
    vec_each (meeting, &observer->meetings)
        if (meeting->member == other)
            return meeting->at_us >= since_us;
    return false;
}

bool outages_kept_from_anybody(const struct sim_life *observer, struct period when)
{
    map_each (entry, &observer->node->sim->lives) {
        const struct sim_life *other = entry->value;
        if (other != observer && other->has_started && !other->left_cleanly &&
            outages_kept_apart(observer, other, when))
            return true;
    }
    return false;
}

static bool covers(struct period outer, struct period inner)
{
    return outer.from_us <= inner.from_us && outer.until_us > inner.until_us;
}

bool outages_disk_was_lost(const struct sim_life *life, int64_t at_us)
{
    vec_each (full, &life->full)
        if (covers(*full, (struct period){at_us - world_lease_us(life->node->sim), at_us}))
            return true;
    return false;
}

/* A severed link does not count, since probes also go through other members. */
static bool could_answer(const struct sim_life *asker, const struct sim_life *other,
                         struct period when)
{
    vec_each (down, &other->down)
        if (covers(*down, when))
            return false;
    vec_each (cut, &asker->node->sim->cut_history)
        if (!cut->far_end && covers(cut->period, when) && separates(cut, asker->node, other->node))
            return false;
    return true;
}

/* Whether the agent has held that member dead, and so has had it on its roster, since then. */
static bool has_counted_since(const struct sim_node *node, node_id id, int64_t since_us)
{
    const struct member *member = swim_find(core_members(node->core), id);
    return member && member->state == MEMBER_DEAD && !member->port_refused &&
           machine_world_time_us(node, member_changed_at_ms(member)) <= since_us;
}

bool outages_ruled_out_quorum(const struct sim_node *node, struct period when)
{
    size_t in_reach = 0;
    size_t out_of_reach = 0;
    map_each (entry, &node->sim->lives) {
        const struct sim_life *other = entry->value;
        if (other->node->machine.transient)
            continue;
        if (other == node->life || could_answer(node->life, other, when))
            in_reach++;
        else
            out_of_reach += has_counted_since(node, other->id, when.from_us);
    }
    bool may_be_sampled = node->sim->lives.count > LARGEST_COUNTED_ROSTER;
    return in_reach * (may_be_sampled ? SAMPLING_MARGIN : 1) < out_of_reach;
}
