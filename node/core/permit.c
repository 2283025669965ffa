#include "node/core/state.h"

enum {
    MAX_APPLICATIONS = 1024,
    APPLICATION_MS = 2000,
    FIRST_RETRY_MS = 25,
    DIRECT_TRIES = 3, /* after these, a copy goes through a peer as well */
    CAPPED_WAIT_MS = 100,
    NOT_NOW_WAIT_MS = 500,
};

void permits_free(struct permits *permits)
{
    vec_each (application, &permits->applications)
        ranges_free(&application->attempts.tasks);
    vec_free(&permits->applications);
}

bool permits_apply(struct core *core, const struct claim *claim, struct claimant from,
                   struct attempts attempts)
{
    if (core->permits.applications.count >= MAX_APPLICATIONS) {
        ranges_free(&attempts.tasks);
        return false;
    }
    vec_push(&core->permits.applications,
             (struct application){*claim, from, attempts,
                                  .expires_ms = core_now_ms(core) + APPLICATION_MS});
    core->stirred = true;
    return true;
}

bool permits_are_sought_for(const struct core *core, uint64_t nonce, node_id claimant)
{
    vec_each (application, &core->permits.applications)
        if (application->claim.nonce == nonce && application->from.id == claimant)
            return true;
    return false;
}

uint64_t permits_exclude(const struct core *core, job_id id, struct ranges *tasks)
{
    uint64_t count = 0;
    vec_each (application, &core->permits.applications) {
        if (record_id_equal(application->claim.job, id)) {
            ranges_remove_all(tasks, &application->attempts.tasks);
            count += ranges_size(&application->attempts.tasks);
        }
    }
    return count;
}

void permits_job_changed(struct core *core, const struct job_change *change)
{
    if (change->job && change->job->reserved > 0 && core_is_steward(core, change->job))
        core->permits.must_sweep = core->stirred = true;
}

void permits_receive_verdict(struct core *core, struct message *message, node_id via)
{
    (void)via;
    struct answer answer = read_answer(&message->body);
    if (message->body.failed)
        return;
    log_take_records(core->log, &message->body);
    vec_each (application, &core->permits.applications)
        if (application->nonce == answer.nonce && answer.kind > ANSWER_WORKING)
            application->refusal = answer.kind;
}

static void send_petition(struct core *core, const struct application *application,
                          const struct job *job, const char *cap, node_id via)
{
    node_id steward = cap_steward_of(core, cap);
    struct petition petition = {job->id, application->nonce, (char *)cap, application->attempts};
    write_petition(link_begin(&core->link, MESSAGE_PETITION, steward), &petition);
    if (steward != core->link.self && (!job_was_granted(job) || application->tries > 0)) {
        post_attach(core, job->submit);
        post_attach(core, job->steward_change);
    }
    post_send(core, steward, via);
}

static void ask(struct core *core, struct application *application, const struct job *job,
                const char *cap)
{
    if (application->cap != cap_id(cap)) {
        application->cap = cap_id(cap);
        application->nonce = rng_next(&core->link.rng);
        application->tries = 0;
    } else if (application->ask_at_ms > core_now_ms(core)) {
        return;
    }
    send_petition(core, application, job, cap, 0);
    node_id steward = cap_steward_of(core, cap);
    const struct member *relay;
    if (application->tries >= DIRECT_TRIES && steward != core->link.self) {
        log_sync_with(core->log, steward); /* it may be the permit that was lost */
        if (swim_sample(core->swim, &relay, 1) == 1 && relay->identity->id != steward)
            send_petition(core, application, job, cap, relay->identity->id);
    }
    application->tries++;
    application->ask_at_ms = core_now_ms(core) + (int64_t)FIRST_RETRY_MS * application->tries;
}

/* Narrows it to what has been permitted. False while some cap has permitted none of it. */
static bool gather(struct core *core, struct application *application, const struct job *job)
{
    cap_name_vec caps = caps_of_job(core, job->spec);
    bool has_all = true;
    for (size_t i = 0; has_all && i < caps.count; i++) {
        struct ranges permitted =
            job_permitted_in(job, cap_id(caps.items[i].text), application->attempts.round);
        ranges_intersect(&permitted, &application->attempts.tasks);
        has_all = permitted.count > 0;
        if (has_all)
            ranges_intersect(&application->attempts.tasks, &permitted);
        else
            ask(core, application, job, caps.items[i].text);
        ranges_free(&permitted);
    }
    vec_free(&caps);
    return has_all;
}

/* False while it goes on. */
static bool pursue(struct core *core, struct application *application)
{
    const struct job *job = ledger_job(&core->ledger, application->claim.job);
    struct answer refusal = {application->claim.nonce, ANSWER_NOT_NOW, NOT_NOW_WAIT_MS};
    if (application->refusal == ANSWER_CAPPED) {
        link_reach(&core->link, "permit: refused at a cap");
        refusal = (struct answer){refusal.nonce, ANSWER_CAPPED, CAPPED_WAIT_MS};
    } else if (job && application->refusal == ANSWER_GRANTED &&
               application->expires_ms > core_now_ms(core) &&
               term_compare(job->term, application->attempts.round.term) == 0) {
        if (!gather(core, application, job))
            return false;
        enum authority authority = steward_grant_permitted(
            core, &application->claim, application->from, &application->attempts);
        application->ask_at_ms = core_now_ms(core) + FIRST_RETRY_MS;
        if (authority != AUTHORITY_NO)
            return authority == AUTHORITY_YES;
    }
    steward_answer(core, application->from, refusal, NULL);
    return true;
}

static bool release_unused(struct core *core, const struct job *job)
{
    vec_each (permit, &job_extras(job)->permits) {
        if (term_compare(permit->attempts.round.term, job->term) != 0)
            continue;
        struct entry entry = {ENTRY_RELEASE, .release = {permit->attempts.round,
                                                         ranges_copy(&permit->attempts.tasks)}};
        vec_each (application, &core->permits.applications)
            if (record_id_equal(application->claim.job, job->id) &&
                round_id_compare(application->attempts.round, entry.release.round) == 0)
                ranges_remove_all(&entry.release.tasks, &application->attempts.tasks);
        bool releases = entry.release.tasks.count > 0;
        if (releases) {
            link_reach(&core->link, "permit: released");
            core_write(core, job->id, &entry);
        }
        entry_free(&entry);
        if (releases)
            return true;
    }
    return false;
}

/* A grant is on its steward's disk before it leaves, so one that this node lacks was never made. */
static void sweep(struct core *core)
{
    job_id_vec ids = {0};
    map_each (entry, &core->standings.reserving)
        vec_push(&ids, *(job_id *)entry->value);
    vec_each (id, &ids)
        while (core_is_steward(core, ledger_job(&core->ledger, *id)) &&
               release_unused(core, ledger_job(&core->ledger, *id)))
            continue;
    vec_free(&ids);
    core->permits.must_sweep = false;
}

int64_t permits_step(struct core *core)
{
    struct permits *permits = &core->permits;
    int64_t next_ms = NEVER;
    for (size_t i = 0; i < permits->applications.count;) {
        struct application *application = &permits->applications.items[i];
        if (!pursue(core, application)) {
            next_ms = MIN(next_ms, MIN(application->ask_at_ms, application->expires_ms));
            i++;
            continue;
        }
        ranges_free(&application->attempts.tasks);
        vec_remove(&permits->applications, i);
        permits->must_sweep = true;
    }
    if (permits->must_sweep && !log_disk_failure(core->log))
        sweep(core);
    return next_ms;
}
