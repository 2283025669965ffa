#include "node/api/queue_json.h"

#include "node/api/option_json.h"
#include "tests/check.h"

/* The settings that result, or NULL. Takes over the object. */
static json_t *apply(json_t *object, struct error *error)
{
    queue_change_vec changes = {0};
    struct queue_settings settings;
    queue_settings_init(&settings);
    bool ok = queue_changes_read(object, &changes, error);
    for (size_t i = 0; ok && i < changes.count; i++)
        assert_true(
            queue_settings_set(&settings, changes.items[i].field, &changes.items[i].values, NULL));
    json_t *written = ok ? queue_settings_write(&settings) : NULL;
    queue_settings_free(&settings);
    queue_changes_free(&changes);
    json_decref(object);
    return written;
}

TEST(every_setting_is_written_and_reads_back)
{
    json_t *all = json_loads(
        "{\"offset\": -3, \"fence\": true, \"quota\": \"12.5%\", \"surplus\": false, \"max\": "
        "{\"cpus\": 8, \"gpus\": null, \"memory\": 4096}, \"user_max\": 2, \"preempt\": true, "
        "\"min_runtime\": 1.5, \"order\": \"cascade\", \"buffer\": 0, \"priority_weight\": 1, "
        "\"age_weight\": 0.5, \"error_weight\": 3, \"running_weight\": 4, \"top_share\": \"60%\", "
        "\"require\": [\"a\", \"b\"], \"prefer\": [\"c\"], \"prefer_wait\": 30}",
        0, NULL);
    json_t *defaults = apply(NULL, NULL);
    for (const struct queue_field *field = queue_fields; field->name; field++) {
        struct option_key key = option_key(&(struct option){field->name});
        assert_non_null(json_object_get(all, key.text));
        assert_false(
            json_equal(json_object_get(all, key.text), json_object_get(defaults, key.text)));
    }
    json_t *samples[] = {all, defaults};
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        json_t *again = apply(json_incref(samples[i]), NULL);
        assert_true(json_equal(again, samples[i]));
        json_decref(again);
        json_decref(samples[i]);
    }
}

TEST(a_bad_setting_is_named)
{
    static const char *const cases[][2] = {
        {"{\"qouta\": 1}", "did you mean \"quota\""},
        {"{\"quota\": \"101%\"}", "--quota: '101%'"},
        {"{\"top_share\": \"-1%\"}", "--top-share"},
        {"{\"top_share\": 1, \"Top-Share\": 1}", "given twice"},
        {"{\"offset\": [1, 2]}", "one value"},
        {"{\"max\": {\"cpus\": []}}", "not an array"},
        {"{\"require\": \"a >\"}", "^"},
        {"[]", "an object"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        assert_null(apply(json_loads(cases[i][0], 0, NULL), &error));
        if (error.kind != ERROR_INPUT || !strstr(error.text, cases[i][1]))
            fail_msg("%s gave %s", cases[i][0], error.text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_setting_is_written_and_reads_back),
        cmocka_unit_test(a_bad_setting_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
