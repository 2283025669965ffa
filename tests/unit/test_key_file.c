#include "node/io/key_file.h"
#include "tests/check.h"
#include "tests/unit/sealing.h"
#include "tests/unit/temp_dir.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ZEROES "00000000000000000000000000000000000000000000000000000000000000"
#define KEY_A "61" ZEROES
#define KEY_J "6a" ZEROES

static void assert_holds(struct slice contents, const char *letters)
{
    temp_dir_write("key", contents);
    struct keyring keys;
    struct keyring expected = keys_named(letters);
    assert_true(key_file_read("key", &keys, NULL));
    assert_memory_equal(&keys, &expected, sizeof(keys));
}

static void assert_refused(const char *path, const char *words)
{
    struct keyring before = keys_named("z");
    struct keyring keys = before;
    struct error error;
    assert_false(key_file_read(path, &keys, &error));
    assert_int_equal(error.kind, ERROR_INPUT);
    assert_non_null(strstr(error.text, words));
    assert_null(strstr(error.text, "00000000"));
    assert_memory_equal(&keys, &before, sizeof(keys));
}

TEST(a_file_reads_alike_however_it_was_saved)
{
    static const char *const texts[] = {
        (KEY_J "\n" KEY_A "\n"),
        (KEY_J "\r\n" KEY_A),
        ("\xef\xbb\xbf" KEY_J "\r" KEY_A "\r"),
        ("# new\n\n  6A" ZEROES " \t# since May\n \n" KEY_A " \n" KEY_J "\n\n"),
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_holds(slice_of_string(texts[i]), "ja");
    struct buf wide = {0};
    buf_append_string(&wide, "\xff\xfe");
    for (const char *at = texts[1]; *at; at++)
        buf_append(&wide, (char[]){*at, 0}, 2);
    assert_holds(buf_slice(&wide), "ja");
    buf_free(&wide);
}

TEST(a_malformed_file_is_refused_without_showing_it)
{
    static const char *const cases[][2] = {
        {"", "no key"},          {"# nothing\n\n", "no key"}, {ZEROES, "line 1"},
        {KEY_A "0", "line 1"},   {KEY_A "00", "line 1"},      {KEY_A " x", "line 1"},
        {"zz" ZEROES, "line 1"}, {KEY_A KEY_J, "line 1"},     {KEY_A "\n\nsecret\n", "line 3"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        temp_dir_write("key", slice_of_string(cases[i][0]));
        assert_refused("key", cases[i][1]);
        assert_refused("key", "shoal keygen");
    }
    struct buf many = {0};
    for (int i = 0; i <= MAX_KEYS; i++)
        buf_printf(&many, "%02x%s\n", i, ZEROES);
    temp_dir_write("key", buf_slice(&many));
    assert_refused("key", "remove old ones");
    buf_free(&many);
    assert_refused("absent", "No such file");
    assert_refused(".", "regular file");
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_refused("pipe", "regular file");
}

TEST(a_file_that_others_can_use_is_refused)
{
    static const mode_t modes[] = {0640, 0620, 0604, 0602};
    temp_dir_write("key", slice_of_string(KEY_A));
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        assert_int_equal(chmod("key", modes[i]), 0);
        assert_refused("key", "chmod 600 key");
    }
}

TEST(generated_keys_differ_and_make_their_file_private)
{
    int fd = open("key", O_WRONLY | O_CREAT, 0600);
    assert_int_equal(fchmod(fd, 0666), 0);
    assert_true(key_file_generate(fd, NULL));
    assert_true(key_file_generate(fd, NULL));
    close(fd);
    struct keyring keys;
    assert_true(key_file_read("key", &keys, NULL));
    assert_int_equal(keys.count, 2);
    assert_memory_not_equal(keys.keys[0].datagram, keys.keys[0].stream, KEY_SIZE);
}

TEST(a_key_that_is_made_is_kept_and_a_bad_one_is_not_replaced)
{
    struct keyring first;
    struct keyring second;
    assert_true(key_file_read_or_make("key", &first, NULL));
    assert_true(key_file_read_or_make("key", &second, NULL));
    assert_memory_equal(&first, &second, sizeof(first));
    temp_dir_write("key", slice_of_string("spoilt"));
    assert_false(key_file_read_or_make("key", &second, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_TEMP_DIR(a_file_reads_alike_however_it_was_saved),
        TEST_IN_TEMP_DIR(a_malformed_file_is_refused_without_showing_it),
        TEST_IN_TEMP_DIR(a_file_that_others_can_use_is_refused),
        TEST_IN_TEMP_DIR(generated_keys_differ_and_make_their_file_private),
        TEST_IN_TEMP_DIR(a_key_that_is_made_is_kept_and_a_bad_one_is_not_replaced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
