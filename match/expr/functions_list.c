/* Lists, and strings that serve as lists of words ("ssd, nvme"). */
#include "match/expr/functions.h"
#include "match/expr/lexer.h"

#include <ctype.h>

static struct value trimmed(char *start, char *end)
{
    while (start < end && isspace((unsigned char)*start))
        start++;
    while (start < end && isspace((unsigned char)end[-1]))
        end--;
    *end = 0;
    return value_string(start, (size_t)(end - start));
}

struct value function_words(const struct call *call, size_t index, size_t delimiters_at)
{
    struct value text = call->args[index];
    const char *delimiters = delimiters_at < call->count ? call->args[delimiters_at].text : ", \t";
    bool is_delimiter[UINT8_MAX + 1] = {true};
    for (; *delimiters; delimiters++)
        is_delimiter[(uint8_t)*delimiters] = true;
    size_t most = 1;
    for (uint32_t i = 0; i < text.size; i++)
        most += is_delimiter[(uint8_t)text.text[i]];
    struct value *words = arena_alloc(&call->eval->scratch, most * sizeof(*words));
    char *copy = arena_text(&call->eval->scratch, text.text, text.size);
    size_t count = 0;
    for (size_t start = 0, end = 0; end <= text.size; end++) {
        if (!is_delimiter[(uint8_t)text.text[end]])
            continue;
        words[count] = trimmed(copy + start, copy + end);
        count += words[count].size > 0;
        start = end + 1;
    }
    bool fits = count <= MAX_LIST_ITEMS && eval_spend(call->eval, most);
    return fits ? value_list(words, count) : ERROR_VALUE;
}

static struct value split(const struct call *call)
{
    return function_words(call, 0, 1);
}

static struct value count_words(const struct call *call)
{
    struct value words = function_words(call, 0, 1);
    return words.kind == VALUE_LIST ? value_integer(words.size) : words;
}

static struct value member(const struct call *call)
{
    struct value item = call->args[0];
    struct value list = call->args[1];
    if (list.kind == VALUE_UNDEFINED)
        return list;
    if (list.kind != VALUE_LIST || item.kind == VALUE_LIST)
        return ERROR_VALUE;
    return value_boolean(eval_any(call->eval, call->function->variant, item, list));
}

static struct value word_member(const struct call *call)
{
    struct value words = function_words(call, 1, 2);
    if (words.kind != VALUE_LIST)
        return words;
    return value_boolean(eval_any(call->eval, call->function->variant, call->args[0], words));
}

/* Whether any word of the first argument is `present` in the second, or absent from it. */
static struct value any_word(const struct call *call, bool present)
{
    struct value words = function_words(call, 0, 2);
    struct value others = function_words(call, 1, 2);
    if (words.kind != VALUE_LIST || others.kind != VALUE_LIST)
        return ERROR_VALUE;
    for (uint32_t i = 0; i < words.size; i++)
        if (eval_any(call->eval, call->function->variant, words.items[i], others) == present)
            return value_boolean(true);
    return value_boolean(false);
}

static struct value words_intersect(const struct call *call)
{
    return any_word(call, true);
}

static struct value words_subset(const struct call *call)
{
    return operator_unary(OP_NOT, any_word(call, false));
}

/* OP_NONE unless the value spells a comparison. */
static enum op comparison_named(struct eval *eval, struct value name)
{
    if (name.kind != VALUE_STRING)
        return OP_NONE;
    struct lexer lexer = {name.text, &eval->scratch};
    lexer_advance(&lexer);
    enum op op = lexer.token.size == name.size ? lexer.token.op : OP_NONE;
    return op == OP_IS || op == OP_ISNT || (op >= OP_EQUAL && op <= OP_GREATER_EQUAL) ? op
                                                                                      : OP_NONE;
}

static struct value compare_each(const struct call *call)
{
    const struct value *args = call->args;
    if (args[0].kind == VALUE_UNDEFINED || args[1].kind == VALUE_UNDEFINED)
        return UNDEFINED_VALUE;
    enum op op = comparison_named(call->eval, args[0]);
    if (op == OP_NONE || args[1].kind != VALUE_LIST)
        return ERROR_VALUE;
    bool all = call->function->variant;
    for (uint32_t i = 0; i < args[1].size; i++) {
        struct value holds = operator_binary(op, args[1].items[i], args[2]);
        if (holds.kind == VALUE_ERROR)
            return holds;
        if (value_matches(holds) != all)
            return value_boolean(!all);
    }
    return value_boolean(all);
}

const struct function list_functions[] = {
    {"member", "VALUE, LIST", 2, 2, ARGS_DEFINED, member, OP_EQUAL},
    {"identicalMember", "VALUE, LIST", 2, 2, ARGS_ANY, member, OP_IS},
    {"anyCompare", "OPERATOR, LIST, VALUE", 3, 3, ARGS_ANY, compare_each, false},
    {"allCompare", "OPERATOR, LIST, VALUE", 3, 3, ARGS_ANY, compare_each, true},
    {"split", "WORDS[, DELIMITERS]", 1, 2, ARGS_TEXT, split},
    {"stringListSize", "WORDS[, DELIMITERS]", 1, 2, ARGS_TEXT, count_words},
    {"stringListMember", "WORD, WORDS[, DELIMITERS]", 2, 3, ARGS_TEXT, word_member, OP_IS},
    {"stringListIMember", "WORD, WORDS[, DELIMITERS]", 2, 3, ARGS_TEXT, word_member, OP_EQUAL},
    {"stringListsIntersect", "WORDS, OTHERS[, DELIMITERS]", 2, 3, ARGS_TEXT, words_intersect,
     OP_IS},
    {"stringListSubsetMatch", "WORDS, OTHERS[, DELIMITERS]", 2, 3, ARGS_TEXT, words_subset, OP_IS},
    {"stringListISubsetMatch", "WORDS, OTHERS[, DELIMITERS]", 2, 3, ARGS_TEXT, words_subset,
     OP_EQUAL},
    {0},
};
