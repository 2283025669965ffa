/* The cluster's keys. A node seals with the first and opens with any, so they can be rotated one
 * machine at a time. A cluster key is never used as it is: each purpose has its own subkey. */
#pragma once

#include "gossip/base/alloc.h"

enum {
    KEY_SIZE = 32,
    MAX_KEYS = 8,
};

struct cluster_key {
    uint8_t datagram[KEY_SIZE];
    uint8_t stream[KEY_SIZE];
    uint8_t token[KEY_SIZE];
};

/* Zero is the empty ring. */
struct keyring {
    struct cluster_key keys[MAX_KEYS];
    size_t count;
};

/* False if the ring is full. A key that it has already changes nothing. */
bool keyring_add(struct keyring *ring, const uint8_t secret[KEY_SIZE]);
bool keyring_has(const struct keyring *ring, const struct cluster_key *key);
void keyring_wipe(struct keyring *ring);
