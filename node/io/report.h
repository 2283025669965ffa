/* The agent's log: timestamped lines on standard error. Any text may be passed, since what is not
 * printable is escaped. */
#pragma once

#include "gossip/base/alloc.h"

PRINTF_LIKE(1) void report_info(const char *format, ...);
PRINTF_LIKE(1) void report_warning(const char *format, ...);
