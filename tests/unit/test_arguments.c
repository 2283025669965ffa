#include "tools/cli/arguments.h"

#include "node/api/job_options.h"
#include "tests/check.h"
#include "tools/cli/commands.h"

#define LINE(...) ((char *[]){"shoal", __VA_ARGS__, NULL})

static struct arguments parse(char **argv)
{
    struct arguments arguments;
    struct error error;
    if (!arguments_parse(argv, &arguments, &error))
        fail_msg("%s", error.text);
    return arguments;
}

static void assert_words(char **argv, const char *expected)
{
    struct arguments arguments = parse(argv);
    struct buf joined = {0};
    vec_each (word, &arguments.words)
        buf_printf(&joined, "%s|", *word);
    assert_string_equal(buf_text(&joined), expected);
    buf_free(&joined);
    arguments_free(&arguments);
}

static void assert_refused(char **argv, const char *part)
{
    struct arguments arguments;
    struct error error;
    assert_false(arguments_parse(argv, &arguments, &error));
    assert_int_equal(error.kind, ERROR_INPUT);
    if (!strstr(error.text, part))
        fail_msg("got %s", error.text);
    arguments_free(&arguments);
}

TEST(a_value_is_the_next_argument_or_follows_an_equals_sign)
{
    struct arguments arguments = parse(LINE("--socket", "s", "submit", "--priority", "-5",
                                            "--env=A=b", "--env", "C", "--hold", "--memory=1G"));
    assert_string_equal(arguments.socket, "s");
    assert_true(arguments.job.priority == -5 && arguments.job.held);
    assert_int_equal(arguments.job.memory_mib, 1024);
    assert_int_equal(arguments.job.env.count, 2);
    assert_false(arguments.job.is_array || arguments.job.cwd_required);
    arguments_free(&arguments);
}

TEST(one_spelling_may_mean_another_option_in_another_command)
{
    struct arguments arguments = parse(LINE("agent", "--cpus", "0", "--name", "n"));
    assert_int_equal(arguments.typed.count, 2);
    assert_int_equal(arguments.job.cpus, 1);
    assert_null(arguments.job.name);
    arguments_free(&arguments);
    arguments = parse(LINE("wait", "id", "--timeout", "0"));
    assert_true(arguments.has_timeout);
    arguments_free(&arguments);
}

TEST(a_tasks_own_arguments_are_left_alone)
{
    assert_words(LINE("run", "--", "--help", "--", ""), "--help|--||");
    assert_words(LINE("submit", "--hold", "ls", "-l", "--json"), "ls|-l|--json|");
    assert_words(LINE("submit", "--input", "a", "b", "--", "cat"), "cat|");
    assert_words(LINE("submit", "--input", "a", "cat", "-n"), "cat|-n|");
    assert_words(LINE("limit", "set", "maya", "-1"), "maya|-1|");
    assert_words(LINE("wait", "a", "--json", "b"), "a|b|");
    assert_words(LINE("eval", "-x + 1", "--attr", "x=1"), "-x + 1|");
    assert_words(LINE("node", "forget", "n7"), "n7|");
}

TEST(mistakes_name_the_nearest_right_thing)
{
    assert_refused(LINE("sumbit"), "'shoal submit'");
    assert_refused(LINE("node"), "'shoal node forget'");
    assert_refused(LINE("node", "forgte", "n"), "'shoal node forget'");
    assert_refused(LINE("forget", "n"), "'shoal node forget'");
    assert_refused(LINE("queue", "list"), "'shoal queues'");
    assert_refused(LINE("queue"), "'shoal queue set' or 'shoal queue remove'");
    assert_refused(LINE("queue", "set", "a", "--qouta=1"), "did you mean --quota?");
    assert_refused(LINE("limit", "set", "maya"), "usage: shoal limit set NAME N");
    assert_refused(LINE("node", "set", "n7"), "usage: shoal node set");
    assert_refused(LINE("frobnicate"), "shoal --help");
    assert_refused(LINE("submit", "--prioirty=1"), "did you mean --priority?");
    assert_refused(LINE("submit", "-name", "x"), "did you mean --name?");
    assert_refused(LINE("nodes", "--priority", "1"), "shoal nodes --help");
    assert_refused(LINE("submit", "--name", "--", "true"), "--name needs a value");
    assert_refused(LINE("submit", "--name="), "--name: the value is empty");
    assert_refused(LINE("submit", "--cpus", "0"), "--cpus: '0'");
    assert_refused(LINE("submit", "--hold=maybe"), "maybe");
    assert_refused(LINE("show"), "usage: shoal show");
    assert_refused(LINE("eval", "1", "+", "1"), "quotes");
}

TEST(every_command_has_help_with_its_options_and_an_example)
{
    for (const struct command *command = commands; command->name; command++) {
        struct buf help = {0};
        help_describe(&help, command);
        assert_non_null(strstr(command->example, command->name));
        assert_non_null(strstr(buf_text(&help), "Example:\n  shoal "));
        for (const struct option *option = job_options; option->name; option++)
            assert_int_equal(!!strstr(buf_text(&help), option->help),
                             !!(command->groups & GROUP_JOB));
        buf_free(&help);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_value_is_the_next_argument_or_follows_an_equals_sign),
        cmocka_unit_test(one_spelling_may_mean_another_option_in_another_command),
        cmocka_unit_test(a_tasks_own_arguments_are_left_alone),
        cmocka_unit_test(mistakes_name_the_nearest_right_thing),
        cmocka_unit_test(every_command_has_help_with_its_options_and_an_example),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
