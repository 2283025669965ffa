#include "tools/sim/world.h"

enum {
    FANOUT = 4 /* a shallower heap misses the cache less */
};

static bool earlier(const struct event *a, const struct event *b)
{
    return a->time_us != b->time_us ? a->time_us < b->time_us : a->order < b->order;
}

void event_discard(struct event event)
{
    if (event.kind == EVENT_READ)
        buf_free(&((struct disk_read *)event.data)->page.records);
    if (event.kind == EVENT_READ || event.kind == EVENT_PACKET)
        free(event.data);
}

void events_push(struct event_queue *queue, struct event event)
{
    event.order = queue->pushed++;
    if (queue->heap.count == queue->heap.capacity)
        vec_reserve(&queue->heap, queue->heap.count + 1);
    struct event *heap = queue->heap.items;
    size_t hole = queue->heap.count++;
    for (; hole > 0 && earlier(&event, &heap[(hole - 1) / FANOUT]); hole = (hole - 1) / FANOUT)
        heap[hole] = heap[(hole - 1) / FANOUT];
    heap[hole] = event;
}

bool events_pop(struct event_queue *queue, int64_t until_us, struct event *event)
{
    struct event *heap = queue->heap.items;
    if (queue->heap.count == 0 || heap[0].time_us > until_us)
        return false;
    *event = heap[0];
    size_t count = --queue->heap.count;
    size_t hole = 0;
    for (;;) {
        size_t best = count; /* the last event, which needs a new place */
        size_t first_child = FANOUT * hole + 1;
        for (size_t child = first_child; child < MIN(first_child + FANOUT, count); child++)
            if (earlier(&heap[child], &heap[best]))
                best = child;
        heap[hole] = heap[best];
        if (best == count)
            break;
        hole = best;
    }
    /* Among thousands of nodes, the next one is seldom in the cache. */
    __builtin_prefetch(heap[0].node);
    __builtin_prefetch((const char *)heap[0].node + 64);
    __builtin_prefetch(heap[0].data);
    return true;
}

void events_free(struct event_queue *queue)
{
    vec_each (event, &queue->heap)
        event_discard(*event);
    vec_free(&queue->heap);
}
