/* The cores that tasks may use, and how many tasks are confined to each. */
#pragma once

#include "node/runner/census.h"

#include <sched.h>

struct cores {
    cpu_set_t usable;
    uint32_t count; /* 0 if unknown */
    uint32_t first; /* where ties start: random, so that agents on one machine choose apart */
    uint32_t tasks[CPU_SETSIZE];
};

/* Those of the calling process. */
void cores_init(struct cores *cores);
/* Replaces `held`, which may be empty, by the `wanted` least taken ones, and keeps what it can.
 * There must be that many. Returns whether it changed. */
bool cores_take(struct cores *cores, uint32_t wanted, cpu_set_t *held);
void cores_release(struct cores *cores, const cpu_set_t *held);
/* Confines every thread of the processes. What they start later inherits it. */
void cores_confine(const process_list *processes, const cpu_set_t *held);
