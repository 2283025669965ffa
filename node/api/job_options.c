#include "node/api/job_options.h"

#include "gossip/base/text.h"
#include "node/api/fields.h"
#include "node/api/index_list.h"

#include <stdio.h>

#define FIELD(name) offsetof(struct job_spec, name)

const struct option job_options[] = {
    {"name", "NAME", "a name for people; it need not be unique", FIELD(name), OPTION_TEXT},
    {"priority", "N", "higher runs first (0)", FIELD(priority), OPTION_SIGNED, INT32_MIN,
     INT32_MAX},
    {"require", "EXPR", "run only on machines where this holds", FIELD(require), OPTION_EXPRS},
    {"prefer", "EXPR", "choose the machine where these add up highest", FIELD(prefer),
     OPTION_EXPRS},
    {"cpus", "N", "cpus for each task (1)", FIELD(cpus), OPTION_COUNT, 1, MAX_JOB_CPUS},
    {"memory", "SIZE", "memory for each task, like 512M or 4G", FIELD(memory_mib), OPTION_SIZE},
    {"label", "NAME=VALUE", "a value that expressions see as job.NAME", FIELD(labels),
     OPTION_PAIRS},
    {"array", "LIST", "a task for each index: 1-100, 1-100x5 or 1,5,9-12", FIELD(tasks),
     OPTION_INDEXES, .given_offset = FIELD(is_array)},
    {"retries", "N", "run a failed task again, up to N times (0)", FIELD(retries), OPTION_COUNT, 0,
     MAX_JOB_RETRIES},
    {"timeout", "DURATION", "stop and fail an attempt that runs longer", FIELD(timeout_ms),
     OPTION_DURATION, 0, MAX_DURATION_MS},
    {"grace", "DURATION", "time from SIGTERM to SIGKILL (10s)", FIELD(grace_ms), OPTION_DURATION, 0,
     MAX_DURATION_MS},
    {"lease", "DURATION", "how long a silent machine keeps its tasks (the agent's)",
     FIELD(lease_ms), OPTION_DURATION, MIN_LEASE_MS, MAX_DURATION_MS},
    {"at-most-once", NULL, "never start a task again unasked; mark it lost instead",
     FIELD(at_most_once), OPTION_FLAG},
    {"hold", NULL, "start nothing until 'shoal release'", FIELD(held), OPTION_FLAG},
    {"env", "NAME[=VALUE]", "a variable for the task; without a value, your own", FIELD(env),
     OPTION_PAIRS},
    {"cwd", "DIR", "run there, and fail where it does not exist", FIELD(cwd), OPTION_TEXT,
     .given_offset = FIELD(cwd_required)},
    {"idempotency-key", "KEY", "submitting the same key again gives the first job's id",
     FIELD(idempotency_key), OPTION_TEXT},
    {0},
};

struct key_text {
    char text[32];
};

static struct key_text key_of_option(const struct option *option)
{
    struct key_text key;
    snprintf(key.text, sizeof(key.text), "%s", option->name);
    for (char *dash = key.text; (dash = strchr(dash, '-'));)
        *dash = '_';
    return key;
}

/* A number with a fraction is not taken for text, since 1.10 would come out as 1.1. */
static bool append_scalar(struct buf *out, const json_t *value, bool is_text, struct error *error)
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
                        struct job_spec *spec, struct error *error)
{
    struct buf text = {0};
    if (name)
        buf_printf(&text, "%s=", name);
    bool is_text = option->type == OPTION_TEXT || option->type == OPTION_PAIRS;
    bool ok = append_scalar(&text, value, is_text, error) &&
              option_set(option, spec, buf_text(&text), error);
    buf_free(&text);
    return ok;
}

static bool read_index_array(const struct option *option, const json_t *array,
                             struct job_spec *spec, struct error *error)
{
    struct buf text = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(array); i++) {
        buf_append_string(&text, i ? "," : "");
        ok = append_scalar(&text, json_array_get(array, i), false, error);
    }
    ok = ok && option_set(option, spec, buf_text(&text), error);
    buf_free(&text);
    return ok;
}

static bool read_option(const struct option *option, json_t *value, struct job_spec *spec,
                        struct error *error)
{
    if (option->type == OPTION_INDEXES && json_is_array(value))
        return read_index_array(option, value, spec, error);
    if (option->type == OPTION_PAIRS && json_is_object(value)) {
        const char *name;
        json_t *item;
        json_object_foreach (value, name, item) {
            if (!read_scalar(option, name, item, spec, error))
                return false;
        }
        return true;
    }
    if (!option_is_repeatable(option) || !json_is_array(value))
        return read_scalar(option, NULL, value, spec, error);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!read_scalar(option, NULL, json_array_get(value, i), spec, error))
            return false;
    return true;
}

static bool read_command(const json_t *value, struct job_spec *spec, struct error *error)
{
    if (!json_is_array(value))
        return error_input(error, "expected an array of strings, like [\"echo\", \"hello\"], or "
                                  "[\"sh\", \"-c\", \"...\"] for a shell's command line");
    string_vec_free(&spec->command);
    for (size_t i = 0; i < json_array_size(value); i++) {
        struct buf word = {0};
        if (!append_scalar(&word, json_array_get(value, i), true, error))
            return false;
        vec_push(&spec->command, buf_take_text(&word));
    }
    return true;
}

static bool refuse_key(const char *key, struct error *error)
{
    if (option_is_about_gpus(key))
        return error_input(error, "unknown key \"%.64s\": " GPU_ADVICE, key);
    struct key_text keys[COUNT_OF(job_options)];
    struct spelling spelling = {.word = key};
    spelling_offer(&spelling, "command");
    for (size_t i = 0; job_options[i].name; i++) {
        keys[i] = key_of_option(&job_options[i]);
        spelling_offer(&spelling, keys[i].text);
    }
    if (spelling.best)
        return error_input(error, "unknown key \"%.64s\": did you mean \"%s\"?", key,
                           spelling.best);
    return error_input(error,
                       "unknown key \"%.64s\": the keys are \"command\" and the job options that "
                       "'shoal submit --help' lists",
                       key);
}

static bool read_key(const char *key, json_t *value, struct job_spec *spec, bool *seen,
                     struct error *error)
{
    /* The row that ends the table stands for the command. */
    const struct option *option = job_options;
    while (option->name && !option_name_matches(option->name, key))
        option++;
    if (!option->name && !option_name_matches("command", key))
        return refuse_key(key, error);
    if (seen[option - job_options])
        return error_input(error, "\"%s\" is given twice, in different spellings", key);
    seen[option - job_options] = true;
    /* Exports write null or "" for a cell that was left empty. */
    if (json_is_null(value) || (json_is_string(value) && json_string_length(value) == 0))
        return true;
    bool ok =
        option->name ? read_option(option, value, spec, error) : read_command(value, spec, error);
    return ok || error_prefix(error, "\"%s\"", key);
}

bool job_options_read(json_t *object, struct job_spec *spec, const char **bad_key,
                      struct error *error)
{
    if (bad_key)
        *bad_key = NULL;
    if (!json_is_object(object))
        return error_input(error, "a job is a JSON object, like {\"command\": [\"hostname\"]}");
    bool seen[COUNT_OF(job_options)] = {0};
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        if (read_key(key, value, spec, seen, error))
            continue;
        if (bad_key)
            *bad_key = key;
        return false;
    }
    return true;
}

struct numbered_pair {
    char *text;
    size_t number;
};

static int compare_names(const char *a, const char *b)
{
    size_t a_size = strcspn(a, "=");
    size_t b_size = strcspn(b, "=");
    int order = memcmp(a, b, MIN(a_size, b_size));
    return order ? order : COMPARE(a_size, b_size);
}

static int compare_pairs(const void *left, const void *right)
{
    const struct numbered_pair *a = left;
    const struct numbered_pair *b = right;
    int order = compare_names(a->text, b->text);
    return order ? order : COMPARE(a->number, b->number);
}

static void keep_last_of_each_name(string_vec *pairs)
{
    size_t count = pairs->count;
    if (count < 2)
        return;
    struct numbered_pair *sorted = alloc_zeroed(count, sizeof(*sorted));
    for (size_t i = 0; i < count; i++)
        sorted[i] = (struct numbered_pair){pairs->items[i], i};
    qsort(sorted, count, sizeof(*sorted), compare_pairs);
    pairs->count = 0;
    for (size_t i = 0; i < count; i++) {
        if (i + 1 < count && compare_names(sorted[i].text, sorted[i + 1].text) == 0)
            free(sorted[i].text);
        else
            pairs->items[pairs->count++] = sorted[i].text;
    }
    free(sorted);
}

bool job_options_finish(struct job_spec *spec, struct error *error)
{
    keep_last_of_each_name(&spec->labels);
    keep_last_of_each_name(&spec->env);
    if (spec->at_most_once && spec->retries > 0)
        return error_input(error, "--at-most-once and --retries contradict each other: drop one "
                                  "('shoal retry' runs a job again when you ask)");
    if (spec->cwd && spec->cwd[0] != '/')
        return error_input(error, "the directory '%.200s' is not an absolute path", spec->cwd);
    if (spec->command.count > 0 && !spec->command.items[0][0])
        return error_input(error, "the command's first word is empty: it names the program");
    return spec_check(spec, error);
}

static json_t *write_strings(const string_vec *strings)
{
    json_t *array = json_array();
    vec_each (string, strings)
        json_array_append_new(array, field_of_text(*string));
    return array;
}

static json_t *write_indexes(const struct ranges *indexes)
{
    struct buf text = {0};
    index_list_format(&text, indexes, SIZE_MAX);
    json_t *value = field_of_text(buf_text(&text));
    buf_free(&text);
    return value;
}

/* NULL where the option need not be written. */
static json_t *write_option(const struct option *option, const struct job_spec *spec,
                            const struct job_spec *defaults)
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
        return json_integer(*(const int32_t *)field);
    case OPTION_COUNT:
        return json_integer(*(const uint32_t *)field);
    case OPTION_SIZE:
        return *(const uint32_t *)field ? json_integer(*(const uint32_t *)field) : NULL;
    case OPTION_DURATION:
        if (*(const int64_t *)field == *(const int64_t *)usual)
            return NULL;
        return field_of_real((double)*(const int64_t *)field / 1000);
    case OPTION_INDEXES:
        return write_indexes(field);
    case OPTION_TEXTS:
    case OPTION_EXPRS:
    case OPTION_PAIRS:
        break;
    }
    return ((const string_vec *)field)->count ? write_strings(field) : NULL;
}

json_t *job_options_write(const struct job_spec *spec)
{
    struct job_spec defaults;
    spec_init(&defaults);
    json_t *object = json_object();
    if (spec->command.count > 0)
        field_set(object, "command", write_strings(&spec->command));
    for (const struct option *option = job_options; option->name; option++) {
        json_t *value = write_option(option, spec, &defaults);
        if (value)
            field_set(object, key_of_option(option).text, value);
    }
    spec_free(&defaults);
    return object;
}
