/* The functions whose first argument is a regular expression. */
#include "match/expr/functions.h"
#include "match/expr/pattern.h"

#include <ctype.h>

enum {
    COMPILE_STEPS = 1000 /* for a pattern that is not constant */
};

enum use {
    SEARCH,
    SEARCH_LIST,
    SEARCH_WORDS,
    EXPAND,
    REPLACE_FIRST,
    REPLACE_ALL,
};

static struct value search_list(const struct pattern *pattern, struct eval *eval, struct value list)
{
    if (list.kind != VALUE_LIST)
        return ERROR_VALUE;
    struct slice groups[PATTERN_GROUPS];
    struct value otherwise = value_boolean(false);
    for (uint32_t i = 0; i < list.size; i++) {
        struct value item = list.items[i];
        if (item.kind == VALUE_UNDEFINED) {
            otherwise = item;
            continue;
        }
        struct value found =
            item.text ? pattern_search(pattern, eval, item, 0, groups) : ERROR_VALUE;
        if (found.kind == VALUE_ERROR || found.boolean)
            return found;
    }
    return otherwise;
}

/* Appends the replacement with \0 to \9 filled in. */
static void expand(struct buf *out, const char *replacement, const struct slice *groups)
{
    for (const char *at = replacement; *at && out->size <= MAX_STRING_BYTES; at++) {
        if (at[0] == '\\' && isdigit((unsigned char)at[1])) {
            at++;
            buf_append(out, groups[*at - '0'].data, groups[*at - '0'].size);
        } else {
            buf_append(out, at, 1);
        }
    }
}

static struct value substitute(const struct pattern *pattern, const struct call *call, enum use use)
{
    struct value subject = call->args[1];
    struct buf out = {0};
    struct value found = ERROR_VALUE;
    size_t copied = 0;
    for (size_t from = 0; from <= subject.size && out.size <= MAX_STRING_BYTES;) {
        struct slice groups[PATTERN_GROUPS];
        found = pattern_search(pattern, call->eval, subject, from, groups);
        if (!value_matches(found) || !groups[0].data)
            break;
        size_t start = (size_t)((const char *)groups[0].data - subject.text);
        if (use != EXPAND && start > copied)
            buf_append(&out, subject.text + copied, start - copied);
        eval_spend(call->eval, call->args[2].size);
        expand(&out, call->args[2].text, groups);
        copied = start + groups[0].size;
        from = copied + (groups[0].size == 0);
        if (use != REPLACE_ALL)
            break;
    }
    if (use != EXPAND)
        buf_append(&out, subject.text + copied, subject.size - copied);
    struct value result = eval_take_string(call->eval, &out);
    return found.kind == VALUE_ERROR ? found : result;
}

static struct value use_pattern(const struct pattern *pattern, const struct call *call)
{
    enum use use = call->function->variant;
    struct slice groups[PATTERN_GROUPS];
    switch (use) {
    case SEARCH:
        return pattern_search(pattern, call->eval, call->args[1], 0, groups);
    case SEARCH_LIST:
        return search_list(pattern, call->eval, call->args[1]);
    case SEARCH_WORDS:
        return search_list(pattern, call->eval, function_words(call, 1, 2));
    default:
        return substitute(pattern, call, use);
    }
}

static struct value apply_pattern(const struct call *call)
{
    if (call->pattern)
        return use_pattern(call->pattern, call);
    size_t options_at = call->function->options_at;
    const char *options = options_at < call->count ? call->args[options_at].text : "";
    if (!call->args[0].text || !options ||
        !eval_spend(call->eval, COMPILE_STEPS + (size_t)call->args[0].size))
        return ERROR_VALUE;
    struct pattern *pattern = pattern_compile(call->args[0].text, options);
    struct value result = pattern ? use_pattern(pattern, call) : ERROR_VALUE;
    pattern_destroy(pattern);
    return result;
}

const struct function pattern_functions[] = {
    {"regexp", "PATTERN, TEXT[, OPTIONS]", 2, 3, ARGS_TEXT, apply_pattern, SEARCH, 2},
    {"regexpMember", "PATTERN, LIST[, OPTIONS]", 2, 3, ARGS_DEFINED, apply_pattern, SEARCH_LIST, 2},
    {"stringList_regexpMember", "PATTERN, WORDS[, DELIMITERS[, OPTIONS]]", 2, 4, ARGS_TEXT,
     apply_pattern, SEARCH_WORDS, 3},
    {"regexps", "PATTERN, TEXT, REPLACEMENT[, OPTIONS]", 3, 4, ARGS_TEXT, apply_pattern, EXPAND, 3},
    {"replace", "PATTERN, TEXT, REPLACEMENT[, OPTIONS]", 3, 4, ARGS_TEXT, apply_pattern,
     REPLACE_FIRST, 3},
    {"replaceAll", "PATTERN, TEXT, REPLACEMENT[, OPTIONS]", 3, 4, ARGS_TEXT, apply_pattern,
     REPLACE_ALL, 3},
    {0},
};
