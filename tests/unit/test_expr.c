#include "gossip/base/rng.h"
#include "match/expr/expr.h"
#include "tests/check.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

struct example {
    const char *text;
    const char *expected;
};

static struct attrs *machine;
static struct attrs *job;

static int set_up(void **state __attribute__((unused)))
{
    static const char *const assignments[] = {
        "os=Linux",         "cpus=8",
        "memory=16384",     "gpu_model=A100",
        "cuda=12.5",        "fast=true",
        "driver=550.54.15", "tests=[\"boot\",\"Net\",\"disk\"]",
        "ports=[80,443]",   "tags=ssd, nvme,Rack7",
        "toolkit=12.10",    "release=22.04",
        "major=12",         "gpu_memory=24G",
        "card=Tesla T4",    "host='101'",
        "none=[]",          "bare=[a b, 2, TRUE]",
        "open=[a",          "hex=0x10",
    };
    machine = attrs_create();
    job = attrs_create();
    attrs_set_string(job, "owner", "ada");
    attrs_set_integer(job, "cpus", 2);
    for (size_t i = 0; i < COUNT_OF(assignments); i++)
        if (!attrs_assign(machine, assignments[i], NULL))
            return -1;
    return 0;
}

static int tear_down(void **state __attribute__((unused)))
{
    attrs_destroy(machine);
    attrs_destroy(job);
    return 0;
}

/* The value's literal, or the mistake. */
static char *outcome_of(const char *text)
{
    struct error error;
    struct expr *expr = expr_compile(text, &error);
    if (!expr) {
        assert_int_equal(error.kind, ERROR_INPUT);
        return alloc_string(error.text);
    }
    struct buf out = {0};
    expr_print_value(expr, machine, job, &out);
    expr_destroy(expr);
    return buf_take_text(&out);
}

static bool is_real(const char *literal)
{
    return strchr(literal, '.') && strspn(literal, "-+.e0123456789") == strlen(literal);
}

static bool gives(const char *text, const char *expected)
{
    char *got = outcome_of(text);
    bool same =
        strcmp(got, expected) == 0 || (is_real(got) && is_real(expected) &&
                                       fabs(strtod(got, NULL) - strtod(expected, NULL)) <= 1e-9);
    if (!same)
        print_error("%.200s gave %.200s, not %s\n", text, got, expected);
    free(got);
    return same;
}

static void check_examples(const struct example *examples, size_t count)
{
    size_t wrong = 0;
    for (size_t i = 0; i < count; i++)
        wrong += !gives(examples[i].text, examples[i].expected);
    assert_int_equal(wrong, 0);
}

static void check_mistake(const char *text, const char *part)
{
    char *got = outcome_of(text);
    if (!strstr(got, part))
        fail_msg("%.200s gave %s, without %s", text, got, part);
    free(got);
}

static char *repeated(const char *before, size_t count, const char *middle, const char *after)
{
    struct buf text = {0};
    for (size_t i = 0; i < count; i++)
        buf_append_string(&text, before);
    buf_append_string(&text, middle);
    for (size_t i = 0; i < count; i++)
        buf_append_string(&text, after);
    return buf_take_text(&text);
}

TEST(agrees_with_htcondor)
{
    FILE *file = fopen("data/expressions.tsv", "r");
    assert_non_null(file);
    size_t cases = 0;
    size_t wrong = 0;
    for (char line[1024]; fgets(line, sizeof(line), file);) {
        char *tab = strchr(line, '\t');
        if (line[0] == '#' || !tab)
            continue;
        line[strcspn(line, "\r\n")] = 0;
        *tab = 0;
        cases++;
        wrong += !gives(line, tab + 1);
    }
    fclose(file);
    assert_int_equal(cases, 1200);
    assert_int_equal(wrong, 0);
}

TEST(extensions)
{
    static const struct example examples[] = {
        {"[1, 'a', [cpus]]", "{1, \"a\", {8}}"},
        {"'it\\'s \"x\"'", "\"it's \\\"x\\\"\""},
        {"os in ['linux', 'bsd']", "true"},
        {"os not in ['linux']", "false"},
        {"tests in ['gpu', 'NET']", "true"},
        {"tests not in ['gpu']", "true"},
        {"8 in ['a', undefined, 8.0]", "true"},
        {"missing not in [1]", "undefined"},
        {"1 in missing", "undefined"},
        {"1 in 1", "error"},
        {"1 in none", "false"},
        {"cpus + 1 in [9] == true", "true"},
        {"[512M, 16G, 16GB, 16GiB, 1T, 1.5g, 512K]",
         "{512, 16384, 16384, 16384, 1048576, 1536, 0.5}"},
        {"gpu_memory >= 24GiB", "true"},
        {"fast AND not false or error", "true"},
        {"os=bsd,LINUX", "true"},
        {"os=bsd", "false"},
        {"tests=gpu, net", "true"},
        {"ports=443", "true"},
        {"driver=550.54.15", "true"},
        {"card=tesla t4", "true"},
        {"tags='ssd, nvme,Rack7'", "true"},
        {"os=[bsd,linux]", "true"},
        {"host=101", "true"},
        {"fast=true", "true"},
        {"memory=16G", "true"},
        {"missing=1", "undefined"},
        {"job.owner=ada,bob", "true"},
        {"os=?=\"Linux\"", "true"},
        {"cpus==8", "true"},
        {"TARGET.cpus - job.cpus - my.CPUS", "4"},
        {"owner", "undefined"},
        {"bare", "{\"a b\", 2, true}"},
        {"[open, hex]", "{\"[a\", \"0x10\"}"},
    };
    check_examples(examples, COUNT_OF(examples));
}

TEST(numbers_keep_their_spelling)
{
    static const struct example examples[] = {
        {"toolkit == 12.1 && toolkit < 12.9", "true"},
        {"versionGT(toolkit, '12.9')", "true"},
        {"versionGE('12.9', 12.10)", "false"},
        {"versionGE(major, '9')", "true"},
        {"strcat(toolkit, '/', toolkit + 0)", "\"12.10/12.1\""},
        {"size(release)", "5"},
        {"regexp('^12$', major)", "true"},
        {"substr(release, -2)", "\"04\""},
        {"isReal(release)", "true"},
        {"size(12)", "error"},
    };
    check_examples(examples, COUNT_OF(examples));
}

TEST(operators_at_their_edges)
{
    static const struct example examples[] = {
        {"9223372036854775807 + 1", "-9223372036854775808"},
        {"(1 << 63) / -1", "-9223372036854775808"},
        {"(1 << 63) % -1", "0"},
        {"-(1 << 63)", "-9223372036854775808"},
        {"[1 << 65, -8 >> 1, -8 >>> 60]", "{2, -4, 15}"},
        {"1 | 6 ^ 3 & ~1", "5"},
        {"1e308 * 10", "error"},
        {"1.0 / 0", "error"},
        {"5.5 % 2", "error"},
        {"-1.0 / 0", "real(\"-INF\")"},
        {"real('NaN')", "real(\"NaN\")"},
        {"0.0 / 0 >= 0", "false"},
        {"int(0.0 / 0)", "error"},
        {"quantize(0.0 / 0, 2)", "error"},
        {"int(1e30)", "error"},
        {"ports[-1]", "error"},
        {"2 * missing ?: 3", "6"},
        {"cpus ?: 0 > 9", "false"},
        {"missing ?: -1", "-1"},
        {"{1} is {1}", "error"},
        {"'a' is 'A'", "false"},
        {"1 is 1.0", "false"},
        {"'\\033[1m\\n\\302\\233'", "\"\\033[1m\\n\\302\\233\""},
        {"'\\377'", "\"\\377\""},
    };
    check_examples(examples, COUNT_OF(examples));
}

TEST(other_functions)
{
    static const struct example examples[] = {
        {"[int('12.7x'), real('2'), bool('TRUE'), string(1), abs(-2)]",
         "{12, 2.0, true, \"1\", 2}"},
        {"[round(2.5), floor(missing), isList(none)]", "{2, error, true}"},
        {"[pow(2, 10), pow(2, -1), quantize(3, 2), quantize(9, [2, 8])]", "{1024, 0.5, 4, 16}"},
        {"[avg(ports), max([3, 2.0]), min(none), sum(tests)]", "{261.5, 3.0, undefined, error}"},
        {"[strcmp('a', 'B'), stricmp('a', 'B'), substr('abcd', 1, -1)]", "{1, -1, \"bc\"}"},
        {"join('+', split(tags))", "\"ssd+nvme+Rack7\""},
        {"join('', 1, missing, 2)", "\"12\""},
        {"stringListMember('a b', 'a b; c', ';')", "true"},
        {"stringListSum('1, 2')", "3"},
        {"stringListSubsetMatch('rack7,ssd', tags)", "false"},
        {"stringListISubsetMatch('rack7,ssd', tags)", "true"},
        {"[anyCompare('<', ports, 81), allCompare('<', ports, 81)]", "{true, false}"},
        {"identicalMember('net', tests)", "false"},
        {"version_in_range(driver, 550, 551)", "true"},
        {"[substr(error, missing), strcat(error, missing)]", "{undefined, error}"},
        {"regexp('^A\\d+$', gpu_model)", "true"},
        {"regexp(toLower(os), os, 'i')", "true"},
        {"regexp('(', os)", "error"},
        {"regexpMember('^N', tests)", "true"},
        {"stringList_regexpMember('^nv', tags)", "true"},
        {"regexps('(\\d+)', gpu_model, '<\\\\1\\\\7>')", "\"<100>\""},
        {"replace('0', gpu_model, '-')", "\"A1-0\""},
        {"replaceAll('x*', 'ab', '-')", "\"-a-b-\""},
    };
    check_examples(examples, COUNT_OF(examples));
}

TEST(mistakes_have_a_caret_and_a_remedy)
{
    static const struct example mistakes[] = {
        {"os = 'linux'", "use '==' to compare\n    os = 'linux'\n       ^"},
        {"os=linux && fast", "use '=='"},
        {"cpus=>4", "use '>='"},
        {"os=~x", "use regexp("},
        {"'é' == \"x", "add \" after the text\n    'é' == \"x\n           ^"},
        {"regex('a', os)", "did you mean 'regexp'?"},
        {"frobnicate()", "unknown function"},
        {"substr(os)", "too few arguments: write substr(TEXT, OFFSET[, LENGTH])"},
        {"size(1, 2)", "too many arguments"},
        {"(cpus > 1", "add ')'\n    (cpus > 1\n    ^"},
        {"cpus)", "closes nothing"},
        {"[1 2]", "expected an operator or ']'"},
        {"cpus >\n", "expected a value"},
        {"", "expected a value"},
        {"os linux", "an operator"},
        {"driver > 550.54.15", "put a version in quotes"},
        {"memory > 16X", "nor a size"},
        {"99999999999999999999", "too large"},
        {"1e999", "too large"},
        {"1e30T", "too large"},
        {"fast ? 1", "expected ':'"},
        {"os not 'a'", "'not in'"},
        {"node.os", "not a prefix"},
        {"job.", "after the dot"},
        {"os=", "a value is missing"},
        {"os=a,,b", "a value is missing"},
        {"'\\0'", "cannot hold"},
        {"\033[2J", "\\x1b[2J"},
    };
    for (size_t i = 0; i < COUNT_OF(mistakes); i++)
        check_mistake(mistakes[i].text, mistakes[i].expected);
}

TEST(limits_of_the_text)
{
    static const struct {
        const char *before;
        const char *after;
        size_t count;
        const char *outcome;
    } shapes[] = {
        {"(", ")", MAX_EXPR_NESTING - 1, "8"},    {"(", ")", 30000, "nested more than"},
        {"[", "]", 30000, "nested more than"},    {"!", "", 60000, "nested more than"},
        {"x?:", "", 20000, "nested more than"},   {"1?1:", "", 10000, "nested more than"},
        {"1+", "", MAX_EXPR_HEIGHT, "2008"},      {"regexp('L', os) + ", "", 100, "108"},
        {"1+", "", 30000, "operators in a row"},  {"", "[0]", 20000, "operators in a row"},
        {" ", "", MAX_EXPR_BYTES, "use at most"},
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        char *text = repeated(shapes[i].before, shapes[i].count, "cpus", shapes[i].after);
        check_mistake(text, shapes[i].outcome);
        free(text);
    }
}

TEST(costly_evaluations_give_error)
{
    char *doubling = repeated("replaceAll('.+', ", 30, "os", ", '\\\\0\\\\0')");
    assert_true(gives(doubling, "error"));
    free(doubling);
    assert_true(gives("regexp('^(a+)+$', 'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!')", "error"));
    char *many = repeated("1,", 5000, "1", "");
    attrs_set_string(job, "many", many);
    free(many);
    assert_true(gives("stringListSize(job.many)", "5001"));
    assert_true(
        gives("isError(split(job.many) in split(replaceAll('1', job.many, '2')))", "error"));
}

TEST(any_run_of_tokens_compiles_or_is_explained)
{
    static const char *const tokens[] = {
        "(",     ")",   "[",  "]",     ",",     "?",       ":",         "?:",
        "-",     "/",   "<<", "&&",    " in ",  " not ",   "=",         "==",
        ".",     "'",   "\\", "'a'",   "0",     "1.5",     "16G",       "os",
        "tests", "job", "x",  "size(", "join(", "regexp(", "quantize(", "\xc3",
    };
    struct rng rng = {1};
    size_t compiled = 0;
    for (int round = 0; round < 30000; round++) {
        struct buf text = {0};
        for (int64_t left = rng_between(&rng, 1, 7); left > 0; left--)
            buf_append_string(&text, tokens[rng_below(&rng, COUNT_OF(tokens))]);
        char *got = outcome_of(buf_text(&text));
        if (strchr(got, '\n'))
            assert_int_equal(got[strlen(got) - 1], '^');
        else
            compiled += gives(got, got);
        free(got);
        buf_free(&text);
    }
    assert_true(compiled > 1000);
}

TEST(attributes_are_checked_and_replaced)
{
    struct attrs *attrs = attrs_create();
    attrs_set_integer(attrs, "cpus", 2);
    static const char *const bad[] = {"x", "=1", "1x=1", "a-b=1", "a.b=1", "in=1", "TRUE=1"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(attrs_assign(attrs, bad[i], NULL));
    assert_true(attrs_assign(attrs, "CPUS = 4", NULL));
    assert_int_equal(attrs_count(attrs), 1);
    assert_int_equal(attrs_get(attrs, "cpus")->integer, 4);
    while (attrs_count(attrs) < MAX_ATTRS) {
        char name[32];
        snprintf(name, sizeof(name), "a%zu", attrs_count(attrs));
        assert_true(attrs_set_typed(attrs, name, "", NULL));
    }
    assert_false(attrs_assign(attrs, "more=1", NULL));
    assert_true(attrs_assign(attrs, "cpus=1", NULL));
    attrs_destroy(attrs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_htcondor),
        cmocka_unit_test(extensions),
        cmocka_unit_test(numbers_keep_their_spelling),
        cmocka_unit_test(operators_at_their_edges),
        cmocka_unit_test(other_functions),
        cmocka_unit_test(mistakes_have_a_caret_and_a_remedy),
        cmocka_unit_test(limits_of_the_text),
        cmocka_unit_test(costly_evaluations_give_error),
        cmocka_unit_test(any_run_of_tokens_compiles_or_is_explained),
        cmocka_unit_test(attributes_are_checked_and_replaced),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
