/* Writing to the terminal. Whatever users or peers chose is made printable on the way. */
#pragma once

#include "gossip/base/error.h"
#include "gossip/base/units.h"
#include "node/api/fields.h"

/* A message on standard error, after "shoal: ". It may have several lines. */
PRINTF_LIKE(1) void print_note(const char *format, ...);
/* One line on standard output. */
void print_line(const char *text);
/* Several, in which tabs stay as they are. */
void print_lines(const char *text);
void print_json(const json_t *value);
/* An array whose items come one by one. `*count` starts at 0. */
void print_json_item(const json_t *item, size_t *count);
void print_json_items(const json_t *items, size_t *count);
/* `after` closes what holds the array. */
void print_json_end(size_t count, const char *after);
/* False if any of standard output could not be written. */
bool print_flush(struct error *error);

/* In local time, or "-" for 0. */
struct units_text format_time(double since_1970_s);
/* Rounded to what a person cares about. */
struct units_text format_elapsed(double elapsed_s);
/* Exact. */
struct units_text format_seconds(double duration_s);
/* Rounded, since sizes such as 15991M are hard to compare at a glance. */
struct units_text format_memory(int64_t size_mib);
/* A field, with at most two decimals, or "-" if it is not set. */
struct units_text format_number(const json_t *object, const char *key);
/* "2 running, 5 succeeded", from an object of counts, or "none". */
void format_counts(struct buf *out, json_t *counts);
/* So that a shell would read it as one word. */
void format_shell_word(struct buf *out, const char *word);
