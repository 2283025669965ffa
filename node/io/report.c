#include "node/io/report.h"

#include "gossip/base/text.h"
#include "node/io/clock.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

enum {
    MAX_LINE_BYTES = 2048
};

__attribute__((format(printf, 2, 0))) static void report(const char *level, const char *format,
                                                         va_list arguments)
{
    char text[MAX_LINE_BYTES];
    vsnprintf(text, sizeof(text), format, arguments);

    uint64_t wall_ms = clock_now().wall_us / 1000;
    time_t seconds = (time_t)(wall_ms / 1000);
    struct tm parts = {0};
    char stamp[32] = "";
    gmtime_r(&seconds, &parts);
    strftime(stamp, sizeof(stamp), "%Y-%m-%dT%H:%M:%S", &parts);

    struct buf line = {0};
    buf_printf(&line, "%s.%03uZ %s", stamp, (unsigned)(wall_ms % 1000), level);
    text_append_printable(&line, text);
    buf_append_string(&line, "\n");
    fputs(buf_text(&line), stderr);
    buf_free(&line);
}

void report_info(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report("", format, arguments);
    va_end(arguments);
}

void report_warning(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report("warning: ", format, arguments);
    va_end(arguments);
}
