/* A seed names one run, to the byte. */
#include "tests/check.h"
#include "tools/sim/hunt/story.h"

struct recording {
    char *trace;
    size_t size;
    uint64_t fingerprint;
};

static struct recording record_story(uint64_t seed, bool traced)
{
    struct recording recording = {0};
    FILE *trace = open_memstream(&recording.trace, &recording.size);
    assert_non_null(trace);
    struct sim *sim = story_run(seed, traced ? trace : NULL);
    recording.fingerprint = sim_totals(sim).fingerprint;
    sim_destroy(sim);
    assert_int_equal(fclose(trace), 0);
    return recording;
}

TEST(a_seed_gives_the_same_trace_and_the_same_messages)
{
    uint64_t previous = 0;
    for (uint64_t seed = 1; seed <= 12; seed++) {
        struct recording first = record_story(seed, true);
        struct recording second = record_story(seed, true);
        assert_true(first.size > 0);
        assert_string_equal(first.trace, second.trace);
        assert_int_equal(first.fingerprint, second.fingerprint);
        assert_int_not_equal(first.fingerprint, previous);
        previous = first.fingerprint;
        free(first.trace);
        free(second.trace);
    }
}

TEST(tracing_changes_nothing)
{
    for (uint64_t seed = 13; seed <= 18; seed++) {
        struct recording traced = record_story(seed, true);
        struct recording quiet = record_story(seed, false);
        assert_int_equal(traced.fingerprint, quiet.fingerprint);
        free(traced.trace);
        free(quiet.trace);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_seed_gives_the_same_trace_and_the_same_messages),
        cmocka_unit_test(tracing_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
