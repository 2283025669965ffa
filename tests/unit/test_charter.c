/* The cluster's settings come out the same in any order, and past use decays as it should. */
#include "node/core/charter.h"
#include "node/core/pool.h"
#include "tests/check.h"
#include "tests/unit/draw.h"

#include <math.h>

enum {
    SEEDS = 300,
    RECORDS = 12,
};
#define DAY_US (UINT64_C(24) * 3600 * 1000000)

static void describe_article(const struct article *article, struct buf *out)
{
    static const char *const fields[] = {FIELD_DECLARED, "offset", "require"};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const char *value = article_value(article, fields[i]);
        buf_printf(out, "%s;", value ? value : "");
    }
    if (article && article->settings)
        buf_printf(out, "%d %zu;", article->settings->offset, article->settings->require.count);
}

/* The caller frees it. */
static char *fold_and_describe(struct pool *pool, const drawn_records *records)
{
    struct charter charter = {0};
    vec_each (record, records)
        charter_apply(&charter, &pool->records, *record, 0);
    struct buf text = {0};
    for (enum setting_scope scope = SCOPE_QUEUE; scope <= SCOPE_CAP; scope++) {
        describe_article(charter_find(&charter, scope, "a"), &text);
        describe_article(charter_find(&charter, scope, "a.b"), &text);
    }
    assert_null(charter_find(&charter, SCOPE_QUEUE, "Not a name"));
    const struct job_context *context = charter_context(&charter, "a.b.c");
    buf_printf(
        &text, "%zu %llu", context ? context->require.count : 0,
        (unsigned long long)charter_changes_for(&charter, &(struct job_spec){.queue = "a.b"}));
    charter_free(&charter, &pool->records);
    return buf_take_text(&text);
}

TEST(settings_fold_alike_in_any_order)
{
    struct pool *pool = pool_create();
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct rng rng = {seed};
        drawn_records records = {0};
        for (size_t i = 0; i < RECORDS; i++)
            draw_record(&rng, &pool->records, (job_id){0}, draw_entry(&rng, ENTRY_SETTING),
                        &records);
        char *first = fold_and_describe(pool, &records);
        draw_shuffle(&rng, &records);
        char *second = fold_and_describe(pool, &records);
        assert_for_seed(seed, strcmp(first, second) == 0);
        free(first);
        free(second);
        drawn_records_free(&pool->records, &records);
    }
    pool_destroy(pool);
}

TEST(past_use_is_an_average_of_cpus_that_halves_each_day)
{
    struct past_use use = {0};
    /* One cpu for a hundred days, told in the wrong order. */
    for (uint64_t day = 100; day > 0; day--)
        past_use_add(&use, "q", "ann", use_of_run(DAY_US, day * DAY_US));
    assert_true(fabs(past_use_of(&use, "q", "ann", 100 * DAY_US) - 1) < 1e-9);
    assert_true(fabs(past_use_of(&use, "q", "ann", 102 * DAY_US) - 0.25) < 1e-9);
    assert_true(past_use_of(&use, "q", "bob", 100 * DAY_US) == 0);
    assert_true(past_use_of(&use, "r", "ann", 100 * DAY_US) == 0);
    past_use_free(&use);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(settings_fold_alike_in_any_order),
        cmocka_unit_test(past_use_is_an_average_of_cpus_that_halves_each_day),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
