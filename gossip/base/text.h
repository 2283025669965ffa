/* Users' text: checking it, showing it safely, and guessing what was meant. */
#pragma once

#include "gossip/base/buf.h"

/* Of the UTF-8 character that starts the text, which is not empty; 0 if none does. */
size_t text_character_size(struct slice text);
bool text_is_utf8(struct slice text);
/* Appends the text with control characters and invalid UTF-8 written as \xNN. */
void text_append_printable(struct buf *out, const char *text);

bool text_starts_with(const char *text, const char *start);

/* These two work in place, and return `text`. Trimming drops the blanks around it. */
char *text_trim(char *text);
char *text_trim_and_lower(char *text);

/* Finds the candidate nearest to a misspelt word: set `word`, offer each, then read `best`. */
struct spelling {
    const char *word;
    const char *best; /* NULL if nothing was near */
    size_t distance;
};

void spelling_offer(struct spelling *spelling, const char *candidate);
