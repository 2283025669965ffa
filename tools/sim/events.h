/* What is yet to happen, earliest first, and in the order of asking among equals. */
#pragma once

#include "gossip/base/vec.h"

enum event_kind {
    EVENT_TIMER,
    EVENT_PACKET, /* owns a struct packet */
    EVENT_SYNCED,
    EVENT_AGENT_EXITS,

    /* For the runner, about a struct sim_run. */
    EVENT_RUN_EXITS,
    EVENT_RUN_TIMES_OUT,
    EVENT_RUN_ORPHANED,

    /* For the core, like a packet that has arrived. */
    EVENT_PORT_REFUSED, /* by a struct sim_node */
    EVENT_WRITTEN,
    EVENT_WRITE_FAILED,
    EVENT_READ,       /* owns a struct disk_read */
    EVENT_TASK_ENDED, /* a struct sim_run */
};

struct event {
    int64_t time_us;
    uint64_t order;
    struct sim_node *node;
    void *data;
    uint32_t epoch;
    enum event_kind kind;
};

struct event_queue {
    VEC(struct event) heap;
    uint64_t pushed;
};

/* Frees what it owns. */
void event_discard(struct event event);
void events_push(struct event_queue *queue, struct event event);
/* False if nothing is due by then. */
bool events_pop(struct event_queue *queue, int64_t until_us, struct event *event);
void events_free(struct event_queue *queue);
