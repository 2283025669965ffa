/* This node as one peer among others. It appends records and sends messages for the modules above
 * it, and knows how far its own view can be trusted: whether it has caught up, and whether it has a
 * quorum. role.h builds the leased role of a steward on that. */
#pragma once

#include "node/core/ledger/ledger.h"

enum {
    STALL_MS = MIN_LEASE_MS / 2 /* an agent that acts so much later than it meant to has stalled */
};

/* The lease of this node's caps, and of the jobs that are submitted here without one. */
struct lease_setting {
    int64_t ms;
    bool grows; /* as in struct job_spec */
};

/* From the agent's --lease, or 0 if that was not given. */
static inline struct lease_setting lease_setting_of(int64_t given_ms)
{
    return (struct lease_setting){given_ms ? given_ms : DEFAULT_LEASE_MS, !given_ms};
}

struct peer_config {
    uint32_t run;
    bool has_seeds;
    struct lease_setting lease;
    struct slice machine; /* from machine_encode() */
    /* Called with the link's host. May be NULL. */
    void (*remember_peers)(void *host, struct slice peers);
};

struct peer_listener {
    void *context;
    /* Any message but those of membership and the log. `via` is who relayed it, or 0. */
    void (*receive)(void *context, struct message *message, node_id via);
    /* This node is no longer behind. */
    void (*caught_up)(void *context);
    /* A roll call or a probe that a question in role.h was waiting for has ended. */
    void (*lease_news)(void *context);
};

struct peer;

struct peer *peer_create(struct link *link, struct swim *swim, struct log *log,
                         struct ledger *ledger, const struct peer_config *config,
                         struct peer_listener listener);
void peer_destroy(struct peer *peer);
struct link *peer_link(const struct peer *peer);
struct swim *peer_swim(const struct peer *peer);
struct log *peer_log(const struct peer *peer);
struct ledger *peer_ledger(const struct peer *peer);

/* Events from the host. */

/* What the agent, before its restart, gave to `remember_peers`. */
void peer_restore_members(struct peer *peer, struct slice saved);
/* Calls `remember_peers` now, for a host that is about to stop. It usually follows a little later.
 */
void peer_save_members(struct peer *peer);
void peer_start(struct peer *peer);
/* Comes before every other event. A long gap since the last step means that the agent stalled. */
void peer_set_time(struct peer *peer, struct instant time);
void peer_set_machine(struct peer *peer, struct slice machine);
void peer_set_lease(struct peer *peer, struct lease_setting lease);
void peer_receive(struct peer *peer, struct slice bytes);
void peer_written(struct peer *peer, const char *failure);
/* Tells the cluster that this node has left. It goes on answering. */
void peer_leave(struct peer *peer);
/* Declares a dead member gone for good. */
void peer_forget_member(struct peer *peer, node_id id);

/* Events from membership, the log and the ledger. Their listeners explain them. */

void peer_member_changed(struct peer *peer, const struct member *member,
                         const struct member *before);
void peer_probed(struct peer *peer, node_id id, uint64_t token, bool answered);
void peer_members_synced(struct peer *peer);
void peer_log_synced(struct peer *peer, node_id from, int64_t began_ms, bool has_all);
void peer_kept(struct peer *peer, uint64_t token, enum keep_outcome kept);
void peer_record_is_durable(struct peer *peer, const struct record *record);
void peer_settings_changed(struct peer *peer);
void peer_name_waiting_jobs(const struct peer *peer, id_set *records);
void peer_got_waiting_jobs(struct peer *peer, const id_set *records);

/* Stepping. Listeners only take note of what happens, and each module acts on its notes in its
 * step. */

int64_t peer_step(struct peer *peer);
/* Some module has work to do, so all are stepped once more before the host gets control back. */
void peer_step_again(struct peer *peer);
/* Whether that was asked for since the last peer_step(). */
bool peer_must_step_again(const struct peer *peer);
/* When the host should step next, so that a stall can be noticed. */
void peer_expect_step(struct peer *peer, int64_t time_ms);

/* This node. */

bool peer_has_started(const struct peer *peer);
int64_t peer_started_ms(const struct peer *peer);
/* The number of this start of the agent. It is higher each time. */
uint32_t peer_start_number(const struct peer *peer);
struct lease_setting peer_lease(const struct peer *peer);
uint32_t peer_revision(const struct peer *peer);
/* If not, this node shows the job and counts its tasks, but decides nothing about it. */
bool peer_understands(const struct peer *peer, const struct job *job);
bool peer_is_leaving(const struct peer *peer);
/* It is not leaving, and can write its disk. */
bool peer_is_in_service(const struct peer *peer);
/* It is in service, is not drained, and has no fault. */
bool peer_takes_tasks(const struct peer *peer);

/* The cluster. */

struct cluster_view peer_view(const struct peer *peer);
/* Roughly how long a record takes to reach every node. */
int64_t peer_gossip_delay_ms(const struct peer *peer);

/* Catching up. A node is behind when its log may lack recent records: after a start or a stall, or
 * after the others took it for dead. That lasts until it has finished an exchange with a peer, or
 * has tried for a lease. */

bool peer_is_behind(const struct peer *peer);
int64_t peer_behind_since_ms(const struct peer *peer);
/* When it last caught up after a start, a cut, being declared dead, or a pause of a lease or more;
 * 0 if it never has. */
int64_t peer_back_ms(const struct peer *peer);
/* `first_choice` is the member to ask first, or 0. */
void peer_fall_behind(struct peer *peer, node_id first_choice);
/* The host may call this for a simulation that starts converged. */
void peer_finish_catching_up(struct peer *peer);
/* Asks for an exchange with any peer, at a bounded rate. */
void peer_ask_to_sync(struct peer *peer);
/* Whether this node can trust that the job's pending tasks have not run. Before its first sync, it
 * can only for jobs that a peer named or that it accepted. While it awaits members, it can only for
 * new jobs. */
bool peer_knows_job_waits(const struct peer *peer, const struct job_view *view);

/* The quorum: at least half of the roster has answered this node within half a lease. The roster is
 * the members that are not transient and have not left, and a roll call probes them. */

enum authority {
    AUTHORITY_YES,
    AUTHORITY_SOON, /* a roll call or a sync is under way */
    AUTHORITY_NO,   /* there is no quorum */
};

/* Begins a roll call if the last one is too old. */
enum authority peer_check_quorum(struct peer *peer, int64_t lease_ms);
/* After a roll call that failed: when this node last heard from a member that is now silent. */
int64_t peer_cut_ms(const struct peer *peer);

typedef VEC(node_id) node_id_vec;

/* The peers that were up when this node last stopped, as long as none has answered since. They may
 * have run its jobs meanwhile, so it has no quorum until one answers, or all are gone for good.
 */
const node_id_vec *peer_awaited_members(const struct peer *peer);

struct roster_count {
    size_t all;
    size_t up;
    bool has_half_up;
};

/* By the member list alone, with no roll call. */
struct roster_count peer_count_roster(const struct peer *peer);

/* Appending. A record takes effect at once, so pointers to its job go stale. */

const struct record *peer_append(struct peer *peer, job_id id, const struct entry *entry);
/* For a record that nobody waits for: its sync may wait that long for other records. */
const struct record *peer_append_within(struct peer *peer, job_id id, const struct entry *entry,
                                        int64_t wait_ms);

enum request_outcome {
    REQUEST_DONE,        /* on two disks, or on the only one */
    REQUEST_ONE_DISK,    /* on this disk, but no peer answered: warn */
    REQUEST_DISK_FAILED, /* jobs are not accepted; other changes apply in memory, for now */
    REQUEST_STALE,       /* for a refresh: this node has not caught up */
};

/* It is called once, from a later step, unless `call` is NULL. */
struct completion {
    void (*call)(void *context, uint64_t ticket, enum request_outcome outcome);
    void *context;
    uint64_t ticket;
};

/* Completes when all that this node knows now is on its own disk. */
void peer_flush(struct peer *peer, struct completion completion);
/* Completes when the records are on a peer's disk too, or after `patience_ms` without an answer. */
void peer_replicate(struct peer *peer, const id_set *records, node_id first_choice,
                    int64_t patience_ms, struct completion completion);
/* Whether any flush or replication has yet to complete. */
bool peer_is_replicating(const struct peer *peer);

/* Sending. A message is begun with link_begin(). One to this node itself is received in the next
 * step, like any other. */

/* Adds a record to the message, unless it is NULL or is not on this node's disk yet. */
void peer_attach(struct peer *peer, const struct record *record);
/* Adds what another node needs to know the job and its steward. */
void peer_attach_job(struct peer *peer, const struct job *job);
/* `via` is the member that is to relay the message, or 0. */
void peer_send(struct peer *peer, node_id to, node_id via);
/* Sends the message directly, and a copy through a random peer in case the direct way is cut. */
void peer_send_two_ways(struct peer *peer, node_id to);
