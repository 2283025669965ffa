#include "tools/sim/world.h"

#include "gossip/base/sift.h"

static inline bool is_earlier(const void *first, const void *second)
{
    const struct event *a = first;
    const struct event *b = second;
    return a->time_us != b->time_us ? a->time_us < b->time_us : a->order < b->order;
}

/* A shallower heap misses the cache less. */
static const struct heap_shape shape = {sizeof(struct event), .fanout = 4, is_earlier};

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
    sift_up(shape, queue->heap.items, queue->heap.count++, &event);
}

bool events_pop(struct event_queue *queue, int64_t until_us, struct event *event)
{
    struct event *heap = queue->heap.items;
    if (queue->heap.count == 0 || heap[0].time_us > until_us)
        return false;
    *event = heap[0];
    struct event last = heap[--queue->heap.count];
    sift_down(shape, heap, queue->heap.count, 0, &last);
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
