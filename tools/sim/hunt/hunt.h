/* The things that shoal-hunt does. Each prints its findings, and returns whether all was well. */
#pragma once

#include "gossip/base/alloc.h"

struct hunt_options {
    const char *program; /* for the commands that replay */
    uint64_t first_seed;
    uint64_t last_seed;
    bool trace;
    bool stop_at_failure;

    bool scale;
    bool shares;
    uint64_t nodes;
    uint64_t jobs;
    double loss;
};

bool hunt_seeds(const struct hunt_options *options);
bool hunt_scale(const struct hunt_options *options);
bool hunt_shares(const struct hunt_options *options);
