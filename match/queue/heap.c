#include "match/queue/heap.h"

int bid_compare(const struct bid *a, const struct bid *b)
{
    if (a->rank != b->rank)
        return COMPARE(a->rank, b->rank);
    if (a->usage != b->usage)
        return COMPARE(a->usage, b->usage);
    return a->submit ? compare_ages(a->submit, b->submit) : strcmp(a->queue->name, b->queue->name);
}

static void sink(bid_heap *heap, size_t index, struct bid bid)
{
    for (size_t child = 2 * index + 1; child < heap->count; child = 2 * index + 1) {
        if (child + 1 < heap->count &&
            bid_compare(&heap->items[child + 1], &heap->items[child]) < 0)
            child++;
        if (bid_compare(&bid, &heap->items[child]) <= 0)
            break;
        heap->items[index] = heap->items[child];
        index = child;
    }
    heap->items[index] = bid;
}

void heap_arrange(bid_heap *heap)
{
    for (size_t index = heap->count / 2; index-- > 0;)
        sink(heap, index, heap->items[index]);
}

void heap_push(bid_heap *heap, struct bid bid)
{
    size_t index = heap->count;
    vec_push(heap, bid);
    for (; index > 0 && bid_compare(&bid, &heap->items[(index - 1) / 2]) < 0;
         index = (index - 1) / 2)
        heap->items[index] = heap->items[(index - 1) / 2];
    heap->items[index] = bid;
}

void heap_pop(bid_heap *heap)
{
    if (--heap->count > 0)
        sink(heap, 0, heap->items[heap->count]);
}

void heap_replace_top(bid_heap *heap, struct bid bid)
{
    sink(heap, 0, bid);
}
