/* Words for the trace and for failures. */
#pragma once

#include "tools/sim/world.h"

struct description {
    char text[256];
};

struct description describe_record(const struct sim *sim, const struct record *record);
struct description describe_run(const struct sim_run *run);
