#include "node/api/token.h"
#include "tests/check.h"

#include <sodium.h>
#include <string.h>

static struct keyring ring_of(const char *letters)
{
    struct keyring ring = {0};
    for (; *letters; letters++) {
        uint8_t secret[KEY_SIZE] = {(uint8_t)*letters};
        assert_true(keyring_add(&ring, secret));
    }
    return ring;
}

static bool opens(const char *text, const char *letters)
{
    struct keyring ring = ring_of(letters);
    return token_open(text, &ring, &(struct token){0}, NULL);
}

TEST(the_largest_token_comes_back_as_it_was_sealed)
{
    struct keyring ring = ring_of("a");
    struct token token = {"", UINT64_MAX, UINT32_MAX, UINT64_MAX - 1, true};
    memset(token.user, 'u', MAX_TOKEN_USER_BYTES);
    char *text = token_seal(&token, &ring);
    struct token opened;
    assert_true(token_open(text, &ring, &opened, NULL));
    assert_string_equal(opened.user, token.user);
    assert_int_equal(opened.serial, token.serial);
    assert_int_equal(opened.generation, token.generation);
    assert_int_equal(opened.expires_us, token.expires_us);
    assert_true(opened.read_only);
    free(text);
}

TEST(it_is_sealed_by_the_first_key_and_opened_by_any)
{
    struct keyring ring = ring_of("ab");
    char *text = token_seal(&(struct token){"ann"}, &ring);
    assert_true(opens(text, "a"));
    assert_true(opens(text, "cba"));
    assert_false(opens(text, "bc"));
    assert_false(opens(text, ""));
    assert_memory_not_equal(ring.keys[0].token, ring.keys[0].stream, KEY_SIZE);
    assert_memory_not_equal(ring.keys[0].token, ring.keys[0].datagram, KEY_SIZE);
    free(text);
}

TEST(no_changed_or_shortened_token_opens)
{
    struct keyring ring = ring_of("a");
    char *text = token_seal(&(struct token){"ann", 7, 1, 99, true}, &ring);
    for (char *at = text; *at; at++) {
        char original = *at;
        for (int other = 0; other < 0x80; other++) {
            *at = (char)other;
            assert_int_equal(token_open(text, &ring, &(struct token){0}, NULL), other == original);
        }
        *at = original;
    }
    free(text);

    char oversized[4096] = "shoal_";
    memset(oversized + strlen(oversized), 'A', 4000);
    assert_false(opens(oversized, "a"));
}

int main(void)
{
    if (sodium_init() < 0)
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_largest_token_comes_back_as_it_was_sealed),
        cmocka_unit_test(it_is_sealed_by_the_first_key_and_opened_by_any),
        cmocka_unit_test(no_changed_or_shortened_token_opens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
