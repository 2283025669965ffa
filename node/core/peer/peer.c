/* This node's own state. It publishes in its offer what the others must know of that: its machine,
 * whether its disk has failed, and whether it is drained. */
#include "node/core/peer/private.h"

#include <assert.h>

enum {
    MIN_GOSSIP_DELAY_MS = 25,
    MAX_GOSSIP_DELAY_MS = 500,
};

struct peer *peer_create(struct link *link, struct swim *swim, struct log *log,
                         struct ledger *ledger, const struct peer_config *config,
                         struct peer_listener listener)
{
    struct peer *peer = alloc_one(struct peer);
    *peer = (struct peer){link,
                          swim,
                          log,
                          ledger,
                          *config,
                          listener,
                          .catchup = {.exchange_ms = -1, .expected_step_ms = NEVER}};
    buf_append(&peer->machine, config->machine.data, config->machine.size);
    return peer;
}

void peer_destroy(struct peer *peer)
{
    peer_sweep_absences(peer); /* the first marks them all as unused */
    peer_sweep_absences(peer);
    map_free(&peer->absences);
    quorum_reset(peer);
    vec_free(&peer->quorum.heard_ms);
    vec_free(&peer->quorum.awaited);
    id_set_free(&peer->catchup.waiting_jobs);
    vec_each (message, &peer->to_self)
        buf_free(message);
    vec_free(&peer->to_self);
    map_free_values(&peer->replications);
    assert(peer->probes.count == 0);
    map_free(&peer->probes);
    vec_free(&peer->outages);
    buf_free(&peer->machine);
    free(peer);
}

struct link *peer_link(const struct peer *peer)
{
    return peer->link;
}

struct swim *peer_swim(const struct peer *peer)
{
    return peer->swim;
}

struct log *peer_log(const struct peer *peer)
{
    return peer->log;
}

struct ledger *peer_ledger(const struct peer *peer)
{
    return peer->ledger;
}

void peer_start(struct peer *peer)
{
    assert(!peer->has_started);
    peer->has_started = true;
    peer->started_ms = peer_now_ms(peer);
    saved_members_start(peer);
    recovery_start(peer, peer->saved_as_recovering);
    peer_fall_behind(peer, 0);
}

void peer_set_time(struct peer *peer, struct instant time)
{
    time.now_ms = MAX(time.now_ms, peer_now_ms(peer));
    peer->link->time = time;
    catchup_check_stall(peer);
}

static void publish_offer(struct peer *peer)
{
    struct buf offer = {0};
    offer_encode(&offer, buf_slice(&peer->machine), peer->disk_has_failed, peer->is_drained);
    peer->must_publish_offer = false;
    swim_set_profile(peer->swim, buf_slice(&offer));
    buf_free(&offer);
}

void peer_set_machine(struct peer *peer, struct slice machine)
{
    buf_truncate(&peer->machine, 0);
    buf_append(&peer->machine, machine.data, machine.size);
    publish_offer(peer);
}

void peer_set_lease(struct peer *peer, struct lease_setting lease)
{
    assert(lease.ms >= MIN_LEASE_MS);
    peer->config.lease = lease;
}

void peer_written(struct peer *peer, const char *failure)
{
    log_written(peer->log, failure);
    peer->has_written |= !failure;
    if (peer->disk_has_failed == (failure != NULL))
        return;
    peer->disk_has_failed = failure != NULL;
    publish_offer(peer);
    if (failure) {
        recovery_disk_failed(peer);
    } else {
        recovery_disk_works(peer);
        catchup_after_pause(peer, peer_now_ms(peer) - peer->disk_failed_ms);
    }
}

void peer_settings_changed(struct peer *peer)
{
    bool is_drained = ledger_is_drained(peer->ledger, peer->link->self);
    peer->must_publish_offer |= is_drained != peer->is_drained;
    peer->is_drained = is_drained;
}

void peer_leave(struct peer *peer)
{
    peer_save_members(peer);
    peer->is_leaving = true;
    swim_leave(peer->swim);
}

void peer_member_changed(struct peer *peer, const struct member *member,
                         const struct member *before)
{
    quorum_member_changed(peer, member, before);
    saved_members_member_changed(peer, member, before);
    bool came_or_went = member_is_up(member) != member_is_up(before);
    /* After a cut, each side has records that the other lacks. */
    if (came_or_went && before->identity && member_is_up(member))
        log_sync_with(peer->log, member->identity->id);
    /* Time spent with a full disk does not count towards a lease of being dead. */
    if (came_or_went || revision_of(member) != revision_of(before) ||
        member_is_absent(member) != member_is_absent(before))
        peer_forget_absence(peer, member->identity->id);
}

int64_t peer_step(struct peer *peer)
{
    assert(peer->has_started);
    peer->must_step_again = false;
    if (peer->must_publish_offer)
        publish_offer(peer);
    ledger_finish_updates(peer->ledger);
    int64_t quorum_ms = quorum_step(peer);
    int64_t catchup_ms = catchup_step(peer);
    messages_deliver_own(peer);
    int64_t save_ms = saved_members_step(peer);
    return MIN(MIN(quorum_ms, catchup_ms), save_ms);
}

void peer_step_again(struct peer *peer)
{
    peer->must_step_again = true;
}

bool peer_must_step_again(const struct peer *peer)
{
    return peer->must_step_again;
}

bool peer_has_started(const struct peer *peer)
{
    return peer->has_started;
}

int64_t peer_started_ms(const struct peer *peer)
{
    return peer->started_ms;
}

uint32_t peer_start_number(const struct peer *peer)
{
    return peer->config.run;
}

struct lease_setting peer_lease(const struct peer *peer)
{
    return peer->config.lease;
}

uint32_t peer_revision(const struct peer *peer)
{
    return revision_of(swim_self(peer->swim));
}

bool peer_understands(const struct peer *peer, const struct job *job)
{
    return job->spec->revision <= peer_revision(peer);
}

bool peer_is_leaving(const struct peer *peer)
{
    return peer->is_leaving;
}

bool peer_is_in_service(const struct peer *peer)
{
    return !peer->is_leaving && !log_disk_failure(peer->log);
}

bool peer_takes_tasks(const struct peer *peer)
{
    const struct machine *machine = machine_of(swim_self(peer->swim));
    return peer_is_in_service(peer) && !peer->is_drained && machine && !machine->fault;
}

struct cluster_view peer_view(const struct peer *peer)
{
    struct cluster_view view = ledger_machine_usage(peer->ledger);
    view.members = swim_members(peer->swim, &view.member_count);
    return view;
}

int64_t peer_gossip_delay_ms(const struct peer *peer)
{
    int64_t peers = (int64_t)swim_peer_count(peer->swim);
    return MIN(MIN_GOSSIP_DELAY_MS * (1 + peers / 4), MAX_GOSSIP_DELAY_MS);
}
