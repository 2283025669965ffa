#include "gossip/swim/claim.h"

struct status swim_status_of(const struct member *member)
{
    return (struct status){
        .run = member->identity->run,
        .incarnation = member->incarnation,
        .state = member->state,
        .profile_version = member->profile_version,
        .load_version = member->load_version,
        .load_centi = member->load_centi,
    };
}

void swim_status_write(struct buf *out, const struct status *status)
{
    write_u64(out, status->run);
    write_u64(out, status->incarnation);
    write_u64(out, status->state);
    write_u64(out, status->profile_version);
    write_u64(out, status->load_version);
    write_u64(out, status->load_centi);
}

struct status swim_status_read(struct reader *in)
{
    struct status status;
    status.run = read_u32(in);
    status.incarnation = read_u32(in);
    status.state = (uint8_t)read_at_most(in, MEMBER_LEFT);
    status.profile_version = (uint16_t)read_at_most(in, MAX_PROFILE_VERSION);
    status.load_version = (uint16_t)read_at_most(in, MAX_LOAD_VERSION);
    status.load_centi = (uint16_t)read_at_most(in, UINT16_MAX);
    return status;
}

struct claim swim_claim_of(const struct member *member)
{
    const struct identity *identity = member->identity;
    return (struct claim){
        .id = identity->id,
        .status = swim_status_of(member),
        .address = identity->address,
        .transient = identity->transient,
        .name = slice_of_string(identity->name),
    };
}

static uint64_t hash_bytes(uint64_t hash, const uint8_t *bytes, size_t size)
{
    uint64_t word = 0;
    for (size_t i = 0; i < size; i++) {
        word = word << 8 | bytes[i];
        if (i % 8 == 7)
            hash = hash_mix(hash ^ word);
    }
    return hash_pair(hash + size, word);
}

uint64_t swim_claim_fingerprint(const struct claim *claim)
{
    uint64_t hash = hash_pair(claim->address.port, claim->transient);
    hash = hash_bytes(hash, claim->address.ip, claim->address.ip_size);
    return hash_bytes(hash, claim->name.data, claim->name.size);
}

void swim_claim_write(struct buf *out, struct buf *scratch, const struct claim *claim)
{
    buf_truncate(scratch, 0);
    write_u64(scratch, claim->id);
    swim_status_write(scratch, &claim->status);
    if (!claim->brief) {
        write_address(scratch, &claim->address);
        write_bool(scratch, claim->transient);
        write_bytes(scratch, claim->name);
        write_count(scratch, claim->accusers.count);
        for (size_t i = 0; i < claim->accusers.count; i++)
            write_u64(scratch, claim->accusers.ids[i]);
    }
    write_bytes(out, buf_slice(scratch));
}

bool swim_claim_read(struct reader *in, struct claim *claim)
{
    struct reader fields = {.rest = read_bytes(in)};
    *claim = (struct claim){.id = read_u64(&fields)};
    claim->status = swim_status_read(&fields);
    claim->brief = !reader_more(&fields);
    if (!claim->brief) {
        claim->address = read_address(&fields);
        claim->transient = read_bool(&fields);
        claim->name = read_bytes(&fields);
        size_t count = read_count(&fields);
        claim->accusers.count = MIN(count, MAX_ACCUSERS);
        for (size_t i = 0; i < claim->accusers.count; i++)
            claim->accusers.ids[i] = read_u64(&fields);
    }
    return !fields.failed && claim->id != 0 && (claim->brief || member_name_is_valid(claim->name));
}

bool swim_accusers_have(const struct accusers *accusers, node_id id)
{
    for (size_t i = 0; i < accusers->count; i++)
        if (accusers->ids[i] == id)
            return true;
    return false;
}
