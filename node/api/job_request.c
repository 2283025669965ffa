#include "node/api/job_request.h"

#include "node/api/fields.h"
#include "node/api/job_options.h"
#include "node/core/core.h"

#define FIELD(name) offsetof(struct job_spec, name)

enum {
    MAX_UMASK = 0777
};

/* No user writes these, so they are not among the job's options. */
static const struct option client_keys[] = {
    {"input-digest", "TEXT", NULL, FIELD(input_digest), OPTION_TEXT},
    {"script-digest", "TEXT", NULL, FIELD(script_digest), OPTION_TEXT},
    {"environment-digest", "TEXT", NULL, FIELD(environment_digest), OPTION_TEXT},
    {"directory-id", "TEXT", NULL, FIELD(directory_id), OPTION_TEXT},
    {"program", "PATH", NULL, FIELD(program), OPTION_TEXT},
    {"attached", NULL, NULL, FIELD(attached), OPTION_FLAG},
    {"feed", "N", NULL, FIELD(feed), OPTION_COUNT, FEED_NONE, FEED_PIPE},
    {0},
};

void job_request_free_submitter(struct submitter *submitter)
{
    string_vec_free(&submitter->program_env);
    free(submitter->architecture);
    free(submitter->directory_id);
}

bool job_request_check_totals(size_t jobs, size_t bytes, struct error *error)
{
    if (jobs > MAX_BATCH_JOBS)
        return error_input(error, "one submission takes at most %d jobs: split the file",
                           MAX_BATCH_JOBS);
    if (bytes > MAX_SUBMISSION_BYTES)
        return error_input(
            error,
            "the jobs are over the limit of %d MiB for one submission, as each has "
            "its own copy of options and variables: split the file, use an array, or "
            "export long variables and give --all-env",
            MAX_SUBMISSION_BYTES >> 20);
    return true;
}

json_t *job_request_write_submitter(const struct submitter *submitter)
{
    json_t *object = json_object();
    field_set(object, "program_env", field_of_texts(&submitter->program_env));
    field_set_text(object, "architecture", submitter->architecture);
    field_set_text(object, "directory_id", submitter->directory_id);
    field_set_integer(object, "umask", submitter->umask);
    field_set_integer(object, "stack_limit", submitter->stack_limit);
    field_set_integer(object, "core_limit", submitter->core_limit);
    return object;
}

json_t *job_request_write(const struct job_spec *spec, bool is_first)
{
    json_t *object = job_options_write_changed(spec);
    for (const struct option *option = client_keys; option->type == OPTION_TEXT; option++) {
        const char *text = *(char *const *)((const char *)spec + option->offset);
        /* An agent that would silently drop "submitter" refuses this key, even if it is null. */
        if (text || (is_first && option->offset == FIELD(directory_id)))
            field_set_text(object, option_key(option).text, text);
    }
    if (spec->attached) {
        field_set_flag(object, "attached", true);
        field_set_integer(object, "feed", spec->feed);
    }
    return object;
}

static bool read_setting(const json_t *object, const char *key, int64_t most, int64_t *value,
                         struct error *error)
{
    *value = field_is_set(object, key) ? field_integer(object, key) : NOT_GIVEN;
    if (field_is_set(object, key) && !json_is_integer(json_object_get(object, key)))
        return error_input(error, "the submitter's \"%s\" is not a whole number", key);
    return (*value >= NOT_GIVEN && *value <= most) ||
           error_input(error, "the submitter's \"%s\" is out of range", key);
}

/* The caller frees the texts either way. */
static bool read_submitter(const json_t *object, struct submitter *submitter, struct error *error)
{
    const json_t *variables = json_object_get(object, "program_env");
    size_t bytes = strlen(field_text(object, "architecture"));
    if (bytes > 0)
        submitter->architecture = alloc_string(field_text(object, "architecture"));
    if (*field_text(object, "directory_id"))
        submitter->directory_id = alloc_string(field_text(object, "directory_id"));
    bytes += strlen(field_text(object, "directory_id"));
    for (size_t i = 0; i < json_array_size(variables); i++) {
        const char *variable = field_item_text(variables, i);
        if (*variable == '=' || !strchr(variable, '='))
            return error_input(error, "\"program_env\": write '%.64s' as NAME=VALUE", variable);
        vec_push(&submitter->program_env, alloc_string(variable));
        bytes += strlen(variable);
    }
    if (bytes > MAX_PROGRAM_ENV_BYTES || submitter->program_env.count > MAX_PROGRAM_VARIABLES)
        return error_input(error,
                           "PATH and the other variables that choose programs are over the limit "
                           "of %d KiB or %d variables: use --all-env or --clean-env",
                           MAX_PROGRAM_ENV_BYTES >> 10, MAX_PROGRAM_VARIABLES);
    int64_t umask;
    bool ok = read_setting(object, "umask", MAX_UMASK, &umask, error) &&
              read_setting(object, "stack_limit", NO_LIMIT, &submitter->stack_limit, error) &&
              read_setting(object, "core_limit", NO_LIMIT, &submitter->core_limit, error);
    submitter->umask = (int32_t)umask;
    return ok;
}

static void apply_submitter(const struct submitter *submitter, struct job_spec *spec)
{
    spec->umask = submitter->umask;
    spec->stack_limit = submitter->stack_limit;
    spec->core_limit = submitter->core_limit;
    if (submitter->directory_id && !spec->directory_id && !spec->cwd_required)
        spec->directory_id = alloc_string(submitter->directory_id);
    if (submitter->architecture && !spec->clean_env)
        spec->architecture = alloc_string(submitter->architecture);
    if (!spec->clean_env && !spec->all_env)
        vec_each (variable, &submitter->program_env)
            vec_push(&spec->program_env, alloc_string(*variable));
}

static bool check_submitted(const struct job_spec *spec, struct error *error)
{
    if (spec->command.count == 0)
        return error_input(error, "the job has no \"command\"");
    if (spec->script || spec->copy_env.count > 0 || (spec->all_env && !spec->environment_digest))
        return error_input(error, "\"%s\" has to be uploaded first: use 'shoal submit'",
                           spec->script    ? "script"
                           : spec->all_env ? "all_env"
                                           : "copy_env");
    if (spec->program && spec->program[0] != '/')
        return error_input(error, "\"program\" is not an absolute path");
    return true;
}

bool job_request_read(const json_t *request, bool submits, spec_vec *jobs, struct error *error)
{
    const json_t *objects = json_object_get(request, "jobs");
    const char *directory = field_text(request, "directory");
    size_t count = json_array_size(objects);
    if (count == 0 || (count > 1 && !submits))
        return error_input(error, "\"jobs\" is an array of %s", submits ? "jobs" : "one job");
    if (count > MAX_REQUEST_JOBS)
        return error_input(error, "a request takes at most %d jobs: send the rest with \"more\"",
                           MAX_REQUEST_JOBS);
    if (strlen(directory) >= MAX_DIRECTORY_BYTES)
        return error_input(error, "the directory's path is longer than %d bytes: give --cwd",
                           MAX_DIRECTORY_BYTES - 1);
    struct submitter submitter = {0};
    bool ok = read_submitter(json_object_get(request, "submitter"), &submitter, error);
    vec_cover(jobs, count);
    for (size_t i = 0; ok && i < count; i++) {
        struct job_spec *spec = &jobs->items[i];
        spec_init(spec);
        ok = job_options_read(json_array_get(objects, i), spec,
                              &(struct option_table){client_keys, spec}, NULL, error) &&
             (!submits || check_submitted(spec, error));
        if (!spec->cwd && *directory)
            spec->cwd = alloc_string(directory);
        apply_submitter(&submitter, spec);
        ok = ok && job_options_finish(spec, error);
    }
    job_request_free_submitter(&submitter);
    return ok;
}
