/* The agent's log: a line on standard error for each event, with the time and a level. Any text may
 * be passed, since what is not printable is escaped. */
#pragma once

#include "gossip/base/error.h"

enum report_level {
    REPORT_DEBUG,
    REPORT_INFO,
    REPORT_WARNING,
};

/* NULL is the default, info. */
bool report_parse_level(const char *name, enum report_level *level, struct error *error);
/* Lines below it are left out. */
void report_set_level(enum report_level level);
bool report_shows(enum report_level level);

PRINTF_LIKE(2) void report(enum report_level level, const char *format, ...);
#define report_debug(...) report(REPORT_DEBUG, __VA_ARGS__)
#define report_info(...) report(REPORT_INFO, __VA_ARGS__)
#define report_warning(...) report(REPORT_WARNING, __VA_ARGS__)
/* A warning, "CONSEQUENCE: ERROR". An error's further lines, such as a caret, stay lines. */
void report_error(const char *consequence, const struct error *error);
