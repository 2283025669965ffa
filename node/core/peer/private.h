#pragma once

#include "node/core/peer/role.h"

/* Probes of several members, whose outcomes gather here for the owner to read in its step. */
struct probes {
    struct peer *peer;
    uint64_t token;
    node_id_vec asked;
    node_id_vec answered;
    node_id_vec silent;
    int64_t began_ms;
    int64_t ended_ms; /* of the latest outcome */
    bool ends_a_lease;
};

struct catchup {
    bool is_behind;
    bool has_ever_synced;
    bool has_members; /* a peer's member list has been merged, or there are no peers */
    bool was_away;    /* it is behind for more than a brief pause */
    int64_t behind_since_ms;
    int64_t back_ms;     /* see peer_back_ms() */
    int64_t tried_ms;    /* how long it had tried before the stall that began this try */
    int64_t synced_ms;   /* leases count from here */
    int64_t exchange_ms; /* when the latest finished exchange began */
    int64_t ask_at_ms;
    int64_t expected_step_ms;
    id_set waiting_jobs; /* before the first sync: the jobs that a peer says are waiting */
};

struct quorum {
    bool was_quorate;
    int64_t quorate_ms; /* when the last roll call that succeeded began */
    bool has_failed;    /* the last roll call did */
    int64_t failed_ms;
    int64_t cut_ms;
    int64_t retry_at_ms;
    bool lease_awaits_it;
    struct probes *call;    /* the roll call under way, or NULL */
    node_id_vec unasked;    /* the rest of the roster in that call */
    size_t own_vote;        /* 1 unless this node is transient */
    VEC(uint32_t) heard_ms; /* by member slot: the low bits of the time, or 0 for never */
    int64_t expel_at_ms;
    node_id_vec awaited; /* see peer_awaited_members() */
    int64_t probe_awaited_at_ms;
};

/* A time during which this node could not write its disk. */
struct outage {
    int64_t began_ms;
    int64_t ended_ms;
    int64_t forget_at_ms;
};

struct peer {
    struct link *link;
    struct swim *swim;
    struct log *log;
    struct ledger *ledger;
    struct peer_config config;
    struct peer_listener listener;

    bool has_started;
    int64_t started_ms;
    bool is_leaving;
    bool must_step_again;

    struct buf machine;
    VEC(struct outage) outages; /* the recent ones that have ended */
    int64_t disk_failed_ms;     /* when the latest outage began */
    bool disk_has_failed;       /* in the last write */
    bool has_written;           /* with success, since the start */
    bool is_drained;
    bool must_publish_offer;
    uint64_t saved_members_version;
    bool must_save_members;
    bool saved_as_recovering;
    int64_t save_members_at_ms;

    uint64_t last_token;
    struct map probes;       /* by token */
    struct map replications; /* by token */
    VEC(struct buf) to_self; /* messages that it has yet to receive */
    struct catchup catchup;
    struct quorum quorum;
    struct map absences; /* by node id */
};

static inline int64_t peer_now_ms(const struct peer *peer)
{
    return peer->link->time.now_ms;
}

/* probes.c */
void probes_add(struct probes *probes, node_id id);

/* saved_members.c */
void saved_members_start(struct peer *peer);
void saved_members_member_changed(struct peer *peer, const struct member *member,
                                  const struct member *before);
int64_t saved_members_step(struct peer *peer);

/* messages.c */
void messages_deliver_own(struct peer *peer);

/* catchup.c */
/* Falls behind, since this node has taken in no records for so long. */
void catchup_after_pause(struct peer *peer, int64_t paused_ms);
void catchup_check_stall(struct peer *peer);
int64_t catchup_step(struct peer *peer);
/* This node knows of no other that has not left, and was not told to join any. */
bool catchup_is_alone(const struct peer *peer);

/* recovery.c */
void recovery_start(struct peer *peer, bool was_recovering);
void recovery_disk_failed(struct peer *peer);
void recovery_disk_works(struct peer *peer);
/* The disk is failing, or some role may still wait for news of a takeover. */
bool recovery_is_unfinished(const struct peer *peer);

/* role.c */
void role_note_exchange(struct peer *peer, node_id from, int64_t began_ms);

/* quorum.c */
void quorum_reset(struct peer *peer);
void quorum_heard_from(struct peer *peer, node_id id);
void quorum_member_changed(struct peer *peer, const struct member *member,
                           const struct member *before);
int64_t quorum_step(struct peer *peer);
