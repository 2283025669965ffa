/* The published test vector for Noise_NNpsk0_25519_ChaChaPoly_SHA256, from the set that Noise
 * implementations share (its prologue is "John Galt"). */
#include "gossip/wire/noise.h"
#include "tests/check.h"

#include <sodium.h>
#include <string.h>

static const char psk[] = "This is my Austrian perspective!";
static const char *const secrets[] = {
    "893e28b9dc6ca8d611ab664754b8ceb7bac5117349a4439a6b0569da977c464a",
    "bbdb4cdbd309f1a1f2e1456967fe288cadd6f712d65dc7b7793d5e63da6b375b",
};
static const char handshake_hash[] =
    "f4d03dc34495c95729ea6de9e1b59004b59733102488b3e24bc441e0be208eaf";

/* The initiator and the responder take turns. */
static const struct {
    const char *payload;
    const char *ciphertext;
} messages[] = {
    {"Ludwig von Mises", "ca35def5ae56cec33dc2036731ab14896bc4c75dbb07a61f879f8e3afa4c7944"
                         "79b962b8aff8485742ac32f905ba45369e2465fb59e138a93d67a0d1266b6a54"},
    {"Murray Rothbard", "95ebc60d2b1fa672c1f46a8aa265ef51bfe38e7ccb39ec5be34069f144808843"
                        "d6062704d5a9c422a8e834423f8c1feada7e8d0d910a1a2cd030fb584221e3"},
    {"F. A. Hayek", "e632c3763d7669067383433197a3baddf146e9e70ad4b4e9e59e0f"},
    {"Carl Menger", "64c6bee32ea91c8474bb4c21d7a700109ad45af77b29764ba5eb1e"},
    {"Jean-Baptiste Say", "e2fa0bed0603b62d3ccac2ecabbf3fe33f3e86514909b323361626266cb2471cc8"},
    {"Eugen B\xf6hm von Bawerk",
     "0c01dc9cec1fe4ddd692e8dd32188aa351088dc91183639a53b57aa4692b5ebdef8b8ca111"},
};

static void assert_hex(struct slice bytes, const char *expected)
{
    char hex[256];
    assert_string_equal(sodium_bin2hex(hex, sizeof(hex), bytes.data, bytes.size), expected);
}

static void begin(struct noise ends[2])
{
    assert_true(sodium_init() >= 0);
    for (size_t i = 0; i < 2; i++) {
        uint8_t secret[KEY_SIZE];
        sodium_hex2bin(secret, KEY_SIZE, secrets[i], strlen(secrets[i]), NULL, NULL, NULL);
        noise_begin(&ends[i], i == 0, slice_of_string("John Galt"), (const uint8_t *)psk, secret);
    }
}

TEST(it_matches_the_published_vector)
{
    struct noise ends[2];
    struct noise_cipher ciphers[2][2]; /* by end, then by sender */
    begin(ends);
    for (size_t i = 0; i < COUNT_OF(messages); i++) {
        size_t from = i % 2;
        struct slice payload = slice_of_string(messages[i].payload);
        struct buf sent = {0};
        struct buf got = {0};
        if (i < 2) {
            assert_true(noise_write(&ends[from], payload, &sent));
            assert_true(noise_read(&ends[!from], buf_slice(&sent), &got));
        } else {
            noise_encrypt(&ciphers[from][from], payload, &sent);
            assert_true(noise_decrypt(&ciphers[!from][from], buf_slice(&sent), &got));
            assert_false(noise_decrypt(&ciphers[!from][from], buf_slice(&sent), &got));
        }
        assert_hex(buf_slice(&sent), messages[i].ciphertext);
        assert_string_equal(buf_text(&got), messages[i].payload);
        for (size_t end = 0; i == 1 && end < 2; end++) {
            assert_hex((struct slice){ends[end].hash, KEY_SIZE}, handshake_hash);
            noise_split(&ends[end], &ciphers[end][0], &ciphers[end][1]);
        }
        buf_free(&sent);
        buf_free(&got);
    }
}

TEST(a_public_key_of_low_order_is_refused)
{
    struct noise ends[2];
    struct buf out = {0};
    begin(ends);
    memset(ends[1].remote_public, 0, KEY_SIZE);
    assert_false(noise_write(&ends[1], slice_of_string(""), &out));
    assert_int_equal(out.size, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_matches_the_published_vector),
        cmocka_unit_test(a_public_key_of_low_order_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
