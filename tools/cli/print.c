#include "tools/cli/print.h"

#include "gossip/base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

void print_note(const char *format, ...)
{
    char text[2 * sizeof(struct error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    struct buf out = {0};
    buf_append_string(&out, "shoal: ");
    for (char *rest = text; rest;) {
        text_append_printable(&out, strsep(&rest, "\n"));
        buf_append_string(&out, "\n");
    }
    fflush(stdout); /* so that the two keep their order on one terminal */
    fputs(buf_text(&out), stderr);
    buf_free(&out);
}

void print_line(const char *text)
{
    struct buf out = {0};
    text_append_printable(&out, text);
    puts(buf_text(&out));
    buf_free(&out);
}

static void print_json_between(const char *before, const json_t *value, const char *after)
{
    struct buf out = {0};
    field_append_json(&out, value);
    printf("%s%s%s", before, buf_text(&out), after);
    buf_free(&out);
}

void print_lines(const char *text)
{
    struct buf out = {0};
    while (*text) {
        size_t size = strcspn(text, "\t\n");
        char *piece = alloc_text(text, size);
        text_append_printable(&out, piece);
        free(piece);
        size_t blanks = strspn(text + size, "\t\n");
        buf_append(&out, text + size, blanks);
        text += size + blanks;
    }
    fputs(buf_text(&out), stdout);
    buf_free(&out);
}

void print_json(const json_t *value)
{
    print_json_between("", value, "\n");
}

void print_json_item(const json_t *item, size_t *count)
{
    print_json_between((*count)++ ? ",\n  " : "[\n  ", item, "");
}

void print_json_items(const json_t *items, size_t *count)
{
    for (size_t i = 0; i < json_array_size(items); i++)
        print_json_item(json_array_get(items, i), count);
}

void print_json_end(size_t count, const char *after)
{
    printf("%s%s\n", count ? "\n]" : "[]", after);
}

bool print_flush(struct error *error)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        return error_failed(error, "cannot write to standard output: %s", strerror(errno));
    return true;
}

struct units_text format_time(double since_1970_s)
{
    struct units_text result = {"-"};
    time_t seconds = (time_t)since_1970_s;
    struct tm local;
    if (seconds > 0 && localtime_r(&seconds, &local))
        strftime(result.text, sizeof(result.text), "%Y-%m-%d %H:%M:%S", &local);
    return result;
}

struct units_text format_elapsed(double elapsed_s)
{
    double grain_ms = elapsed_s < 1 ? 1 : elapsed_s < 60 ? 100 : 1000;
    return units_format_duration((int64_t)(round(elapsed_s * 1000 / grain_ms) * grain_ms));
}

struct units_text format_seconds(double duration_s)
{
    return units_format_duration((int64_t)round(duration_s * 1000));
}

struct units_text format_memory(int64_t size_mib)
{
    struct units_text text = {"0"};
    if (size_mib >= 1024)
        snprintf(text.text, sizeof(text.text), "%.*fG", size_mib % 1024 ? 1 : 0,
                 (double)size_mib / 1024);
    else if (size_mib > 0)
        text = units_format_size((uint64_t)size_mib);
    return text;
}

struct units_text format_number(const json_t *object, const char *key)
{
    struct units_text result = {"-"};
    if (field_is_set(object, key))
        snprintf(result.text, sizeof(result.text), "%.15g",
                 round(field_real(object, key) * 100) / 100 + 0.0); /* never -0 */
    return result;
}

void format_counts(struct buf *out, json_t *counts)
{
    size_t before = out->size;
    const char *name;
    json_t *count;
    json_object_foreach (counts, name, count) {
        if (json_integer_value(count) > 0)
            buf_printf(out, "%s%" PRId64 " %s", out->size > before ? ", " : "",
                       (int64_t)json_integer_value(count), name);
    }
    if (out->size == before)
        buf_append_string(out, "none");
}

void format_shell_word(struct buf *out, const char *word)
{
    if (*word && !word[strcspn(word, " \t\n'\"\\$`!*?[]{}()<>|&;#~")]) {
        buf_append_string(out, word);
        return;
    }
    buf_append_string(out, "'");
    for (; *word; word++) {
        if (*word == '\'')
            buf_append_string(out, "'\\''");
        else
            buf_append(out, word, 1);
    }
    buf_append_string(out, "'");
}
