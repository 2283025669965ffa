/* Catching up. A node whose log may lack recent records is behind, and decides little, until it has
 * finished an exchange with a peer or has tried for a lease. */
#include "node/core/peer/private.h"

enum {
    ASK_EVERY_MS = 100,
    /* A peer that catches up is first told which jobs wait. If more than this do, it is told of
     * none, since the first in order might be left out. */
    MAX_NAMED_JOBS = 16384,
};

bool catchup_is_alone(const struct peer *peer)
{
    size_t count;
    const struct member *members = swim_members(peer->swim, &count);
    bool has_met_any = false;
    for (size_t slot = 0; slot < count; slot++) {
        if (!members[slot].identity || members[slot].identity->id == peer->link->self)
            continue;
        if (members[slot].state != MEMBER_LEFT)
            return false;
        has_met_any = true;
    }
    /* Members that had left when this node last ran may since have come back and run its jobs. */
    return has_met_any ? peer->catchup.has_ever_synced : !peer->config.has_seeds;
}

void peer_finish_catching_up(struct peer *peer)
{
    struct catchup *catchup = &peer->catchup;
    catchup->is_behind = false;
    catchup->has_ever_synced = true;
    catchup->has_members = true;
    catchup->synced_ms = peer_now_ms(peer);
    if (catchup->was_away)
        catchup->back_ms = peer_now_ms(peer);
    catchup->was_away = false;
    id_set_free(&catchup->waiting_jobs);
    ledger_end_history(peer->ledger);
    peer->listener.caught_up(peer->listener.context);
}

static void fall_behind(struct peer *peer, node_id first_choice, bool was_away)
{
    if (catchup_is_alone(peer)) {
        peer_finish_catching_up(peer);
        return;
    }
    peer->catchup.is_behind = true;
    peer->catchup.was_away |= was_away;
    peer->catchup.behind_since_ms = MAX(peer->catchup.behind_since_ms, peer_now_ms(peer));
    peer->catchup.tried_ms = 0;
    quorum_reset(peer);
    log_sync_with(peer->log, first_choice);
}

void peer_fall_behind(struct peer *peer, node_id first_choice)
{
    fall_behind(peer, first_choice, true);
}

void catchup_after_pause(struct peer *peer, int64_t paused_ms)
{
    fall_behind(peer, 0, paused_ms >= peer->config.lease.ms);
}

void catchup_check_stall(struct peer *peer)
{
    struct catchup *catchup = &peer->catchup;
    if (!peer->has_started || peer_now_ms(peer) - STALL_MS <= catchup->expected_step_ms)
        return;
    link_reach(peer->link, "catchup: stalled");
    int64_t stall_ms = peer_now_ms(peer) - catchup->expected_step_ms;
    int64_t tried_ms = catchup->is_behind ? catchup->tried_ms + catchup->expected_step_ms -
                                                catchup->behind_since_ms
                                          : 0;
    catchup->expected_step_ms = NEVER;
    catchup_after_pause(peer, stall_ms);
    /* A node gives up catching up after trying for a lease. If each stall began that lease anew, a
     * busy node with no peer up would never run a job. So the earlier time counts, but the node
     * tries for at least as long as it was stalled. */
    catchup->tried_ms = MAX(MIN(tried_ms, peer->config.lease.ms - stall_ms), 0);
}

void peer_log_synced(struct peer *peer, node_id from, int64_t began_ms, bool has_all)
{
    role_note_exchange(peer, from, began_ms);
    if (has_all)
        peer->catchup.exchange_ms = MAX(peer->catchup.exchange_ms, began_ms);
}

void peer_name_waiting_jobs(const struct peer *peer, id_set *records)
{
    if (peer->catchup.is_behind)
        return;
    size_t count = 0;
    ledger_each (view, peer->ledger) {
        if (view->finished || job_pending_count(view->job) == 0)
            continue;
        if (++count > MAX_NAMED_JOBS) {
            id_set_free(records);
            return;
        }
        id_set_add_id(records, view->job->id);
        if (view->job->steward_change)
            id_set_add_id(records, view->job->steward_change->id);
    }
}

void peer_got_waiting_jobs(struct peer *peer, const id_set *records)
{
    if (!peer->catchup.has_ever_synced)
        id_set_add_all(&peer->catchup.waiting_jobs, records);
}

void peer_members_synced(struct peer *peer)
{
    peer->catchup.has_members = true;
}

void peer_expect_step(struct peer *peer, int64_t time_ms)
{
    peer->catchup.expected_step_ms = time_ms;
}

bool peer_is_behind(const struct peer *peer)
{
    return peer->catchup.is_behind;
}

int64_t peer_behind_since_ms(const struct peer *peer)
{
    return peer->catchup.behind_since_ms;
}

int64_t peer_back_ms(const struct peer *peer)
{
    return peer->catchup.back_ms;
}

bool peer_knows_job_waits(const struct peer *peer, const struct job_view *view)
{
    if (peer->quorum.awaited.count > 0 && view->is_old &&
        !log_is_own(peer->log, view->job->id.stream))
        return false;
    return peer->catchup.has_ever_synced ||
           id_set_has(&peer->catchup.waiting_jobs, view->job->id) ||
           peer_job_role(peer, view).is_accepted_here;
}

void peer_ask_to_sync(struct peer *peer)
{
    if (peer->catchup.ask_at_ms > peer_now_ms(peer) || swim_peer_count(peer->swim) == 0)
        return;
    peer->catchup.ask_at_ms = peer_now_ms(peer) + ASK_EVERY_MS;
    log_sync_with(peer->log, 0);
}

int64_t catchup_step(struct peer *peer)
{
    struct catchup *catchup = &peer->catchup;
    if (!catchup->is_behind)
        return NEVER;
    bool has_log = catchup->exchange_ms >= catchup->behind_since_ms;
    int64_t give_up_ms = catchup->behind_since_ms + peer->config.lease.ms - catchup->tried_ms;
    bool tried_enough = give_up_ms <= peer_now_ms(peer) && !log_is_fetching(peer->log);
    if ((has_log && catchup->has_members) || tried_enough) {
        if (!has_log)
            link_reach(peer->link, "catchup: nobody answered for a lease");
        if (peer->quorum.awaited.count > 0)
            link_notice(peer->link, NOTICE_WARNING,
                        "none of the machines that were up when this agent stopped has answered, "
                        "so older jobs wait: bring one back, or run 'shoal node forget NAME' for "
                        "each that is gone for good");
        peer_finish_catching_up(peer);
        return NEVER;
    }
    if (!has_log)
        peer_ask_to_sync(peer);
    return peer_now_ms(peer) + ASK_EVERY_MS;
}
