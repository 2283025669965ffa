/* Arguments and variables. A value in double quotes has the new syntax: blanks separate words,
 * single quotes group them, and a doubled quote of either kind is itself. */
#include "tools/import/condor.h"

#include <ctype.h>

const char *condor_unquote(struct condor *condor, const char *text)
{
    size_t size = strlen(text);
    if (size < 2 || text[0] != '"' || text[size - 1] != '"')
        return text;
    return arena_text(&condor->importer->arena, text + 1, size - 2);
}

static const char *strip_double_quotes(struct importer *importer, const struct directive *at)
{
    struct buf inside = {0};
    const char *text = at->value + 1;
    for (; *text && (*text != '"' || text[1] == '"'); text += 1 + (*text == '"'))
        buf_append(&inside, text, 1);
    if (!*text)
        importer_refuse(importer, at, "the double quote is never closed");
    else if (text[1])
        importer_refuse(importer, at,
                        "'%.32s' follows the closing quote: write \"\" for a quote, or group with "
                        "single ones",
                        text + 1);
    return importer_keep(importer, &inside);
}

static const char *next_new_word(struct importer *importer, const struct directive *at,
                                 const char **rest)
{
    const char *text = *rest + strspn(*rest, BLANKS);
    if (!*text || importer->failed)
        return NULL;
    struct buf word = {0};
    bool quoted = false;
    for (; *text && (quoted || !isspace((unsigned char)*text)); text++) {
        if (*text != '\'')
            buf_append(&word, text, 1);
        else if (quoted && text[1] == '\'')
            buf_append(&word, text++, 1);
        else
            quoted = !quoted;
    }
    if (quoted)
        importer_refuse(importer, at, "a single quote is never closed");
    *rest = text;
    return importer_keep(importer, &word);
}

/* The old syntax has no grouping, and \" for a quote. */
static const char *next_old_word(struct importer *importer, const struct directive *at,
                                 const char **rest)
{
    char *word = importer_next_item(importer, rest, BLANKS);
    if (!word)
        return NULL;
    char *out = word;
    for (const char *in = word; *in; in++) {
        if (*in == '"')
            importer_refuse(importer, at,
                            "a double quote here needs a backslash; to group words, write "
                            "\"one 'two words'\"");
        in += in[0] == '\\' && in[1] == '"';
        *out++ = *in;
    }
    *out = '\0';
    return word;
}

void condor_add_arguments(struct condor *condor)
{
    struct importer *importer = condor->importer;
    struct directive at = condor_read(condor, "arguments args");
    if (!at.value)
        return;
    bool is_new = *at.value == '"';
    const char *rest = is_new ? strip_double_quotes(importer, &at) : at.value;
    for (const char *word; (word = (is_new ? next_new_word : next_old_word)(importer, &at, &rest));)
        importer_add(importer, &at, "command", word);
}

void condor_add_environment(struct condor *condor)
{
    struct importer *importer = condor->importer;
    struct directive copy = condor_read(condor, "getenv");
    bool takes_all = copy.value && import_is_one_of(copy.value, "true yes t 1 *");
    importer_set(importer, &copy, takes_all ? "all_env" : "clean_env", "true");
    const char *patterns = copy.value;
    if (patterns && !takes_all && !import_is_one_of(patterns, "false no f 0"))
        for (const char *item; (item = importer_next_item(importer, &patterns, ",;" BLANKS));)
            importer_add(importer, &copy, "copy_env", item);
    struct directive at = condor_read(condor, "environment env");
    if (!at.value)
        return;
    bool is_new = *at.value == '"';
    const char *rest = is_new ? strip_double_quotes(importer, &at) : at.value;
    for (const char *pair; (pair = is_new ? next_new_word(importer, &at, &rest)
                                          : importer_next_item(importer, &rest, ";\n"));) {
        if (*pair == '=' || !strchr(pair, '='))
            importer_refuse(importer, &at, "'%.64s' is not NAME=VALUE", pair);
        importer_add(importer, &at, "env", pair);
    }
}
