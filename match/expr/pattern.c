/* PCRE2's match limit starts afresh at each position of the subject and does not count the bytes
 * that a repeat scans, so a callout before every item charges the evaluation's budget as well. */
#include "match/expr/pattern.h"

#include <ctype.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum {
    MAX_PATTERN_BYTES = 4096,
    MAX_MATCH_DEPTH = 10000,
    MAX_MATCH_HEAP_KIB = 4096,
    SEARCH_STEPS = 10, /* setting a search up */
};

struct pattern {
    pcre2_code *code;
};

struct meter {
    struct eval *eval;
    size_t position;
};

static uint32_t option_named(char letter)
{
    switch (tolower((unsigned char)letter)) {
    case 'i':
        return PCRE2_CASELESS;
    case 'm':
        return PCRE2_MULTILINE;
    case 's':
        return PCRE2_DOTALL;
    case 'x':
        return PCRE2_EXTENDED;
    default:
        return 0;
    }
}

struct pattern *pattern_compile(const char *text, const char *options)
{
    if (strlen(text) > MAX_PATTERN_BYTES)
        return NULL;
    uint32_t flags = PCRE2_AUTO_CALLOUT | PCRE2_NEVER_BACKSLASH_C;
    for (; *options; options++)
        flags |= option_named(*options);
    int problem = 0;
    PCRE2_SIZE offset = 0;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, flags, &problem, &offset, NULL);
    if (!code)
        return NULL;
    struct pattern *pattern = alloc_one(struct pattern);
    pattern->code = code;
    return pattern;
}

void pattern_destroy(struct pattern *pattern)
{
    if (pattern)
        pcre2_code_free(pattern->code);
    free(pattern);
}

static int charge(pcre2_callout_block *block, void *context)
{
    struct meter *meter = context;
    size_t now = block->current_position;
    size_t scanned = now > meter->position ? now - meter->position : 0;
    meter->position = now;
    return eval_spend(meter->eval, 1 + scanned / BYTES_PER_STEP) ? 0 : PCRE2_ERROR_CALLOUT;
}

static void read_groups(pcre2_match_data *match, const char *subject, struct slice *groups)
{
    const PCRE2_SIZE *offsets = pcre2_get_ovector_pointer(match);
    for (size_t i = 0; i < PATTERN_GROUPS; i++) {
        size_t start = offsets[2 * i];
        size_t end = offsets[2 * i + 1];
        groups[i] = (struct slice){0};
        if (start != PCRE2_UNSET && start <= end)
            groups[i] = (struct slice){(const uint8_t *)subject + start, end - start};
    }
}

struct value pattern_search(const struct pattern *pattern, struct eval *eval, struct value subject,
                            size_t from, struct slice groups[PATTERN_GROUPS])
{
    struct meter meter = {eval, from};
    pcre2_match_context *limits = pcre2_match_context_create(NULL);
    pcre2_match_data *match = pcre2_match_data_create(PATTERN_GROUPS, NULL);
    if (!limits || !match)
        abort();
    pcre2_set_match_limit(limits, MAX_EVAL_STEPS);
    pcre2_set_depth_limit(limits, MAX_MATCH_DEPTH);
    pcre2_set_heap_limit(limits, MAX_MATCH_HEAP_KIB);
    pcre2_set_callout(limits, charge, &meter);
    /* PCRE2 leaves alone the groups that the pattern does not have. */
    memset(pcre2_get_ovector_pointer(match), 0xff, sizeof(PCRE2_SIZE) * 2 * PATTERN_GROUPS);
    int result = PCRE2_ERROR_CALLOUT;
    if (eval_spend(eval, SEARCH_STEPS))
        result = pcre2_match(pattern->code, (PCRE2_SPTR)subject.text, subject.size, from, 0, match,
                             limits);
    if (result >= 0)
        read_groups(match, subject.text, groups);
    pcre2_match_data_free(match);
    pcre2_match_context_free(limits);
    return result >= 0 || result == PCRE2_ERROR_NOMATCH ? value_boolean(result >= 0) : ERROR_VALUE;
}
