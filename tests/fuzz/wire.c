/* What comes from the network. An input is a script for a puppet or, if it starts with 0, a way of
 * framing and a series of frames. The frames are encrypted here, so that what lies behind the
 * authentication is reached too. */
#include "gossip/wire/datagram.h"
#include "gossip/wire/pack.h"
#include "gossip/wire/tunnel.h"
#include "tests/fuzz/puppet.h"

#include <sodium.h>

enum framing {
    RAW_DATAGRAMS,
    AUTHENTIC_DATAGRAMS, /* a nonce, and the packed message */
    WHOLE_MESSAGES,      /* which must come out as they went in */
    RAW_TO_LISTENER,
    RAW_TO_CALLER,
    AUTHENTIC_STREAM, /* lengths and chunks, before encryption */
    FRAMING_COUNT,
};

enum {
    NONCE_SIZE = crypto_aead_xchacha20poly1305_ietf_NPUBBYTES
};

struct ends {
    struct keyring keys;
    struct datagram_sealer sealer;
    struct datagram_opener opener;
    struct tunnel caller;
    struct tunnel listener;
    struct buf greeting;
    struct buf answer;
    struct buf sealed;
    struct buf received;
    bool closed;
};

static void feed(struct ends *ends, struct tunnel *tunnel, struct slice bytes)
{
    struct buf reply = {0};
    for (enum tunnel_event event = TUNNEL_OPENED; event != TUNNEL_MORE && !ends->closed;) {
        struct slice message;
        event = tunnel_read(tunnel, &ends->keys, &bytes, &reply, &message);
        if (event == TUNNEL_MESSAGE)
            buf_append(&ends->received, message.data, message.size);
        ends->closed = event > TUNNEL_MESSAGE;
    }
    buf_append(&ends->answer, reply.data, reply.size);
    buf_free(&reply);
}

static void open_ends(struct ends *ends, enum framing framing)
{
    static const uint8_t secrets[3][KEY_SIZE] = {{1}, {2}, {3}};
    REQUIRE(sodium_init() >= 0);
    *ends = (struct ends){0};
    keyring_add(&ends->keys, secrets[0]);
    if (framing < WHOLE_MESSAGES)
        return;
    tunnel_call(&ends->caller, &ends->keys, secrets[1], &ends->greeting);
    tunnel_listen(&ends->listener, secrets[2]);
    if (framing == RAW_TO_LISTENER || framing == RAW_TO_CALLER)
        return;
    feed(ends, &ends->listener, buf_slice(&ends->greeting));
    feed(ends, &ends->caller, buf_slice(&ends->answer));
    REQUIRE(ends->caller.state == TUNNEL_SENDING);
}

static void close_ends(struct ends *ends)
{
    datagram_opener_free(&ends->opener);
    tunnel_free(&ends->caller);
    tunnel_free(&ends->listener);
    buf_free(&ends->greeting);
    buf_free(&ends->answer);
    buf_free(&ends->sealed);
    buf_free(&ends->received);
}

static void open_datagram(struct ends *ends, struct slice datagram)
{
    struct slice message;
    if (datagram_open(&ends->opener, &ends->keys, datagram, &message) != DATAGRAM_OPENED)
        return;
    REQUIRE(message.size <= MAX_DATAGRAM_MESSAGE);
    buf_append(&ends->received, message.data, message.size);
    REQUIRE(datagram_open(&ends->opener, &ends->keys, datagram, &message) == DATAGRAM_REPLAYED);
}

static void send_authentic_datagram(struct ends *ends, struct slice frame)
{
    if (frame.size < NONCE_SIZE)
        return;
    uint8_t *datagram =
        buf_extend(&ends->sealed, 1 + frame.size + crypto_aead_xchacha20poly1305_ietf_ABYTES);
    datagram[0] = WIRE_VERSION;
    memcpy(datagram + 1, frame.data, NONCE_SIZE);
    crypto_aead_xchacha20poly1305_ietf_encrypt(
        datagram + 1 + NONCE_SIZE, NULL, frame.data + NONCE_SIZE, frame.size - NONCE_SIZE, datagram,
        1, NULL, frame.data, ends->keys.keys[0].datagram);
    open_datagram(ends, buf_slice(&ends->sealed));
}

static void send_whole(struct ends *ends, struct slice message)
{
    tunnel_seal(&ends->caller, message, &ends->sealed);
    feed(ends, &ends->listener, buf_slice(&ends->sealed));
    REQUIRE(!ends->closed && slice_equal(buf_slice(&ends->received), message));
    if (message.size > MAX_DATAGRAM_MESSAGE)
        return;
    buf_truncate(&ends->sealed, 0);
    buf_truncate(&ends->received, 0);
    datagram_seal(&ends->sealer, &ends->keys, message, &ends->sealed);
    open_datagram(ends, buf_slice(&ends->sealed));
    REQUIRE(slice_equal(buf_slice(&ends->received), message));
}

static void send_to_listener(struct ends *ends, struct slice frame)
{
    feed(ends, &ends->listener, frame);
}

static void send_to_caller(struct ends *ends, struct slice frame)
{
    feed(ends, &ends->caller, frame);
}

static void send_authentic_piece(struct ends *ends, struct slice frame)
{
    frame.size = MIN(frame.size, (size_t)NOISE_MAX_PLAINTEXT);
    noise_encrypt(&ends->caller.cipher, frame, &ends->sealed);
    size_t half = ends->sealed.size / 2;
    feed(ends, &ends->listener, (struct slice){ends->sealed.data, half});
    feed(ends, &ends->listener, (struct slice){ends->sealed.data + half, ends->sealed.size - half});
}

static void run(struct slice input)
{
    static void (*const senders[FRAMING_COUNT])(struct ends *, struct slice) = {
        open_datagram,    send_authentic_datagram, send_whole,
        send_to_listener, send_to_caller,          send_authentic_piece,
    };
    struct reader in = {.rest = input};
    if (read_u64(&in) != 0) {
        puppet_play(input);
        return;
    }
    enum framing framing = read_at_most(&in, FRAMING_COUNT - 1);
    struct ends ends;
    open_ends(&ends, framing);
    while (reader_more(&in)) {
        buf_truncate(&ends.sealed, 0);
        buf_truncate(&ends.received, 0);
        struct slice frame = read_bytes(&in);
        if (!in.failed)
            senders[framing](&ends, frame);
    }
    close_ends(&ends);
}

static void write_frames(struct buf *inputs, enum framing framing, struct slice first,
                         struct slice second)
{
    struct buf input = {0};
    write_u64(&input, 0);
    write_u64(&input, framing);
    write_bytes(&input, first);
    write_bytes(&input, second);
    write_bytes(inputs, buf_slice(&input));
    buf_free(&input);
}

static void seed_frames(struct buf *inputs, size_t repeats)
{
    struct ends ends;
    open_ends(&ends, WHOLE_MESSAGES);
    struct buf text = {0};
    for (size_t i = 0; i < repeats; i++)
        buf_printf(&text, "message %zu ", i);
    struct slice message = buf_slice(&text);
    write_frames(inputs, WHOLE_MESSAGES, message, message);
    write_frames(inputs, RAW_TO_CALLER, buf_slice(&ends.answer), message);
    tunnel_seal(&ends.caller, message, &ends.sealed);
    write_frames(inputs, RAW_TO_LISTENER, buf_slice(&ends.greeting), buf_slice(&ends.sealed));
    buf_truncate(&ends.sealed, 0);
    datagram_seal(&ends.sealer, &ends.keys, message, &ends.sealed);
    write_frames(inputs, RAW_DATAGRAMS, buf_slice(&ends.sealed), message);

    struct buf frame = {0};
    memset(buf_extend(&frame, NONCE_SIZE), 1, NONCE_SIZE);
    pack_message(&frame, message);
    write_frames(inputs, AUTHENTIC_DATAGRAMS, buf_slice(&frame), buf_slice(&frame));
    uint8_t length[4];
    put_little(length, sizeof(length), frame.size - NONCE_SIZE);
    write_frames(inputs, AUTHENTIC_STREAM, (struct slice){length, sizeof(length)},
                 (struct slice){frame.data + NONCE_SIZE, frame.size - NONCE_SIZE});
    buf_free(&frame);
    buf_free(&text);
    close_ends(&ends);
}

static void seed(struct buf *inputs)
{
    seed_frames(inputs, 1);
    seed_frames(inputs, 40); /* enough to be compressed */
    stories_of_messages(inputs);
}

const struct fuzz_target fuzz_wire = {"wire", run, seed, true};
