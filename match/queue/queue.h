/* Waiting jobs in policy order: by priority, then by age. Each class has a lane of its own, so a
 * machine passes over all the jobs that it cannot take at the cost of one test for each class. */
#pragma once

#include "gossip/log/record.h"
#include "match/place/class.h"

struct ticket {
    const struct record *submit; /* gives the job's id and age; the caller keeps it alive */
    int32_t priority;
    uint32_t since_ms; /* the caller's own; no part of the order */
};

/* Negative if `a` goes first. */
int ticket_compare(const struct ticket *a, const struct ticket *b);

/* Zero, with `classes` set, is an empty queue. */
struct queue {
    struct class_pool *classes;
    struct map lanes;
};

void queue_free(struct queue *queue);
void queue_add(struct queue *queue, const struct job_class *class, struct ticket ticket);
/* False if it was not there. */
bool queue_remove(struct queue *queue, struct key class_key, struct ticket ticket);

struct lane_cursor {
    const struct job_class *class;
    const struct ticket *ticket;
    const struct ticket *end;
    uint64_t tally; /* for the walker, to count along the lane */
};

/* A walk in order over the lanes that a filter admits. The queue must not change meanwhile. */
struct queue_walk {
    VEC(struct lane_cursor) heap;
    bool begun;
};

struct queue_walk queue_walk_begin(const struct queue *queue,
                                   bool (*admits)(const struct job_class *class, void *context),
                                   void *context);
/* The lane whose `ticket` is next, or NULL at the end. It holds until the next call. */
struct lane_cursor *queue_walk_next(struct queue_walk *walk);
void queue_walk_end(struct queue_walk *walk);
