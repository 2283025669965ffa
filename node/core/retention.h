/* Dropping finished jobs: after the retention, or the oldest sooner when there are too many.
 * drops.h says who does it, and how. */
#pragma once

#include "node/core/archiver.h"

struct retention {
    int64_t retention_ms;
    size_t max_finished;
    int64_t sweep_at_ms;
    int64_t swept_ms;
    struct archiver archiver;
};

int64_t retention_step(struct core *core);
