#include "match/queue/rights.h"

#include "match/queue/evict.h"

struct quota_right quota_right_of(const struct tree *tree, const struct party *asker)
{
    uint64_t each = MAX(asker->job.class->demand.cpus, 1);
    for (const struct queue *queue = asker->leaf; queue; queue = queue->parent) {
        uint64_t quota = queue->settings->preempt ? (uint64_t)tree_quota(tree, queue) : 0;
        if (queue->usage.cpus + each <= quota)
            return (struct quota_right){queue, (quota - queue->usage.cpus) / each};
    }
    return (struct quota_right){0};
}

bool queue_holds(const struct queue *queue, const struct queue *leaf)
{
    while (leaf && leaf != queue)
        leaf = leaf->parent;
    return leaf != NULL;
}

/* The lowest queue that holds both. */
static const struct queue *fork_of(const struct queue *a, const struct queue *b)
{
    while (!queue_holds(a, b))
        a = a->parent;
    return a;
}

static int32_t priority_at(const struct queue *fork, const struct queue *leaf, int32_t priority)
{
    for (const struct queue *queue = leaf; queue != fork; queue = queue->parent)
        priority = priority_outside(queue, priority);
    return priority;
}

static bool low_mark_in(const struct queue *leaf, struct low_mark *mark)
{
    const struct ticket *lowest = line_front(&leaf->yielding);
    if (lowest)
        *mark = (struct low_mark){leaf, ~priority_of_rank(lowest->rank)};
    return lowest != NULL;
}

low_mark_vec low_marks_of(const struct tree *tree)
{
    low_mark_vec marks = {0};
    struct low_mark mark;
    vec_each (queue, &tree->queues)
        if (low_mark_in(*queue, &mark))
            vec_push(&marks, mark);
    return marks;
}

bool outranks_a_mark(const struct party *asker, const low_mark_vec *marks)
{
    vec_each (mark, marks) {
        const struct queue *fork = fork_of(asker->leaf, mark->leaf);
        if (priority_at(fork, asker->leaf, asker->job.priority) >
            priority_at(fork, mark->leaf, mark->priority))
            return true;
    }
    return false;
}

static bool is_outranked(struct low_mark mark)
{
    int32_t priority = mark.priority;
    for (const struct queue *queue = mark.leaf; queue; queue = queue->parent) {
        const struct ticket *highest = line_front(&queue->priorities);
        if (highest && priority_of_rank(highest->rank) > priority)
            return true;
        priority = priority_outside(queue, priority);
    }
    return false;
}

static bool claims_more(const struct tree *tree, const struct queue *queue)
{
    return queue->settings->preempt && queue->usage.cpus < (uint64_t)tree_quota(tree, queue);
}

bool evictions_may_be_due(const struct tree *tree)
{
    if (tree->root.pending == 0 || tree->root.running == 0)
        return false;
    vec_each (queue, &tree->preempting)
        if ((*queue)->pending > 0 && claims_more(tree, *queue))
            return true;
    struct low_mark mark;
    vec_each (queue, &tree->queues)
        if (low_mark_in(*queue, &mark) && is_outranked(mark))
            return true;
    return false;
}

static bool keeps_quotas(const struct tree *tree, const struct queue *fork,
                         const struct party *victim)
{
    double cpus = victim->job.class->demand.cpus;
    for (const struct queue *queue = victim->leaf; queue != fork; queue = queue->parent)
        if ((double)queue->usage.cpus - cpus < tree_quota(tree, queue))
            return false;
    return true;
}

/* Under a parent that preempts, three can chase each other: an asker that yields evicts a sibling,
 * an outsider evicts the asker by priority, and the sibling evicts the outsider for the parent. */
static bool could_start_a_chase(const struct tree *tree, const struct queue *fork,
                                const struct party *asker)
{
    for (const struct queue *queue = fork; queue; queue = queue->parent) {
        if (!queue->settings->preempt || !queue->settings->quota.is_set)
            continue;
        int32_t priority = priority_at(queue->parent, asker->leaf, asker->job.priority);
        if (claims_more(tree, queue) || is_outranked((struct low_mark){queue->parent, priority}))
            return true;
    }
    return false;
}

enum leave leave_to_evict(const struct tree *tree, const struct party *asker,
                          const struct queue *claimant, const struct party *victim)
{
    const struct queue *fork = fork_of(asker->leaf, victim->leaf);
    int32_t ours = priority_at(fork, asker->leaf, asker->job.priority);
    int32_t theirs = priority_at(fork, victim->leaf, victim->job.priority);
    if (ours > theirs && spec_yields(victim->job.spec))
        return LEAVE_GIVEN;
    if (!claimant || queue_holds(claimant, victim->leaf))
        return LEAVE_REFUSED;
    if (spec_yields(asker->job.spec) && (theirs > ours || could_start_a_chase(tree, fork, asker)))
        return LEAVE_REFUSED;
    return keeps_quotas(tree, fork, victim) ? LEAVE_GIVEN : LEAVE_AT_QUOTA;
}

bool is_evictable(const struct party *victim, uint64_t runtime_us)
{
    for (const struct queue *queue = victim->leaf; queue; queue = queue->parent)
        if (runtime_us / 1000 < (uint64_t)queue->settings->min_runtime_ms)
            return false;
    return !victim->job.spec->at_most_once;
}
