/* A walk's heap of what may go next. Nothing is ever taken out of the middle: a thing whose place
 * changes is pushed again with a higher version, and its old bid is dropped when it comes up. */
#pragma once

#include "match/queue/tree_private.h"

/* The lowest goes first, field by field, and then by age, or for queues by name. */
struct bid {
    uint64_t rank;
    double usage;
    const struct record *submit; /* NULL for a queue */
    union {
        const struct queue *queue;
        const struct user *user;
        const struct lane *lane;
    };
    struct line_place place; /* in the lane */
    uint32_t version;
};

typedef VEC(struct bid) bid_heap;

int bid_compare(const struct bid *a, const struct bid *b);
/* Makes a heap of bids that were added in any order. */
void heap_arrange(bid_heap *heap);
void heap_push(bid_heap *heap, struct bid bid);
void heap_pop(bid_heap *heap);
void heap_replace_top(bid_heap *heap, struct bid bid);
