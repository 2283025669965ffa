#include "match/expr/expr.h"
#include "tests/check.h"

#include <string.h>

struct trial {
    struct attrs *machine;
    struct expr *expr;
};

static struct trial begin(const char *assignment, const char *text)
{
    struct trial it = {attrs_create(), expr_compile(text, NULL)};
    assert_true(attrs_assign(it.machine, assignment, NULL));
    assert_non_null(it.expr);
    return it;
}

static void end(struct trial it)
{
    expr_destroy(it.expr);
    attrs_destroy(it.machine);
}

TEST(three_attributes_compare_as_versions)
{
    static const char *const examples[][3] = {
        {"os_version=8.10", "os_version >= 8.6 && 8.9 < TARGET.OS_Version", "true"},
        {"os_version=8.10", "os_version == 8.10 && os_version == '8.10'", "true"},
        {"os_version='8.10'", "os_version > 8.6 && os_version > '8.6' && os_version < 9", "true"},
        {"os_version=8.1", "os_version == 8.10 || os_version is 8.10", "false"},
        {"os_version=8.1", "os_version in [8.10, 9] || member(os_version, [8.10])", "false"},
        {"os_version=8.1", "os_version=8.10,9", "false"},
        {"os_version=8.10", "os_version=8.10,9", "true"},
        {"os_version=8.10", "(os_version ?: 0) > 8.6 && int(os_version) == 8", "true"},
        {"os_version=8.10", "os_version * 10", "81.0"},
        {"os_version=22.04", "os_version == 22.04 && os_version < 22.10", "true"},
        {"os_version=22.04", "os_version > 22 && os_version > 20.10 && os_version > -1", "true"},
        {"os_version=12", "os_version == 12.0 && os_version < 12.1", "true"},
        {"os_version=7.9.2009", "os_version > 7.9 && os_version < 7.10", "true"},
        {"os_version=15-SP10", "os_version > '15-SP4' && os_version == '15-sp10'", "true"},
        {"os_version=rolling", "os_version == 'Rolling'", "true"},
        {"os_version=rolling", "os_version > 8", "error"},
        {"os=linux", "os_version > 8", "undefined"},
        {"cuda_version=12.10", "cuda_version > 12.9", "true"},
        {"gpu_driver=535.54.03", "gpu_driver < 535.104.05 && gpu_driver < '535.104.05'", "true"},
        {"gpu_driver=535.54.03", "gpu_driver >= 535 && gpu_driver == 535.54.3", "true"},
        {"gpu_driver=1000.1", "gpu_driver > 999.12.1", "true"},
        {"driver=535.104.05", "driver > 535.54.03 || os_version > 8", "true"},
        {"gpu_capability=8.10", "gpu_capability >= 8.6", "false"},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        struct trial it = begin(examples[i][0], examples[i][1]);
        struct buf value = {0};
        expr_print_value(it.expr, it.machine, NULL, &value);
        if (strcmp(buf_text(&value), examples[i][2]) != 0)
            fail_msg("with %s, %s gave %s", examples[i][0], examples[i][1], buf_text(&value));
        buf_free(&value);
        end(it);
    }
}

TEST(a_later_version_scores_higher_and_misses_by_less)
{
    static const char *const rising[] = {"gpu_driver=535", "gpu_driver=535.6", "gpu_driver=535.10",
                                         "gpu_driver=535.10.02", "gpu_driver=550.1"};
    double score = 0;
    double gap = 1;
    for (size_t i = 0; i < COUNT_OF(rising); i++) {
        struct trial preference = begin(rising[i], "gpu_driver");
        struct trial requirement = begin(rising[i], "gpu_driver >= 560.28.03");
        struct scope scope = {preference.machine};
        assert_true(expr_score(preference.expr, &scope) > score);
        assert_true(expr_clause_gap(requirement.expr, 0, &scope) < gap);
        score = expr_score(preference.expr, &scope);
        gap = expr_clause_gap(requirement.expr, 0, &scope);
        end(preference);
        end(requirement);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(three_attributes_compare_as_versions),
        cmocka_unit_test(a_later_version_scores_higher_and_misses_by_less),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
