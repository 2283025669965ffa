#include "tools/cli/grid.h"

#include "tests/check.h"
#include "tools/cli/print.h"

static void assert_renders(const char *alignment, const char *const *cells, const char *expected)
{
    struct grid grid = {alignment};
    for (; *cells; cells++)
        grid_add(&grid, *cells);
    struct buf out = {0};
    grid_render(&grid, &out);
    assert_string_equal(buf_text(&out), expected);
    buf_free(&out);
}

TEST(columns_line_up_and_no_line_ends_in_spaces)
{
    assert_renders("lrl", (const char *[]){"NAME", "N", "NOTE", "a", "100", "", "", "", "x", NULL},
                   "NAME    N  NOTE\n"
                   "a     100\n"
                   "           x\n");
}

TEST(width_is_what_a_terminal_shows)
{
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    if (utf8)
        freelocale(utf8);
    else
        skip();
    assert_renders("ll", (const char *[]){"世界", "1", "é", "2", "e\xcc\x81", "3", NULL},
                   "世界  1\né     2\ne\xcc\x81     3\n");
}

TEST(control_characters_are_spelt_out)
{
    assert_renders("ll", (const char *[]){"\x1b[2J\n", "1", "\xff", "2", NULL},
                   "\\x1b[2J\\x0a  1\n\\xff         2\n");
}

TEST(words_are_quoted_as_a_shell_needs)
{
    struct buf out = {0};
    static const char *const words[] = {"a-b=c/d", "", "it's $x"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        format_shell_word(&out, words[i]);
        buf_append_string(&out, " ");
    }
    assert_string_equal(buf_text(&out), "a-b=c/d '' 'it'\\''s $x' ");
    buf_free(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(columns_line_up_and_no_line_ends_in_spaces),
        cmocka_unit_test(width_is_what_a_terminal_shows),
        cmocka_unit_test(control_characters_are_spelt_out),
        cmocka_unit_test(words_are_quoted_as_a_shell_needs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
