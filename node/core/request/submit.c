/* Accepting jobs: naming them, choosing their stewards, and writing them as one batch. */
#include "node/core/ledger/dependencies.h"
#include "node/core/ledger/listing.h"
#include "node/core/request/private.h"

#include <assert.h>

enum {
    PROBE_WAIT_MS = 50,
    /* A submit waits longer for the best steward in two cases. Two jobs with one idempotency key
     * may both run if they get different stewards. And the fallback, this node, may be a laptop. */
    LONG_PROBE_WAIT_MS = 1500,
    MAX_RANKED_JOBS = 16, /* a larger batch shares a random sample of stewards */
    MAX_WAITING = 4096,
};

struct key_in_flight {
    job_id id;
    uint64_t ticket;
};

static void submission_free(struct submission *submission)
{
    spec_vec_free(&submission->given);
    vec_free(&submission->specs);
    probes_destroy(submission->candidates);
    id_set_free(&submission->repeats);
}

void submissions_free(struct requests *requests)
{
    vec_each (submission, &requests->submissions)
        submission_free(submission);
    vec_free(&requests->submissions);
    map_free_values(&requests->keys_in_flight);
}

static bool belongs_to_ticket(void *value, void *ticket)
{
    bool belongs = ((struct key_in_flight *)value)->ticket == *(uint64_t *)ticket;
    if (belongs)
        free(value);
    return belongs;
}

static void finish(void *context, uint64_t ticket, enum request_outcome outcome)
{
    struct requests *requests = context;
    if (requests->keys_in_flight.count > 0)
        map_remove_if(&requests->keys_in_flight, belongs_to_ticket, &ticket);
    steward_submit_ended(requests->steward, ticket);
    requests->host.done(requests->host.context, ticket, outcome);
}

/* Finds a job that has the spec's idempotency key. Of several, the steward lets one run and cancels
 * the rest, so this prefers one that has been granted, and then one that is unfinished. */
static bool find_repeat(const struct requests *requests, const struct job_spec *spec, job_id *id)
{
    const job_id_vec *twins = ledger_jobs_with_key(requests->ledger, spec);
    int best_merit = -1;
    for (size_t i = 0; twins && i < twins->count; i++) {
        struct listed_job twin = ledger_listed(requests->ledger, twins->items[i]);
        int merit = listed_was_granted(twin) ? 2 : twin.job && !job_is_finished(twin.job);
        if (merit > best_merit) {
            best_merit = merit;
            *id = twins->items[i];
        }
    }
    const struct key_in_flight *in_flight =
        map_get(&requests->keys_in_flight, idempotency_key_of(spec));
    if (!twins && in_flight)
        *id = in_flight->id;
    return twins || in_flight;
}

/* The jobs of one submission have consecutive ids. */
static job_id id_at(const struct submission *submission, size_t index)
{
    return (job_id){submission->first.stream, submission->first.seq + (uint32_t)index};
}

static void add_job(struct requests *requests, struct submission *submission, struct job_spec *spec,
                    job_id *id)
{
    if (spec->idempotency_key && find_repeat(requests, spec, id)) {
        link_reach(requests->link, "submit: idempotency key repeated");
        id_set_add_id(&submission->repeats, *id);
        return;
    }
    *id = log_reserve_subject(requests->log, submission->specs.count == 0);
    if (submission->specs.count == 0)
        submission->first = *id;
    assert(record_id_equal(*id, id_at(submission, submission->specs.count)));
    /* A job of revision 0 has no such field. */
    spec->lease_grows =
        spec->lease_ms == 0 && peer_lease(requests->peer).grows && spec->revision > 0;
    if (spec->lease_ms == 0)
        spec->lease_ms = peer_lease(requests->peer).ms;
    vec_push(&submission->specs, spec);
    if (spec->idempotency_key) {
        submission->deadline_ms = requests_now_ms(requests) + LONG_PROBE_WAIT_MS;
        struct key_in_flight in_flight = {*id, submission->ticket};
        map_put(&requests->keys_in_flight, idempotency_key_of(spec),
                alloc_copy(&in_flight, sizeof(in_flight)));
    }
}

/* Jobs with one idempotency key should meet at one steward. */
static uint64_t steward_hash(const struct submission *submission, size_t index)
{
    const struct job_spec *spec = submission->specs.items[index];
    return spec->idempotency_key ? idempotency_key_of(spec).low
                                 : job_hash_of(id_at(submission, index));
}

static void probe_stewards(struct requests *requests, struct submission *submission)
{
    if (submission->specs.count > MAX_RANKED_JOBS) {
        probes_add_candidates(submission->candidates);
        return;
    }
    for (size_t i = 0; i < submission->specs.count; i++)
        probes_add_candidate(submission->candidates,
                             peer_best_steward(requests->peer, steward_hash(submission, i),
                                               submission->specs.items[i]->revision));
}

static bool is_accepting(const struct requests *requests, size_t count, struct error *error)
{
    if (count > MAX_BATCH_JOBS)
        return error_input(error, "%zu jobs are too many for one submit: the limit is %d", count,
                           MAX_BATCH_JOBS);
    if (peer_is_leaving(requests->peer))
        return error_failed(error, "this agent is leaving the cluster: submit to another");
    if (log_disk_failure(requests->log))
        return error_failed(
            error, "this agent cannot write its store (%s): mend that, or submit to another",
            log_disk_failure(requests->log));
    if (requests->submissions.count >= MAX_WAITING)
        return error_failed(error, "%d submits are in progress, which is the limit: try again",
                            MAX_WAITING);
    return true;
}

static bool check_jobs(const struct requests *requests, const struct job_spec *specs, size_t count,
                       struct error *error)
{
    job_id old;
    for (size_t i = 0; i < count; i++)
        if (!(specs[i].idempotency_key && find_repeat(requests, &specs[i], &old)) &&
            !policy_check_job(requests->policy, &specs[i], error))
            return false;
    return dependencies_check_batch(specs, count, error);
}

bool request_submit(struct requests *requests, spec_vec *specs, job_id *ids, uint64_t ticket,
                    struct error *error)
{
    if (!is_accepting(requests, specs->count, error) ||
        !check_jobs(requests, specs->items, specs->count, error))
        return false;
    int64_t wait_ms = peer_is_outranked(requests->peer) ? LONG_PROBE_WAIT_MS : PROBE_WAIT_MS;
    struct submission submission = {ticket, .given = *specs,
                                    .candidates = probes_create(requests->peer),
                                    .deadline_ms = requests_now_ms(requests) + wait_ms};
    *specs = (spec_vec){0};
    for (size_t i = 0; i < submission.given.count; i++)
        add_job(requests, &submission, &submission.given.items[i], &ids[i]);
    vec_each (spec, &submission.specs) {
        steward_keep_dependencies(requests->steward, *spec, ticket);
        dependencies_resolve(*spec, ids);
    }
    probe_stewards(requests, &submission);
    vec_push(&requests->submissions, submission);
    return true;
}

static void write_jobs(struct requests *requests, struct submission *submission)
{
    /* If the disk has failed meanwhile, the request is refused, and nothing must be left of it. */
    size_t count = log_disk_failure(requests->log) ? 0 : submission->specs.count;
    struct entry entry = {ENTRY_SUBMIT};
    struct buf body = {0};
    for (size_t i = 0; i < count; i++) {
        const struct member *steward =
            probes_choose_steward(submission->candidates, steward_hash(submission, i),
                                  submission->specs.items[i]->revision);
        entry.submit = (struct submit_entry){
            steward ? steward->identity->id : requests->link->self,
            {submission->first.seq, id_at(submission, count - 1).seq},
            *submission->specs.items[i],
            settings_changes_for(ledger_settings(requests->ledger), submission->specs.items[i]),
        };
        buf_truncate(&body, 0);
        entry_encode(&body, &entry);
        log_open_subject(requests->log, ENTRY_SUBMIT, id_at(submission, i), buf_slice(&body));
        spec_free(submission->specs.items[i]);
    }
    buf_free(&body);

    id_set *records = &submission->repeats;
    if (count > 0) {
        struct ranges seqs = ranges_of(entry.submit.batch.first, entry.submit.batch.last);
        id_set_add(records, submission->first.stream, &seqs);
    }
    peer_replicate(requests->peer, records, entry.submit.steward, SECOND_DISK_PATIENCE_MS,
                   (struct completion){finish, requests, submission->ticket});
}

int64_t submissions_step(struct requests *requests)
{
    while (requests->submissions.count > 0) {
        struct submission submission = requests->submissions.items[0];
        if (!probes_are_settled(submission.candidates) &&
            submission.deadline_ms > requests_now_ms(requests))
            return submission.deadline_ms;
        vec_remove(&requests->submissions, 0);
        write_jobs(requests, &submission);
        submission_free(&submission);
    }
    return NEVER;
}
