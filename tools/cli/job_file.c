/* jansson parses one job at a time, so a large file never becomes one large tree, and each job's
 * place is known. Only what lies between the jobs is read here. */
#include "tools/cli/job_file.h"

#include "node/api/job_options.h"
#include "node/io/text_file.h"

#include <ctype.h>

struct parser {
    const char *text;
    const char *end;
    const char *at;
    const typed_option_vec *typed;
    struct job_batch *batch;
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

static size_t line_of(const struct parser *parser, const char *place)
{
    size_t line = 1;
    for (const char *at = parser->text; at < place; at++)
        line += *at == '\n';
    return line;
}

static bool blame(const struct parser *parser, const char *place)
{
    return error_prefix(parser->error, "line %zu", line_of(parser, place));
}

/* Where the key stands in the job that starts at `start`, or else that start. */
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

/* One key for a whole file must still give each job its own. */
static void number_key(const struct parser *parser, struct job_spec *spec)
{
    if (parser->batch->count == 0)
        return;
    struct buf key = {0};
    buf_printf(&key, "%s#%zu", spec->idempotency_key, parser->batch->count + 1);
    free(spec->idempotency_key);
    spec->idempotency_key = buf_take_text(&key);
}

static bool apply_typed(const struct parser *parser, struct job_spec *spec)
{
    vec_each (typed, parser->typed) {
        if (!option_set(typed->option, spec, typed->text, parser->error))
            return false;
        if (typed->option->offset == offsetof(struct job_spec, idempotency_key))
            number_key(parser, spec);
    }
    return true;
}

static bool add_job(const struct parser *parser, json_t *object, const char *start)
{
    struct job_spec spec;
    spec_init(&spec);
    const char *bad_key;
    bool ok = job_options_read(object, &spec, &bad_key, parser->error);
    if (ok && spec.command.count == 0)
        ok = error_input(parser->error,
                         "the job has no command: add one like \"command\": [\"echo\", \"hello\"]");
    ok = ok && apply_typed(parser, &spec) && job_batch_add(parser->batch, &spec, parser->error);
    spec_free(&spec);
    return ok || blame(parser, find_key(start, parser->at, bad_key));
}

static bool read_job(struct parser *parser)
{
    const char *start = parser->at;
    if (*start != '{') {
        error_input(parser->error,
                    "expected a job like {\"command\": [\"echo\", \"hello\"]}, but found '%.*s'",
                    (int)MIN(strcspn(start, "\n"), 32), start);
        return blame(parser, start);
    }
    json_error_t problem;
    json_t *object = json_loadb(start, (size_t)(parser->end - start),
                                JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &problem);
    parser->at += problem.position;
    if (!object) {
        bool has_nul = json_error_code(&problem) == json_error_null_character;
        size_t first_line = line_of(parser, start);
        error_input(parser->error, "not valid JSON: %s",
                    has_nul ? "a string holds \\u0000" : problem.text);
        if (problem.line > 1)
            error_input(parser->error, "%s (in the job that starts on line %zu)",
                        parser->error->text, first_line);
        return error_prefix(parser->error, "line %zu",
                            first_line + (size_t)MAX(problem.line, 1) - 1);
    }
    bool ok = add_job(parser, object, start);
    json_decref(object);
    return ok;
}

bool job_file_parse(char *text, const typed_option_vec *typed, struct job_batch *batch,
                    struct error *error)
{
    blank_out_extras(text);
    struct parser parser = {text, text + strlen(text), text, typed, batch, error};
    size_t count_before = batch->count;
    const char *open_array = NULL;
    while (*(parser.at += strspn(parser.at, " \t\n,"))) {
        if (*parser.at == (open_array ? ']' : '[')) {
            open_array = open_array ? NULL : parser.at;
            parser.at++;
        } else if (!read_job(&parser)) {
            return false;
        }
    }
    if (open_array) {
        error_input(error, "this array has no closing ']': is the file cut short?");
        return blame(&parser, open_array);
    }
    return batch->count > count_before ||
           error_input(error, "it holds no jobs: write each like {\"command\": [\"hostname\"]}");
}

bool job_file_read(const char *path, const typed_option_vec *typed, struct job_batch *batch,
                   struct error *error)
{
    struct buf file = {0};
    bool ok = text_file_read(path, MAX_JOB_FILE_BYTES, &file, error);
    char *text = buf_take_text(&file);
    if (ok && !job_file_parse(text, typed, batch, error))
        ok = error_prefix(error, "%s", text_file_name(path));
    free(text);
    return ok;
}
