/* A steward whose disk has failed for about a lease has probably been replaced by its heirs, and a
 * short partition can hide that from every peer that it reaches. So once the disk works again, the
 * steward waits a lease for the news. */
#include "node/core/peer/private.h"

enum {
    NEWS_MS = 1500, /* until the heirs have heard that the disk works again */
};

static bool has_just_recovered(const struct peer *peer, int64_t lease_ms)
{
    const struct recovery *recovery = &peer->recovery;
    return recovery->has_recovered && peer_now_ms(peer) - recovery->recovered_ms < lease_ms;
}

/* Failures that are less than a lease apart count as one. */
void recovery_disk_failed(struct peer *peer)
{
    if (!has_just_recovered(peer, peer->config.lease.ms))
        peer->recovery = (struct recovery){.failed_ms = peer_now_ms(peer)};
}

void recovery_disk_works(struct peer *peer)
{
    peer->recovery.has_recovered = true;
    peer->recovery.recovered_ms = peer_now_ms(peer);
}

bool recovery_is_unfinished(const struct peer *peer)
{
    return peer->disk_has_failed || has_just_recovered(peer, peer->config.lease.ms);
}

bool peer_may_have_been_replaced(const struct peer *peer, const struct role *role)
{
    const struct recovery *recovery = &peer->recovery;
    if (!has_just_recovered(peer, role->lease_ms) || catchup_is_alone(peer))
        return false;
    /* It is not known for how long the disk had failed before a restart. */
    if (recovery->spans_a_restart && !role->is_new)
        return true;
    int64_t failed_for_ms = recovery->recovered_ms - MAX(recovery->failed_ms, role->seen_ms);
    return role->seen_ms < recovery->recovered_ms && failed_for_ms + NEWS_MS >= role->lease_ms;
}
