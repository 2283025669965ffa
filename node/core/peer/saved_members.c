/* What a node remembers of the members across a restart: membership's own list, and then the ids of
 * the peers that it will wait for. Those are the ones that are up, but for transient ones, which
 * may never return. Its own id among them says that it was recovering from a failed disk. */
#include "node/core/peer/private.h"

enum {
    SAVE_MS = 200,
    SAVE_MS_PER_PEER = 5,
};

void peer_restore_members(struct peer *peer, struct slice saved)
{
    for (struct reader in = {swim_restore(peer->swim, saved)}; reader_more(&in);) {
        const struct member *member = swim_find(peer->swim, read_u64(&in));
        peer->saved_as_recovering |= member == swim_self(peer->swim);
        if (member && member->state == MEMBER_DEAD)
            vec_push(&peer->quorum.awaited, member->identity->id);
    }
}

static bool knows_a_peer(const struct peer *peer)
{
    return peer_view(peer).member_count > 1;
}

/* Each save makes the host set room aside for the next, in case the disk is full by then. So a node
 * that knows no peer yet saves the empty list. */
void saved_members_start(struct peer *peer)
{
    peer->must_save_members |= !knows_a_peer(peer);
}

static bool may_run_tasks(const struct member *member)
{
    return !machine_of(member) || machine_of(member)->capacity.cpus > 0;
}

void saved_members_member_changed(struct peer *peer, const struct member *member,
                                  const struct member *before)
{
    /* A node that is leaving saves only for a member that comes, and may inherit its jobs. Of two
     * that leave together, each could otherwise save the other as gone, and neither would wait. */
    if (peer->is_leaving)
        peer->must_save_members |= member_is_up(member) && !member_is_up(before);
    else
        peer->must_save_members |= member_is_up(member) != member_is_up(before) ||
                                   may_run_tasks(member) != may_run_tasks(before);
}

static void write_members(const struct peer *peer, struct buf *out)
{
    swim_save(peer->swim, out);
    node_id_vec up = {0};
    bool any_runs_tasks = false;
    struct cluster_view view = peer_view(peer);
    for (size_t slot = 0; slot < view.member_count; slot++) {
        const struct member *member = &view.members[slot];
        if (!member_is_up(member) || member->identity->transient || member == swim_self(peer->swim))
            continue;
        vec_push(&up, member->identity->id);
        any_runs_tasks |= may_run_tasks(member);
    }
    /* If they all only submit, none can run a job meanwhile. */
    for (size_t i = 0; any_runs_tasks && i < up.count; i++)
        write_u64(out, up.items[i]);
    vec_free(&up);
    /* Another restart does not end the wait. */
    vec_each (id, &peer->quorum.awaited)
        write_u64(out, *id);
    if (recovery_is_unfinished(peer))
        write_u64(out, peer->link->self);
}

void peer_save_members(struct peer *peer)
{
    if (!peer->config.remember_peers)
        return;
    struct buf members = {0};
    write_members(peer, &members);
    peer->config.remember_peers(peer->link->host, buf_slice(&members));
    buf_free(&members);
    peer->must_save_members = false;
    peer->saved_as_recovering = recovery_is_unfinished(peer);
    peer->saved_members_version = swim_save_version(peer->swim);
    /* The empty list that is saved at a first start must not delay the one with the first peer. */
    if (knows_a_peer(peer))
        peer->save_members_at_ms =
            peer_now_ms(peer) + SAVE_MS + SAVE_MS_PER_PEER * (int64_t)swim_peer_count(peer->swim);
}

int64_t saved_members_step(struct peer *peer)
{
    peer->must_save_members |=
        !peer->is_leaving && (swim_save_version(peer->swim) != peer->saved_members_version ||
                              recovery_is_unfinished(peer) != peer->saved_as_recovering);
    if (!peer->config.remember_peers || !peer->must_save_members)
        return NEVER;
    if (peer->save_members_at_ms > peer_now_ms(peer))
        return peer->save_members_at_ms;
    peer_save_members(peer);
    return NEVER;
}
