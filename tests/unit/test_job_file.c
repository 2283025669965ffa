#include "node/api/job_options.h"
#include "tools/cli/job_file.h"

#include "node/api/index_list.h"
#include "tests/check.h"

#define USUAL "\"priority\": 0, \"cpus\": 1, \"retries\": 0"

/* What --dry-run would print, or the error. The caller frees it. */
static char *read_over(const typed_option_vec *typed, const char *file)
{
    struct job_batch batch = {.directory = alloc_string("/home/ann")};
    struct error error;
    char *text = alloc_string(file);
    bool ok = job_file_parse(text, typed, &batch, &error) && job_batch_finish(&batch, &error);
    assert_true(ok || error.kind == ERROR_INPUT);
    struct buf lines = {0};
    for (struct line_walk walk = {&batch.lines}; ok && line_list_step(&walk);)
        buf_append_string(&lines, buf_text(&walk.line));
    char *result = ok ? buf_take_text(&lines) : alloc_string(error.text);
    free(text);
    job_batch_free(&batch);
    return result;
}

static void assert_gives(const char *file, const char *part)
{
    char *result = read_over(&(typed_option_vec){0}, file);
    if (!strstr(result, part))
        fail_msg("%s gave %s", file, result);
    free(result);
}

TEST(every_layout_gives_the_same_jobs)
{
    static const char *const files[] = {
        "{\"command\": [\"a\"]}\n\n{\"command\": [\"#//,]\"]}",
        "[{\"command\": [\"a\"]}, {\"command\": [\"#//,]\"]}]\n",
        "# mine\n[\n {\"command\": [\"a\",],}, // one\n /* two\n */ {\"command\": [\"#//,]\"]},\n]",
        "```json\n{\"Command\": [\"a\"], \"name\": null}\n{\"command\": [\"#//,]\"]}\n```\n",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++)
        assert_gives(files[i],
                     "{\"command\": [\"a\"], " USUAL "}\n{\"command\": [\"#//,]\"], " USUAL "}\n");
}

TEST(equal_jobs_print_the_same_bytes_which_read_back)
{
    static const char printed[] =
        "{\"command\": [\"sleep\", \"5\"], \"name\": \"7\", \"priority\": -5, \"require\": [\"gpus "
        "> 0\"], \"cpus\": 2, \"memory\": 1536, \"label\": [\"a=1\", \"b=x\"], \"array\": "
        "\"1-3,9\", \"retries\": 0, \"timeout\": 0.1, \"grace\": 0, \"at_most_once\": true, "
        "\"cwd\": \"/home/ann/work\"}\n";
    assert_gives(printed, printed);
    assert_gives("{\"cwd\": \"./work/\", \"At-Most-Once\": \"yes\", \"timeout\": \"100ms\", "
                 "\"grace\": \"0s\", \"array\": [9, \"1-3\"], \"label\": {\"b\": \"x\", \"a\": 1}, "
                 "\"memory\": \"1.5 gb\", \"cpus\": 2.0, \"require\": \"gpus > 0\", \"priority\": "
                 "\"-5\", \"name\": 7, \"hold\": false, \"command\": [\"sleep\", 5]}",
                 printed);
}

TEST(the_options_for_policy_and_files_have_one_spelling_too)
{
    static const char printed[] =
        "{\"command\": [\"x\"], \"priority\": 0, \"queue\": \"a.b\", \"prefer_wait\": 30, "
        "\"cpus\": 1, \"disk\": 2048, \"gpus\": 1, \"resource\": [\"dongle=1\", \"fpga=2\"], "
        "\"array\": \"100-1\", \"chunk\": 7, \"max_running\": \"12.5%\", \"limit\": [\"maya\", "
        "\"nuke:2\"], \"after\": [\"k3f9x2m1q7-12\", \"k3f9x2m1q7-13\"], \"retries\": 0, "
        "\"preemptible\": true, \"slurm_variables\": true, \"stdin\": \"i\", \"stdout\": \"o.%a\", "
        "\"stderr\": \"e\", \"input\": [\"b/\", \"a\"], \"output\": [\"c\"]}\n";
    assert_gives(printed, printed);
    assert_gives(
        "{\"output\": \"c\", \"input\": [\"b/\", \"a\"], \"stderr\": \"e\", \"stdout\": \"o.%a\", "
        "\"stdin\": \"i\", \"slurm-variables\": 1, \"preemptible\": \"Yes\", \"after\": "
        "[\"k3f9x2m1q7-13 k3f9x2m1q7-12\", \"k3f9x2m1q7-12\"], \"limit\": [\"NUKE:9\", \"Maya:1\", "
        "\"nuke: 2\"], \"chunk\": \"7\", \"array\": \"100-51,50-1%3\", \"max_running\": \"12.50 "
        "%\", \"resource\": {\"FPGA\": \"2\", \"dongle\": 1.0}, \"gpus\": \"1\", \"disk\": \"2 "
        "gb\", "
        "\"prefer_wait\": \"0:30\", \"queue\": \" A.B \", \"command\": [\"x\"]}",
        printed);
    assert_gives(
        "{\"command\": [\"x\"], \"queue\": \"Default\", \"max_running\": \"none\", \"gpus\": 0}",
        "{\"command\": [\"x\"], " USUAL "}\n");
    assert_gives("{\"command\": [\"x\"], \"array\": \"1-100%10\"}",
                 "\"1-100\", \"max_running\": 10,");
    assert_gives("{\"command\": [\"x\"], \"max_running\": \"0.001%\"}", "\"0.01%\"");
}

#define JOB(keys) "{\"command\": [\"x\"], " keys "}\n"

TEST(jobs_wait_for_each_other_by_name_but_not_in_a_cycle)
{
    static const char *const cases[][2] = {
        {JOB("\"after\": \"b\"") JOB("\"name\": \"b\""), "\"after\": [\"b\"]"},
        {JOB("\"name\": \"render\"") "\n" JOB("\"after_any\": \"rendre\""),
         "line 3: no job here is named 'rendre', to wait for: did you mean 'render'?"},
        {JOB("\"name\": \"Shot\", \"after\": \" SHOT \""), "cycle, Shot -> Shot"},
        {JOB("\"name\": \"Ab\"") JOB("\"name\": \"ab\"") JOB("\"after\": \"AB\""), "line 3: "},
        {JOB("\"after\": \"#0\""), "line 1: cannot wait for '#0'"},
        {JOB("\"name\": \"a\", \"after\": \"a\""),
         "line 1: these jobs wait for each other in a cycle, a -> a"},
        {JOB("\"name\": \"a\"") JOB("\"name\": \"b\", \"after\": \"a\"")
             JOB("\"name\": \"a\", \"after_any\": \"b\""),
         "line 2: these jobs wait for each other in a cycle, a -> b -> a"},
        {JOB("\"name\": \"a\", \"after\": [\"b\", \"c\"]") JOB("\"name\": \"b\", \"after\": \"d\"")
             JOB("\"name\": \"c\", \"after\": \"d\"") JOB("\"name\": \"d\""),
         "\"name\": \"d\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_gives(cases[i][0], cases[i][1]);
}

TEST(a_name_becomes_the_numbers_of_all_that_have_it)
{
    enum {
        COUNT = MAX_JOB_DEPENDENCIES + 2
    };
    struct job_spec *specs = alloc_zeroed(COUNT, sizeof(*specs));
    for (size_t i = 1; i < COUNT; i++)
        specs[i].name = alloc_string("shot");
    vec_push(&specs[0].after, alloc_string("Shot"));
    vec_push(&specs[0].after_any, alloc_string("K3F9X2M1Q7-12"));
    size_t culprit;
    struct error error;
    assert_false(job_graph_resolve(specs, COUNT, &culprit, &error));
    assert_true(culprit == 0 && strstr(error.text, "one array"));
    assert_true(job_graph_resolve(specs, 3, &culprit, &error));
    assert_int_equal(specs[0].after.count, 2);
    assert_string_equal(specs[0].after.items[0], "#1");
    assert_string_equal(specs[0].after.items[1], "#2");
    assert_string_equal(specs[0].after_any.items[0], "k3f9x2m1q7-12");
    for (size_t i = 0; i < COUNT; i++)
        spec_free(&specs[i]);
    free(specs);
}

TEST(errors_name_the_line_and_the_remedy)
{
    static const char *const cases[][2] = {
        {"{\"command\": [\"a\"]}\n{\"name\": \"prioirty\",\n\"prioirty\": 1}",
         "line 3: unknown key \"prioirty\": did you mean \"priority\"?"},
        {"{\"at_most_onse\": true}", "did you mean \"at_most_once\"?"},
        {"\n[{\"command\": [\"a\"],\n\"memory\": \"4X\"}]",
         "line 3: \"memory\": '4X' is not a size"},
        {"\n{\"command\":\n [\"a\" \"b\"]}", "line 3: not valid JSON"},
        {"{\"cpus\": 1, \"cpus\": 2}", "duplicate"},
        {"{\"cpus\": 1, \"CPUS\": 2}", "given twice"},
        {"{\"command\": \"echo hi\"}", "[\"sh\", \"-c\""},
        {"{\"command\": [\"a\", 1.10]}", "in quotes"},
        {"{\"command\": [\"\"]}", "first word is empty"},
        {"{\"command\": [\"a\\u0000\"]}", "\\u0000"},
        {"{\"name\": \"x\"}", "line 1: the job has no command"},
        {"{\"command\": [\"a\"], \"cpus\": [1]}", "not an array"},
        {"{\"command\": [\"a\"], \"require\": \"1 +\"}", "^"},
        {"{\"command\": [\"a\"], \"env\": \"SHOAL_TEST_UNSET\"}", "is not set here"},
        {"{\"command\": [\"a\"], \"retries\": 1, \"at_most_once\": true}", "contradict"},
        {"{\"command\": [\"a\"], \"idempotency_key\": \"k\"}\n"
         "{\"command\": [\"b\"], \"idempotency_key\": \"k\"}",
         "line 2: an earlier job"},
        {"[{\"command\": [\"a\"]},\n", "line 1: this array has no closing"},
        {"{\"command\": [\"a\"]}\nexecutable = x", "line 2: expected a job"},
        {"{\"command\": [\"a\\", "not valid JSON"},
        {"/* {\"command\": [\"a\"]}", "expected a job"},
        {JOB("\"preemptible\": true, \"at_most_once\": true"), "contradict"},
        {JOB("\"chunk\": 2"), "--array"},
        {JOB("\"array\": \"1-10000000\", \"chunk\": 2"), "larger --chunk"},
        {JOB("\"max_running\": \"101%\""), "0% to 100%"},
        {JOB("\"max_running\": \"nan%\""), "not a cap"},
        {JOB("\"max_running\": -1"), "not a cap"},
        {JOB("\"array\": \"1-9%\""), "not a cap"},
        {JOB("\"queue\": \"a..b\""), "cannot name a queue"},
        {JOB("\"limit\": \"maya:0\""), "units of limit maya"},
        {JOB("\"resource\": \"fpga\""), "NAME=N"},
        {JOB("\"resource\": \"gpus=1\""), "--gpus"},
        {JOB("\"input\": [\"\"]"), "empty"},
        {JOB("\"input_digest\": \"00\""), "unknown key"},
        {"[]", "no jobs"},
        {"", "no jobs"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_gives(cases[i][0], cases[i][1]);
}

static void type_option(typed_option_vec *typed, const char *name, const char *text)
{
    const struct option *option = job_options;
    while (strcmp(option->name, name) != 0)
        option++;
    vec_push(typed, (struct typed_option){option, text});
}

TEST(typed_options_win_or_add_up_and_one_key_serves_a_whole_file)
{
    typed_option_vec typed = {0};
    type_option(&typed, "idempotency-key", "k");
    type_option(&typed, "require", "a");
    type_option(&typed, "priority", "0");
    type_option(&typed, "env", "B=1");
    type_option(&typed, "env", "C=1");
    char *result = read_over(&typed, "{\"command\": [\"x\"]}\n{\"command\": [\"y\"], \"require\": "
                                     "\"b\", \"priority\": 7, \"env\": [\"C=2\", \"A=2\"]}");
    assert_string_equal(
        result, "{\"command\": [\"x\"], \"priority\": 0, \"require\": [\"a\"], \"cpus\": 1, "
                "\"retries\": 0, \"env\": [\"B=1\", \"C=1\"], \"idempotency_key\": \"k\"}\n"
                "{\"command\": [\"y\"], \"priority\": 0, \"require\": [\"b\", \"a\"], \"cpus\": 1, "
                "\"retries\": 0, \"env\": [\"A=2\", \"B=1\", \"C=1\"], \"idempotency_key\": "
                "\"k#2\"}\n");
    free(result);
    vec_free(&typed);
}

TEST(index_lists_take_steps_and_either_direction)
{
    static const char *const cases[][2] = {
        {"7", "7"},
        {"100-1", "100-1"},
        {"1-10x4", "1,5,9"},
        {"1-10:4", "1,5,9"},
        {"10-1X4", "10-2x4"},
        {"1-1000000x2", "1-999999x2"},
        {"0,2-8:2,10-20,22", "0-8x2,10-20,22"},
        {"9-7,1-3", "1-3,7-9"},
        {"5-1x4,20", "20-5x15,1"},
        {"5-1x9", "5"},
        {" 9 - 12, 1,5,10", "1,5,9-12"},
        {"0-3x99999999999999999999", "0"},
        {"2147483647", "2147483647"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct ranges indexes;
        struct buf text = {0};
        bool descending;
        assert_true(index_list_parse(cases[i][0], &indexes, &descending, NULL));
        index_list_format(&text, &indexes, descending, SIZE_MAX);
        assert_string_equal(buf_text(&text), cases[i][1]);
        buf_free(&text);
        ranges_free(&indexes);
    }
    static const char *const bad[] = {"",      "1-",    "-1",         "1,",         "1x2",
                                      "1-9x0", "1-9%2", "2147483648", "0-10000000", "0-2000000x2"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        struct ranges indexes;
        assert_false(index_list_parse(bad[i], &indexes, &(bool){false}, NULL));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_layout_gives_the_same_jobs),
        cmocka_unit_test(equal_jobs_print_the_same_bytes_which_read_back),
        cmocka_unit_test(the_options_for_policy_and_files_have_one_spelling_too),
        cmocka_unit_test(jobs_wait_for_each_other_by_name_but_not_in_a_cycle),
        cmocka_unit_test(a_name_becomes_the_numbers_of_all_that_have_it),
        cmocka_unit_test(errors_name_the_line_and_the_remedy),
        cmocka_unit_test(typed_options_win_or_add_up_and_one_key_serves_a_whole_file),
        cmocka_unit_test(index_lists_take_steps_and_either_direction),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
