/* SplitMix64: the seeded randomness of the core and the simulator. Never for keys. */
#pragma once

#include "gossip/base/hash.h"

struct rng {
    uint64_t state; /* any seed */
};

static inline uint64_t rng_next(struct rng *rng)
{
    rng->state += 0x9e3779b97f4a7c15U;
    return hash_mix(rng->state);
}

/* From 0 to bound - 1, and 0 if the bound is. */
static inline uint64_t rng_below(struct rng *rng, uint64_t bound)
{
    return bound ? rng_next(rng) % bound : 0;
}

/* From low to high, both included. */
static inline int64_t rng_between(struct rng *rng, int64_t low, int64_t high)
{
    return low + (int64_t)rng_below(rng, (uint64_t)(high - low) + 1);
}

static inline bool rng_chance(struct rng *rng, double probability)
{
    return (double)(rng_next(rng) >> 11) * 0x1p-53 < probability;
}
