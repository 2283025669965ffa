#include "node/core/past_use.h"

#include <math.h>

#define HALF_LIFE_US (24 * 3600 * 1e6)

static double left_after(uint64_t span_us)
{
    return exp2(-(double)span_us / HALF_LIFE_US);
}

static double amount_at(struct decayed use, uint64_t time_us)
{
    return time_us > use.at_us ? use.amount * left_after(time_us - use.at_us) : use.amount;
}

struct decayed use_of_run(uint64_t elapsed_us, uint64_t ended_us)
{
    return (struct decayed){1 - left_after(elapsed_us), ended_us};
}

void decayed_add(struct decayed *sum, struct decayed more)
{
    uint64_t at_us = MAX(sum->at_us, more.at_us);
    *sum = (struct decayed){amount_at(*sum, at_us) + amount_at(more, at_us), at_us};
}

static struct key account_key(const char *queue, const char *user)
{
    return (struct key){hash_text(queue), hash_text(user)};
}

void past_use_free(struct past_use *use)
{
    map_free_values(&use->accounts);
}

void past_use_add(struct past_use *use, const char *queue, const char *user, struct decayed more)
{
    if (more.amount == 0)
        return;
    struct key key = account_key(queue, user);
    struct decayed *account = map_get(&use->accounts, key);
    if (account)
        decayed_add(account, more);
    else
        map_put(&use->accounts, key, alloc_copy(&more, sizeof(more)));
}

double past_use_of(const struct past_use *use, const char *queue, const char *user, uint64_t now_us)
{
    const struct decayed *account = map_get(&use->accounts, account_key(queue, user));
    return account ? amount_at(*account, now_us) : 0;
}
