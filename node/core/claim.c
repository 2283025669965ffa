#include "node/core/claim.h"

void write_claim(struct buf *out, const struct claim *claim)
{
    write_record_id(out, claim->job);
    write_u64(out, claim->nonce);
    write_u64(out, claim->tasks);
    write_u64(out, claim->steward_run);
    write_bytes(out, (struct slice){0}); /* room for later fields, before the records */
}

struct claim read_claim(struct reader *in)
{
    struct claim claim;
    claim.job = read_record_id(in);
    claim.nonce = read_u64(in);
    claim.tasks = read_u32(in);
    claim.steward_run = read_u32(in);
    read_bytes(in);
    return claim;
}

void write_answer(struct buf *out, const struct answer *answer)
{
    write_u64(out, answer->nonce);
    write_u64(out, answer->kind);
    write_u64(out, answer->wait_ms);
    write_u64(out, answer->age_ms);
    write_bytes(out, (struct slice){0}); /* likewise */
}

struct answer read_answer(struct reader *in)
{
    struct answer answer;
    answer.nonce = read_u64(in);
    answer.kind = read_u32(in);
    answer.wait_ms = read_u32(in);
    answer.age_ms = read_u32(in);
    read_bytes(in);
    return answer;
}
