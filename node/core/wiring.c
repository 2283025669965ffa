/* Makes the modules, and connects each one's listener to the modules above it. */
#include "node/core/private.h"

/* Membership. */

static void member_changed(void *context, const struct member *member, const struct member *before)
{
    struct core *core = context;
    if (core->observer.member)
        core->observer.member(core->observer.context, member, before);
    peer_member_changed(core->peer, member, before);
    policy_member_changed(core->policy, member, before);
    steward_member_changed(core->steward, member, before);
    if (member->identity->id == core->link.self && member->profile != before->profile)
        worker_gained_room(core->worker);
    else
        worker_wake(core->worker);
}

static void probed(void *context, node_id id, uint64_t token, bool answered)
{
    struct core *core = context;
    peer_probed(core->peer, id, token, answered);
}

static void presumed_dead(void *context, node_id teller)
{
    struct core *core = context;
    link_reach(&core->link, "catchup: presumed dead");
    peer_fall_behind(core->peer, teller);
}

static void members_synced(void *context, node_id member)
{
    struct core *core = context;
    (void)member;
    peer_members_synced(core->peer);
}

/* The log. */

static void deliver(void *context, const struct record *record)
{
    struct core *core = context;
    if (!entry_of(record))
        return;
    if (core->observer.record)
        core->observer.record(core->observer.context, record);
    ledger_apply(core->ledger, record);
}

static void durable(void *context, const struct record *record)
{
    struct core *core = context;
    if (!entry_of(record))
        return;
    if (record->kind == ENTRY_GRANT)
        steward_grant_is_durable(core->steward, record);
    else if (record->kind == ENTRY_RESULT)
        worker_result_is_durable(core->worker, record);
    peer_record_is_durable(core->peer, record);
}

static void retired(void *context, uint64_t stream, const struct ranges *subjects)
{
    struct core *core = context;
    ledger_drop(core->ledger, stream, subjects);
    steward_jobs_dropped(core->steward, stream, subjects);
    worker_review_tasks(core->worker);
}

static void log_synced(void *context, node_id member, int64_t began_ms, bool has_all)
{
    struct core *core = context;
    peer_log_synced(core->peer, member, began_ms, has_all);
    if (has_all)
        requests_log_synced(core->requests, member, began_ms);
}

static void kept(void *context, uint64_t token, enum keep_outcome outcome)
{
    struct core *core = context;
    peer_kept(core->peer, token, outcome);
}

static void name_urgent(void *context, id_set *records)
{
    struct core *core = context;
    peer_name_waiting_jobs(core->peer, records);
}

static void has_urgent(void *context, const id_set *records)
{
    struct core *core = context;
    peer_got_waiting_jobs(core->peer, records);
    worker_wake(core->worker);
}

/* The ledger. */

static void job_changed(void *context, const struct job_change *change)
{
    struct core *core = context;
    if (core->observer.job)
        core->observer.job(core->observer.context, change);
    policy_job_changed(core->policy, change);
    steward_job_changed(core->steward, change);
    worker_job_changed(core->worker, change);
    core->host.job_changed(core->host.context, change->id, !change->job);
}

static void settings_changed(struct core *core, const setting_change_vec *changes)
{
    policy_reset(core->policy);
    peer_settings_changed(core->peer);
    steward_review_all(core->steward);
    worker_settings_changed(core->worker);
    bool names_this_machine = false;
    vec_each (change, changes)
        names_this_machine |= change->scope == SCOPE_MACHINE &&
                              strcmp(change->name, id_as_text(core->link.self).text) == 0;
    if (names_this_machine && core->host.attrs_changed)
        core->host.attrs_changed(core->host.context);
}

static void record_applied(void *context, const struct record *record)
{
    struct core *core = context;
    const struct entry *entry = entry_of(record);
    if (entry->kind == ENTRY_SETTING) {
        settings_changed(core, &entry->settings);
    } else if (entry->kind == ENTRY_GRANT) {
        worker_grant_applied(core->worker, record);
    } else if (entry->kind == ENTRY_RESULT) {
        policy_result_applied(core->policy, record);
        if (attempt_has_pending_output(&entry->result.end) && core->host.output_pending)
            core->host.output_pending(core->host.context, record);
    }
}

static void classes_expire(void *context)
{
    struct core *core = context;
    policy_reset(core->policy);
    worker_wake(core->worker);
}

/* The peer. */

static void receive(void *context, struct message *message, node_id via)
{
    struct core *core = context;
    if (core->observer.own_message && message->from == core->link.self)
        core->observer.own_message(core->observer.context, *message);
    switch (message->type) {
    case MESSAGE_CLAIM:
        steward_receive_claim(core->steward, message, via);
        break;
    case MESSAGE_PERMIT_REQUEST:
        steward_receive_permit_request(core->steward, message, via);
        break;
    case MESSAGE_PERMIT_ANSWER:
        steward_receive_permit_answer(core->steward, message);
        break;
    case MESSAGE_INVITE:
        worker_receive_invitation(core->worker, message);
        break;
    case MESSAGE_ANSWER:
        worker_receive_answer(core->worker, message);
        break;
    case MESSAGE_NOTE: {
        struct slice note = read_bytes(&message->body);
        if (!message->body.failed)
            core->host.note(core->host.context, message->from, note);
        break;
    }
    default: /* from a later version */
        break;
    }
}

static void caught_up(void *context)
{
    struct core *core = context;
    steward_review_all(core->steward);
    worker_wake(core->worker);
}

static void lease_news(void *context)
{
    struct core *core = context;
    steward_lease_news(core->steward);
}

static void create_gossip(struct core *core, struct pool *pool, const struct core_config *config)
{
    struct buf offer = {0};
    offer_encode(&offer, config->profile, false, false);
    struct swim_config member = {config->run, config->name, config->transient, buf_slice(&offer)};
    core->swim = swim_create(
        &core->link, pool->members, &member,
        (struct swim_listener){core, member_changed, probed, presumed_dead, members_synced});
    buf_free(&offer);
    core->log = log_create(&core->link, core->swim, pool_records(pool),
                           (struct log_disk){core->host.context, core->host.write, core->host.read},
                           (struct log_listener){core, deliver, durable, retired, log_synced, kept,
                                                 name_urgent, has_urgent});
}

struct core *core_create(struct pool *pool, const struct core_config *config, struct host host,
                         struct instant time)
{
    struct core *core = alloc_one(struct core);
    core->host = host;
    core->link = (struct link){config->id,   config->address, time,        {config->seed},
                               host.context, host.send,       host.notice, host.reach};
    create_gossip(core, pool, config);
    core->ledger =
        ledger_create(pool, &core->link, core->log,
                      (struct ledger_listener){core, job_changed, record_applied, classes_expire});
    struct peer_config peer = {config->run, config->has_seeds, config->lease, config->profile,
                               host.remember_peers};
    core->peer = peer_create(&core->link, core->swim, core->log, core->ledger, &peer,
                             (struct peer_listener){core, receive, caught_up, lease_news});
    core->policy = policy_create(core->peer);
    core->steward = steward_create(core->peer, core->policy);
    core->worker = worker_create(
        core->peer, core->policy,
        (struct task_host){host.context, host.start_task, host.stop_task, host.forget_task});
    core->requests = requests_create(core->peer, core->policy, core->steward, core->worker,
                                     (struct request_host){host.context, host.request_done});
    core->query = query_create(core->peer, core->policy, core->worker);

    steward_set_retention(core->steward, config->retention_ms, config->max_finished_jobs);
    if (machine_of(swim_self(core->swim)))
        ledger_watch(core->ledger, machine_of(swim_self(core->swim)));
    peer_restore_members(core->peer, config->remembered_peers);
    return core;
}

void core_destroy(struct core *core)
{
    if (!core)
        return;
    query_destroy(core->query);
    requests_destroy(core->requests);
    worker_destroy(core->worker);
    steward_destroy(core->steward);
    policy_destroy(core->policy);
    peer_destroy(core->peer);
    ledger_destroy(core->ledger);
    log_destroy(core->log);
    swim_destroy(core->swim);
    buf_free(&core->link.draft);
    free(core);
}
