/* Membership and failure detection: SWIM (Das, Gupta and Motivala, 2002) with the refinements of
 * Lifeguard (Dadgar, Phillips and Currey, 2018). It also spreads each member's profile and load. It
 * reads no clock, but takes the time from its `struct link`. */
#pragma once

#include "gossip/swim/member.h"

/* The callbacks may read the members, but must not call any other function of this module. */
struct swim_listener {
    void *context;
    /* A member appeared, or its state, identity, profile, load, `profile_stale` or `port_refused`
     * changed. The member may be this node. `before` is its old entry, whose pointers are valid
     * only during the call, and whose identity is NULL for a new member. A member that left is
     * removed after an hour, without a call. */
    void (*changed)(void *context, const struct member *member, const struct member *before);
    /* Called exactly once for each swim_probe(). */
    void (*probed)(void *context, node_id id, uint64_t token, bool answered);
    /* `sender` said that this run of this node was dead or expelled, and we have refuted that. If
     * it said so in the ack of a probe, this call comes before `probed`. */
    void (*presumed_dead)(void *context, node_id sender);
    /* The whole member list of a peer has been merged: at a join, and at each later repair. */
    void (*synced)(void *context, node_id peer);
};

struct swim_config {
    uint32_t run;
    const char *name;
    bool transient;
    struct slice profile;
};

struct swim;

/* The link and the pool must outlive the result. The listener is not called before this returns. */
struct swim *swim_create(struct link *link, struct member_pool *pool,
                         const struct swim_config *config, struct swim_listener listener);
void swim_destroy(struct swim *swim);

/* Events. */

/* Takes messages of the types from MESSAGE_SWIM_FIRST to MESSAGE_SWIM_LAST, and messages of any
 * type that were meant for another node id. */
void swim_receive(struct swim *swim, struct message *message);
/* Notes a message of another protocol as a sign of life. If its sender is unknown or listed as
 * dead, the two nodes exchange greetings to correct that. */
void swim_heard_from(struct swim *swim, const struct message *message);
/* A TCP connection to the address was refused. */
void swim_port_refused(struct swim *swim, const struct address *address);
/* Does what is due. Cheap when nothing is. */
void swim_tick(struct swim *swim);
int64_t swim_next_tick_ms(const struct swim *swim);

/* Requests. */

/* Replaces the addresses to join through. Each is tried at once, and then with back-off for as long
 * as no live member has that address. */
void swim_set_seeds(struct swim *swim, const struct address *seeds, size_t count);
void swim_set_profile(struct swim *swim, struct slice profile);
/* May be called often: it decides whether the change is worth spreading. */
void swim_set_load(struct swim *swim, double load);
/* Probes a known member in any state, directly and through helpers, for about a second at most. If
 * that fails, a live member becomes suspect, and its TCP port is tried. A member that has left
 * still answers. The listener's `probed` is called in a later event, even for an unknown id. */
void swim_probe(struct swim *swim, node_id id, uint64_t token);
/* Tells everyone that a dead member has left. If it is alive after all, it refutes that. */
void swim_expel(struct swim *swim, node_id id);
/* Tells everyone that this node has left. It still answers pings and keeps its table up to date. */
void swim_leave(struct swim *swim);
/* Whether enough peers have heard that, or there is nobody left to tell. */
bool swim_has_left(const struct swim *swim);

/* Remembering peers across restarts. */

/* Rises whenever swim_save() would write something materially different. */
uint64_t swim_save_version(const struct swim *swim);
void swim_save(const struct swim *swim, struct buf *out);
/* Adds the saved members as left or as dead since now, and pings them at once. A member becomes
 * alive when it answers or a peer says so. Until then its entry is provisional, and is never
 * gossiped. Returns the bytes that follow the list. */
struct slice swim_restore(struct swim *swim, struct slice saved);
/* For a simulation that starts converged: takes the entries of `other` and of its peers as if they
 * had been learnt. Both use one pool. */
void swim_introduce(struct swim *swim, const struct swim *other);
/* For a simulation in which all tables agree: pauses the protocol rounds, or resumes them. */
void swim_pause_rounds(struct swim *swim, bool pauses);

/* The members. Pointers are valid until the next event or request. */

const struct member *swim_self(const struct swim *swim);
/* NULL if unknown. */
const struct member *swim_find(const struct swim *swim, node_id id);
/* Indexed by slot, this node included. Skip entries without an identity. */
const struct member *swim_members(const struct swim *swim, size_t *slot_count);
/* Members that are up, besides this node. */
size_t swim_peer_count(const struct swim *swim);
/* Picks up to `most` different random peers that are up. The cost depends on `most`, and not on the
 * cluster's size. */
size_t swim_sample(struct swim *swim, const struct member **peers, size_t most);

enum {
    SWIM_MAX_CHILDREN = 8
};

/* This node's place in a tree that spans the live members. */
struct swim_branch {
    const struct member *parent; /* NULL at the root */
    const struct member *children[SWIM_MAX_CHILDREN];
    size_t child_count;
};

struct swim_branch swim_branch(const struct swim *swim);
/* Changes when any member's state does. */
uint32_t swim_table_digest(const struct swim *swim);
