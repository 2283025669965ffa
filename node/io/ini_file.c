/* inih finds the sections and the keys. How it treats the rest is fixed when it is built: it cuts
 * lines at 200 bytes, takes " ;" for a comment even inside quotes, and takes any indented line for
 * more of the last value. So it is shown each line only up to its value. */
#include "node/io/ini_file.h"

#include "node/io/text_file.h"

#include <ctype.h>
#include <ini.h>

#define BLANKS " \t"

struct reading {
    char *rest; /* of the text */
    size_t line;
    size_t indent;     /* of this line */
    size_t key_indent; /* of the last key's */
    bool in_entry;
    const char *value; /* of this line; NULL if it has none */
    bool (*is_key)(const char *word);
    ini_entry_vec *entries;
};

/* The quote that closes the one at `at`, or NULL. */
static char *closing_quote(char *at)
{
    for (char *next = at + 1; *next; next++) {
        if (*next == *at)
            return next;
        if (*next == '\\' && next[1])
            next++;
    }
    return NULL;
}

/* Cuts off the comment. Outside quotes, a no-break space, as pasted from a web page, is a space. */
static void clean_line(char *line)
{
    char *at = line;
    for (; *at; at++) {
        if (at[0] == '\xc2' && at[1] == '\xa0')
            at[0] = at[1] = ' ';
        bool starts_word = at == line || isblank((unsigned char)at[-1]);
        if ((*at == '#' || *at == ';') && starts_word)
            break;
        /* An apostrophe within a word opens nothing. */
        bool opens = *at == '"' || (*at == '\'' && (at == line || !isalnum((unsigned char)at[-1])));
        char *closing = opens ? closing_quote(at) : NULL;
        if (closing)
            at = closing;
    }
    while (at > line && isblank((unsigned char)at[-1]))
        at--;
    *at = '\0';
}

static bool assigns_to_key(const struct reading *reading, const char *line)
{
    size_t size = strcspn(line, "=:");
    /* Not the operators ==, =?= and =!=. */
    if (line[size] && line[size + 1] && strchr("=?!", line[size + 1]))
        return false;
    char *word = alloc_text(line, size);
    bool is_key = reading->is_key(word);
    free(word);
    return is_key;
}

static void add_part(const struct reading *reading, const char *text)
{
    struct ini_entry *entry = &reading->entries->items[reading->entries->count - 1];
    vec_push(&entry->parts, alloc_string(text + strspn(text, BLANKS)));
}

/* Takes the backslash off the last part, if it ends with one. */
static bool take_backslash(const struct reading *reading)
{
    const string_vec *parts = &reading->entries->items[reading->entries->count - 1].parts;
    char *last = parts->count ? parts->items[parts->count - 1] : NULL;
    size_t size = last ? strlen(last) : 0;
    if (size == 0 || last[size - 1] != '\\')
        return false;
    do
        last[--size] = '\0';
    while (size > 0 && isblank((unsigned char)last[size - 1]));
    return true;
}

static bool continues_entry(const struct reading *reading, const char *line)
{
    return reading->in_entry &&
           (take_backslash(reading) ||
            (reading->indent > reading->key_indent && !assigns_to_key(reading, line)));
}

static char *show_line(char *shown, int size, void *context)
{
    struct reading *reading = context;
    char *line = strsep(&reading->rest, "\n");
    if (!line)
        return NULL;
    reading->line++;
    clean_line(line);
    reading->indent = strspn(line, BLANKS);
    line += reading->indent;
    size_t shown_size = strlen(line);
    const char *ending = "";
    if (line[0] && continues_entry(reading, line)) {
        add_part(reading, line);
        shown_size = 0;
    } else if (line[0] == '[') {
        reading->in_entry = false;
        if (line[shown_size - 1] != ']')
            shown_size = 1; /* for inih to refuse */
    } else if (line[0]) {
        shown_size = strcspn(line, "=:");
        reading->value = line[shown_size] ? line + shown_size + 1 : NULL;
        ending = "=";
    }
    /* With room to spare, or inih would read on for the rest of the line. */
    snprintf(shown, (size_t)size, "%.*s%s\n", (int)MIN(shown_size, (size_t)size / 2), line, ending);
    return shown;
}

static int take_key(void *context, const char *section, const char *key, const char *empty_value)
{
    (void)empty_value;
    struct reading *reading = context;
    vec_push(reading->entries,
             (struct ini_entry){reading->line, alloc_string(section), alloc_string(key)});
    if (reading->value)
        add_part(reading, reading->value);
    reading->key_indent = reading->indent;
    reading->in_entry = true;
    return true;
}

bool ini_file_read(const char *path, bool (*is_key)(const char *word), ini_entry_vec *entries,
                   struct error *error)
{
    struct buf text = {0};
    bool ok = text_file_read(path, MAX_INI_FILE_BYTES, &text, error);
    struct reading reading = {.rest = (char *)text.data, .is_key = is_key, .entries = entries};
    int faulty_line = ok ? ini_parse_stream(show_line, &reading, take_key, &reading) : 0;
    if (faulty_line)
        ok = error_input(error, "%s:%d: write KEY = VALUE, or [SECTION] on a line of its own",
                         text_file_name(path), faulty_line);
    buf_free(&text);
    return ok;
}

void ini_entries_free(ini_entry_vec *entries)
{
    vec_each (entry, entries) {
        free(entry->section);
        free(entry->key);
        string_vec_free(&entry->parts);
    }
    vec_free(entries);
}
