/* Queue settings and names, as people write them. */
#include "match/queue/settings.h"
#include "tests/check.h"

static bool set(struct queue_settings *settings, const char *field, const char *value,
                struct error *error)
{
    return queue_settings_set(settings, field, &(string_vec){(char *[]){(char *)value}, 1}, error);
}

static const char *const samples[][2] = {
    {"offset", "-2147483648"},
    {"fence", "TRUE"},
    {"quota", " 12.5 % "},
    {"surplus", "false"},
    {"max", "CPUs=8, gpus=0,memory=2G"},
    {"user-max", "4"},
    {"preempt", "yes"},
    {"min-runtime", "5m"},
    {"order", "Cascade"},
    {"buffer", "0"},
    {"priority-weight", "1.5"},
    {"age-weight", "0"},
    {"error-weight", "2"},
    {"running-weight", "1e3"},
    {"top-share", "0.6"},
    {"require", "os=linux"},
    {"prefer", "gpus > 0"},
    {"prefer-wait", "30"},
};

/* The caller frees it. */
static char *show(const struct queue_settings *s)
{
    struct buf text = {0};
    buf_printf(&text,
               "%d %d %g/%d/%d %d %lld/%lld/%lld %lld %d %lld %s %u %g %g %g %g %g %zu %zu %lld",
               s->offset, s->fence, s->quota.amount, s->quota.is_set, s->quota.is_percent,
               s->surplus, (long long)s->max.cpus, (long long)s->max.gpus,
               (long long)s->max.memory_mib, (long long)s->user_max_cpus, s->preempt,
               (long long)s->min_runtime_ms, queue_order_name(s->order), s->buffer,
               s->factors.priority, s->factors.age, s->factors.error, s->factors.running,
               s->top_share, s->require.count, s->prefer.count, (long long)s->prefer_wait_ms);
    return buf_take_text(&text);
}

static void assert_settings(const struct queue_settings *settings, const char *expected)
{
    char *text = show(settings);
    assert_string_equal(text, expected);
    free(text);
}

static const char *const all_set =
    "-2147483648 1 12.5/1/1 0 8/0/2048 4 1 300000 cascade 0 1.5 0 2 1000 0.6 1 1 30000";
static const char *const none_set = "0 0 0/0/0 1 -1/-1/-1 -1 0 0 fair 1 100 3 10 100 0.7 0 0 0";

static void set_all(struct queue_settings *settings)
{
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        assert_string_equal(queue_fields[i].name, samples[i][0]);
        assert_true(set(settings, samples[i][0], samples[i][1], NULL));
    }
    assert_null(queue_fields[COUNT_OF(samples)].name);
}

TEST(every_field_is_set_and_reset)
{
    struct queue_settings settings;
    queue_settings_init(&settings);
    assert_settings(&settings, none_set);
    set_all(&settings);
    assert_settings(&settings, all_set);
    for (const struct queue_field *field = queue_fields; field->name; field++)
        assert_true(set(&settings, field->name, "None", NULL));
    assert_settings(&settings, none_set);
    set_all(&settings);
    for (const struct queue_field *field = queue_fields; field->name; field++)
        assert_true(queue_settings_set(&settings, field->name, &(string_vec){0}, NULL));
    assert_settings(&settings, none_set);
    queue_settings_free(&settings);
}

TEST(a_bad_value_is_refused_and_changes_nothing)
{
    const char *bad[][3] = {
        {"offset", "2147483648", "2147483647"},
        {"fence", "maybe", "true"},
        {"quota", "101%", "100%"},
        {"quota", "-1", "from 0"},
        {"quota", "1e999", "from 0"},
        {"quota", "nan", "25%"},
        {"quota", "0x10", "25%"},
        {"quota", "4 cpus", "25%"},
        {"max", "8", "cpus=N"},
        {"max", "cpus=1,disk=2", "'disk'"},
        {"max", "cpus=1,", "cpus=N"},
        {"max", "gpus=1,memory=lots", "'lots'"},
        {"user-max", "-1", "'-1'"},
        {"min-runtime", "4000d", "3650d"},
        {"order", "lifo\033", "'lifo\\x1b' is not an order"},
        {"top-share", "70", "70% or 0.7"},
        {"top-share", "-5%", "70% or 0.7"},
        {"age-weight", "inf", "from 0"},
        {"require", "os ==", "os =="},
        {"qouta", "1", "did you mean quota"},
    };
    struct queue_settings settings;
    struct error error;
    queue_settings_init(&settings);
    set_all(&settings);
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_false(set(&settings, bad[i][0], bad[i][1], &error));
        assert_int_equal(error.kind, ERROR_INPUT);
        if (!strstr(error.text, bad[i][2]))
            fail_msg("%s=%s: %s", bad[i][0], bad[i][1], error.text);
    }
    for (const struct queue_field *field = queue_fields; field->name; field++) {
        assert_false(set(&settings, field->name, "", NULL));
        string_vec two = {(char *[]){"1", "("}, 2};
        assert_false(queue_settings_set(&settings, field->name, &two, NULL));
    }
    assert_settings(&settings, all_set);
    queue_settings_free(&settings);
}

TEST(names_are_checked)
{
    const char *good[] = {"a", "tenants.a.1", "x-y_z", "1.2.3.4.5.6.7.8.9.a.b.c.d.e.f.g"};
    const char *bad[] = {"",     ".", "a.",  ".a",
                         "a..b", "A", "a b", "1.2.3.4.5.6.7.8.9.a.b.c.d.e.f.g.h"};
    for (size_t i = 0; i < COUNT_OF(good); i++)
        assert_true(queue_name_check(good[i], NULL));
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(queue_name_check(bad[i], NULL) || limit_name_check(bad[i], NULL));

    char name[MAX_QUEUE_NAME_BYTES + 2] = {0};
    struct limit_use use;
    for (size_t size = 1; size < sizeof(name); size++) {
        name[size - 1] = 'n';
        assert_int_equal(queue_name_check(name, NULL), size <= MAX_QUEUE_NAME_BYTES);
        assert_int_equal(limit_use_parse(name, &use, NULL), size <= MAX_LIMIT_NAME_BYTES);
    }
    assert_true(limit_use_parse("Maya:2", &use, NULL) && use.units == 2);
    assert_string_equal(use.name, "maya");
    assert_true(limit_use_parse("maya", &use, NULL) && use.units == 1);
    const char *bad_uses[] = {":2", "maya:", "maya:0", "maya:x", "maya:1:1", "a.b"};
    for (size_t i = 0; i < COUNT_OF(bad_uses); i++)
        assert_false(limit_use_parse(bad_uses[i], &use, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_field_is_set_and_reset),
        cmocka_unit_test(a_bad_value_is_refused_and_changes_nothing),
        cmocka_unit_test(names_are_checked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
