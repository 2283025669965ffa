/* jansson parses one object at a time, so a large file never becomes one large tree, and each
 * object's place is known. Only what lies between the objects is read here. */
#include "node/api/json_file.h"

#include <ctype.h>
#include <string.h>

struct parser {
    const char *at;
    const char *end;
    const char *counted; /* up to where `line` is known */
    size_t line;
    const struct json_file *file;
    struct error *error;
};

/* The size of the string that starts here, quotes included. It ends with its line at the latest. */
static size_t string_size(const char *at)
{
    size_t size = 1;
    while (at[size] && at[size] != '"' && at[size] != '\n')
        size += at[size] == '\\' && at[size + 1] ? 2 : 1;
    return size + (at[size] == '"');
}

static size_t comment_size(const char *at)
{
    if (at[0] == '#' || strncmp(at, "//", 2) == 0 || strncmp(at, "```", 3) == 0)
        return strcspn(at, "\n");
    if (at[0] != '/' || at[1] != '*')
        return 0;
    const char *end = strstr(at + 2, "*/");
    return end ? (size_t)(end + 2 - at) : 0;
}

/* People who write JSON by hand leave comments and trailing commas, and those who paste it leave
 * Markdown's fences. Those become spaces, so that everything else keeps its line. */
static void blank_out_extras(char *text)
{
    char *comma = NULL; /* with nothing but space after it so far */
    for (char *at = text; *at;) {
        size_t comment = comment_size(at);
        if (comment > 0) {
            for (; comment > 0; comment--, at++)
                *at = *at == '\n' ? '\n' : ' ';
            continue;
        }
        if (at[0] == '/' && at[1] == '*')
            return; /* never closed, which the parser reports */
        if (comma && (*at == ']' || *at == '}'))
            *comma = ' ';
        if (!isspace((unsigned char)*at))
            comma = *at == ',' ? at : NULL;
        at += *at == '"' ? string_size(at) : 1;
    }
}

/* Places are asked for in rising order. */
static size_t line_of(struct parser *parser, const char *place)
{
    for (; parser->counted < place; parser->counted++)
        parser->line += *parser->counted == '\n';
    return parser->line;
}

static bool blame(const struct parser *parser, size_t line)
{
    return error_prefix(parser->error, "line %zu", line);
}

/* Where the key stands in the object that starts at `start`, or else that start. */
static const char *find_key(const char *start, const char *end, const char *key)
{
    size_t depth = 0;
    for (const char *at = start; key && at < end;) {
        size_t size = *at == '"' ? string_size(at) : 1;
        depth += *at == '{';
        depth -= *at == '}';
        if (depth == 1 && size == strlen(key) + 2 && memcmp(at + 1, key, size - 2) == 0 &&
            at[size + strspn(at + size, " \t\n")] == ':')
            return at;
        at += size;
    }
    return start;
}

static bool refuse_syntax(const struct parser *parser, const json_error_t *problem, size_t line)
{
    bool has_nul = json_error_code(problem) == json_error_null_character;
    const char *cause = has_nul ? "a string holds \\u0000" : problem->text;
    if (problem->line > 1)
        error_input(parser->error, "not valid JSON: %s (in the %s that starts on line %zu)", cause,
                    parser->file->noun, line);
    else
        error_input(parser->error, "not valid JSON: %s", cause);
    return blame(parser, line + (size_t)MAX(problem->line, 1) - 1);
}

static bool read_object(struct parser *parser)
{
    const struct json_file *file = parser->file;
    const char *start = parser->at;
    size_t line = line_of(parser, start);
    if (*start != '{') {
        error_input(parser->error, "expected a %s like %s, but found '%.*s'", file->noun,
                    file->example, (int)MIN(strcspn(start, "\n"), 32), start);
        return blame(parser, line);
    }
    json_error_t problem;
    json_t *object = json_loadb(start, (size_t)(parser->end - start),
                                JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &problem);
    if (!object)
        return refuse_syntax(parser, &problem, line);
    parser->at += problem.position;
    const char *bad_key = NULL;
    bool ok = file->visit(file->context, object, line, &bad_key, parser->error) ||
              blame(parser, line_of(parser, find_key(start, parser->at, bad_key)));
    json_decref(object);
    return ok;
}

bool json_file_parse(char *text, const struct json_file *file, struct error *error)
{
    blank_out_extras(text);
    struct parser parser = {text, text + strlen(text), text, 1, file, error};
    size_t count = 0;
    size_t array_line = 0; /* of the one that is open */
    while (*(parser.at += strspn(parser.at, " \t\n,"))) {
        if (*parser.at == (array_line ? ']' : '[')) {
            array_line = array_line ? 0 : line_of(&parser, parser.at);
            parser.at++;
        } else if (read_object(&parser)) {
            count++;
        } else {
            return false;
        }
    }
    if (array_line) {
        error_input(error, "this array has no closing ']': is the file cut short?");
        return blame(&parser, array_line);
    }
    return count > 0 ||
           error_input(error, "it holds no %ss: write each like %s", file->noun, file->example);
}
