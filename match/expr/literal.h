/* Reading values from text: for the lexer, and for what users type after NAME=. Every text is
 * terminated, and values live in the arena. */
#pragma once

#include "match/expr/arena.h"
#include "match/expr/value.h"

/* How many bytes at the start spell a name. */
size_t literal_name_size(const char *text);

/* These two return how many bytes they read, or 0. The first reads 8, 1.5, 1e3 or 16GiB, with a
 * sign if there is one, and gives `error` for what is out of range. */
size_t literal_scan_number(const char *text, struct value *value);
/* From the opening quote. 0 if it is never closed; `error` if it holds \0. */
size_t literal_scan_string(struct arena *arena, const char *text, struct value *value);

/* A number, boolean, quoted string or [list] if the text reads as one, and otherwise a string. */
struct value literal_read_typed(struct arena *arena, const char *text);
/* VALUE[,VALUE...] as a list. False if an item is empty or has an unclosed quote. */
bool literal_read_items(struct arena *arena, const char *text, struct value *list);
