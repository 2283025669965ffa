/* How far a machine has come since `node drain`. People switch machines off on the word "drained",
 * so everything that shows it asks here. */
#pragma once

#include "node/core/core.h"

enum drain_state {
    DRAIN_NONE,
    DRAIN_UNDER_WAY, /* "draining": it runs tasks, or may still claim one */
    DRAIN_DONE,      /* "drained" */
};

enum drain_state drain_state_of(const struct core *core, const struct member *member);
