/* Identities and profiles, interned by content and counted by reference. A node gets at one only
 * by showing its whole content, so sharing a pool tells a simulated node nothing. */
#pragma once

#include "gossip/swim/claim.h"

/* These two return a new reference. */
const struct identity *swim_pool_intern_identity(struct member_pool *pool,
                                                 const struct claim *claim);
const struct profile *swim_pool_intern_profile(struct member_pool *pool, struct slice bytes);

/* These take NULL. */
void swim_identity_retain(const struct identity *identity);
void swim_identity_release(struct member_pool *pool, const struct identity *identity);
void swim_profile_retain(const struct profile *profile);
void swim_profile_release(struct member_pool *pool, const struct profile *profile);

struct placed_id {
    node_id id;
    uint32_t slot;
};

/* The ids that have slots, in rising order from `first` on. They hold until another is interned. */
const struct placed_id *swim_pool_ids_from(struct member_pool *pool, node_id first, size_t *count);

/* The same as swim_claim_fingerprint() of a claim about it. */
uint64_t swim_identity_fingerprint(const struct identity *identity);
