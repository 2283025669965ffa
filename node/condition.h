/* The part of this machine's offer that follows from its own state: how much disk it has, and
 * whether it must stand aside. */
#pragma once

#include "gossip/base/buf.h"
#include "node/disk_offer.h"
#include "node/io/disk_gauge.h"

struct agent;

struct condition {
    struct disk_gauge *gauge;
    struct disk_offer disk;
    uint32_t saved_mib; /* in the data directory */
    struct buf fault;   /* empty for none */
};

/* Before the first offer. */
void condition_open(struct agent *agent);
/* Takes the agent, and makes its offer stale if anything has changed. It does nothing until the
 * store is there. */
void condition_review(void *context);
/* The loop must run once more. */
void condition_close(struct condition *condition);
