/* Noise_NNpsk0_25519_ChaChaPoly_SHA256, of the Noise Protocol Framework (noiseprotocol.org):
 *
 *   -> psk, e
 *   <- e, ee
 *
 * The first message can be replayed, so a responder trusts its peer only after the first transport
 * message. */
#pragma once

#include "gossip/base/buf.h"
#include "gossip/wire/keyring.h"

enum {
    NOISE_TAG_SIZE = 16,
    NOISE_HANDSHAKE_SIZE = KEY_SIZE + NOISE_TAG_SIZE, /* of each message, without its payload */
    NOISE_MAX_PLAINTEXT = 65535 - NOISE_TAG_SIZE,
};

struct noise_cipher {
    uint8_t key[KEY_SIZE];
    uint64_t nonce;
};

struct noise {
    bool initiator;
    struct noise_cipher cipher;
    uint8_t chaining_key[KEY_SIZE];
    uint8_t hash[KEY_SIZE];
    uint8_t secret[KEY_SIZE];
    uint8_t remote_public[KEY_SIZE];
};

/* `secret` is fresh random bytes: the ephemeral key. */
void noise_begin(struct noise *noise, bool initiator, struct slice prologue,
                 const uint8_t psk[KEY_SIZE], const uint8_t secret[KEY_SIZE]);
/* The initiator writes and then reads, and the responder reads and then writes. Each appends to its
 * buffer. After false, the handshake is over. */
bool noise_write(struct noise *noise, struct slice payload, struct buf *message);
bool noise_read(struct noise *noise, struct slice message, struct buf *payload);
/* Gives the ciphers for what the initiator sends and for what it receives, and wipes `noise`. */
void noise_split(struct noise *noise, struct noise_cipher *forward, struct noise_cipher *backward);

/* Transport messages. Each appends to `out`, which does not hold the input. */
void noise_encrypt(struct noise_cipher *cipher, struct slice plaintext, struct buf *out);
bool noise_decrypt(struct noise_cipher *cipher, struct slice ciphertext, struct buf *out);
