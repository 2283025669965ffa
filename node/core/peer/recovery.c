/* A steward whose disk has failed for about a lease has probably been replaced by its heirs, and a
 * short partition can hide that from every peer that it reaches. So once the disk works again, the
 * steward waits a lease for the news. Leases differ by job, so it keeps a list of the outages. */
#include "node/core/peer/private.h"

enum {
    /* Until the heirs hear that the disk works again. To them, an outage is longer by this, and two
     * that are closer than this are one. */
    NEWS_MS = 1500,
};

/* When an outage began, if that was before this agent started. */
static const int64_t LONG_AGO_MS = INT64_MIN / 2;

static int64_t longest_lease_ms(const struct peer *peer)
{
    int64_t longest_ms = peer->config.lease.ms;
    ledger_each (view, peer->ledger)
        if (peer_is_steward(peer, view->job))
            longest_ms = MAX(longest_ms, (int64_t)view->job->spec->lease_ms);
    return longest_ms;
}

void recovery_start(struct peer *peer, bool was_recovering)
{
    int64_t now_ms = peer_now_ms(peer);
    if (was_recovering)
        vec_push(&peer->outages,
                 (struct outage){LONG_AGO_MS, now_ms, now_ms + longest_lease_ms(peer)});
}

/* A start does not show that the disk works: its first write may come much later, and fail. */
static bool goes_on_now(const struct peer *peer, struct outage outage)
{
    return peer_now_ms(peer) - outage.ended_ms < NEWS_MS ||
           (!peer->has_written && outage.forget_at_ms > peer_now_ms(peer));
}

void recovery_disk_failed(struct peer *peer)
{
    int64_t now_ms = peer_now_ms(peer);
    peer->disk_failed_ms = now_ms;
    for (size_t i = peer->outages.count; i-- > 0;) {
        struct outage outage = peer->outages.items[i];
        if (goes_on_now(peer, outage))
            peer->disk_failed_ms = MIN(peer->disk_failed_ms, outage.began_ms);
        if (outage.forget_at_ms <= now_ms || goes_on_now(peer, outage))
            vec_remove(&peer->outages, i);
    }
}

void recovery_disk_works(struct peer *peer)
{
    int64_t now_ms = peer_now_ms(peer);
    /* Only a role whose lease is no longer than the outage waits, so no wait is longer either. */
    int64_t wait_ms = MIN(now_ms - peer->disk_failed_ms + NEWS_MS, longest_lease_ms(peer));
    vec_push(&peer->outages, (struct outage){peer->disk_failed_ms, now_ms, now_ms + wait_ms});
}

bool recovery_is_unfinished(const struct peer *peer)
{
    vec_each (outage, &peer->outages)
        if (outage->forget_at_ms > peer_now_ms(peer))
            return true;
    return peer->disk_has_failed;
}

static bool allowed_a_takeover(const struct outage *outage, const struct role *role)
{
    if (outage->began_ms == LONG_AGO_MS && !role->is_new)
        return true;
    return role->seen_ms < outage->ended_ms &&
           outage->ended_ms + NEWS_MS - MAX(outage->began_ms, role->seen_ms) >= role->lease_ms;
}

bool peer_may_have_been_replaced(const struct peer *peer, const struct role *role)
{
    vec_each (outage, &peer->outages)
        if (peer_now_ms(peer) - outage->ended_ms < role->lease_ms &&
            allowed_a_takeover(outage, role))
            return !role->has_no_heir && !catchup_is_alone(peer);
    return false;
}
