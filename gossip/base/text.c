#include "gossip/base/text.h"

#include <ctype.h>
#include <string.h>

enum {
    MAX_WORD = 64
};

/* The length of the well-formed character at the start, or 0. Unicode 15, table 3-7. */
static size_t character_size(const uint8_t *bytes, size_t left)
{
    uint8_t lead = bytes[0];
    if (lead < 0x80)
        return 1;
    size_t size = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    if (lead < 0xc2 || lead > 0xf4 || size > left)
        return 0;
    uint8_t low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    uint8_t high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    if (bytes[1] < low || bytes[1] > high)
        return 0;
    for (size_t i = 2; i < size; i++)
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
    return size;
}

size_t text_character_size(struct slice text)
{
    return character_size(text.data, text.size);
}

bool text_is_utf8(struct slice text)
{
    for (size_t at = 0; at < text.size;) {
        size_t size = character_size(text.data + at, text.size - at);
        if (size == 0)
            return false;
        at += size;
    }
    return true;
}

void text_append_printable(struct buf *out, const char *text)
{
    const uint8_t *bytes = (const uint8_t *)text;
    for (size_t left = strlen(text); left > 0;) {
        size_t size = character_size(bytes, left);
        bool control = bytes[0] < 0x20 || bytes[0] == 0x7f ||
                       (size == 2 && bytes[0] == 0xc2 && bytes[1] < 0xa0);
        if (size == 0 || control) {
            buf_printf(out, "\\x%02x", bytes[0]);
            size = 1;
        } else {
            buf_append(out, bytes, size);
        }
        bytes += size;
        left -= size;
    }
}

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, changes and swaps of neighbours, in any letter case. */
static size_t edit_distance(const char *a, size_t a_size, const char *b, size_t b_size)
{
    uint8_t cost[MAX_WORD + 1][MAX_WORD + 1] = {{0}};
    for (size_t i = 0; i <= a_size; i++) {
        for (size_t j = 0; j <= b_size; j++) {
            int best = (int)(i + j);
            if (i && j) {
                best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
                best = MIN(best, cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            }
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[a_size][b_size];
}

void spelling_offer(struct spelling *spelling, const char *candidate)
{
    size_t word_size = strlen(spelling->word);
    size_t candidate_size = strlen(candidate);
    if (word_size > MAX_WORD || candidate_size > MAX_WORD)
        return;
    size_t distance = edit_distance(spelling->word, word_size, candidate, candidate_size);
    if (distance <= 1 + word_size / 4 && (!spelling->best || distance < spelling->distance)) {
        spelling->best = candidate;
        spelling->distance = distance;
    }
}

bool text_starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

char *text_trim(char *text)
{
    const char *start = text + strspn(text, " \t");
    size_t size = strlen(start);
    while (size > 0 && strchr(" \t", start[size - 1]))
        size--;
    memmove(text, start, size);
    text[size] = '\0';
    return text;
}

char *text_trim_and_lower(char *text)
{
    for (char *at = text_trim(text); *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return text;
}
