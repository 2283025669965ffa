/* The leased role of a steward, which is the same for a job and for a cap. One node has the role
 * for a term, and a record with a higher term replaces it. The steward may act only while it is
 * informed and has a quorum. Once it has been absent for a lease, the heir that rendezvous picks
 * begins the next term. */
#pragma once

#include "node/core/peer/peer.h"

struct role {
    uint64_t hash;     /* ranks the candidates */
    uint32_t revision; /* that a steward must understand */
    struct term term;
    const struct record *record; /* that began the term; NULL for a job's first */
    int64_t seen_ms;             /* when this node learnt of the term */
    int64_t lease_ms;
    bool is_new;           /* this node saw it created, and it has had no other steward */
    bool is_accepted_here; /* it is a job that no peer can know better than this node */
    bool has_no_heir;      /* an at-most-once job, since an heir could not know the last grants */
    int64_t created_ms;    /* if it is new */
};

struct role peer_job_role(const struct peer *peer, const struct job_view *view);
/* Its steward is 0 if none has been named. */
struct role peer_cap_role(const struct peer *peer, const char *cap);

bool peer_is_steward(const struct peer *peer, const struct job *job);
/* Whether its last known profile says that it does not understand jobs of that revision. Takes
 * NULL. */
bool member_seems_outdated(const struct member *member, uint32_t revision);
/* The same, but not by a stale profile, since the member may have been upgraded. */
bool member_is_outdated(const struct member *member, uint32_t revision);
/* Whether the steward is absent or outdated. */
bool peer_lacks_steward(const struct peer *peer, node_id steward, uint32_t revision);
bool peer_job_lacks_steward(const struct peer *peer, const struct job *job);

/* For the steward. */

/* Whether this node's disk has only just recovered, and an heir may have taken the role meanwhile.
 */
bool peer_may_have_been_replaced(const struct peer *peer, const struct role *role);
/* Whether this node has all the records that it must have to act. If not, it asks for them. */
bool peer_is_informed(struct peer *peer, const struct role *role);
enum authority peer_authority(struct peer *peer, const struct role *role);
/* Without a quorum: whether the role was created on this side, since the other was last heard. */
bool peer_created_since_cut(const struct peer *peer, const struct role *role);

/* How long the run's holder may be absent before the run lapses. */
int64_t peer_lease_of_run(const struct peer *peer, const struct job *job, const struct run *run);

/* Leases. These need a quorum that is recent enough for `lease_ms`. While the answer is no, they
 * lower `*again_at_ms` to when it may change, or the listener's `lease_news` tells of that. */

/* Whether `wait_ms` has passed since that time, and since this node last caught up. */
bool peer_wait_has_passed(struct peer *peer, int64_t since_ms, int64_t wait_ms, int64_t lease_ms,
                          int64_t *again_at_ms);
/* Whether to stop waiting for a member that is dead, or that is up but cannot do its part. The wait
 * lasts for `wait_ms`. It begins at the first call for that member, or at `since_ms` if that is
 * later, and it ends with a last probe. If the member is up, this node first fetches its records,
 * and gives up on that after another lease. */
bool peer_is_gone(struct peer *peer, node_id id, int64_t since_ms, int64_t wait_ms,
                  int64_t lease_ms, int64_t *again_at_ms);
/* Whether the role's steward is gone, and this node is the heir. */
bool peer_inherits(struct peer *peer, const struct role *role, int64_t *again_at_ms);
/* A sign of life came, perhaps through others, so the member's absence counts anew. */
void peer_forget_absence(struct peer *peer, node_id id);
/* Forgets the absences that nobody has asked about since the last call. */
void peer_sweep_absences(struct peer *peer);

/* Choosing stewards, by rendezvous among the members that understand the revision. */

/* NULL if no member can be one. */
const struct member *peer_best_steward(const struct peer *peer, uint64_t hash, uint32_t revision);
/* Whether that is this node. */
bool peer_is_picked(const struct peer *peer, uint64_t hash, uint32_t revision);

/* Whether some member is more likely to stay than this node, and so should have its roles. */
bool peer_is_outranked(const struct peer *peer);

/* A new steward must also answer a probe. One that has just died or been cut off would block its
 * jobs for a lease, or for as long as the cut lasts. */
struct probes;

struct probes *probes_create(struct peer *peer);
/* Takes NULL. */
void probes_destroy(struct probes *probes);
/* Whether every member that was probed has answered or timed out. */
bool probes_are_settled(const struct probes *probes);
/* Probes the member, unless it is NULL, is this node, is absent or has been probed. */
void probes_add_candidate(struct probes *probes, const struct member *member);
/* For many roles at once: probes every peer of a small cluster, or a random sample of a large one.
 */
void probes_add_candidates(struct probes *probes);
/* The best of this node and those that have answered. NULL if none of them can be the steward. */
const struct member *probes_choose_steward(const struct probes *probes, uint64_t hash,
                                           uint32_t revision);
