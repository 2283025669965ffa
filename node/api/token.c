/* The text is a prefix, by which scanners for leaked secrets can find it, and then the MAC and the
 * fields in the base 64 of URLs. */
#include "node/api/token.h"

#include "gossip/wire/codec.h"

#include <sodium.h>
#include <string.h>

#define PREFIX "shoal_"

enum {
    MAX_TOKEN_BYTES = 512, /* decoded */
    ALPHABET = sodium_base64_VARIANT_URLSAFE_NO_PADDING,
};

char *token_seal(const struct token *token, const struct keyring *keys)
{
    struct buf bytes = {0};
    buf_extend(&bytes, crypto_auth_BYTES);
    write_text(&bytes, token->user);
    write_u64(&bytes, token->serial);
    write_u64(&bytes, token->generation);
    write_u64(&bytes, token->expires_us);
    write_bool(&bytes, token->read_only);
    crypto_auth(bytes.data, bytes.data + crypto_auth_BYTES, bytes.size - crypto_auth_BYTES,
                keys->keys[0].token);
    struct buf text = {0};
    buf_append_string(&text, PREFIX);
    size_t size = sodium_base64_encoded_len(bytes.size, ALPHABET);
    sodium_bin2base64((char *)buf_extend(&text, size), size, bytes.data, bytes.size, ALPHABET);
    buf_free(&bytes);
    return buf_take_text(&text);
}

/* libsodium compares in constant time. */
static bool is_sealed(const uint8_t *mac, struct slice fields, const struct keyring *keys)
{
    bool found = false;
    for (size_t i = 0; i < keys->count; i++)
        found |= crypto_auth_verify(mac, fields.data, fields.size, keys->keys[i].token) == 0;
    return found;
}

static bool read_fields(struct slice fields, struct token *token)
{
    struct reader in = {fields};
    char *user = read_text(&in, MAX_TOKEN_USER_BYTES);
    memcpy(token->user, user, strlen(user) + 1);
    free(user);
    token->serial = read_u64(&in);
    token->generation = read_u32(&in);
    token->expires_us = read_u64(&in);
    token->read_only = read_bool(&in);
    return !in.failed;
}

bool token_open(const char *text, const struct keyring *keys, struct token *token,
                struct error *error)
{
    uint8_t bytes[MAX_TOKEN_BYTES];
    size_t size = 0;
    size_t skipped = strlen(PREFIX);
    if (strncmp(text, PREFIX, skipped) != 0 ||
        sodium_base642bin(bytes, sizeof(bytes), text + skipped, strlen(text + skipped), " \t\r\n",
                          &size, NULL, ALPHABET) != 0 ||
        size <= crypto_auth_BYTES)
        return error_input(error, "that is not a token: 'shoal token' prints one");
    struct slice fields = {bytes + crypto_auth_BYTES, size - crypto_auth_BYTES};
    if (is_sealed(bytes, fields, keys) && read_fields(fields, token))
        return true;
    return error_input(error, "the token is damaged, or was made under a key that this agent does "
                              "not have: 'shoal token' prints a new one");
}
