#include "gossip/wire/datagram.h"
#include "gossip/wire/pack.h"
#include "tests/check.h"
#include "tests/unit/sealing.h"

#include <string.h>

static struct buf seal(struct datagram_sealer *sealer, const char *keys, struct slice message)
{
    struct keyring ring = keys_named(keys);
    struct buf datagram = {0};
    datagram_seal(sealer, &ring, message, &datagram);
    return datagram;
}

static enum datagram_verdict open_with(struct datagram_opener *opener, const char *keys,
                                       struct slice datagram)
{
    struct keyring ring = keys_named(keys);
    struct slice message;
    return datagram_open(opener, &ring, datagram, &message);
}

/* Seals a datagram with that session and counter, and opens it. */
static enum datagram_verdict deliver(struct datagram_opener *opener, uint64_t session,
                                     uint64_t counter)
{
    struct datagram_sealer sealer = {.counter = counter - 1};
    put_little(sealer.session, 8, session);
    struct buf datagram = seal(&sealer, "a", slice_of_string("ping"));
    enum datagram_verdict verdict = open_with(opener, "a", buf_slice(&datagram));
    buf_free(&datagram);
    return verdict;
}

TEST(every_size_comes_through_within_the_published_overhead)
{
    struct keyring keys = keys_named("a");
    struct datagram_sealer sealer = {0};
    struct datagram_opener opener = {0};
    for (size_t size = 0; size <= MAX_DATAGRAM_MESSAGE; size++) {
        struct buf sent = noise_of_size(size);
        bool repetitive = size % 2;
        if (repetitive)
            memset(sent.data, 'x', size);
        struct buf datagram = seal(&sealer, "a", buf_slice(&sent));
        assert_true(datagram.size <= size + DATAGRAM_OVERHEAD);
        if (repetitive && size > 200)
            assert_true(datagram.size < size / 2);
        if (size >= 8)
            assert_null(memmem(datagram.data, datagram.size, sent.data, 8));
        struct slice got;
        assert_int_equal(datagram_open(&opener, &keys, buf_slice(&datagram), &got),
                         DATAGRAM_OPENED);
        assert_true(slice_equal(got, buf_slice(&sent)));
        buf_free(&sent);
        buf_free(&datagram);
    }
    datagram_opener_free(&opener);
}

TEST(neighbouring_steps_of_a_rotation_understand_each_other)
{
    static const char *const steps[] = {"a", "ab", "ba", "b"};
    struct datagram_sealer sealer = {0};
    struct datagram_opener opener = {0};
    for (size_t from = 0; from < COUNT_OF(steps); from++) {
        for (size_t to = 0; to < COUNT_OF(steps); to++) {
            struct buf datagram = seal(&sealer, steps[from], slice_of_string("ping"));
            enum datagram_verdict verdict = open_with(&opener, steps[to], buf_slice(&datagram));
            bool has_key = strchr(steps[to], steps[from][0]);
            assert_int_equal(verdict, has_key ? DATAGRAM_OPENED : DATAGRAM_WRONG_KEY);
            assert_true(has_key || MAX(from, to) - MIN(from, to) > 1);
            buf_free(&datagram);
        }
    }
    datagram_opener_free(&opener);
}

TEST(a_changed_cut_or_lengthened_datagram_leaves_no_trace)
{
    struct datagram_opener opener = {0};
    struct buf datagram = seal(&(struct datagram_sealer){0}, "a", slice_of_string("a message"));
    size_t size = datagram.size;
    for (size_t bit = 0; bit < 8 * size; bit++) {
        datagram.data[bit / 8] ^= 1U << (bit % 8);
        assert_int_equal(open_with(&opener, "a", buf_slice(&datagram)),
                         bit < 8 ? DATAGRAM_WRONG_VERSION : DATAGRAM_WRONG_KEY);
        datagram.data[bit / 8] ^= 1U << (bit % 8);
    }
    memset(buf_extend(&datagram, MAX_DATAGRAM), 0, MAX_DATAGRAM);
    for (size_t other = 0; other < datagram.size; other++)
        if (other != size)
            assert_int_not_equal(open_with(&opener, "a", (struct slice){datagram.data, other}),
                                 DATAGRAM_OPENED);
    assert_int_equal(opener.sessions.count, 0);
    assert_int_equal(open_with(&opener, "a", (struct slice){datagram.data, size}), DATAGRAM_OPENED);
    buf_free(&datagram);
    datagram_opener_free(&opener);
}

TEST(reordering_within_the_window_passes_and_no_replay_does)
{
    const uint64_t gap = 100000;
    struct datagram_opener opener = {0};
    for (uint64_t n = REPLAY_WINDOW + 1; n > 1; n--)
        assert_int_equal(deliver(&opener, 1, n * gap), DATAGRAM_OPENED);
    assert_int_equal(deliver(&opener, 1, gap), DATAGRAM_REPLAYED);
    for (uint64_t n = REPLAY_WINDOW + 2; n < 100; n++) {
        assert_int_equal(deliver(&opener, 1, n * gap), DATAGRAM_OPENED);
        for (uint64_t old = 1; old <= n; old++)
            assert_int_equal(deliver(&opener, 1, old * gap), DATAGRAM_REPLAYED);
    }
    assert_int_equal(deliver(&opener, 2, gap), DATAGRAM_OPENED);
    datagram_opener_free(&opener);
}

TEST(sessions_are_bounded_and_one_in_use_is_kept)
{
    struct datagram_opener opener = {0};
    assert_int_equal(deliver(&opener, 0, 1), DATAGRAM_OPENED);
    for (uint64_t session = 1; session < (uint64_t)3 * REPLAY_SESSIONS; session++) {
        assert_int_equal(deliver(&opener, session, 1), DATAGRAM_OPENED);
        if (session % (REPLAY_SESSIONS / 2) == 0)
            assert_int_equal(deliver(&opener, 0, 1), DATAGRAM_REPLAYED);
    }
    assert_true(opener.sessions.count + opener.older_sessions.count <= (size_t)2 * REPLAY_SESSIONS);
    datagram_opener_free(&opener);
}

TEST(a_compressed_message_must_have_its_declared_size)
{
    uint8_t zeroes[1000] = {0};
    struct buf packed = {0};
    struct buf scratch = {0};
    struct slice message;
    pack_message(&packed, (struct slice){zeroes, sizeof(zeroes)});
    assert_true(unpack_message(buf_slice(&packed), sizeof(zeroes), &scratch, &message));
    assert_false(unpack_message(buf_slice(&packed), sizeof(zeroes) - 1, &scratch, &message));
    for (size_t size = 0; size < packed.size; size++)
        assert_false(unpack_message((struct slice){packed.data, size}, 2000, &scratch, &message));
    static const uint32_t lies[] = {0, 999, 1001, UINT32_MAX};
    for (size_t i = 0; i < COUNT_OF(lies); i++) {
        put_little(packed.data + 1, 4, lies[i]);
        assert_false(unpack_message(buf_slice(&packed), 2000, &scratch, &message));
    }
    assert_false(unpack_message(slice_of_string("\x02unknown method"), 2000, &scratch, &message));
    buf_free(&packed);
    buf_free(&scratch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_size_comes_through_within_the_published_overhead),
        cmocka_unit_test(neighbouring_steps_of_a_rotation_understand_each_other),
        cmocka_unit_test(a_changed_cut_or_lengthened_datagram_leaves_no_trace),
        cmocka_unit_test(reordering_within_the_window_passes_and_no_replay_does),
        cmocka_unit_test(sessions_are_bounded_and_one_in_use_is_kept),
        cmocka_unit_test(a_compressed_message_must_have_its_declared_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
