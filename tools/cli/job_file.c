#include "tools/cli/job_file.h"

#include "node/api/job_options.h"
#include "node/api/json_file.h"
#include "node/io/text_file.h"
#include "tools/cli/print.h"
#include "tools/import/import.h"

struct reading {
    const typed_option_vec *typed;
    struct job_batch *batch;
};

/* One key for a whole file must still give each job its own. */
static void number_key(const struct job_batch *batch, struct job_spec *spec)
{
    if (batch->count == 0)
        return;
    struct buf key = {0};
    buf_printf(&key, "%s#%zu", spec->idempotency_key, batch->count + 1);
    free(spec->idempotency_key);
    spec->idempotency_key = buf_take_text(&key);
}

/* Of two options that exclude each other, the one on the command line wins over the file's. */
static void override_opposite(const struct option *typed, struct job_spec *spec)
{
    bool *pairs[][2] = {{&spec->clean_env, &spec->all_env}, {&spec->scratch, &spec->if_needed}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        for (size_t side = 0; side < 2; side++)
            if (option_field(typed, spec) == pairs[i][side] && *pairs[i][side])
                *pairs[i][!side] = false;
}

static bool apply_typed(const struct reading *reading, struct job_spec *spec, struct error *error)
{
    vec_each (typed, reading->typed) {
        if (!option_set(typed->option, spec, typed->text, error))
            return false;
        if (typed->option->offset == offsetof(struct job_spec, idempotency_key))
            number_key(reading->batch, spec);
        override_opposite(typed->option, spec);
    }
    return true;
}

static bool add_job(void *context, json_t *object, size_t line, const char **bad_key,
                    struct error *error)
{
    const struct reading *reading = context;
    struct job_spec spec;
    spec_init(&spec);
    bool ok = job_options_read(object, &spec, NULL, bad_key, error);
    if (ok && spec.command.count == 0)
        ok = error_input(error,
                         "the job has no command: add one like \"command\": [\"echo\", \"hello\"]");
    reading->batch->place.line = line;
    ok = ok && apply_typed(reading, &spec, error) && job_batch_add(reading->batch, &spec, error);
    spec_free(&spec);
    return ok;
}

/* Each job gets a copy of the command line's texts. */
static bool expect_jobs(void *context, size_t count, struct error *error)
{
    const struct reading *reading = context;
    size_t bytes = 0;
    vec_each (typed, reading->typed) {
        bool is_own =
            typed->option->offset == offsetof(struct job_spec, env) && !strchr(typed->text, '=');
        const char *value = is_own ? getenv(typed->text) : NULL;
        if (typed->option->type == OPTION_TEXT || option_is_repeatable(typed->option))
            bytes += strlen(typed->text) + (value ? strlen(value) : 0);
    }
    return job_batch_expect(reading->batch, count, bytes, error);
}

bool job_file_parse(char *text, const typed_option_vec *typed, struct job_batch *batch,
                    struct error *error)
{
    struct reading reading = {typed, batch};
    struct json_file file = {"job", "{\"command\": [\"echo\", \"hello\"]}", add_job, &reading,
                             expect_jobs};
    return json_file_parse(text, &file, error);
}

static bool add_imported(void *context, json_t *object, size_t line, struct error *error)
{
    return add_job(context, object, line, NULL, error);
}

static bool import(const char *text, const char *path, const string_vec *arguments,
                   struct reading *reading, struct error *error)
{
    struct import_request request = {text,
                                     path,
                                     reading->batch->dry_run,
                                     .add_job = add_imported,
                                     .context = reading,
                                     .arguments = arguments};
    string_vec warnings = {0};
    bool ok = import_jobs(&request, &warnings, error);
    vec_each (warning, &warnings)
        print_note("warning: %s: %s", text_file_name(path), *warning);
    string_vec_free(&warnings);
    return ok;
}

bool job_file_read(const char *path, const string_vec *arguments, const typed_option_vec *typed,
                   struct job_batch *batch, struct error *error)
{
    struct buf file = {0};
    bool ok = text_file_read_bytes(path, MAX_JOB_FILE_BYTES, &file, error);
    char *text = buf_take_text(&file);
    batch->place.file = text_file_name(path);
    if (ok && arguments->count > 0 && import_format_of(text) != IMPORT_SLURM)
        ok = error_input(error, "unexpected argument '%.64s': give either -f FILE or a command",
                         arguments->items[0]);
    if (ok) {
        ok = import_format_of(text) == IMPORT_NONE
                 ? job_file_parse(text, typed, batch, error)
                 : import(text, path, arguments, &(struct reading){typed, batch}, error);
        ok = ok || error_prefix(error, "%s", text_file_name(path));
    }

    free(text);
    return ok;
}
