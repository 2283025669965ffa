#include "gossip/wire/datagram.h"

#include "gossip/wire/pack.h"

#include <assert.h>
#include <sodium.h>
#include <string.h>

enum {
    NONCE_SIZE = crypto_aead_xchacha20poly1305_ietf_NPUBBYTES,
    TAG_SIZE = crypto_aead_xchacha20poly1305_ietf_ABYTES,
    COUNTER_SIZE = NONCE_SIZE - DATAGRAM_SESSION_SIZE,
    HEADER_SIZE = 1 + NONCE_SIZE,
};

static_assert(DATAGRAM_OVERHEAD == HEADER_SIZE + PACK_OVERHEAD + TAG_SIZE, "published overhead");

/* The highest counters accepted, in no order. Counters start at 1, so zeroes are free places. */
struct window {
    uint64_t counters[REPLAY_WINDOW];
};

void datagram_seal(struct datagram_sealer *sealer, const struct keyring *keys, struct slice message,
                   struct buf *out)
{
    assert(keys->count > 0 && message.size <= MAX_DATAGRAM_MESSAGE);
    size_t start = out->size;
    buf_extend(out, HEADER_SIZE);
    pack_message(out, message);
    size_t packed_size = out->size - start - HEADER_SIZE;
    buf_extend(out, TAG_SIZE);

    uint8_t *version = out->data + start;
    uint8_t *nonce = version + 1;
    uint8_t *text = version + HEADER_SIZE;
    *version = WIRE_VERSION;
    memcpy(nonce, sealer->session, DATAGRAM_SESSION_SIZE);
    put_little(nonce + DATAGRAM_SESSION_SIZE, COUNTER_SIZE, ++sealer->counter);
    crypto_aead_xchacha20poly1305_ietf_encrypt(text, NULL, text, packed_size, version, 1, NULL,
                                               nonce, keys->keys[0].datagram);
}

static struct window *window_of(struct datagram_opener *opener, const uint8_t *session)
{
    struct key key = {get_little(session, 8), get_little(session + 8, 8)};
    struct window *window = map_get(&opener->sessions, key);
    if (window)
        return window;
    window = map_remove(&opener->older_sessions, key);
    if (!window)
        window = alloc_one(struct window);
    if (opener->sessions.count == REPLAY_SESSIONS) {
        map_free_values(&opener->older_sessions);
        opener->older_sessions = opener->sessions;
        opener->sessions = (struct map){0};
    }
    map_put(&opener->sessions, key, window);
    return window;
}

static bool window_admit(struct window *window, uint64_t counter)
{
    uint64_t *lowest = window->counters;
    for (size_t i = 0; i < REPLAY_WINDOW; i++) {
        if (window->counters[i] == counter)
            return false;
        if (window->counters[i] < *lowest)
            lowest = &window->counters[i];
    }
    if (counter < *lowest)
        return false;
    *lowest = counter;
    return true;
}

static bool decrypt(const struct keyring *keys, struct slice datagram, struct buf *packed)
{
    buf_truncate(packed, 0);
    uint8_t *text = buf_extend(packed, datagram.size - HEADER_SIZE - TAG_SIZE);
    for (size_t i = 0; i < keys->count; i++)
        if (crypto_aead_xchacha20poly1305_ietf_decrypt(
                text, NULL, NULL, datagram.data + HEADER_SIZE, datagram.size - HEADER_SIZE,
                datagram.data, 1, datagram.data + 1, keys->keys[i].datagram) == 0)
            return true;
    return false;
}

enum datagram_verdict datagram_open(struct datagram_opener *opener, const struct keyring *keys,
                                    struct slice datagram, struct slice *message)
{
    if (datagram.size < DATAGRAM_OVERHEAD || datagram.size > MAX_DATAGRAM)
        return DATAGRAM_MALFORMED;
    if (datagram.data[0] != WIRE_VERSION)
        return DATAGRAM_WRONG_VERSION;
    if (!decrypt(keys, datagram, &opener->packed))
        return DATAGRAM_WRONG_KEY;
    const uint8_t *session = datagram.data + 1;
    uint64_t counter = get_little(session + DATAGRAM_SESSION_SIZE, COUNTER_SIZE);
    if (!window_admit(window_of(opener, session), counter))
        return DATAGRAM_REPLAYED;
    bool unpacked = unpack_message(buf_slice(&opener->packed), MAX_DATAGRAM_MESSAGE,
                                   &opener->unpacked, message);
    return unpacked ? DATAGRAM_OPENED : DATAGRAM_MALFORMED;
}

void datagram_opener_free(struct datagram_opener *opener)
{
    map_free_values(&opener->sessions);
    map_free_values(&opener->older_sessions);
    buf_free(&opener->packed);
    buf_free(&opener->unpacked);
}
