#include "tools/import/importer.h"

#include "gossip/base/units.h"
#include "match/expr/expr.h"
#include "node/api/fields.h"
#include "node/api/job_options.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    STEP_BYTES = 8, /* what a step that handles no text counts as */
};

void importer_next(struct importer *importer)
{
    arena_free(&importer->arena);
    importer->arena = (struct arena){0};
    json_decref(importer->job);
    importer->job = json_object();
    importer->job_work_bytes = 0;
}

void importer_free(struct importer *importer)
{
    arena_free(&importer->arena);
    json_decref(importer->job);
    map_free(&importer->warned_lines);
}

__attribute__((format(printf, 3, 0))) static void
describe(struct error *message, const struct directive *at, const char *format, va_list arguments)
{
    message->kind = ERROR_INPUT;
    vsnprintf(message->text, sizeof(message->text), format, arguments);
    if (at->key)
        error_prefix(message, "%.64s", at->key);
    error_prefix(message, "line %zu", at->line);
}

bool importer_refuse(struct importer *importer, const struct directive *at, const char *format, ...)
{
    if (importer->failed)
        return false;
    importer->failed = true;
    va_list arguments;
    va_start(arguments, format);
    describe(importer->error, at, format, arguments);
    va_end(arguments);
    return false;
}

void importer_warn(struct importer *importer, const struct directive *at, const char *format, ...)
{
    size_t count = importer->warned_lines.count;
    if (importer->failed || count > MAX_IMPORT_WARNINGS ||
        map_get(&importer->warned_lines, key_of(at->line)))
        return;
    map_put(&importer->warned_lines, key_of(at->line), importer);
    struct error message;
    va_list arguments;
    va_start(arguments, format);
    describe(&message, at, format, arguments);
    va_end(arguments);
    if (count == MAX_IMPORT_WARNINGS)
        error_input(&message, "line %zu: this and further warnings are left out", at->line);
    vec_push(importer->warnings, alloc_string(message.text));
}

bool importer_spend(struct importer *importer, const struct directive *at, size_t bytes)
{
    importer->job_work_bytes += bytes + STEP_BYTES;
    importer->file_work_bytes += bytes + STEP_BYTES;
    if (importer->job_work_bytes > MAX_JOB_WORK_BYTES)
        importer_refuse(importer, at, "it expands to more than %d MiB: put long texts in files",
                        MAX_JOB_WORK_BYTES >> 20);
    if (importer->file_work_bytes > MAX_FILE_WORK_BYTES)
        importer_refuse(importer, at, "the jobs expand to more than %d MiB: split the file",
                        MAX_FILE_WORK_BYTES >> 20);
    return !importer->failed;
}

char *importer_format(struct importer *importer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = arena_alloc(&importer->arena, size);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

char *importer_keep(struct importer *importer, struct buf *text)
{
    char *kept = arena_text(&importer->arena, buf_text(text), text->size);
    buf_free(text);
    return kept;
}

char *importer_trim(struct importer *importer, const char *text, size_t size)
{
    for (; size > 0 && isspace((unsigned char)*text); size--)
        text++;
    while (size > 0 && isspace((unsigned char)text[size - 1]))
        size--;
    return arena_text(&importer->arena, text, size);
}

char *importer_lower(struct importer *importer, const char *text)
{
    char *copy = arena_text(&importer->arena, text, strlen(text));
    for (char *at = copy; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return copy;
}

char *importer_next_item(struct importer *importer, const char **list, const char *separators)
{
    while (*list && **list && !importer->failed) {
        size_t size = strcspn(*list, separators);
        char *item = importer_trim(importer, *list, size);
        *list += size + ((*list)[size] != '\0');
        if (*item)
            return item;
    }
    return NULL;
}

bool import_is_one_of(const char *word, const char *words)
{
    size_t word_size = strlen(word);
    while (*words) {
        size_t size = strcspn(words, " ");
        if (size == word_size && strncasecmp(word, words, size) == 0)
            return true;
        words += size + (words[size] == ' ');
    }
    return false;
}

int64_t importer_integer(struct importer *importer, const struct directive *at, const char *text,
                         int64_t least, int64_t most)
{
    int64_t value;
    struct error error;
    if (units_parse_integer(text, least, most, &value, &error))
        return value;
    importer_refuse(importer, at, "%s", error.text);
    return least;
}

static bool check_value(const char *key, const char *text, struct error *error)
{
    if (import_is_one_of(key, "require prefer")) {
        struct expr *expr = expr_compile(text, error);
        bool compiled = expr;
        expr_destroy(expr);
        return compiled;
    }
    const struct option *option = job_options;
    while (option->name && !option_name_matches(option->name, key))
        option++;
    struct job_spec spec;
    spec_init(&spec);
    bool ok = !option->name || option_set(option, &spec, text, error);
    spec_free(&spec);
    return ok;
}

static bool accept_value(struct importer *importer, const struct directive *at, const char *key,
                         const char *text)
{
    struct error error;
    return importer_spend(importer, at, strlen(text)) &&
           (check_value(key, text, &error) || importer_refuse(importer, at, "%s", error.text));
}

void importer_set(struct importer *importer, const struct directive *at, const char *key,
                  const char *text)
{
    if (accept_value(importer, at, key, text))
        json_object_set_new(importer->job, key, field_of_text(text));
}

void importer_set_number(struct importer *importer, const struct directive *at, const char *key,
                         int64_t number)
{
    importer_set(importer, at, key, importer_format(importer, "%lld", (long long)number));
}

void importer_add(struct importer *importer, const struct directive *at, const char *key,
                  const char *text)
{
    if (!accept_value(importer, at, key, text))
        return;
    if (!json_object_get(importer->job, key))
        json_object_set_new(importer->job, key, json_array());
    json_array_append_new(json_object_get(importer->job, key), field_of_text(text));
}

void importer_hand_over(struct importer *importer, size_t line)
{
    const struct import_request *request = importer->request;
    if (importer->failed ||
        request->add_job(request->context, importer->job, line, importer->error))
        return;
    importer->failed = true;
    error_prefix(importer->error, "line %zu", line);
}
