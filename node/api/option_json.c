#include "node/api/option_json.h"

#include "gossip/base/text.h"
#include "node/api/fields.h"

#include <ctype.h>
#include <stdio.h>

struct option_key option_key(const struct option *option)
{
    struct option_key key;
    snprintf(key.text, sizeof(key.text), "%s", option->name);
    for (char *dash = key.text; (dash = strchr(dash, '-'));)
        *dash = '_';
    return key;
}

bool option_append_scalar(struct buf *out, const json_t *value, bool is_text, struct error *error)
{
    if (json_is_string(value))
        buf_append_string(out, json_string_value(value));
    else if (json_is_real(value) && is_text)
        return error_input(error, "put the number %g in quotes, to keep its spelling",
                           json_real_value(value));
    else if (json_is_number(value) || json_is_boolean(value))
        field_append_json(out, value);
    else
        return error_input(error, "expected a string or a number, not %s",
                           json_is_array(value)    ? "an array"
                           : json_is_object(value) ? "an object"
                                                   : "null");
    return true;
}

/* `name` is NULL, or goes before the value as in NAME=VALUE. */
static bool read_scalar(const struct option *option, const char *name, const json_t *value,
                        void *target, struct error *error)
{
    struct buf text = {0};
    if (name)
        buf_printf(&text, "%s=", name);
    bool is_text = option->type == OPTION_TEXT || (option->type == OPTION_PAIRS && !option->most);
    bool ok = option_append_scalar(&text, value, is_text, error) &&
              option_set(option, target, buf_text(&text), error);
    buf_free(&text);
    return ok;
}

static bool read_index_array(const struct option *option, const json_t *array, void *target,
                             struct error *error)
{
    struct buf text = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(array); i++) {
        buf_append_string(&text, i ? "," : "");
        ok = option_append_scalar(&text, json_array_get(array, i), false, error);
    }
    ok = ok && option_set(option, target, buf_text(&text), error);
    buf_free(&text);
    return ok;
}

static bool read_option(const struct option *option, json_t *value, void *target,
                        struct error *error)
{
    if (option->type == OPTION_ARRAY && json_is_array(value))
        return read_index_array(option, value, target, error);
    if (option->type == OPTION_PAIRS && json_is_object(value)) {
        const char *name;
        json_t *item;
        json_object_foreach (value, name, item) {
            if (!read_scalar(option, name, item, target, error))
                return false;
        }
        return true;
    }
    if (!option_is_repeatable(option) || !json_is_array(value))
        return read_scalar(option, NULL, value, target, error);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!read_scalar(option, NULL, json_array_get(value, i), target, error))
            return false;
    return true;
}

static bool read_command(const json_t *value, string_vec *command, struct error *error)
{
    if (!json_is_array(value))
        return error_input(error, "expected an array of strings, like [\"echo\", \"hello\"], or "
                                  "[\"sh\", \"-c\", \"...\"] for a shell's command line");
    string_vec_free(command);
    for (size_t i = 0; i < json_array_size(value); i++) {
        struct buf word = {0};
        if (!option_append_scalar(&word, json_array_get(value, i), true, error))
            return false;
        vec_push(command, buf_take_text(&word));
    }
    return true;
}

static bool refuse_key(const char *key, const struct option_table *tables, size_t count,
                       struct error *error)
{
    string_vec keys = {0};
    struct spelling spelling = {.word = key};
    struct buf list = {0};
    for (size_t i = 0; i < count; i++) {
        for (const struct option *option = tables[i].options; option->name; option++) {
            char *known = alloc_string(option_key(option).text);
            vec_push(&keys, known);
            spelling_offer(&spelling, known);
            buf_printf(&list, "%s%s", list.size ? ", " : "", known);
        }
    }
    if (spelling.best)
        error_input(error, "unknown key \"%.64s\": did you mean \"%s\"?", key, spelling.best);
    else
        error_input(error, "unknown key \"%.64s\": the keys are %s", key, buf_text(&list));
    buf_free(&list);
    string_vec_free(&keys);
    return false;
}

static const struct option *find_option(const char *key, const struct option_table *tables,
                                        size_t count, void **target)
{
    int initial = tolower((unsigned char)key[strspn(key, " \t")]);
    for (size_t i = 0; i < count; i++) {
        *target = tables[i].target;
        for (const struct option *option = tables[i].options; option->name; option++)
            if (option->name[0] == initial && option_name_matches(option->name, key))
                return option;
    }
    return NULL;
}

static bool is_given_earlier(json_t *object, const char *key, const struct option *option)
{
    for (void *at = json_object_iter(object); json_object_iter_key(at) != key;
         at = json_object_iter_next(object, at))
        if (option_name_matches(option->name, json_object_iter_key(at)))
            return true;
    return false;
}

static bool read_key(const char *key, json_t *value, const struct option *option, void *target,
                     struct error *error)
{
    /* Exports write null or "" for a cell that was left empty. */
    if (json_is_null(value) || (json_is_string(value) && json_string_length(value) == 0))
        return true;
    bool ok = option->type == OPTION_COMMAND
                  ? read_command(value, option_field(option, target), error)
                  : read_option(option, value, target, error);
    return ok || error_prefix(error, "\"%s\"", key);
}

bool options_read_json(json_t *object, const struct option_table *tables, size_t count,
                       const char **bad_key, struct error *error)
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        void *target;
        const struct option *option = find_option(key, tables, count, &target);
        if (!option)
            refuse_key(key, tables, count, error);
        else if (is_given_earlier(object, key, option))
            error_input(error, "\"%s\" is given twice, in different spellings", key);
        else if (read_key(key, value, option, target, error))
            continue;
        if (bad_key)
            *bad_key = key;
        return false;
    }
    return true;
}
