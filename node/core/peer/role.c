/* When a steward may act, when an absent member counts as gone, and who is its heir. */
#include "node/core/ledger/caps.h"
#include "node/core/peer/private.h"

#include <assert.h>

enum {
    RECHECK_MS = 500,
    PROBE_LASTS_MS = 2000, /* longer than a probe takes, so that two members can be gone at once */
};

struct role peer_job_role(const struct peer *peer, const struct job_view *view)
{
    const struct job *job = view->job;
    int64_t seen_ms = job_view_term_seen_ms(view);
    bool is_first = job->term.number == FIRST_TERM;
    bool is_own = is_first && log_is_own(peer->log, job->id.stream);
    return (struct role){
        .hash = job_hash_of(job->id),
        .revision = job->spec->revision,
        .term = job->term,
        .record = job->steward_change,
        .seen_ms = seen_ms,
        .lease_ms = job->spec->lease_ms,
        .is_new = is_first && job->retry_epoch == 0 && (!view->is_old || is_own),
        /* A peer may have another job with the same idempotency key. */
        .is_accepted_here =
            is_own && !job->spec->idempotency_key && seen_ms >= peer->catchup.behind_since_ms,
        .has_no_heir = job->spec->at_most_once,
        /* `seen_ms` is rounded up, perhaps past the start of a partition. `runnable_ms` is exact,
         * but only until a task is requeued. */
        .created_ms = MIN(seen_ms, view->runnable_ms),
    };
}

struct role peer_cap_role(const struct peer *peer, const char *cap)
{
    struct cap_term now = ledger_cap_term(peer->ledger, cap);
    return (struct role){cap_id(cap), 0, now.term, now.record, now.seen_ms, peer->config.lease.ms};
}

bool peer_is_steward(const struct peer *peer, const struct job *job)
{
    return job->term.steward == peer->link->self;
}

bool member_seems_outdated(const struct member *member, uint32_t revision)
{
    return member && offer_of(member) && revision_of(member) < revision;
}

bool member_is_outdated(const struct member *member, uint32_t revision)
{
    return member_seems_outdated(member, revision) && member_profile_is_current(member);
}

bool peer_lacks_steward(const struct peer *peer, node_id steward, uint32_t revision)
{
    const struct member *member = swim_find(peer->swim, steward);
    return member_is_absent(member) || member_is_outdated(member, revision);
}

bool peer_job_lacks_steward(const struct peer *peer, const struct job *job)
{
    return peer_lacks_steward(peer, job->term.steward, job->spec->revision);
}

/* A later steward needs all that was written before the record that began its term, and whatever an
 * old steward that died has managed to spread. After a lease, it stops waiting for either. */
bool peer_is_informed(struct peer *peer, const struct role *role)
{
    assert(role->term.steward == peer->link->self);
    if (peer_may_have_been_replaced(peer, role)) {
        link_reach(peer->link, "role: waits for news of a takeover");
        peer_ask_to_sync(peer);
        return false;
    }
    if (peer_is_behind(peer))
        return role->is_accepted_here;
    if (role->term.number == FIRST_TERM || swim_peer_count(peer->swim) == 0 ||
        peer_now_ms(peer) - role->seen_ms >= role->lease_ms)
        return true;
    struct record_id first = role->record->id;
    if (peer->catchup.exchange_ms >= role->seen_ms &&
        log_has(peer->log, first.stream, (struct range){1, first.seq}) &&
        !ledger_has_waiting_records(peer->ledger))
        return true;
    link_reach(peer->link, "role: a new steward catches up");
    peer_ask_to_sync(peer);
    return false;
}

bool peer_created_since_cut(const struct peer *peer, const struct role *role)
{
    return role->is_new && role->created_ms >= peer->quorum.cut_ms;
}

enum authority peer_authority(struct peer *peer, const struct role *role)
{
    if (!peer_is_informed(peer, role))
        return AUTHORITY_SOON;
    /* Nobody can have taken over a role that is younger than its lease. */
    if (peer_is_behind(peer) ||
        (role->is_new && peer_now_ms(peer) - role->seen_ms < role->lease_ms / 2))
        return AUTHORITY_YES;
    enum authority authority = peer_check_quorum(peer, role->lease_ms);
    if (authority != AUTHORITY_NO)
        return authority;
    if (peer_created_since_cut(peer, role)) {
        link_reach(peer->link, "steward: grants a minority's own job");
        return AUTHORITY_YES;
    }
    link_reach(peer->link, "steward: refuses without a quorum");
    return AUTHORITY_NO;
}

/* Leases. */

/* A stamp from a wrong clock can only move this between its bounds. */
int64_t peer_lease_of_run(const struct peer *peer, const struct job *job, const struct run *run)
{
    const struct member *holder = swim_find(peer->swim, run->holder);
    if (holder && holder->is_replaced)
        return 0;
    /* A member that has left or been forgotten will not bring its tasks back. */
    bool grows = job->spec->lease_grows && holder && holder->state == MEMBER_DEAD;
    uint64_t now_us = peer->link->time.wall_us;
    int64_t age_ms = (int64_t)((now_us - MIN(now_us, run->granted_us)) / 1000);
    int64_t dead_for_ms = grows ? peer_now_ms(peer) - member_changed_at_ms(holder) : 0;
    return lease_of_run_ms(job->spec->lease_ms, grows, age_ms - dead_for_ms);
}

/* A member whose absence somebody is waiting out. */
struct absence_count {
    int64_t since_ms;
    struct probes *last_probe; /* NULL until the lease has passed */
    int64_t fetching_since_ms; /* NEVER until its records are first asked for */
    int64_t fetched_ms;        /* when the latest exchange that brought its stored records began */
    bool was_asked_about;
};

static void absence_destroy(struct absence_count *absence)
{
    if (absence)
        probes_destroy(absence->last_probe);
    free(absence);
}

void peer_forget_absence(struct peer *peer, node_id id)
{
    absence_destroy(map_remove(&peer->absences, key_of(id)));
}

static bool destroy_if_unused(void *value, void *context)
{
    (void)context;
    struct absence_count *absence = value;
    bool is_unused = !absence->was_asked_about;
    absence->was_asked_about = false;
    if (is_unused)
        absence_destroy(absence);
    return is_unused;
}

void peer_sweep_absences(struct peer *peer)
{
    map_remove_if(&peer->absences, destroy_if_unused, NULL);
}

static struct absence_count *count_absence(struct peer *peer, node_id id)
{
    struct absence_count *absence = map_get(&peer->absences, key_of(id));
    if (!absence) {
        absence = alloc_one(struct absence_count);
        absence->since_ms = peer_now_ms(peer);
        absence->fetching_since_ms = NEVER;
        map_put(&peer->absences, key_of(id), absence);
    }
    absence->was_asked_about = true;
    return absence;
}

/* A wait counts anew whenever this node has caught up. */
static int64_t end_of_wait_ms(const struct peer *peer, int64_t since_ms, int64_t wait_ms)
{
    return MAX(since_ms, peer->catchup.synced_ms) + wait_ms;
}

bool peer_wait_has_passed(struct peer *peer, int64_t since_ms, int64_t wait_ms, int64_t lease_ms,
                          int64_t *again_at_ms)
{
    int64_t due_ms = end_of_wait_ms(peer, since_ms, wait_ms);
    if (due_ms <= peer_now_ms(peer)) {
        if (peer_check_quorum(peer, lease_ms) == AUTHORITY_YES)
            return true;
        peer->quorum.lease_awaits_it = true;
        due_ms = peer_now_ms(peer) + RECHECK_MS;
    }
    *again_at_ms = MIN(*again_at_ms, due_ms);
    return false;
}

/* A member that is thought dead must stay silent. One that is thought up must answer: behind a cut,
 * it may have found room on a disk that was full, and released a grant. */
static bool probe_confirms(struct peer *peer, node_id id, struct absence_count *absence,
                           int64_t due_ms)
{
    struct probes *probe = absence->last_probe;
    if (probe && !probes_are_settled(probe))
        return false;
    bool is_up = member_is_up(swim_find(peer->swim, id));
    bool has_answered = probe && probe->answered.count > 0;
    if (probe && has_answered == is_up && probe->began_ms >= due_ms &&
        peer_now_ms(peer) - probe->ended_ms <= PROBE_LASTS_MS)
        return true;
    probes_destroy(probe);
    absence->last_probe = probes_create(peer);
    absence->last_probe->ends_a_lease = true;
    probes_add(absence->last_probe, id);
    return false;
}

void role_note_exchange(struct peer *peer, node_id from, int64_t began_ms)
{
    struct absence_count *absence = map_get(&peer->absences, key_of(from));
    if (!absence || absence->fetching_since_ms == NEVER)
        return;
    absence->fetched_ms = began_ms;
    peer->listener.lease_news(peer->listener.context);
}

/* A member that is up may have the only copy of some grants and results, so they are fetched before
 * it is replaced. One that cannot be reached directly is given another lease. */
static bool has_its_records(struct peer *peer, node_id id, struct absence_count *absence,
                            int64_t due_ms, int64_t lease_ms)
{
    if (absence->fetched_ms >= due_ms)
        return true;
    absence->fetching_since_ms = MIN(absence->fetching_since_ms, peer_now_ms(peer));
    if (!log_is_syncing_with(peer->log, id))
        log_sync_with(peer->log, id);
    return peer_now_ms(peer) - MAX(absence->fetching_since_ms, due_ms) >= lease_ms;
}

bool peer_is_gone(struct peer *peer, node_id id, int64_t since_ms, int64_t wait_ms,
                  int64_t lease_ms, int64_t *again_at_ms)
{
    struct absence_count *absence = count_absence(peer, id);
    const struct member *member = swim_find(peer->swim, id);
    const struct probes *probe = absence->last_probe;
    if (probe && probe->answered.count > 0 && !member_is_up(member) &&
        probe->ended_ms > absence->since_ms) {
        link_reach(peer->link, "lease: the last probe was answered");
        absence->since_ms = probe->ended_ms;
    }
    since_ms = MAX(since_ms, absence->since_ms);
    if (!peer_wait_has_passed(peer, since_ms, wait_ms, lease_ms, again_at_ms))
        return false;
    int64_t due_ms = end_of_wait_ms(peer, since_ms, wait_ms);
    if (!member_is_up(member))
        return probe_confirms(peer, id, absence, due_ms);
    /* A newer profile may say that it can be a steward again. */
    if (member_profile_is_current(member) && has_its_records(peer, id, absence, due_ms, lease_ms))
        return probe_confirms(peer, id, absence, due_ms);
    *again_at_ms = MIN(*again_at_ms, peer_now_ms(peer) + RECHECK_MS);
    return false;
}

bool peer_inherits(struct peer *peer, const struct role *role, int64_t *again_at_ms)
{
    node_id steward = role->term.steward;
    if (role->has_no_heir || steward == peer->link->self ||
        !peer_lacks_steward(peer, steward, role->revision))
        return false;
    /* The absence counts while another node is the heir too, since that one may die as well. */
    count_absence(peer, steward);
    return peer_is_picked(peer, role->hash, role->revision) &&
           peer_is_gone(peer, steward, role->seen_ms, role->lease_ms, role->lease_ms, again_at_ms);
}

/* Choosing stewards. */

const struct member *peer_best_steward(const struct peer *peer, uint64_t hash, uint32_t revision)
{
    struct cluster_view view = peer_view(peer);
    view.revision = revision;
    return rank_steward(&view, hash);
}

bool peer_is_outranked(const struct peer *peer)
{
    uint32_t revision = peer_revision(peer);
    uint32_t own = steward_tier(swim_self(peer->swim), revision);
    const struct member *best =
        own < TOP_STEWARD_TIER ? peer_best_steward(peer, 0, revision) : NULL;
    return best && steward_tier(best, revision) > own;
}

bool peer_is_picked(const struct peer *peer, uint64_t hash, uint32_t revision)
{
    struct cluster_view view = peer_view(peer);
    view.revision = revision;
    return revision <= peer_revision(peer) && rank_is_steward(&view, hash, swim_self(peer->swim));
}
