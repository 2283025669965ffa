#include "gossip/base/units.h"

#include "gossip/base/rng.h"
#include "tests/check.h"

#include <string.h>

TEST(durations_are_read_in_every_form)
{
    static const struct {
        const char *text;
        int64_t ms;
    } cases[] = {
        {"0", 0},
        {"90", 90000},
        {"90s", 90000},
        {"500ms", 500},
        {"5m", 300000},
        {"1h30m", 5400000},
        {"2d", 172800000},
        {"01:30:00", 5400000},
        {"30:00", 1800000},
        {"1.1", 1100},
        {"1-00:00:01", 86401000},
        {" 1 H 30 Min ", 5400000},
        {".5h", 1800000},
        {"0.00000001s", 1},
        {"2\xc2\xa0hours", 7200000},
        {"1w", 604800000},
        {"100:00:00", 360000000},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t ms = -1;
        assert_true(units_parse_duration(cases[i].text, &ms, NULL));
        assert_int_equal(ms, cases[i].ms);
    }
}

TEST(bad_durations_are_quoted_back)
{
    static const char *const cases[] = {
        "",     "soon", "-5",  "5x",      "1h30", "30m1h", "1m1m",  "1,5s",
        "1:60", "1:",   "1e3", "1:60:00", "s",    ".",     "1-2:3", "99999999999999999999999d",
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        int64_t ms;
        assert_false(units_parse_duration(cases[i], &ms, &error));
        assert_int_equal(error.kind, ERROR_INPUT);
        assert_non_null(strstr(error.text, cases[i]));
    }
}

TEST(sizes_are_binary_and_round_up)
{
    static const struct {
        const char *text;
        uint32_t mib;
    } cases[] = {
        {"0", 0},      {"4096", 4096},  {"512M", 512},    {"4G", 4096}, {"4 gb", 4096},
        {"4Gi", 4096}, {"1T", 1 << 20}, {"1.5GiB", 1536}, {"1B", 1},    {"1025K", 2},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint32_t mib = 7;
        assert_true(units_parse_size(cases[i].text, &mib, NULL));
        assert_int_equal(mib, cases[i].mib);
    }
    static const char *const bad[] = {"", "G", "-1G", "4X", "1,024", "4G4", "4096T", "4294967296"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        uint32_t mib;
        assert_false(units_parse_size(bad[i], &mib, NULL));
    }
}

TEST(integers_keep_to_their_bounds)
{
    int64_t value = 0;
    assert_true(units_parse_integer("-2147483648", INT32_MIN, INT32_MAX, &value, NULL));
    assert_true(value == INT32_MIN);
    assert_true(units_parse_integer(" +010.0 ", 0, 10, &value, NULL));
    assert_int_equal(value, 10);
    static const char *const bad[] = {"", "11", "-1", "1.5", "0x1", "1 2", "18446744073709551617"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(units_parse_integer(bad[i], 0, 10, &value, NULL));
}

TEST(what_is_formatted_parses_back)
{
    assert_string_equal(units_format_duration(5400000).text, "1h30m");
    assert_string_equal(units_format_duration(0).text, "0s");
    assert_string_equal(units_format_duration(62500).text, "1m2.5s");
    assert_string_equal(units_format_size(1536).text, "1.5G");
    assert_string_equal(units_format_size(10240).text, "10G");
    struct rng rng = {1};
    for (int i = 0; i < 10000; i++) {
        int64_t ms = (int64_t)(rng_next(&rng) >> (24 + rng_below(&rng, 40)));
        uint32_t mib = (uint32_t)rng_next(&rng) << rng_below(&rng, 22);
        int64_t parsed_ms = -1;
        uint32_t parsed_mib = 1;
        assert_true(units_parse_duration(units_format_duration(ms).text, &parsed_ms, NULL));
        assert_true(units_parse_size(units_format_size(mib).text, &parsed_mib, NULL));
        assert_int_equal(parsed_ms, ms);
        assert_int_equal(parsed_mib, mib);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_are_read_in_every_form),
        cmocka_unit_test(bad_durations_are_quoted_back),
        cmocka_unit_test(sizes_are_binary_and_round_up),
        cmocka_unit_test(integers_keep_to_their_bounds),
        cmocka_unit_test(what_is_formatted_parses_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
