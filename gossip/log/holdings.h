/* A set of record ids: some sequence numbers of each of some streams. Zero is the empty set. */
#pragma once

#include "gossip/log/record.h"

struct holding {
    uint64_t stream;
    struct ranges seqs;
};

/* Sorted by stream, with no empty holding. */
typedef VEC(struct holding) holdings;

void holdings_free(holdings *set);
/* NULL if the stream has none. */
const struct ranges *holdings_find(const holdings *set, uint64_t stream);
bool holdings_has(const holdings *set, struct record_id id);
void holdings_add(holdings *set, uint64_t stream, const struct ranges *seqs);
void holdings_add_id(holdings *set, struct record_id id);
void holdings_add_all(holdings *set, const holdings *other);
void holdings_remove(holdings *set, uint64_t stream, const struct ranges *seqs);
void holdings_remove_id(holdings *set, struct record_id id);
void holdings_remove_all(holdings *set, const holdings *other);
uint64_t holdings_size(const holdings *set);
void write_holdings(struct buf *out, const holdings *set);
/* The caller frees it. */
holdings read_holdings(struct reader *in);
