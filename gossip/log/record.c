#include "gossip/log/record.h"

#include <assert.h>

void write_record_id(struct buf *out, struct record_id id)
{
    write_u64(out, id.stream);
    write_u64(out, id.seq);
}

struct record_id read_record_id(struct reader *in)
{
    struct record_id id;
    id.stream = read_at_most(in, MAX_STREAM_ID);
    id.seq = read_u32(in);
    return id;
}

void record_pool_free(struct record_pool *pool)
{
    assert(pool->records.count == 0);
    map_free(&pool->records);
    slots_free(&pool->streams);
}

void record_encode(struct buf *out, const struct record *draft)
{
    write_record_id(out, draft->id);
    write_record_id(out, draft->subject);
    write_u64(out, draft->author);
    write_u64(out, draft->time_us);
    write_u64(out, draft->kind);
    write_bytes(out, draft->body);
}

bool record_parse(struct slice bytes, struct record *record)
{
    struct reader in = {.rest = bytes};
    record->id = read_record_id(&in);
    record->subject = read_record_id(&in);
    record->author = read_u64(&in);
    record->time_us = read_at_most(&in, INT64_MAX);
    record->kind = read_u32(&in);
    record->body = read_bytes(&in);
    record->bytes = bytes;
    return !in.failed && bytes.size <= MAX_RECORD_BYTES && record->id.stream && record->id.seq &&
           record->author;
}

const struct record *record_intern(struct record_pool *pool, struct slice bytes)
{
    struct reader in = {.rest = bytes};
    const struct record *known = record_find(pool, read_record_id(&in));
    if (known && slice_equal(known->bytes, bytes))
        return record_retain(known);
    if (known || bytes.size == 0 || bytes.size > MAX_RECORD_BYTES)
        return NULL;

    struct record *record = alloc_zeroed(1, sizeof(*record) + bytes.size);
    uint8_t *copy = memcpy(record + 1, bytes.data, bytes.size);
    if (!record_parse((struct slice){copy, bytes.size}, record)) {
        free(record);
        return NULL;
    }
    record->stream_slot = slots_intern(&pool->streams, record->id.stream);
    record->references = 1;
    record->decoded = pool->decoder.decode(pool->decoder.context, record);
    map_put(&pool->records, record_id_key(record->id), record);
    return record;
}

const struct record *record_find(const struct record_pool *pool, struct record_id id)
{
    return map_get(&pool->records, record_id_key(id));
}

const struct record *record_retain(const struct record *record)
{
    ((struct record *)record)->references++;
    return record;
}

void record_release(struct record_pool *pool, const struct record *record)
{
    struct record *owned = (struct record *)record;
    if (!owned || --owned->references > 0)
        return;
    map_remove(&pool->records, record_id_key(owned->id));
    if (owned->decoded)
        pool->decoder.release(pool->decoder.context, owned->decoded);
    free(owned);
}
