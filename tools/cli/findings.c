#include "tools/cli/findings.h"

#include "gossip/base/error.h"
#include "gossip/base/text.h"
#include "tools/cli/grid.h"

#include <stdarg.h>
#include <stdio.h>

static const char *const level_names[] = {"ok", "note", "problem"};

void findings_add(json_t *findings, enum finding_level level, const char *check, const char *format,
                  ...)
{
    struct error line;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line.text, sizeof(line.text), format, arguments);
    va_end(arguments);
    json_array_append_new(findings,
                          json_pack("{s:s,s:s,s:o,s:n}", "level", level_names[level], "check",
                                    check, "text", field_of_text(line.text), "remedy"));
}

void findings_remedy(json_t *findings, const char *format, ...)
{
    struct error line;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line.text, sizeof(line.text), format, arguments);
    va_end(arguments);
    field_set_text(json_array_get(findings, json_array_size(findings) - 1), "remedy", line.text);
}

/* The colon or semicolon before an error's remedy, or NULL. A remedy begins with a verb. */
static const char *find_remedy(const char *text)
{
    static const char *const verbs[] = {"check ", "choose ", "copy ", "create ", "did you mean ",
                                        "give ",  "make ",   "name ", "remove ", "run ",
                                        "start ", "stop ",   "write "};
    for (const char *gap = text; (gap = strpbrk(gap, ":;")); gap++)
        for (size_t i = 0; gap[1] == ' ' && i < COUNT_OF(verbs); i++)
            if (text_starts_with(gap + 2, verbs[i]))
                return gap;
    return NULL;
}

void findings_add_error(json_t *findings, const char *check, const char *text)
{
    const char *gap = find_remedy(text);
    findings_add(findings, FINDING_PROBLEM, check, "%.*s", (int)(gap ? gap - text : INT32_MAX),
                 text);
    findings_remedy(findings, "%s", gap ? gap + 2 : "correct that, and run 'shoal doctor' again");
}

size_t findings_count_problems(const json_t *findings)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(findings); i++)
        count += strcmp(field_text(json_array_get(findings, i), "level"),
                        level_names[FINDING_PROBLEM]) == 0;
    return count;
}

void findings_print(const json_t *findings)
{
    struct grid grid = {"lll"};
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        const char *level = field_text(finding, "level");
        grid_add(&grid, strcmp(level, level_names[FINDING_PROBLEM]) == 0 ? "PROBLEM" : level);
        grid_add(&grid, field_text(finding, "check"));
        grid_add(&grid, field_text(finding, "text"));
        if (!field_is_set(finding, "remedy"))
            continue;
        grid_add(&grid, "");
        grid_add(&grid, "");
        grid_addf(&grid, "-> %s", field_text(finding, "remedy"));
    }
    grid_print(&grid);
    size_t count = findings_count_problems(findings);
    if (count == 0)
        puts("\nNothing is wrong.");
    else
        printf("\n%zu problem%s.\n", count, count == 1 ? "" : "s");
}
