/* The static functions are those of the specification's section 5, under the same names. */
#include "gossip/wire/noise.h"

#include "gossip/wire/pack.h"

#include <assert.h>
#include <sodium.h>
#include <string.h>

enum {
    NONCE_SIZE = crypto_aead_chacha20poly1305_ietf_NPUBBYTES,
    COUNTER_SIZE = 8,
};

static const char protocol_name[] = "Noise_NNpsk0_25519_ChaChaPoly_SHA256";

static struct slice key_slice(const uint8_t key[KEY_SIZE])
{
    return (struct slice){key, KEY_SIZE};
}

static void encrypt_with_ad(struct noise_cipher *cipher, struct slice ad, struct slice plaintext,
                            struct buf *out)
{
    assert(plaintext.size <= NOISE_MAX_PLAINTEXT);
    uint8_t nonce[NONCE_SIZE] = {0};
    put_little(nonce + NONCE_SIZE - COUNTER_SIZE, COUNTER_SIZE, cipher->nonce++);
    crypto_aead_chacha20poly1305_ietf_encrypt(buf_extend(out, plaintext.size + NOISE_TAG_SIZE),
                                              NULL, plaintext.data, plaintext.size, ad.data,
                                              ad.size, NULL, nonce, cipher->key);
}

static bool decrypt_with_ad(struct noise_cipher *cipher, struct slice ad, struct slice ciphertext,
                            struct buf *out)
{
    if (ciphertext.size < NOISE_TAG_SIZE || ciphertext.size > NOISE_MAX_PLAINTEXT + NOISE_TAG_SIZE)
        return false;
    uint8_t nonce[NONCE_SIZE] = {0};
    put_little(nonce + NONCE_SIZE - COUNTER_SIZE, COUNTER_SIZE, cipher->nonce);
    size_t start = out->size;
    if (crypto_aead_chacha20poly1305_ietf_decrypt(buf_extend(out, ciphertext.size - NOISE_TAG_SIZE),
                                                  NULL, NULL, ciphertext.data, ciphertext.size,
                                                  ad.data, ad.size, nonce, cipher->key) != 0) {
        buf_truncate(out, start);
        return false;
    }
    cipher->nonce++;
    return true;
}

/* An output may be the chaining key itself. */
static void hkdf(const uint8_t chaining_key[KEY_SIZE], struct slice input, uint8_t *const *outputs,
                 size_t count)
{
    uint8_t key[KEY_SIZE];
    crypto_auth_hmacsha256(key, input.data, input.size, chaining_key);
    for (size_t i = 0; i < count; i++) {
        crypto_auth_hmacsha256_state state;
        uint8_t number = (uint8_t)(i + 1);
        crypto_auth_hmacsha256_init(&state, key, KEY_SIZE);
        if (i > 0)
            crypto_auth_hmacsha256_update(&state, outputs[i - 1], KEY_SIZE);
        crypto_auth_hmacsha256_update(&state, &number, 1);
        crypto_auth_hmacsha256_final(&state, outputs[i]);
    }
    sodium_memzero(key, sizeof(key));
}

static void mix_hash(struct noise *noise, struct slice data)
{
    crypto_hash_sha256_state state;
    crypto_hash_sha256_init(&state);
    crypto_hash_sha256_update(&state, noise->hash, KEY_SIZE);
    crypto_hash_sha256_update(&state, data.data, data.size);
    crypto_hash_sha256_final(&state, noise->hash);
}

static void mix_key(struct noise *noise, struct slice input)
{
    hkdf(noise->chaining_key, input, (uint8_t *[]){noise->chaining_key, noise->cipher.key}, 2);
    noise->cipher.nonce = 0;
}

static void mix_key_and_hash(struct noise *noise, struct slice input)
{
    uint8_t hash[KEY_SIZE];
    hkdf(noise->chaining_key, input, (uint8_t *[]){noise->chaining_key, hash, noise->cipher.key},
         3);
    mix_hash(noise, key_slice(hash));
    noise->cipher.nonce = 0;
}

/* The token `e`, as it is in handshakes with a pre-shared key. */
static void mix_ephemeral(struct noise *noise, const uint8_t public_key[KEY_SIZE])
{
    mix_hash(noise, key_slice(public_key));
    mix_key(noise, key_slice(public_key));
}

/* The token `ee`. False for a public key of low order. */
static bool mix_shared_secret(struct noise *noise)
{
    uint8_t shared[KEY_SIZE];
    if (crypto_scalarmult(shared, noise->secret, noise->remote_public) != 0)
        return false;
    mix_key(noise, key_slice(shared));
    sodium_memzero(shared, sizeof(shared));
    return true;
}

void noise_begin(struct noise *noise, bool initiator, struct slice prologue,
                 const uint8_t psk[KEY_SIZE], const uint8_t secret[KEY_SIZE])
{
    *noise = (struct noise){.initiator = initiator};
    memcpy(noise->secret, secret, KEY_SIZE);
    /* The name is longer than a hash, so it is hashed rather than padded. */
    crypto_hash_sha256(noise->hash, (const uint8_t *)protocol_name, sizeof(protocol_name) - 1);
    memcpy(noise->chaining_key, noise->hash, KEY_SIZE);
    mix_hash(noise, prologue);
    mix_key_and_hash(noise, key_slice(psk));
}

bool noise_write(struct noise *noise, struct slice payload, struct buf *message)
{
    uint8_t public_key[KEY_SIZE];
    crypto_scalarmult_base(public_key, noise->secret);
    mix_ephemeral(noise, public_key);
    if (!noise->initiator && !mix_shared_secret(noise))
        return false;
    buf_append(message, public_key, KEY_SIZE);
    size_t start = message->size;
    encrypt_with_ad(&noise->cipher, key_slice(noise->hash), payload, message);
    mix_hash(noise, (struct slice){message->data + start, message->size - start});
    return true;
}

bool noise_read(struct noise *noise, struct slice message, struct buf *payload)
{
    if (message.size < NOISE_HANDSHAKE_SIZE)
        return false;
    memcpy(noise->remote_public, message.data, KEY_SIZE);
    mix_ephemeral(noise, noise->remote_public);
    if (noise->initiator && !mix_shared_secret(noise))
        return false;
    struct slice ciphertext = {message.data + KEY_SIZE, message.size - KEY_SIZE};
    if (!decrypt_with_ad(&noise->cipher, key_slice(noise->hash), ciphertext, payload))
        return false;
    mix_hash(noise, ciphertext);
    return true;
}

void noise_split(struct noise *noise, struct noise_cipher *forward, struct noise_cipher *backward)
{
    hkdf(noise->chaining_key, slice_of_string(""), (uint8_t *[]){forward->key, backward->key}, 2);
    forward->nonce = backward->nonce = 0;
    sodium_memzero(noise, sizeof(*noise));
}

void noise_encrypt(struct noise_cipher *cipher, struct slice plaintext, struct buf *out)
{
    encrypt_with_ad(cipher, (struct slice){0}, plaintext, out);
}

bool noise_decrypt(struct noise_cipher *cipher, struct slice ciphertext, struct buf *out)
{
    return decrypt_with_ad(cipher, (struct slice){0}, ciphertext, out);
}
