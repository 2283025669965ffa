/* --stdin, --stdout and --stderr. */
#include "node/runner/redirect.h"
#include "tests/unit/runner_rig.h"

#include <pwd.h>

TEST(patterns_are_expanded)
{
    static const struct {
        const char *pattern;
        const char *path;
        bool has_index;
    } cases[] = {
        {"out", "out", false},
        {"%j/%a.log", "000000002d-5/7.log", true},
        {"%3a-%03a", "007-007", true},
        {"%99999999999999999999a", "0000000007", true},
        {"%%a%%%%", "%a%%", false},
        {"%%%a", "%7", true},
        {"%x %s %n%", "%x %s %n%", false},
        {"50%5%", "50%5%", false},
    };
    struct attempt_id id = rig_attempt(7);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *path = redirect_expand(cases[i].pattern, &id);
        assert_string_equal(path, cases[i].path);
        assert_int_equal(redirect_has_index(cases[i].pattern), cases[i].has_index);
        free(path);
    }
}

static void redirect(struct rig *rig, const char *in, const char *out, const char *err)
{
    rig_set_text(&rig->spec.stdin_path, in);
    rig_set_text(&rig->spec.stdout_path, out);
    rig_set_text(&rig->spec.stderr_path, err);
}

static void assert_cannot_open(struct rig *rig, const char *part)
{
    const struct attempt_end *end = rig_await_end(rig, rig_shell(rig, "touch ran"));
    assert_int_equal(end->ending, ENDING_CANNOT_START);
    assert_contains(end->detail, part);
    assert_false(rig_exists(rig, "ran"));
}

RIG_TEST(each_stream_has_its_file_which_starts_empty)
{
    rig_write(rig, "in", "fed\n", 0644);
    rig_write(rig, "out.1", "stale and rather long\n", 0644);
    redirect(rig, "in", "out.%a", rig_path(rig, "err"));
    assert_string_equal(rig_run(rig, "cat; ls /proc/self/fd >&2"), "");
    assert_string_equal(rig_read(rig, "out.1"), "fed\n");
    assert_string_equal(rig_read(rig, "err"), "0\n1\n2\n3\n");
    assert_contains(rig_output(rig, 1, OUTPUT_STDERR), "standard error goes to /tmp/");

    redirect(rig, NULL, "/dev/null", NULL);
    assert_string_equal(rig_run(rig, "echo gone; echo kept >&2"), "");
    assert_string_equal(rig_output(rig, 2, OUTPUT_STDERR), "kept\n");
}

RIG_TEST(both_streams_can_go_to_one_file_by_any_name)
{
    rig_write(rig, "log", "stale\n", 0644);
    redirect(rig, NULL, "log", "./log");
    rig_run(rig, "echo a; echo b >&2; echo c");
    assert_string_equal(rig_read(rig, "log"), "a\nb\nc\n");
}

RIG_TEST(tasks_that_name_one_file_keep_each_others_output)
{
    redirect(rig, NULL, "log", NULL);
    uint32_t first = rig_shell(rig, "echo a; echo $$ > up; until test -e go; do sleep 0.02; done; "
                                    "flock log echo c");
    rig_await_pid(rig, "up");
    rig_run(rig, "echo b");
    rig_write(rig, "go", "", 0644);
    rig_await_end(rig, first);
    assert_string_equal(rig_read(rig, "log"), "a\nb\nc\n");

    rig_run(rig, "echo alone");
    rig->spec.is_array = true;
    ranges_add(&rig->spec.tasks, 0, 9);
    rig_run(rig, "echo of an array");
    assert_string_equal(rig_read(rig, "log"), "alone\nof an array\n");
}

RIG_TEST(a_file_that_cannot_be_opened_says_why)
{
    rig_run(rig, "mkdir folder; mkfifo pipe");
    redirect(rig, NULL, "pipe/below", NULL);
    assert_cannot_open(rig, "pipe/below for --stdout");
    assert_contains(rig_output(rig, rig->last_task, OUTPUT_STDERR), "Not a directory");
    redirect(rig, NULL, NULL, "folder");
    assert_cannot_open(rig, "Is a directory");
    redirect(rig, "folder", NULL, NULL);
    assert_cannot_open(rig, "Is a directory");
    redirect(rig, NULL, "pipe", NULL);
    assert_cannot_open(rig, "pipe for --stdout");
    redirect(rig, "absent", NULL, "err");
    assert_cannot_open(rig, "absent for --stdin");
    assert_contains(rig_read(rig, "err"), "shoal: cannot open absent for --stdin");
}

RIG_TEST(output_is_not_thrown_away_with_a_scratch_directory)
{
    rig_set_text(&rig->spec.cwd, NULL);
    redirect(rig, NULL, "out", NULL);
    assert_string_equal(rig_run(rig, "echo result"), "result\n");
    assert_contains(rig_output(rig, 1, OUTPUT_STDERR), "kept for 'shoal logs'");
}

RIG_TEST(files_are_opened_with_the_rights_of_the_tasks_user)
{
    rig_need_root();
    rig_write(rig, "roots", "precious\n", 0600);
    rig_run(rig, "ln -s roots link; mkdir -m 777 open");
    rig_set_text(&rig->spec.owner, "daemon");
    redirect(rig, "roots", NULL, NULL);
    assert_cannot_open(rig, "as user daemon: Permission denied");
    redirect(rig, NULL, NULL, "link");
    assert_cannot_open(rig, "as user daemon: Permission denied");

    /* Nor does our own note follow a path that has changed meanwhile. */
    redirect(rig, NULL, "own", "open/err");
    rig->demand.memory_mib = 16;
    uint32_t task = rig_shell(rig, "ln -sf ../roots open/err;" RIG_HOLD("32M"));
    assert_int_equal(rig_await_end(rig, task)->ending, ENDING_OUT_OF_MEMORY);
    assert_string_equal(rig_read(rig, "roots"), "precious\n");
    struct stat status;
    assert_int_equal(stat(rig_path(rig, "own"), &status), 0);
    assert_int_equal(status.st_uid, getpwnam("daemon")->pw_uid);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_are_expanded),
        RIG_CASE(each_stream_has_its_file_which_starts_empty),
        RIG_CASE(both_streams_can_go_to_one_file_by_any_name),
        RIG_CASE(tasks_that_name_one_file_keep_each_others_output),
        RIG_CASE(a_file_that_cannot_be_opened_says_why),
        RIG_CASE(output_is_not_thrown_away_with_a_scratch_directory),
        RIG_CASE(files_are_opened_with_the_rights_of_the_tasks_user),
    };
    return rig_main(argc, argv, tests, COUNT_OF(tests));
}
