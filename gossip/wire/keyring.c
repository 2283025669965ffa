#include "gossip/wire/keyring.h"

#include <sodium.h>

enum subkey {
    SUBKEY_DATAGRAM = 1,
    SUBKEY_STREAM,
    SUBKEY_TOKEN,
};

static const char kdf_context[crypto_kdf_CONTEXTBYTES + 1] = "shoalkey";

bool keyring_add(struct keyring *ring, const uint8_t secret[KEY_SIZE])
{
    struct cluster_key key;
    crypto_kdf_derive_from_key(key.datagram, KEY_SIZE, SUBKEY_DATAGRAM, kdf_context, secret);
    crypto_kdf_derive_from_key(key.stream, KEY_SIZE, SUBKEY_STREAM, kdf_context, secret);
    crypto_kdf_derive_from_key(key.token, KEY_SIZE, SUBKEY_TOKEN, kdf_context, secret);
    if (!keyring_has(ring, &key) && ring->count < MAX_KEYS)
        ring->keys[ring->count++] = key;
    bool added = keyring_has(ring, &key);
    sodium_memzero(&key, sizeof(key));
    return added;
}

bool keyring_has(const struct keyring *ring, const struct cluster_key *key)
{
    for (size_t i = 0; i < ring->count; i++)
        if (sodium_memcmp(&ring->keys[i], key, sizeof(*key)) == 0)
            return true;
    return false;
}

void keyring_wipe(struct keyring *ring)
{
    sodium_memzero(ring, sizeof(*ring));
}
