/* Later fields go inside a `bin` of their own, since records follow. */
#include "node/core/claim.h"

enum {
    MAX_CAP_NAME_BYTES = 1024
};

/* Frees the fields. */
static void write_later_fields(struct buf *out, struct buf *fields)
{
    write_bytes(out, buf_slice(fields));
    buf_free(fields);
}

void write_claim(struct buf *out, const struct claim *claim)
{
    write_record_id(out, claim->job);
    write_u64(out, claim->nonce);
    write_u64(out, claim->tasks);
    write_u64(out, claim->steward_run);
    struct buf later = {0};
    write_u64(&later, claim->ceiling);
    write_bool(&later, claim->takes_repeats);
    write_bool(&later, claim->is_ahead);
    write_bool(&later, claim->takes_last_chance);
    write_later_fields(out, &later);
}

struct claim read_claim(struct reader *in)
{
    struct claim claim;
    claim.job = read_record_id(in);
    claim.nonce = read_u64(in);
    claim.tasks = read_u32(in);
    claim.steward_run = read_u32(in);
    struct reader later = {read_bytes(in)};
    claim.ceiling = read_u32(&later);
    claim.takes_repeats = read_bool(&later);
    claim.is_ahead = read_bool(&later);
    claim.takes_last_chance = read_bool(&later);
    return claim;
}

void write_answer(struct buf *out, const struct answer *answer)
{
    write_u64(out, answer->nonce);
    write_u64(out, answer->kind);
    write_u64(out, answer->wait_ms);
    write_u64(out, answer->age_ms);
    struct buf later = {0};
    write_u64(&later, answer->running);
    write_later_fields(out, &later);
}

struct answer read_answer(struct reader *in)
{
    struct answer answer;
    answer.nonce = read_u64(in);
    answer.kind = read_u32(in);
    answer.wait_ms = read_u32(in);
    answer.age_ms = read_u32(in);
    struct reader later = {read_bytes(in)};
    answer.running = read_u32(&later);
    return answer;
}

void write_petition(struct buf *out, const struct petition *petition)
{
    write_record_id(out, petition->job);
    write_u64(out, petition->nonce);
    write_text(out, petition->cap);
    write_attempts(out, &petition->attempts);
    write_later_fields(out, &(struct buf){0});
}

struct petition read_petition(struct reader *in)
{
    struct petition petition;
    petition.job = read_record_id(in);
    petition.nonce = read_u64(in);
    petition.cap = read_text(in, MAX_CAP_NAME_BYTES);
    petition.attempts = read_attempts(in, MAX_GRANT_TASKS);
    read_bytes(in);
    return petition;
}

void petition_free(struct petition *petition)
{
    free(petition->cap);
    ranges_free(&petition->attempts.tasks);
}
