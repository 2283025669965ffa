/* The cluster's settings come out the same in any order. */
#include "node/core/charter.h"
#include "node/core/pool.h"
#include "tests/check.h"
#include "tests/unit/draw.h"

enum {
    SEEDS = 300,
    RECORDS = 12,
};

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(settings_fold_alike_in_any_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
