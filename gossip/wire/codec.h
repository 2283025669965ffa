/* Every message, record and stored blob is a sequence of msgpack values. A nested structure is a
 * `bin` that holds another sequence, so a later version can append fields at any level, and readers
 * ignore what follows the fields that they know.
 *
 * msgpack-c allocates from a declared count, so it is never shown an array or a map: their counts
 * are read here, and checked against the bytes that are left. */
#pragma once

#include "gossip/base/buf.h"
#include "gossip/base/ranges.h"

void write_u64(struct buf *out, uint64_t value);
void write_i64(struct buf *out, int64_t value);
void write_bool(struct buf *out, bool value);
void write_real(struct buf *out, double value);
void write_bytes(struct buf *out, struct slice bytes);
/* NULL is written as "". */
void write_text(struct buf *out, const char *text);
/* The header of an array. That many values must follow. */
void write_count(struct buf *out, size_t count);
void write_ranges(struct buf *out, const struct ranges *set);

/* After a missing or wrong value, `failed` stays set and every read gives zero. Read all the
 * fields, then check it once before acting on any. */
struct reader {
    struct slice rest;
    bool failed;
};

static inline bool reader_more(const struct reader *in)
{
    return !in->failed && in->rest.size > 0;
}

uint64_t read_u64(struct reader *in);
uint32_t read_u32(struct reader *in);
/* Fails above `most`. */
uint64_t read_at_most(struct reader *in, uint64_t most);
int64_t read_i64(struct reader *in);
int32_t read_i32(struct reader *in);
bool read_bool(struct reader *in);
double read_real(struct reader *in);
/* Borrowed from the input. */
struct slice read_bytes(struct reader *in);
/* The caller frees it. Fails on a NUL, or beyond `max_size` bytes. */
NEVER_NULL char *read_text(struct reader *in, size_t max_size);
size_t read_count(struct reader *in);
/* The caller frees it. */
struct ranges read_ranges(struct reader *in);
/* Passes over one value of any type but a map. */
void read_skip(struct reader *in);
