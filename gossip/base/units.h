/* Durations, sizes and whole numbers as people write them: in any letter case, with optional
 * spaces around a number and its unit. */
#pragma once

#include "gossip/base/error.h"

struct units_text {
    char text[48];
};

/* 90 (seconds), 1.5s, 500ms, 5m, 1h30m, 2d, 1w, 30:00, 01:30:00 or 2-12:00:00. Never negative.
 * Rounded up to a whole millisecond. */
bool units_parse_duration(const char *text, int64_t *duration_ms, struct error *error);
/* 4096 (MiB), 512M, 4G, 4GB, 1.5GiB, 1T, 900K or 1000B. Always binary, and rounded up to a whole
 * MiB. */
bool units_parse_size(const char *text, uint32_t *size_mib, struct error *error);
/* In decimal, from `least` to `most`. 4.0 counts as 4. */
bool units_parse_integer(const char *text, int64_t least, int64_t most, int64_t *value,
                         struct error *error);

/* 1h30m, 2.5s, 500ms. These two are exact: they parse back to the same value. */
struct units_text units_format_duration(int64_t duration_ms);
/* 512M, 1.5G, 2T */
struct units_text units_format_size(uint64_t size_mib);
