#include "node/io/seeds.h"

#include "gossip/base/vec.h"
#include "node/io/closing.h"
#include "node/io/lookup.h"

enum {
    FIRST_RETRY_MS = 1000,
    REFRESH_MS = 60 * 1000,
    LAST_RETRY_MS = 16 * 1000,
};

struct seed {
    uv_timer_t timer;
    struct seeds *seeds;
    struct endpoint endpoint;
    struct resolution resolution; /* the latest that had addresses */
    uv_poll_t *poll;              /* while a lookup is under way */
    int lookup_fd;
    uint64_t retry_ms; /* 0 unless the latest lookup failed */
};

struct seeds {
    struct seeds_listener listener;
    VEC(struct seed *) all;
};

static void on_due(uv_timer_t *timer);

static void announce(const struct seeds *seeds)
{
    VEC(struct address) addresses = {0};
    vec_each (seed, &seeds->all)
        for (size_t i = 0; i < (*seed)->resolution.count; i++)
            vec_push(&addresses, (*seed)->resolution.addresses[i]);
    seeds->listener.changed(seeds->listener.context, addresses.items, addresses.count);
    vec_free(&addresses);
}

/* In any order, since name servers rotate their answers. */
static bool same_addresses(const struct resolution *a, const struct resolution *b)
{
    size_t shared = 0;
    for (size_t i = 0; i < a->count; i++)
        for (size_t j = 0; j < b->count; j++)
            shared += address_equal(&a->addresses[i], &b->addresses[j]);
    return shared == a->count && shared == b->count;
}

static void end_lookup(struct seed *seed, struct resolution *resolution)
{
    if (seed->poll)
        uv_close((uv_handle_t *)seed->poll, closing_free_handle);
    lookup_finish(seed->lookup_fd, 0, resolution);
    seed->poll = NULL;
    seed->lookup_fd = -1;
}

static void take_answer(struct seed *seed)
{
    struct resolution fresh;
    end_lookup(seed, &fresh);
    const struct seeds_listener *listener = &seed->seeds->listener;
    if (fresh.count == 0) {
        if (seed->retry_ms == 0)
            listener->unresolved(listener->context, seed->endpoint.host, fresh.failure);
        seed->retry_ms = seed->retry_ms ? MIN(2 * seed->retry_ms, LAST_RETRY_MS) : FIRST_RETRY_MS;
        uv_timer_start(&seed->timer, on_due, seed->retry_ms, 0);
        return;
    }
    seed->retry_ms = 0;
    uv_timer_start(&seed->timer, on_due, REFRESH_MS, 0);
    if (!same_addresses(&fresh, &seed->resolution)) {
        seed->resolution = fresh;
        announce(seed->seeds);
    }
}

static void on_answer(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    take_answer(poll->data);
}

static void on_due(uv_timer_t *timer)
{
    struct seed *seed = timer->data;
    if (seed->endpoint.address.ip_size) {
        endpoint_resolve(&seed->endpoint, &seed->resolution);
        announce(seed->seeds);
        return;
    }
    seed->lookup_fd = lookup_start(&seed->endpoint);
    uv_poll_t *poll = alloc_one(uv_poll_t);
    if (seed->lookup_fd < 0 || uv_poll_init(timer->loop, poll, seed->lookup_fd) != 0) {
        free(poll);
        take_answer(seed);
        return;
    }
    poll->data = seed;
    seed->poll = poll;
    uv_poll_start(poll, UV_READABLE, on_answer);
}

struct seeds *seeds_create(uv_loop_t *loop, const struct endpoint *endpoints, size_t count,
                           struct seeds_listener listener)
{
    struct seeds *seeds = alloc_one(struct seeds);
    seeds->listener = listener;
    for (size_t i = 0; i < count; i++) {
        struct seed *seed = alloc_one(struct seed);
        *seed = (struct seed){.seeds = seeds, .endpoint = endpoints[i], .lookup_fd = -1};
        uv_timer_init(loop, &seed->timer);
        seed->timer.data = seed;
        uv_timer_start(&seed->timer, on_due, 0, 0);
        vec_push(&seeds->all, seed);
    }
    return seeds;
}

void seeds_destroy(struct seeds *seeds)
{
    if (!seeds)
        return;
    vec_each (seed, &seeds->all) {
        end_lookup(*seed, &(*seed)->resolution);
        uv_close((uv_handle_t *)&(*seed)->timer, closing_free_data);
    }
    vec_free(&seeds->all);
    free(seeds);
}
