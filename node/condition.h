/* The part of this machine's offer that follows from its own state: how much disk space it has,
 * whether a fault keeps it from taking tasks, and whether it may be switched off after a drain. */
#pragma once

#include "gossip/base/buf.h"
#include "node/background/disk_gauge.h"
#include "node/disk_offer.h"

struct agent;

struct condition {
    struct disk_gauge *gauge;
    struct disk_offer disk;
    uint32_t saved_mib; /* in the data directory */
    bool is_drained;    /* when `is_needed` was last worked out */
    bool is_needed;     /* as in struct machine */
    struct buf fault;   /* empty for none */
};

/* Before the first offer. */
void condition_open(struct agent *agent);
/* `context` is the agent. It marks the agent's offer as stale if anything has changed. It does
 * nothing until the store is open. */
void condition_review(void *context);
/* The part of condition_review() that cannot wait for the next disk sample. Call it before each
 * step of the core. */
void condition_review_drain(struct agent *agent);
/* The loop must run once more. */
void condition_close(struct condition *condition);
