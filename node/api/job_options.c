#include "node/api/job_options.h"

#include "node/api/fields.h"
#include "node/api/index_list.h"

#define FIELD(name) offsetof(struct job_spec, name)

const struct option job_options[] = {
    {"name", "NAME", "a name for people; it need not be unique", FIELD(name), OPTION_TEXT},
    {"priority", "N", "higher runs first (0)", FIELD(priority), OPTION_SIGNED, INT32_MIN,
     INT32_MAX},
    {"queue", "QUEUE", "a leaf of the tree that 'shoal queues' shows (default)", FIELD(queue),
     OPTION_TEXT},
    {"require", "EXPR", "run only on machines where this holds", FIELD(require), OPTION_EXPRS},
    {"prefer", "EXPR", "choose the machine where these add up highest", FIELD(prefer),
     OPTION_EXPRS},
    {"prefer-wait", "DURATION", "wait this long for a machine with the best score",
     FIELD(prefer_wait_ms), OPTION_DURATION, 0, MAX_DURATION_MS},
    {"cpus", "N", "cpus for each task (1)", FIELD(cpus), OPTION_COUNT, 1, MAX_JOB_CPUS},
    {"memory", "SIZE", "memory for each task, like 512M or 4G", FIELD(memory_mib), OPTION_SIZE},
    {"disk", "SIZE", "disk space for each task", FIELD(disk_mib), OPTION_SIZE},
    {"gpus", "N", "GPUs for each task (0)", FIELD(gpus), OPTION_COUNT, 0, MAX_GPUS},
    {"resource", "NAME=N", "units of something that machines count, for each task",
     FIELD(resources), OPTION_PAIRS, .most = INT32_MAX},
    {"label", "NAME=VALUE", "a value that expressions see as job.NAME", FIELD(labels),
     OPTION_PAIRS},
    {"array", "LIST", "a task for each index: 1-100, 1-100x5, 1,5,9-12, 1-100%10", FIELD(tasks),
     OPTION_ARRAY, .given_offset = FIELD(is_array)},
    {"chunk", "N", "give each task N of the array's indexes", FIELD(chunk), OPTION_COUNT, 1,
     MAX_JOB_TASKS},
    {"max-running", "N[%]", "cap its running tasks; a share is of the matching slots",
     FIELD(max_running), OPTION_CAP},
    {"limit", "NAME[:N]", "each task takes N (1) of a limit from 'shoal limits'", FIELD(limits),
     OPTION_TEXTS},
    {"after", "ID", "start when that job has succeeded; cancel if it does not", FIELD(after),
     OPTION_TEXTS, .groups = JOB_OPTION_GATHERS},
    {"after-any", "ID", "start when that job has finished, however it did", FIELD(after_any),
     OPTION_TEXTS, .groups = JOB_OPTION_GATHERS},
    {"retries", "N", "run a failed task again, up to N times (0)", FIELD(retries), OPTION_COUNT, 0,
     MAX_JOB_RETRIES},
    {"max-crashes", "N", "fail a task that has gone down with N machines (5)", FIELD(max_crashes),
     OPTION_COUNT, 1, MAX_JOB_RETRIES},
    {"timeout", "DURATION", "stop and fail an attempt that runs longer", FIELD(timeout_ms),
     OPTION_DURATION, 0, MAX_DURATION_MS},
    {"grace", "DURATION", "time from SIGTERM to SIGKILL (10s)", FIELD(grace_ms), OPTION_DURATION, 0,
     MAX_DURATION_MS},
    {"lease", "DURATION", "how long a silent machine keeps its tasks (the agent's)",
     FIELD(lease_ms), OPTION_DURATION, MIN_LEASE_MS, MAX_DURATION_MS},
    {"at-most-once", NULL, "never start a task again unasked; mark it lost instead",
     FIELD(at_most_once), OPTION_FLAG},
    {"preemptible", NULL, "give way to any higher priority, and run again later",
     FIELD(preemptible), OPTION_FLAG},
    {"hold", NULL, "start nothing until 'shoal release'", FIELD(held), OPTION_FLAG},
    {"env", "NAME[=VALUE]", "a variable for the task; without a value, your own", FIELD(env),
     OPTION_PAIRS},
    {"all-env", NULL, "take along all your variables", FIELD(all_env), OPTION_FLAG},
    {"clean-env", NULL, "take along none, not even PATH", FIELD(clean_env), OPTION_FLAG},
    {"slurm-variables", NULL, "also set the usual SLURM_* variables", FIELD(slurm_variables),
     OPTION_FLAG},
    {"cwd", "DIR", "run there, and fail where it does not exist", FIELD(cwd), OPTION_TEXT,
     .given_offset = FIELD(cwd_required)},
    {"scratch", NULL, "run in a throw-away directory", FIELD(scratch), OPTION_FLAG},
    {"stdin", "PATH", "read standard input from this file", FIELD(stdin_path), OPTION_TEXT},
    {"stdout", "PATH", "write standard output there; %j is the id, %a the index",
     FIELD(stdout_path), OPTION_TEXT},
    {"stderr", "PATH", "the same for standard error", FIELD(stderr_path), OPTION_TEXT},
    {"append", NULL, "add to those two files, and never empty them", FIELD(append), OPTION_FLAG},
    {"input", "PATH", "a file or folder to copy into the task's scratch directory", FIELD(inputs),
     OPTION_TEXTS, .groups = JOB_OPTION_GATHERS},
    {"output", "PATH", "a file or folder to bring back to this directory", FIELD(outputs),
     OPTION_TEXTS, .groups = JOB_OPTION_GATHERS},
    {"if-needed", NULL, "move inputs and outputs only where this directory is not shared",
     FIELD(if_needed), OPTION_FLAG},
    {"idempotency-key", "KEY", "submitting the same key again gives the first job's id",
     FIELD(idempotency_key), OPTION_TEXT},
    {0},
};

/* The keys of a job file that are no options. */
static const struct option file_keys[] = {
    {"command", "WORDS", "the program and its arguments", FIELD(command), OPTION_COMMAND},
    {"script", "TEXT", "the file that " SCRIPT_WORD " stands for", FIELD(script), OPTION_TEXT},
    {"copy-env", "PATTERN", "your variables to take along in private", FIELD(copy_env),
     OPTION_TEXTS},
    {0},
};

bool job_options_read(json_t *object, struct job_spec *spec, const struct option_table *extra,
                      const char **bad_key, struct error *error)
{
    if (!json_is_object(object))
        return error_input(error, "a job is a JSON object, like {\"command\": [\"hostname\"]}");
    struct option_table tables[] = {{file_keys, spec}, {job_options, spec}, {0}};
    if (extra)
        tables[2] = *extra;
    return options_read_json(object, tables, extra ? 3 : 2, bad_key, error);
}

static json_t *write_array(const struct job_spec *spec)
{
    struct buf text = {0};
    index_list_format(&text, spec->chunk ? &spec->indexes : &spec->tasks, spec->descending,
                      SIZE_MAX);
    json_t *value = field_of_text(buf_text(&text));
    buf_free(&text);
    return value;
}

json_t *job_options_write_cap(int32_t cap)
{
    if (cap == 0)
        return json_null();
    return cap > 0 ? json_integer(cap) : field_of_text(option_format_cap(cap).text);
}

static bool is_always_shown(const struct option *option)
{
    return option->offset == FIELD(priority) || option->offset == FIELD(cpus) ||
           option->offset == FIELD(retries);
}

/* NULL where the option need not be written. */
static json_t *write_option(const struct option *option, const struct job_spec *spec,
                            const struct job_spec *defaults, bool with_usual)
{
    const void *field = (const char *)spec + option->offset;
    const void *usual = (const char *)defaults + option->offset;
    if (option->given_offset && !*((const bool *)spec + option->given_offset))
        return NULL;
    switch (option->type) {
    case OPTION_FLAG:
        return *(const bool *)field ? json_true() : NULL;
    case OPTION_TEXT:
        return *(char *const *)field ? field_of_text(*(char *const *)field) : NULL;
    case OPTION_SIGNED:
    case OPTION_COUNT:
        if (*(const uint32_t *)field == *(const uint32_t *)usual &&
            !(with_usual && is_always_shown(option)))
            return NULL;
        if (option->type == OPTION_SIGNED)
            return json_integer(*(const int32_t *)field);
        return *(const uint32_t *)field || option->least == 0
                   ? json_integer(*(const uint32_t *)field)
                   : NULL;
    case OPTION_SIZE:
        return *(const uint32_t *)field ? json_integer(*(const uint32_t *)field) : NULL;
    case OPTION_DURATION:
        if (*(const int64_t *)field == *(const int64_t *)usual)
            return NULL;
        return field_of_real((double)*(const int64_t *)field / 1000);
    case OPTION_CAP:
        return spec->max_running ? job_options_write_cap(spec->max_running) : NULL;
    case OPTION_ARRAY:
        return write_array(spec);
    case OPTION_COMMAND:
    case OPTION_TEXTS:
    case OPTION_EXPRS:
    case OPTION_PAIRS:
        break;
    }
    return ((const string_vec *)field)->count ? field_of_texts(field) : NULL;
}

static json_t *write_job(const struct job_spec *spec, bool with_usual)
{
    struct job_spec defaults;
    spec_init(&defaults);
    json_t *object = json_object();
    if (spec->command.count > 0)
        field_set(object, "command", field_of_texts(&spec->command));
    for (const struct option *option = job_options; option->name; option++) {
        json_t *value = write_option(option, spec, &defaults, with_usual);
        if (value)
            field_set(object, option_key(option).text, value);
    }
    if (spec->copy_env.count > 0)
        field_set(object, "copy_env", field_of_texts(&spec->copy_env));
    if (spec->script)
        field_set_text(object, "script", spec->script);
    spec_free(&defaults);
    return object;
}

json_t *job_options_write(const struct job_spec *spec)
{
    return write_job(spec, true);
}

json_t *job_options_write_changed(const struct job_spec *spec)
{
    return write_job(spec, false);
}
