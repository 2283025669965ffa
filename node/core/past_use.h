/* How many cpus each user has had in each queue, on average, with a half-life of a day. */
#pragma once

#include "gossip/base/map.h"

/* An amount as of some time. Sums come out the same in any order, but for rounding. */
struct decayed {
    double amount;
    uint64_t at_us;
};

/* What one cpu adds to the average by running that long, until then. */
struct decayed use_of_run(uint64_t elapsed_us, uint64_t ended_us);
void decayed_add(struct decayed *sum, struct decayed more);

/* Zero is empty. */
struct past_use {
    struct map accounts;
};

void past_use_free(struct past_use *use);
void past_use_add(struct past_use *use, const char *queue, const char *user, struct decayed more);
double past_use_of(const struct past_use *use, const char *queue, const char *user,
                   uint64_t now_us);
