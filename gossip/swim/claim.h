/* A claim is what one node tells another about a member. */
#pragma once

#include "gossip/swim/member.h"

enum {
    MAX_ACCUSERS = 3, /* the first, and two who confirm */
    MAX_PROFILE_VERSION = (1 << 12) - 1,
    MAX_LOAD_VERSION = (1 << 14) - 1,
};

/* The part that changes. Versions are comparable only within one incarnation. */
struct status {
    uint32_t run;
    uint32_t incarnation;
    uint8_t state;
    uint16_t profile_version;
    uint16_t load_version;
    uint16_t load_centi;
};

struct accusers {
    node_id ids[MAX_ACCUSERS];
    size_t count;
};

struct claim {
    node_id id;
    struct status status;
    bool brief; /* it lacks the rest, and serves only to tell the load */
    struct address address;
    bool transient;
    struct slice name; /* borrowed */
    struct accusers accusers;
};

struct status swim_status_of(const struct member *member);
void swim_status_write(struct buf *out, const struct status *status);
struct status swim_status_read(struct reader *in);

struct claim swim_claim_of(const struct member *member);
/* A hash of the address, the name and the transient flag. */
uint64_t swim_claim_fingerprint(const struct claim *claim);
/* Appends the claim as one value. */
void swim_claim_write(struct buf *out, struct buf *scratch, const struct claim *claim);
/* False for a malformed one, which is passed over unless `in` has failed. */
bool swim_claim_read(struct reader *in, struct claim *claim);

bool swim_accusers_have(const struct accusers *accusers, node_id id);
