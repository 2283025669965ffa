#include "node/api/option.h"

#include "gossip/base/units.h"
#include "gossip/base/vec.h"
#include "node/api/index_list.h"

#include <ctype.h>

bool option_is_repeatable(const struct option *option)
{
    return option->type == OPTION_TEXTS || option->type == OPTION_EXPRS ||
           option->type == OPTION_PAIRS;
}

bool option_name_matches(const char *name, const char *word)
{
    word += strspn(word, " \t");
    for (; *name; name++, word++) {
        bool dash = *word == '_' || *word == ' ';
        if (*name != (dash ? '-' : tolower((unsigned char)*word)))
            return false;
    }
    return word[strspn(word, " \t")] == 0;
}

bool option_is_about_gpus(const char *word)
{
    return strcasestr(word, "gpu") != NULL;
}

static bool set_flag(bool *flag, const char *text, struct error *error)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (option_name_matches(words[i], text)) {
            *flag = i % 2;
            return true;
        }
    }
    return error_input(error, "'%.64s' is neither true nor false", text);
}

static bool set_integer(const struct option *option, void *field, const char *text,
                        struct error *error)
{
    int64_t value;
    if (!units_parse_integer(text, option->least, option->most, &value, error))
        return false;
    if (option->type == OPTION_SIGNED)
        *(int32_t *)field = (int32_t)value;
    else
        *(uint32_t *)field = (uint32_t)value;
    return true;
}

static bool set_duration(const struct option *option, int64_t *field, const char *text,
                         struct error *error)
{
    int64_t value_ms;
    if (!units_parse_duration(text, &value_ms, error))
        return false;
    if (value_ms < option->least || value_ms > option->most)
        return error_input(error, "'%.64s' is not between %s and %s", text,
                           units_format_duration(option->least).text,
                           units_format_duration(option->most).text);
    *field = value_ms;
    return true;
}

static bool set_indexes(struct ranges *field, const char *text, struct error *error)
{
    struct ranges indexes;
    if (!index_list_parse(text, &indexes, error))
        return false;
    ranges_free(field);
    *field = indexes;
    return true;
}

static bool set_text(char **field, const char *text, struct error *error)
{
    /* Usually a shell variable that was never set. */
    if (!*text)
        return error_input(error, "the value is empty");
    free(*field);
    *field = alloc_string(text);
    return true;
}

bool option_set(const struct option *option, void *target, const char *text, struct error *error)
{
    void *field = option_field(option, target);
    if (option->given_offset)
        *((bool *)target + option->given_offset) = true;
    switch (option->type) {
    case OPTION_FLAG:
        return set_flag(field, text, error);
    case OPTION_TEXT:
        return set_text(field, text, error);
    case OPTION_SIGNED:
    case OPTION_COUNT:
        return set_integer(option, field, text, error);
    case OPTION_SIZE:
        return units_parse_size(text, field, error);
    case OPTION_DURATION:
        return set_duration(option, field, text, error);
    case OPTION_INDEXES:
        return set_indexes(field, text, error);
    case OPTION_TEXTS:
    case OPTION_EXPRS:
    case OPTION_PAIRS:
        vec_push((string_vec *)field, alloc_string(text));
        break;
    }
    return true;
}
