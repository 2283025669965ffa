#include "node/io/report.h"

#include "gossip/base/text.h"
#include "node/io/clock.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum {
    MAX_LINE_BYTES = 2048
};

static const char *const level_names[] = {"debug", "info", "warning"};
static _Atomic enum report_level least_level = REPORT_INFO;

bool report_parse_level(const char *name, enum report_level *level, struct error *error)
{
    *level = REPORT_INFO;
    if (!name)
        return true;
    for (size_t i = 0; i < COUNT_OF(level_names); i++) {
        if (strcasecmp(strcasecmp(name, "warn") == 0 ? "warning" : name, level_names[i]) == 0) {
            *level = (enum report_level)i;
            return true;
        }
    }
    return error_input(error, "'%.64s' is not a level: give debug, info or warning", name);
}

void report_set_level(enum report_level level)
{
    least_level = level;
}

bool report_shows(enum report_level level)
{
    return level >= least_level;
}

void report(enum report_level level, const char *format, ...)
{
    if (!report_shows(level))
        return;
    char text[MAX_LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);

    uint64_t wall_ms = clock_now().wall_us / 1000;
    time_t seconds = (time_t)(wall_ms / 1000);
    struct tm parts = {0};
    char stamp[32] = "";
    gmtime_r(&seconds, &parts);
    strftime(stamp, sizeof(stamp), "%Y-%m-%dT%H:%M:%S", &parts);

    struct buf line = {0};
    buf_printf(&line, "%s.%03uZ %s: ", stamp, (unsigned)(wall_ms % 1000), level_names[level]);
    text_append_printable(&line, text);
    buf_append_string(&line, "\n");
    fputs(buf_text(&line), stderr);
    buf_free(&line);
}

void report_error(const char *consequence, const struct error *error)
{
    const char *line = error->text;
    size_t size = strcspn(line, "\n");
    report_warning("%s: %.*s", consequence, (int)size, line);
    while (line[size]) {
        line += size + 1;
        size = strcspn(line, "\n");
        report_warning("  %.*s", (int)size, line);
    }
}
