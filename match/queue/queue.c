#include "match/queue/queue.h"

/* Sorted. Jobs mostly leave from the front, so the tickets begin at `start`. */
struct lane {
    const struct job_class *class;
    VEC(struct ticket) tickets;
    size_t start;
};

int ticket_compare(const struct ticket *a, const struct ticket *b)
{
    if (a->priority != b->priority)
        return COMPARE(b->priority, a->priority);
    if (a->submit->time_us != b->submit->time_us)
        return COMPARE(a->submit->time_us, b->submit->time_us);
    return record_id_compare(a->submit->id, b->submit->id);
}

static void lane_destroy(struct queue *queue, struct lane *lane)
{
    class_release(queue->classes, lane->class);
    vec_free(&lane->tickets);
    free(lane);
}

void queue_free(struct queue *queue)
{
    map_each (entry, &queue->lanes)
        lane_destroy(queue, entry->value);
    map_free(&queue->lanes);
}

static size_t lane_locate(const struct lane *lane, const struct ticket *ticket)
{
    size_t low = lane->start;
    size_t high = lane->tickets.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ticket_compare(&lane->tickets.items[middle], ticket) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void queue_add(struct queue *queue, const struct job_class *class, struct ticket ticket)
{
    struct lane *lane = map_get(&queue->lanes, class->key);
    if (!lane) {
        lane = alloc_one(struct lane);
        lane->class = class_retain(class);
        map_put(&queue->lanes, class->key, lane);
    }
    if (lane->start > lane->tickets.count / 2) {
        lane->tickets.count -= lane->start;
        memmove(lane->tickets.items, lane->tickets.items + lane->start,
                lane->tickets.count * sizeof(ticket));
        lane->start = 0;
    }
    size_t index = lane_locate(lane, &ticket);
    vec_insert(&lane->tickets, index, ticket);
}

bool queue_remove(struct queue *queue, struct key class_key, struct ticket ticket)
{
    struct lane *lane = map_get(&queue->lanes, class_key);
    if (!lane)
        return false;
    size_t index = lane_locate(lane, &ticket);
    if (index == lane->tickets.count || lane->tickets.items[index].submit != ticket.submit)
        return false;
    if (index - lane->start < lane->tickets.count - index) {
        struct ticket *front = lane->tickets.items + lane->start;
        memmove(front + 1, front, (index - lane->start) * sizeof(ticket));
        lane->start++;
    } else {
        vec_remove(&lane->tickets, index);
    }
    if (lane->start == lane->tickets.count)
        lane_destroy(queue, map_remove(&queue->lanes, class_key));
    return true;
}

static void sift_down(struct queue_walk *walk, size_t index)
{
    struct lane_cursor *heap = walk->heap.items;
    for (size_t child = 2 * index + 1; child < walk->heap.count; child = 2 * index + 1) {
        if (child + 1 < walk->heap.count &&
            ticket_compare(heap[child + 1].ticket, heap[child].ticket) < 0)
            child++;
        if (ticket_compare(heap[index].ticket, heap[child].ticket) <= 0)
            return;
        struct lane_cursor parent = heap[index];
        heap[index] = heap[child];
        heap[child] = parent;
        index = child;
    }
}

struct queue_walk queue_walk_begin(const struct queue *queue,
                                   bool (*admits)(const struct job_class *class, void *context),
                                   void *context)
{
    struct queue_walk walk = {0};
    map_each (entry, &queue->lanes) {
        const struct lane *lane = entry->value;
        if (admits(lane->class, context))
            vec_push(&walk.heap,
                     (struct lane_cursor){lane->class, lane->tickets.items + lane->start,
                                          lane->tickets.items + lane->tickets.count});
    }
    for (size_t index = walk.heap.count / 2; index-- > 0;)
        sift_down(&walk, index);
    return walk;
}

struct lane_cursor *queue_walk_next(struct queue_walk *walk)
{
    if (walk->begun && walk->heap.count > 0) {
        struct lane_cursor *top = &walk->heap.items[0];
        if (++top->ticket == top->end)
            *top = walk->heap.items[--walk->heap.count];
        sift_down(walk, 0);
    }
    walk->begun = true;
    return walk->heap.count > 0 ? &walk->heap.items[0] : NULL;
}

void queue_walk_end(struct queue_walk *walk)
{
    vec_free(&walk->heap);
}
