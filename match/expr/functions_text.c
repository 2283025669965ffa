/* Strings and versions. Sizes and offsets count bytes, and only ASCII letters have a case. */
#include "match/expr/functions.h"

#include <ctype.h>
#include <strings.h>

static struct value first_argument(const struct call *call)
{
    return call->args[0];
}

static struct value size_of(const struct call *call)
{
    struct value value = call->args[0];
    return value.kind == VALUE_LIST || value.text ? value_integer(value.size) : ERROR_VALUE;
}

/* Leaves out undefined items. */
static struct value join_items(struct eval *eval, const char *separator, struct value list)
{
    struct buf joined = {0};
    const char *before = "";
    for (uint32_t i = 0; i < list.size && joined.size <= MAX_STRING_BYTES; i++) {
        if (list.items[i].kind == VALUE_UNDEFINED)
            continue;
        struct value text = eval_as_text(eval, list.items[i]);
        if (list.items[i].kind == VALUE_ERROR || text.kind != VALUE_STRING) {
            buf_free(&joined);
            return ERROR_VALUE;
        }
        buf_append_string(&joined, before);
        buf_append(&joined, text.text, text.size);
        before = separator;
    }
    return eval_take_string(eval, &joined);
}

static struct value concatenate(const struct call *call)
{
    for (size_t i = 0; i < call->count; i++)
        if (call->args[i].kind == VALUE_UNDEFINED || call->args[i].kind == VALUE_ERROR)
            return call->args[i];
    return join_items(call->eval, "", value_list(call->args, call->count));
}

static struct value join(const struct call *call)
{
    const struct value *args = call->args;
    if (call->count == 1 && args[0].kind == VALUE_LIST)
        return join_items(call->eval, "", args[0]);
    if (!args[0].text)
        return args[0].kind == VALUE_UNDEFINED ? UNDEFINED_VALUE : ERROR_VALUE;
    if (call->count == 2 && args[1].kind == VALUE_LIST)
        return join_items(call->eval, args[0].text, args[1]);
    return join_items(call->eval, args[0].text, value_list(args + 1, call->count - 1));
}

/* A negative offset counts from the end, and a negative length is what to leave off there. */
static struct value substring(const struct call *call)
{
    const struct value *args = call->args;
    if (!args[0].text || args[1].kind != VALUE_INTEGER ||
        args[call->count - 1].kind != VALUE_INTEGER)
        return ERROR_VALUE;
    int64_t size = args[0].size;
    int64_t start =
        args[1].integer < 0 ? MAX(size + args[1].integer, 0) : MIN(args[1].integer, size);
    int64_t rest = size - start;
    int64_t length = call->count == 3 ? args[2].integer : rest;
    length = length < 0 ? MAX(rest + length, 0) : MIN(length, rest);
    return eval_string(call->eval, args[0].text + start, (size_t)length);
}

static struct value change_case(const struct call *call)
{
    size_t size = call->args[0].size;
    char *text = arena_text(&call->eval->scratch, call->args[0].text, size);
    int (*change)(int) = call->function->variant ? toupper : tolower;
    for (char *at = text; *at; at++)
        *at = (char)change((unsigned char)*at);
    return value_string(text, size);
}

static struct value sign_of(int order)
{
    return value_integer(COMPARE(order, 0));
}

static struct value compare_exactly(const struct call *call)
{
    return sign_of(strcmp(call->args[0].text, call->args[1].text));
}

static struct value compare_in_any_case(const struct call *call)
{
    return sign_of(strcasecmp(call->args[0].text, call->args[1].text));
}

static struct value compare_versions(const struct call *call)
{
    int order = strverscmp(call->args[0].text, call->args[1].text);
    enum op op = call->function->variant;
    return op == OP_NONE ? sign_of(order) : value_boolean(operator_holds(op, order));
}

static struct value version_in_range(const struct call *call)
{
    const char *version = call->args[0].text;
    return value_boolean(strverscmp(call->args[1].text, version) <= 0 &&
                         strverscmp(version, call->args[2].text) <= 0);
}

const struct function text_functions[] = {
    {"string", "VALUE", 1, 1, ARGS_AS_TEXT, first_argument},
    {"size", "TEXT or LIST", 1, 1, ARGS_DEFINED, size_of},
    {"strcat", "VALUE, ...", 0, MAX_LIST_ITEMS, ARGS_ANY, concatenate},
    {"join", "SEPARATOR, LIST", 1, MAX_LIST_ITEMS, ARGS_ANY, join},
    {"substr", "TEXT, OFFSET[, LENGTH]", 2, 3, ARGS_DEFINED, substring},
    {"toLower", "TEXT", 1, 1, ARGS_AS_TEXT, change_case, false},
    {"toUpper", "TEXT", 1, 1, ARGS_AS_TEXT, change_case, true},
    {"strcmp", "TEXT, OTHER", 2, 2, ARGS_AS_TEXT, compare_exactly},
    {"stricmp", "TEXT, OTHER", 2, 2, ARGS_AS_TEXT, compare_in_any_case},
    {"versioncmp", "VERSION, OTHER", 2, 2, ARGS_AS_TEXT, compare_versions, OP_NONE},
    {"versionEQ", "VERSION, OTHER", 2, 2, ARGS_AS_TEXT, compare_versions, OP_EQUAL},
    {"versionLT", "VERSION, OTHER", 2, 2, ARGS_AS_TEXT, compare_versions, OP_LESS},
    {"versionLE", "VERSION, OTHER", 2, 2, ARGS_AS_TEXT, compare_versions, OP_LESS_EQUAL},
    {"versionGT", "VERSION, OTHER", 2, 2, ARGS_AS_TEXT, compare_versions, OP_GREATER},
    {"versionGE", "VERSION, OTHER", 2, 2, ARGS_AS_TEXT, compare_versions, OP_GREATER_EQUAL},
    {"version_in_range", "VERSION, LEAST, GREATEST", 3, 3, ARGS_AS_TEXT, version_in_range},
    {0},
};
