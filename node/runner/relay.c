#include "node/runner/relay.h"

void write_relay(struct buf *out, const struct relay *relay)
{
    write_u64(out, relay->type);
    write_attempt_id(out, &relay->attempt);
    write_u64(out, relay->reader);
    for (size_t i = 0; i < OUTPUT_STREAM_COUNT; i++)
        write_u64(out, relay->offsets[i]);
    write_u64(out, relay->offset);
    write_bytes(out, relay->data);
    write_bool(out, relay->ends);
    write_u64(out, relay->consumed);
    write_u64(out, relay->capacity);
    write_u64(out, relay->source);
}

bool relay_parse(struct slice bytes, struct relay *relay)
{
    struct reader in = {bytes};
    relay->type = (enum relay_type)read_at_most(&in, RELAY_TYPE_END - 1);
    relay->attempt = read_attempt_id(&in);
    relay->reader = read_u64(&in);
    for (size_t i = 0; i < OUTPUT_STREAM_COUNT; i++)
        relay->offsets[i] = read_u64(&in);
    relay->offset = read_at_most(&in, INT64_MAX / 2);
    relay->data = read_bytes(&in);
    relay->ends = read_bool(&in);
    relay->consumed = read_at_most(&in, relay->offset);
    relay->capacity = read_at_most(&in, INT32_MAX);
    relay->source = read_u64(&in);
    return !in.failed && relay->type >= RELAY_READ && relay->data.size <= MAX_INPUT_CHUNK_BYTES;
}
