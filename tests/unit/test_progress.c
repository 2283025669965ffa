#include "tools/cli/progress.h"

#include "tests/check.h"

#include <string.h>

static void assert_draws(struct progress *progress, const char *counts, int64_t now_ms,
                         size_t width, const char *expected)
{
    json_t *object = json_loads(counts, 0, NULL);
    struct buf line = {0};
    progress_format(progress, object, now_ms, width, &line);
    assert_string_equal(buf_text(&line), expected);
    buf_free(&line);
    json_decref(object);
}

TEST(the_rate_counts_only_what_finished_while_it_watched)
{
    struct progress progress = {0};
    assert_draws(&progress, "{\"succeeded\": 50, \"pending\": 50}", 1000, 19,
                 "[#####-----] 50/100");
    assert_draws(&progress, "{\"succeeded\": 69, \"failed\": 1, \"running\": 30}", 11000, 58,
                 "[#######---] 70/100, 2.0/s, 15s left, 30 running, 1 failed");
    assert_draws(&progress, "{\"succeeded\": 70, \"pending\": 30}", 601000, 30,
                 "70/100, 2.0/min, 15m left");
    assert_draws(&progress, "{\"succeeded\": 70, \"pending\": 30}", 36001000, 30,
                 "70/100, 2.0/h, 15h left");
}

TEST(a_retry_starts_the_rate_afresh_and_a_narrow_terminal_cuts_the_line)
{
    struct progress progress = {0};
    assert_draws(&progress, "{\"failed\": 9, \"running\": 1}", 0, 4, "9/10");
    assert_draws(&progress, "{\"pending\": 10}", 1000, 15, "0/10");
    assert_draws(&progress, "{}", 2000, 0, "");
}

TEST(the_rate_follows_the_latest_samples)
{
    struct progress progress = {0};
    for (int64_t second = 0; second < 2 * (int64_t)PROGRESS_SAMPLES; second++) {
        json_t *counts = json_pack("{s:I}", "succeeded",
                                   (json_int_t)(second < 10 ? 100 * second : 1000 + second));
        struct buf line = {0};
        progress_format(&progress, counts, 1000 * second, 80, &line);
        assert_int_equal(!!strstr(buf_text(&line), " 1.0/s"), second >= 9 + PROGRESS_SAMPLES);
        buf_free(&line);
        json_decref(counts);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rate_counts_only_what_finished_while_it_watched),
        cmocka_unit_test(a_retry_starts_the_rate_afresh_and_a_narrow_terminal_cuts_the_line),
        cmocka_unit_test(the_rate_follows_the_latest_samples),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
