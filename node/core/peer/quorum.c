/* The quorum, and the roster that it is counted over. A roll call runs only when somebody asks, and
 * its verdict is cached. In a large cluster it asks a sample, which grows if the answer is close.
 */
#include "node/core/peer/private.h"

enum {
    FIRST_SAMPLE = 31,
    SAMPLE_GROWTH = 4,
    MAX_SAMPLE = 2000, /* in a sample of this size, a plain majority decides */
    RETRY_MS = 500,
    PROBE_AWAITED_MS = 1000,
    FAILURE_LASTS_MS = 5000,
    EXPEL_AFTER_MS = 10 * 60 * 1000,
    EXPEL_RECHECK_MS = 10000,
    VERDICT_RECHECK_MS = 100,
};

static bool is_on_roster(const struct member *member)
{
    return member->identity && member->state != MEMBER_LEFT && !member->identity->transient &&
           !member->port_refused;
}

static void end_call(struct quorum *quorum)
{
    probes_destroy(quorum->call);
    quorum->call = NULL;
    vec_free(&quorum->unasked);
}

void quorum_reset(struct peer *peer)
{
    peer->quorum.was_quorate = false;
    end_call(&peer->quorum);
}

const node_id_vec *peer_awaited_members(const struct peer *peer)
{
    return &peer->quorum.awaited;
}

/* The wait ends when one of the awaited members has answered, or when all are gone for good.
 * Returns whether it has ended just now. */
static bool stop_awaiting(struct peer *peer, node_id id, bool has_answered)
{
    node_id_vec *awaited = &peer->quorum.awaited;
    size_t others = 0;
    vec_each (other, awaited)
        if (*other != id)
            awaited->items[others++] = *other;
    if (others == awaited->count)
        return false;
    awaited->count = has_answered ? 0 : others;
    peer->must_save_members = true;
    return awaited->count == 0;
}

/* When the wait has ended, this node must learn what has been run without it before it grants a
 * claim. Just after a start, it has begun to do that anyway. */
static void catch_up_after_wait(struct peer *peer, node_id first_choice)
{
    if (!peer_is_behind(peer) || peer_now_ms(peer) - peer->started_ms >= RETRY_MS)
        peer_fall_behind(peer, first_choice);
}

void peer_forget_member(struct peer *peer, node_id id)
{
    /* With no peer up, nobody is left to catch up with. */
    if (swim_peer_count(peer->swim) == 0 && stop_awaiting(peer, id, false)) {
        if (peer_is_behind(peer))
            peer_finish_catching_up(peer);
        else
            peer->listener.caught_up(peer->listener.context);
    }
    swim_expel(peer->swim, id);
}

void quorum_member_changed(struct peer *peer, const struct member *member,
                           const struct member *before)
{
    struct quorum *quorum = &peer->quorum;
    if (is_on_roster(member) != is_on_roster(before) ||
        member_is_up(member) != member_is_up(before))
        quorum->retry_at_ms = 0;
    if ((member->state == MEMBER_LEFT || member->is_replaced) &&
        stop_awaiting(peer, member->identity->id, false))
        catch_up_after_wait(peer, 0);
    if (member->state == MEMBER_DEAD)
        quorum->expel_at_ms = MIN(quorum->expel_at_ms, peer_now_ms(peer) + EXPEL_AFTER_MS);
}

void quorum_heard_from(struct peer *peer, node_id id)
{
    if (stop_awaiting(peer, id, true))
        catch_up_after_wait(peer, id);
    uint32_t slot = ledger_member_slot(peer->ledger, id);
    if (slot == NO_SLOT)
        return;
    vec_cover(&peer->quorum.heard_ms, (size_t)slot + 1);
    peer->quorum.heard_ms.items[slot] = (uint32_t)peer_now_ms(peer) | 1;
}

static int64_t last_heard_ms(const struct peer *peer, node_id id)
{
    uint32_t slot = ledger_member_slot(peer->ledger, id);
    uint32_t heard = slot < peer->quorum.heard_ms.count ? peer->quorum.heard_ms.items[slot] : 0;
    int64_t latest_ms = peer_now_ms(peer) | 1;
    return heard ? latest_ms - ((uint32_t)latest_ms - heard) : 0;
}

static void conclude(struct peer *peer, bool quorate)
{
    struct quorum *quorum = &peer->quorum;
    bool changed = quorum->has_failed == quorate;
    bool asked_any = quorum->call->asked.count > 0;
    quorum->has_failed = !quorate;
    quorum->was_quorate = quorate;
    if (quorate) {
        quorum->quorate_ms = quorum->call->began_ms;
    } else {
        link_reach(peer->link, "quorum: failed");
        quorum->failed_ms = peer_now_ms(peer);
        quorum->retry_at_ms = peer_now_ms(peer) + RETRY_MS;
        quorum->cut_ms = 0;
        vec_each (id, &quorum->call->silent)
            quorum->cut_ms = MAX(quorum->cut_ms, last_heard_ms(peer, *id));
    }
    end_call(quorum);
    if (changed)
        link_notice(peer->link, quorate ? NOTICE_INFO : NOTICE_WARNING, "%s",
                    quorate ? "half of the roster answers again"
                            : "fewer than half of the roster answer: older jobs wait");
    /* The other side may have taken jobs over meanwhile. */
    if (changed && quorate && asked_any && swim_peer_count(peer->swim) > 0)
        peer_fall_behind(peer, 0);
    if (quorate && quorum->lease_awaits_it) {
        quorum->lease_awaits_it = false;
        peer->listener.lease_news(peer->listener.context);
    }
    peer_step_again(peer);
}

static void grow_sample(struct peer *peer, size_t size)
{
    node_id_vec *unasked = &peer->quorum.unasked;
    while (peer->quorum.call->asked.count < size && unasked->count > 0) {
        node_id *drawn = &unasked->items[rng_below(&peer->link->rng, unasked->count)];
        probes_add(peer->quorum.call, *drawn);
        *drawn = unasked->items[--unasked->count];
    }
}

static void review_call(struct peer *peer)
{
    const struct quorum *quorum = &peer->quorum;
    size_t asked = quorum->call->asked.count;
    size_t answered = quorum->call->answered.count;
    size_t roster = asked + quorum->unasked.count + quorum->own_vote;
    bool is_sample = quorum->unasked.count > 0;
    if (2 * (answered + quorum->own_vote) >= roster || (is_sample && 5 * answered > 4 * asked)) {
        conclude(peer, true);
    } else if (!probes_are_settled(quorum->call)) {
        return;
    } else if (!is_sample || 5 * answered < asked) {
        conclude(peer, false);
    } else if (asked >= MAX_SAMPLE) {
        conclude(peer, 2 * answered >= asked);
    } else {
        link_reach(peer->link, "quorum: sample grew");
        grow_sample(peer, MIN(SAMPLE_GROWTH * asked, MAX_SAMPLE));
    }
}

static void begin_call(struct peer *peer)
{
    struct quorum *quorum = &peer->quorum;
    if (quorum->call || quorum->retry_at_ms > peer_now_ms(peer))
        return;
    quorum->call = probes_create(peer);
    quorum->own_vote = is_on_roster(swim_self(peer->swim));
    struct cluster_view view = peer_view(peer);
    for (size_t slot = 0; slot < view.member_count; slot++)
        if (is_on_roster(&view.members[slot]) &&
            view.members[slot].identity->id != peer->link->self)
            vec_push(&quorum->unasked, view.members[slot].identity->id);
    if (quorum->own_vote >= quorum->unasked.count)
        conclude(peer, true);
    else
        grow_sample(peer, FIRST_SAMPLE);
}

enum authority peer_check_quorum(struct peer *peer, int64_t lease_ms)
{
    const struct quorum *quorum = &peer->quorum;
    if (quorum->awaited.count > 0) {
        link_reach(peer->link, "quorum: awaits the peers that were up");
        return AUTHORITY_NO;
    }
    /* Renewed early, so that a steady flow of claims never waits for it. */
    if (!quorum->was_quorate || peer_now_ms(peer) - quorum->quorate_ms > lease_ms / 4)
        begin_call(peer);
    if (quorum->was_quorate && peer_now_ms(peer) - quorum->quorate_ms <= lease_ms / 2)
        return AUTHORITY_YES;
    bool has_just_failed =
        quorum->has_failed && peer_now_ms(peer) - quorum->failed_ms <= FAILURE_LASTS_MS;
    return has_just_failed ? AUTHORITY_NO : AUTHORITY_SOON;
}

int64_t peer_cut_ms(const struct peer *peer)
{
    return peer->quorum.cut_ms;
}

struct roster_count peer_count_roster(const struct peer *peer)
{
    struct cluster_view view = peer_view(peer);
    struct roster_count count = {0};
    for (size_t slot = 0; slot < view.member_count; slot++) {
        count.all += is_on_roster(&view.members[slot]);
        count.up += is_on_roster(&view.members[slot]) && member_is_up(&view.members[slot]);
    }
    count.has_half_up = 2 * count.up >= count.all;
    return count;
}

/* Takes members that have long been dead off the roster, so that a pool that shrinks keeps its
 * quorum. Returns when to look again. */
static int64_t expel_dead_members(struct peer *peer)
{
    int64_t next_ms = NEVER;
    struct cluster_view view = peer_view(peer);
    node_id_vec due = {0};
    for (size_t slot = 0; slot < view.member_count; slot++) {
        const struct member *member = &view.members[slot];
        if (!member->identity || member->state != MEMBER_DEAD)
            continue;
        int64_t due_ms =
            MAX(member_changed_at_ms(member), peer->catchup.synced_ms) + EXPEL_AFTER_MS;
        if (due_ms <= peer_now_ms(peer))
            vec_push(&due, member->identity->id);
        else
            next_ms = MIN(next_ms, due_ms);
    }
    enum authority authority =
        due.count > 0 ? peer_check_quorum(peer, peer->config.lease.ms) : AUTHORITY_YES;
    if (authority != AUTHORITY_YES)
        next_ms =
            peer_now_ms(peer) + (authority == AUTHORITY_NO ? EXPEL_RECHECK_MS : VERDICT_RECHECK_MS);
    for (size_t i = 0; i < due.count && authority == AUTHORITY_YES; i++) {
        link_reach(peer->link, "lease: expelled a member");
        swim_expel(peer->swim, due.items[i]);
    }
    vec_free(&due);
    return next_ms;
}

/* An awaited member may be up by what others say. In a large cluster, it would be long before
 * membership's own probes made it answer. Returns when to look again. */
static int64_t probe_awaited(struct peer *peer)
{
    struct quorum *quorum = &peer->quorum;
    if (quorum->awaited.count == 0)
        return NEVER;
    if (quorum->probe_awaited_at_ms > peer_now_ms(peer))
        return quorum->probe_awaited_at_ms;
    vec_each (id, &quorum->awaited) {
        if (member_is_up(swim_find(peer->swim, *id))) {
            swim_probe(peer->swim, *id, 0);
            break;
        }
    }
    quorum->probe_awaited_at_ms = peer_now_ms(peer) + PROBE_AWAITED_MS;
    return quorum->probe_awaited_at_ms;
}

int64_t quorum_step(struct peer *peer)
{
    struct quorum *quorum = &peer->quorum;
    if (quorum->call)
        review_call(peer);
    if (peer_is_behind(peer) || !peer_is_in_service(peer))
        return NEVER;
    if (quorum->expel_at_ms <= peer_now_ms(peer))
        quorum->expel_at_ms = expel_dead_members(peer);
    return MIN(quorum->expel_at_ms, probe_awaited(peer));
}
