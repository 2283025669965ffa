/* The member table, indexed by slot. It keeps counts, sets and digests up to date, so that other
 * code need not scan all members. */
#include "gossip/swim/private.h"

enum {
    LEFT_KEPT_MS = 3600 * 1000,
    SWEEP_GAP_MS = 60 * 1000,
    MAX_GUESSED_SAMPLE = 64,
    MAX_SLOTS_PER_GUESS = 32,
};

/* Nodes may rightly disagree about members that have left and about provisional entries, so the
 * digests leave those out. */
static bool is_digested(const struct member *member)
{
    return member->identity && member->state != MEMBER_LEFT && !member->provisional;
}

static void toggle_in_digests(struct swim *swim, const struct member *member)
{
    if (!is_digested(member))
        return;
    const struct identity *identity = member->identity;
    uint64_t incarnation_hash = hash_pair(identity->id ^ swim_identity_fingerprint(identity),
                                          (uint64_t)identity->run << 32 | member->incarnation);
    uint32_t hash = (uint32_t)hash_mix(incarnation_hash + (uint64_t)member->profile_version * 4 +
                                       member->state);
    swim->table.buckets[identity->id % DIGEST_BUCKETS] ^= hash;
    swim->table.digest ^= hash;
    swim->table.load_digest ^= (uint32_t)hash_mix(incarnation_hash - member->load_version);
}

static bool is_in_state(const struct member *member, enum member_state state)
{
    return member->identity && member->state == state;
}

static void track(struct ranges *set, size_t *count, uint32_t slot, bool was_in, bool is_in)
{
    if (is_in && !was_in) {
        ranges_add(set, slot, slot);
        ++*count;
    } else if (was_in && !is_in) {
        ranges_remove(set, slot, slot);
        --*count;
    }
}

static void account(struct swim *swim, uint32_t slot, const struct member *before,
                    const struct member *after)
{
    uint32_t digest = swim->table.digest;
    toggle_in_digests(swim, before);
    toggle_in_digests(swim, after);
    if (digest != swim->table.digest)
        swim->table.changed_ms = swim_now(swim);
    if (slot == swim->self_slot)
        return;
    track(&swim->table.up, &swim->table.up_count, slot, member_is_up(before), member_is_up(after));
    track(&swim->table.dead, &swim->table.dead_count, slot, is_in_state(before, MEMBER_DEAD),
          is_in_state(after, MEMBER_DEAD));
    bool had_left = is_in_state(before, MEMBER_LEFT);
    bool has_left = is_in_state(after, MEMBER_LEFT);
    swim->table.left_count = swim->table.left_count + has_left - had_left;
    swim->table.known_count = swim->table.known_count + !before->identity - !after->identity;
    if (before->identity != after->identity || had_left != has_left)
        swim->save_version++;
}

/* Updates the suspicions, the ring and the former addresses after a peer's entry has changed. */
static void follow(struct swim *swim, const struct member *member, const struct member *before)
{
    const struct identity *identity = member->identity;
    bool moved_on = before->identity != identity || before->state != member->state;
    if (moved_on || before->incarnation != member->incarnation) {
        if (is_in_state(before, MEMBER_SUSPECT))
            swim_suspicion_end(swim, identity->slot);
        if (member->state == MEMBER_SUSPECT)
            swim_suspicion_begin(swim, identity->slot);
    }
    if (!moved_on)
        return;
    swim_ring_note_change(swim, member);
    if (member->state == MEMBER_LEFT)
        swim_reconnect_remember(swim, &identity->address);
    else if (member_is_up(member))
        swim_reconnect_forget(swim, &identity->address);
}

static bool differs_in_public(const struct member *a, const struct member *b)
{
    return a->identity != b->identity || a->profile != b->profile || a->state != b->state ||
           a->load_centi != b->load_centi || a->port_refused != b->port_refused ||
           a->is_replaced != b->is_replaced || a->profile_stale != b->profile_stale;
}

void swim_table_store(struct swim *swim, struct member next)
{
    uint32_t slot = next.identity->slot;
    if (slot >= swim->table.members.count)
        vec_cover(&swim->table.members, member_pool_slots(swim->pool)->ids.count);
    struct member *member = swim_slot(swim, slot);
    const struct member before = *member;
    bool entered_state = before.identity != next.identity || before.state != next.state;
    next.changed_at_ds =
        entered_state ? (uint32_t)((swim_now(swim) + 99) / 100) : before.changed_at_ds;
    next.rumoured = before.rumoured;
    next.seen_alive |= member_is_up(&next);
    swim_identity_retain(next.identity);
    swim_profile_retain(next.profile);
    *member = next;

    account(swim, slot, &before, member);
    if (slot != swim->self_slot)
        follow(swim, member, &before);
    if (swim->listener.changed && differs_in_public(member, &before))
        swim->listener.changed(swim->listener.context, member, &before);
    swim_identity_release(swim->pool, before.identity);
    swim_profile_release(swim->pool, before.profile);
}

void swim_table_set_port_refused(struct swim *swim, const struct member *member, bool refused)
{
    if (member->port_refused == refused)
        return;
    struct member next = *member;
    next.port_refused = refused;
    swim_table_store(swim, next);
}

void swim_table_expire(struct swim *swim)
{
    if (swim->table.left_count == 0 || swim_now(swim) < swim->table.sweep_at_ms)
        return;
    swim->table.sweep_at_ms = swim_now(swim) + SWEEP_GAP_MS;
    for (uint32_t slot = 0; slot < swim->table.members.count; slot++) {
        struct member *member = swim_slot(swim, slot);
        if (slot == swim->self_slot || !is_in_state(member, MEMBER_LEFT) ||
            swim_now(swim) < member_changed_at_ms(member) + LEFT_KEPT_MS)
            continue;
        link_reach(swim->link, "swim: a left member expired");
        const struct member before = *member;
        *member = (struct member){.rumoured = before.rumoured};
        account(swim, slot, &before, member);
        swim_identity_release(swim->pool, before.identity);
        swim_profile_release(swim->pool, before.profile);
    }
}

void swim_table_free(struct swim *swim)
{
    vec_each (member, &swim->table.members) {
        swim_identity_release(swim->pool, member->identity);
        swim_profile_release(swim->pool, member->profile);
    }
    vec_free(&swim->table.members);
    ranges_free(&swim->table.up);
    ranges_free(&swim->table.dead);
}

const struct member *swim_self(const struct swim *swim)
{
    return swim_slot(swim, swim->self_slot);
}

const struct member *swim_find(const struct swim *swim, node_id id)
{
    uint32_t slot = slots_find(member_pool_slots(swim->pool), id);
    if (slot >= swim->table.members.count || !swim_slot(swim, slot)->identity)
        return NULL;
    return swim_slot(swim, slot);
}

const struct member *swim_members(const struct swim *swim, size_t *slot_count)
{
    *slot_count = swim->table.members.count;
    return swim->table.members.items;
}

size_t swim_peer_count(const struct swim *swim)
{
    return swim->table.up_count;
}

/* Rejection sampling. It is for when at least one slot in 2 * MAX_SLOTS_PER_GUESS has a peer that
 * can still be chosen. */
static size_t sample_by_guessing(struct swim *swim, const struct member **peers, size_t most)
{
    for (size_t count = 0; count < most;) {
        uint32_t slot = (uint32_t)rng_below(&swim->link->rng, swim->table.members.count);
        const struct member *member = swim_slot(swim, slot);
        bool usable = slot != swim->self_slot && member_is_up(member);
        for (size_t i = 0; usable && i < count; i++)
            usable = peers[i] != member;
        if (usable)
            peers[count++] = member;
    }
    return most;
}

/* Reservoir sampling: the first `most` places of a shuffle of all the peers. */
static size_t sample_by_walking(struct swim *swim, const struct member **peers, size_t most)
{
    size_t seen = 0;
    for (struct ranges_walk walk = {&swim->table.up}; ranges_step(&walk); seen++) {
        size_t place = rng_below(&swim->link->rng, seen + 1);
        if (place < seen && seen < most)
            peers[seen] = peers[place];
        if (place < most)
            peers[place] = swim_slot(swim, walk.number);
    }
    return MIN(seen, most);
}

size_t swim_sample(struct swim *swim, const struct member **peers, size_t most)
{
    size_t up = swim->table.up_count;
    bool dense = up * MAX_SLOTS_PER_GUESS >= swim->table.members.count;
    if (dense && most <= MAX_GUESSED_SAMPLE && most <= up / 2)
        return sample_by_guessing(swim, peers, most);
    return sample_by_walking(swim, peers, most);
}
