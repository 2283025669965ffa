/* Sends claims to stewards, and asks again until each has an answer. A claim is named by a nonce,
 * which has this agent's run in its high half, so no grant to an earlier run can match it. */
#include "node/core/worker/private.h"

#include <assert.h>

enum {
    FIRST_RETRY_MS = 60,
    MAX_SILENT_TRIES = 6,
    DIRECT_TRIES = 2, /* after these, a copy goes through a peer as well */
    MAX_CLAIM_MS = 15000,
};

struct resources claims_usage(const struct worker *worker, uint64_t before_nonce)
{
    struct resources used = worker->running;
    vec_each (open, &worker->claims)
        if (!open->claim.is_prefetch || open->claim.nonce < before_nonce)
            resources_add(&used, &open->demand, open->claim.tasks);
    return used;
}

static struct open_claim *find_claim(const struct worker *worker, uint64_t nonce)
{
    vec_each (open, &worker->claims)
        if (open->claim.nonce == nonce)
            return open;
    return NULL;
}

const struct open_claim *claim_of_grant(const struct worker *worker, const struct record *grant)
{
    const struct open_claim *open = find_claim(worker, entry_of(grant)->grant.nonce);
    return open && record_id_equal(open->claim.job, grant->subject) ? open : NULL;
}

static void send_claim(struct worker *worker, struct open_claim *open)
{
    const struct job *job = ledger_job(worker->ledger, open->claim.job);
    schema_write(link_begin(worker->link, MESSAGE_CLAIM, open->steward), CLAIM_SCHEMA,
                 &open->claim);
    if (job && open->sends_job)
        peer_attach_job(worker->peer, job);
    /* The steward counts finished tasks as running until their results reach it. */
    if (job && open->steward != worker->link->self && (open->claim.ceiling || job_max_running(job)))
        vec_each (result, &worker->results)
            if (record_id_equal((*result)->subject, job->id))
                peer_attach(worker->peer, *result);
    if (open->silent_tries >= DIRECT_TRIES)
        peer_send_two_ways(worker->peer, open->steward);
    else
        peer_send(worker->peer, open->steward, 0);
    open->silent_tries++;
    open->ask_at_ms = worker_now_ms(worker) + (int64_t)FIRST_RETRY_MS * open->silent_tries;
}

void claim_open(struct worker *worker, struct pick pick, bool is_prefetch)
{
    const struct job *job = ledger_job(worker->ledger, pick.job);
    const struct member *steward = swim_find(worker->swim, job->term.steward);
    assert(pick.tasks > 0 && pick.tasks <= MAX_GRANT_TASKS && member_is_up(steward));
    uint64_t nonce = (uint64_t)peer_start_number(worker->peer) << 32 | ++worker->last_nonce;
    bool takes_last_chance =
        !is_prefetch && job_count_last_chances(job) > 0 && !eligibility_has_last_chance(worker);
    struct open_claim open = {
        .claim = {job->id, nonce, pick.tasks, steward->identity->run, pick.ceiling,
                  pick.takes_repeats, is_prefetch, takes_last_chance},
        .demand = job->class->demand,
        .steward = job->term.steward,
        /* After a lease, the grant may have lapsed or the steward been replaced. */
        .expires_ms = worker_now_ms(worker) + MIN(job->spec->lease_ms, MAX_CLAIM_MS),
    };
    send_claim(worker, &open);
    vec_push(&worker->claims, open);
    overlay_claimed(&worker->unlogged, job->id, job->class->key, nonce, pick.tasks);
}

void claim_close(struct worker *worker, const struct open_claim *open)
{
    overlay_claim_ended(&worker->unlogged, open->claim.nonce, 0);
    size_t index = (size_t)(open - worker->claims.items);
    vec_remove(&worker->claims, index);
    worker_wake(worker);
}

/* A job's steward invites the machines that suit the job best to claim it. */
void worker_receive_invitation(struct worker *worker, struct message *message)
{
    job_id id = read_record_id(&message->body);
    log_take_records(worker->log, &message->body);
    const struct job *job = ledger_job(worker->ledger, id);
    if (job && job_pending_count(job) > 0) {
        refusals_lift_by_invitation(worker, id);
        worker_wake(worker);
    }
}

void worker_receive_answer(struct worker *worker, struct message *message)
{
    struct answer answer = {0};
    schema_read(&message->body, ANSWER_SCHEMA, &answer);
    if (message->body.failed)
        return;
    log_take_records(worker->log, &message->body);
    struct open_claim *open = find_claim(worker, answer.nonce);
    if (!open || open->steward != message->from)
        return;
    open->silent_tries = 0;
    /* Either answer may only mean that the steward has not heard what this node has. */
    const struct job *job = ledger_job(worker->ledger, open->claim.job);
    bool is_behind = answer.kind == ANSWER_UNKNOWN ||
                     (answer.kind == ANSWER_MOVED && job && job->term.steward == open->steward);
    if (is_behind && !open->sends_job) {
        link_reach(worker->link, "claim: brings the steward its job");
        open->sends_job = true;
        open->ask_at_ms = worker_now_ms(worker);
    } else if (answer.kind > ANSWER_UNKNOWN) {
        refusals_note(worker, open, answer);
        claim_close(worker, open);
    }
}

/* A grant that comes after all finds no open claim, and is handed back. */
static void give_up(struct worker *worker, const struct open_claim *open)
{
    /* After a stall of this node, the silence says nothing about the steward as it is now. */
    if (worker_now_ms(worker) < open->ask_at_ms + STALL_MS) {
        link_reach(worker->link, "claim: the steward is silent");
        refusals_note_silence(worker, open->steward);
        if (open->steward != worker->link->self)
            swim_probe(worker->swim, open->steward, 0);
    }
    claim_close(worker, open);
}

void claims_follow_up(struct worker *worker)
{
    for (size_t i = worker->claims.count; i-- > 0;) {
        struct open_claim *open = &worker->claims.items[i];
        if (open->ask_at_ms > worker_now_ms(worker))
            continue;
        if (open->silent_tries < MAX_SILENT_TRIES && open->expires_ms > worker_now_ms(worker))
            send_claim(worker, open);
        else
            give_up(worker, open);
    }
}
