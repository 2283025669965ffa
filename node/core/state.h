/* A core and its parts. Private to node/core.
 *
 * The ledger's listeners only take note of changes. Each part then acts in its step function, which
 * is safe to repeat, and returns when it wants to be called again. */
#pragma once

#include "node/core/catchup.h"
#include "node/core/chance.h"
#include "node/core/claimer.h"
#include "node/core/crashes.h"
#include "node/core/delivery.h"
#include "node/core/dependency.h"
#include "node/core/hindrance.h"
#include "node/core/holder.h"
#include "node/core/invite.h"
#include "node/core/lease.h"
#include "node/core/leave.h"
#include "node/core/observer.h"
#include "node/core/permit.h"
#include "node/core/policy.h"
#include "node/core/post.h"
#include "node/core/preempt.h"
#include "node/core/quorum.h"
#include "node/core/refresh.h"
#include "node/core/request.h"
#include "node/core/retention.h"
#include "node/core/standing.h"
#include "node/core/steward.h"
#include "node/core/stock.h"
#include "node/core/submit.h"

/* What the top byte of a token for swim_probe() or log_keep() says that it is for. */
enum token_use {
    TOKEN_NONE,
    TOKEN_QUORUM,
    TOKEN_LEASE,
    TOKEN_SUBMIT,
    TOKEN_REQUEST,
    TOKEN_LEAVE,
    TOKEN_HOLDER,
};

struct probe_outcome {
    node_id id;
    uint64_t token;
    bool answered;
};

struct core {
    struct pool *pool;
    struct host host;
    struct core_observer observer;
    struct link link;
    struct swim *swim;
    struct log *log;
    struct ledger ledger;

    uint32_t run;
    bool has_seeds;
    bool started;
    int64_t started_ms;
    int64_t lease_ms;
    struct buf machine; /* this node's, encoded */
    bool offered_as_ailing;
    bool offered_as_draining;
    bool must_publish_offer;
    uint64_t saved_peers_version;
    int64_t save_peers_at_ms;
    uint64_t last_token;
    VEC(struct probe_outcome) probes; /* since the last step */
    bool stirred; /* something happened during this step that another part may have to act on */

    struct catchup catchup;
    struct quorum quorum;
    struct post post;
    struct submits submits;
    struct requests requests;
    refresh_vec refreshes;
    struct standings standings;
    struct steward steward;
    struct permits permits;
    struct dependencies dependencies;
    struct preemption preemption;
    struct health health;
    struct hindrances hindrances;
    struct crashes crashes;
    struct invites invites;
    struct leases leases;
    struct claimer claimer;
    struct holder holder;
    struct stock stock;
    struct retention retention;
    struct leave leave;
};

static inline int64_t core_now_ms(const struct core *core)
{
    return core->link.time.now_ms;
}

static inline bool core_is_steward(const struct core *core, const struct job *job)
{
    return job->term.steward == core->link.self;
}

static inline uint32_t core_revision(const struct core *core)
{
    return revision_of(swim_self(core->swim));
}

/* If not, this node shows the job and counts its tasks, but decides nothing about it. */
static inline bool core_understands(const struct core *core, const struct job *job)
{
    return job->spec->revision <= core_revision(core);
}

void core_set_time(struct core *core, struct instant time);
uint64_t core_new_token(struct core *core, enum token_use use);
/* Tells the cluster what this machine offers now. */
void core_publish_offer(struct core *core);
struct view core_view(const struct core *core);
/* The same, for choosing a steward for jobs of that revision. */
struct view core_stewards(const struct core *core, uint32_t revision);
/* Whether rendezvous picks this node among those stewards. */
bool core_is_picked(const struct core *core, uint64_t hash, uint32_t revision);
/* Appends a record about the job, which takes effect at once: pointers to the job go stale. */
const struct record *core_write(struct core *core, job_id id, const struct entry *entry);
/* The same for one that nobody waits for: its sync may wait that long for other records. */
const struct record *core_write_within(struct core *core, job_id id, const struct entry *entry,
                                       int64_t wait_ms);
/* Acts on a message of this layer. `via` is the member that relayed it, or 0. */
void core_dispatch(struct core *core, struct message *message, node_id via);
