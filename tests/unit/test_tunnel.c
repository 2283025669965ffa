#include "gossip/wire/pack.h"
#include "gossip/wire/tunnel.h"
#include "tests/check.h"
#include "tests/unit/sealing.h"

#include <string.h>

struct end {
    struct keyring keys;
    struct tunnel tunnel;
    struct buf sent;
    struct buf received; /* messages, through write_bytes() */
};

static struct end caller_with(const char *keys)
{
    struct end end = {.keys = keys_named(keys)};
    tunnel_call(&end.tunnel, &end.keys, (uint8_t[KEY_SIZE]){0, 1}, &end.sent);
    return end;
}

static struct end listener_with(const char *keys, uint8_t secret)
{
    struct end end = {.keys = keys_named(keys)};
    tunnel_listen(&end.tunnel, (uint8_t[KEY_SIZE]){0, 0, secret});
    return end;
}

static void end_free(struct end *end)
{
    tunnel_free(&end->tunnel);
    buf_free(&end->sent);
    buf_free(&end->received);
}

/* Feeds the bytes `step` at a time. Returns TUNNEL_MORE, or the failure. */
static enum tunnel_event feed(struct end *end, struct slice bytes, size_t step)
{
    for (size_t at = 0; at < bytes.size; at += step) {
        struct slice input = {bytes.data + at, MIN(step, bytes.size - at)};
        for (enum tunnel_event event = TUNNEL_OPENED; event != TUNNEL_MORE;) {
            struct slice message;
            event = tunnel_read(&end->tunnel, &end->keys, &input, &end->sent, &message);
            if (event == TUNNEL_MESSAGE)
                write_bytes(&end->received, message);
            else if (event >= TUNNEL_WRONG_KEY)
                return event;
        }
    }
    return TUNNEL_MORE;
}

/* Leaves in `sent` all that a caller sends, greeting first, to the listener with secret 1. */
static struct end connected_caller(void)
{
    struct end caller = caller_with("a");
    struct end listener = listener_with("a", 1);
    assert_int_equal(feed(&listener, buf_slice(&caller.sent), 1), TUNNEL_MORE);
    assert_int_equal(feed(&caller, buf_slice(&listener.sent), 1), TUNNEL_MORE);
    assert_int_equal(caller.tunnel.state, TUNNEL_SENDING);
    assert_int_equal(listener.tunnel.state, TUNNEL_ANSWERED);
    end_free(&listener);
    return caller;
}

static void assert_passes(const size_t *sizes, size_t count, size_t step)
{
    struct end caller = connected_caller();
    struct buf expected = {0};
    for (size_t i = 0; i < count; i++) {
        struct buf message = noise_of_size(sizes[i]);
        if (i % 3 == 2)
            memset(message.data, 'x', message.size);
        size_t before = caller.sent.size;
        tunnel_seal(&caller.tunnel, buf_slice(&message), &caller.sent);
        assert_true(caller.sent.size - before <=
                    sizes[i] + TUNNEL_MESSAGE_OVERHEAD +
                        sizes[i] / NOISE_MAX_PLAINTEXT * NOISE_TAG_SIZE);
        write_bytes(&expected, buf_slice(&message));
        buf_free(&message);
    }
    struct end listener = listener_with("ba", 1);
    assert_int_equal(feed(&listener, buf_slice(&caller.sent), step), TUNNEL_MORE);
    assert_true(slice_equal(buf_slice(&listener.received), buf_slice(&expected)));
    buf_free(&expected);
    end_free(&caller);
    end_free(&listener);
}

TEST(messages_come_whole_however_the_bytes_are_cut)
{
    static const size_t sizes[] = {
        0, 1, 5000, NOISE_MAX_PLAINTEXT - 1, NOISE_MAX_PLAINTEXT, 200000, 200000, 0, 7};
    static const size_t steps[] = {1, 19, 4096, 65535, MAX_MESSAGE};
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        assert_passes(sizes, COUNT_OF(sizes), steps[i]);
    assert_passes((size_t[]){MAX_MESSAGE, 1, MAX_MESSAGE}, 3, 65536);
}

TEST(both_ends_learn_of_a_wrong_key_or_version)
{
    for (int newer = 0; newer <= 1; newer++) {
        uint8_t version = (uint8_t)(WIRE_VERSION + newer);
        struct end caller = caller_with("ab");
        struct end listener = listener_with("bc", 1);
        buf_drop_front(&caller.sent, 1);
        enum tunnel_event cause = newer ? TUNNEL_WRONG_VERSION : TUNNEL_WRONG_KEY;
        enum tunnel_event event = feed(&listener, (struct slice){&version, 1}, 1);
        if (event == TUNNEL_MORE)
            event = feed(&listener, buf_slice(&caller.sent), 100);
        assert_int_equal(event, cause);
        assert_int_equal(feed(&caller, buf_slice(&listener.sent), 100), cause);
        end_free(&caller);
        end_free(&listener);
    }
}

TEST(a_caller_refuses_an_answer_that_is_not_authentic)
{
    for (size_t at = 0; at < TUNNEL_HANDSHAKE_SIZE; at++) {
        struct end caller = caller_with("a");
        struct end listener = listener_with("a", 1);
        feed(&listener, buf_slice(&caller.sent), 100);
        listener.sent.data[at] ^= 0x10;
        assert_int_equal(feed(&caller, buf_slice(&listener.sent), 100), TUNNEL_BROKEN);
        end_free(&caller);
        end_free(&listener);
    }
}

static void assert_nothing_comes(struct slice bytes, uint8_t secret, bool fails)
{
    struct end listener = listener_with("a", secret);
    assert_int_equal(feed(&listener, bytes, 1000) != TUNNEL_MORE, fails);
    assert_int_equal(listener.received.size, 0);
    assert_true(listener.tunnel.packed.capacity < 1000);
    end_free(&listener);
}

TEST(a_replayed_changed_or_cut_connection_delivers_nothing)
{
    struct end caller = connected_caller();
    tunnel_seal(&caller.tunnel, slice_of_string("cancel"), &caller.sent);
    assert_nothing_comes(buf_slice(&caller.sent), 2, true);
    for (size_t at = 0; at < caller.sent.size; at++) {
        assert_nothing_comes((struct slice){caller.sent.data, at}, 1, false);
        caller.sent.data[at] ^= 0x10;
        assert_nothing_comes(buf_slice(&caller.sent), 1, true);
        caller.sent.data[at] ^= 0x10;
    }
    end_free(&caller);
}

TEST(a_length_is_capped_and_reserves_no_memory)
{
    static const uint32_t lengths[] = {MAX_MESSAGE, 0, MAX_MESSAGE + 2, UINT32_MAX};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        struct end caller = connected_caller();
        uint8_t length[4];
        put_little(length, sizeof(length), lengths[i]);
        noise_encrypt(&caller.tunnel.cipher, (struct slice){length, sizeof(length)}, &caller.sent);
        assert_nothing_comes(buf_slice(&caller.sent), 1, i > 0);
        end_free(&caller);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_come_whole_however_the_bytes_are_cut),
        cmocka_unit_test(both_ends_learn_of_a_wrong_key_or_version),
        cmocka_unit_test(a_caller_refuses_an_answer_that_is_not_authentic),
        cmocka_unit_test(a_replayed_changed_or_cut_connection_delivers_nothing),
        cmocka_unit_test(a_length_is_capped_and_reserves_no_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
