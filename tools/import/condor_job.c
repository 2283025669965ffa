/* Makes a job of the keys as they stand at a queue statement. */
#include "tools/import/condor.h"

#include "gossip/base/units.h"

#include <ctype.h>
#include <math.h>

enum {
    KIB_PER_MIB = 1024,
    CUDA_MAJOR_FACTOR = 1000, /* 11020 is CUDA 11.2 */
    CUDA_MINOR_FACTOR = 10,
};

/* A number with a unit, or else an expression in MiB divided by `per_mib`. */
static int64_t read_size_mib(struct condor *condor, const struct directive *at,
                             const struct attrs *job, double per_mib)
{
    const char *unit = at->value + strspn(at->value, "0123456789. ");
    if (unit == at->value || !isalpha((unsigned char)*unit) || strpbrk(unit, "0123456789"))
        return (int64_t)ceil(condor_number(condor, at, condor_translate(condor, at, false), job) /
                             per_mib);
    uint32_t size_mib = 0;
    struct error error;
    if (!units_parse_size(at->value, &size_mib, &error))
        importer_refuse(condor->importer, at, "%s", error.text);
    return size_mib;
}

/* Later requests may be computed from earlier ones. Returns the number of GPUs. */
static int64_t add_requests(struct condor *condor)
{
    static const struct {
        const char *key;
        const char *ours;
        double per_mib; /* 0 for a count */
    } requests[] = {{"request_cpus", "cpus"},
                    {"request_gpus", "gpus"},
                    {"request_memory", "memory", 1},
                    {"request_disk", "disk", KIB_PER_MIB}};
    struct attrs *job = attrs_create();
    attrs_set_integer(job, "cpus", 1);
    attrs_set_integer(job, "gpus", 0);
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        struct directive at = condor_read(condor, requests[i].key);
        if (!at.value || strcasecmp(at.value, "undefined") == 0)
            continue;
        int64_t amount = requests[i].per_mib > 0
                             ? read_size_mib(condor, &at, job, requests[i].per_mib)
                             : (int64_t)ceil(condor_number(
                                   condor, &at, condor_translate(condor, &at, false), job));
        if (amount != 0)
            importer_set_number(condor->importer, &at, requests[i].ours, amount);
        attrs_set_integer(job, requests[i].ours, amount);
    }
    int64_t gpus = attrs_get(job, "gpus")->integer;
    attrs_destroy(job);
    return gpus;
}

static const char *gpu_capability(struct condor *condor, const struct directive *at)
{
    return importer_format(condor->importer, "%g", condor_number(condor, at, at->value, NULL));
}

static const char *gpu_memory(struct condor *condor, const struct directive *at)
{
    return importer_format(condor->importer, "%lld", (long long)read_size_mib(condor, at, NULL, 1));
}

static const char *gpu_runtime(struct condor *condor, const struct directive *at)
{
    double version = condor_number(condor, at, at->value, NULL);
    if (condor->importer->failed)
        return "";
    if (version < CUDA_MAJOR_FACTOR) /* as it is spelt, since 12.10 is not 12.1 */
        return condor_constant(condor, at->value);
    return importer_format(condor->importer, "%.0f.%.0f", floor(version / CUDA_MAJOR_FACTOR),
                           floor(fmod(version, CUDA_MAJOR_FACTOR) / CUDA_MINOR_FACTOR));
}

static const char *gpu_expression(struct condor *condor, const struct directive *at)
{
    return condor_translate(condor, at, true);
}

static void add_constraints(struct condor *condor, bool wants_gpus)
{
    static const struct {
        const char *key;
        const char *start;
        const char *(*read)(struct condor *condor, const struct directive *at);
    } of_gpus[] = {
        {"require_gpus", "", gpu_expression},
        {"gpus_minimum_capability", "gpu_capability >= ", gpu_capability},
        {"gpus_maximum_capability", "gpu_capability <= ", gpu_capability},
        {"gpus_minimum_memory", "gpu_memory >= ", gpu_memory},
        {"gpus_minimum_runtime", "cuda_version >= ", gpu_runtime},
    };
    struct importer *importer = condor->importer;
    struct directive at = condor_read(condor, "requirements");
    if (at.value)
        importer_add(importer, &at, "require", condor_translate(condor, &at, false));
    at = condor_read(condor, "rank preferences");
    if (at.value)
        importer_add(importer, &at, "prefer", condor_translate(condor, &at, false));
    for (size_t i = 0; i < COUNT_OF(of_gpus); i++) {
        at = condor_read(condor, of_gpus[i].key);
        if (at.value && !wants_gpus)
            importer_warn(importer, &at, "ignored, as in HTCondor, without request_gpus");
        else if (at.value)
            importer_add(
                importer, &at, "require",
                importer_format(importer, "%s%s", of_gpus[i].start, of_gpus[i].read(condor, &at)));
    }
}

/* A string needs its quotes only if it would read as something else without them. */
static const char *label_text(struct condor *condor, const char *literal)
{
    const char *bare = condor_unquote(condor, literal);
    bool is_word = isalpha((unsigned char)*bare) && !bare[strspn(bare, CONDOR_NAME_CHARACTERS "-")];
    if (is_word && !import_is_one_of(bare, "true false"))
        return bare;
    size_t size = strlen(literal);
    if (*literal == '{')
        return importer_format(condor->importer, "[%.*s]", (int)size - 2, literal + 1);
    return literal;
}

static void add_label(struct condor *condor, const struct directive *at, const char *name)
{
    struct importer *importer = condor->importer;
    const char *literal = condor_constant(condor, at->value);
    struct attrs *attrs = attrs_create();
    struct error error;
    if (import_is_one_of(name, "owner name queue priority cpus memory gpus disk"))
        importer_warn(importer, at, "ignored: job.%s is built in", name);
    else if (!literal || import_is_one_of(literal, "undefined error"))
        importer_warn(importer, at, "ignored: a label is a constant, such as 5 or \"text\"");
    else if (strcasecmp(name, "JobBatchName") == 0)
        importer_set(importer, at, "name", condor_unquote(condor, literal));
    else if (!attrs_set_typed(attrs, name, label_text(condor, literal), &error))
        importer_refuse(importer, at, "%s", error.text);
    else
        importer_add(importer, at, "label",
                     importer_format(importer, "%s=%s", name, label_text(condor, literal)));
    attrs_destroy(attrs);
}

static void add_resource(struct condor *condor, const struct directive *at, const char *name)
{
    struct importer *importer = condor->importer;
    if (import_is_one_of(name, "cpu gpu mem"))
        importer_refuse(importer, at, "write request_cpus, request_gpus or request_memory");
    int64_t count = condor_integer(condor, at, at->value);
    if (count != 0)
        importer_add(importer, at, "resource",
                     importer_format(importer, "%s=%lld", name, (long long)count));
}

/* The keys whose names are the user's: +NAME and request_NAME. */
static void add_named(struct condor *condor, const struct directive *queue)
{
    importer_spend(condor->importer, queue, condor->macros.count);
    vec_each (macro, &condor->macros) {
        const char *name = (*macro)->name;
        bool is_label = strncasecmp(name, "MY.", 3) == 0;
        if ((*macro)->rule || (!is_label && strncasecmp(name, "request_", 8) != 0))
            continue;
        name = strpbrk(name, "._") + 1;
        if (!is_label && import_is_one_of(name, "cpus gpus memory disk"))
            continue;
        struct directive at = condor_read_macro(condor, *macro);
        if (at.value)
            (is_label ? add_label : add_resource)(condor, &at, name);
    }
}

static void add_limits(struct condor *condor)
{
    struct directive at = condor_read(condor, "concurrency_limits");
    const char *rest = at.value;
    /* HTCondor keeps their names in lower case. */
    for (const char *limit; (limit = importer_next_item(condor->importer, &rest, "," BLANKS));)
        importer_add(condor->importer, &at, "limit", importer_lower(condor->importer, limit));
}

static void add_settings(struct condor *condor)
{
    static const char *const numbers[][2] = {
        {"priority prio", "priority"},
        {"max_retries", "retries"},
        {"allowed_execute_duration allowed_job_duration", "timeout"},
        {"job_max_vacate_time kill_sig_timeout", "grace"},
    };
    struct importer *importer = condor->importer;
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct directive at = condor_read(condor, numbers[i][0]);
        if (at.value)
            importer_set_number(importer, &at, numbers[i][1],
                                condor_integer(condor, &at, at.value));
    }
    struct directive at = condor_read(condor, "batch_name job_batch_name");
    if (at.value)
        importer_set(importer, &at, "name", condor_unquote(condor, at.value));
    at = condor_read(condor, "hold");
    if (condor_boolean(condor, &at, false))
        importer_set(importer, &at, "hold", "true");
}

int64_t condor_make_job(struct condor *condor, const struct directive *queue, int64_t count)
{
    struct importer *importer = condor->importer;
    condor_apply_rules(condor);
    condor->varies = false;
    condor_add_files(condor, queue);
    condor_add_environment(condor);
    add_constraints(condor, add_requests(condor) > 0);
    add_named(condor, queue);
    add_limits(condor);
    add_settings(condor);
    struct directive output = condor_read_pattern(condor, "output stdout");
    struct directive error = condor_read_pattern(condor, "error stderr");
    bool is_array = count > 1 && !condor->varies;
    condor_set_stream(condor, &output, "stdout", is_array);
    condor_set_stream(condor, &error, "stderr", is_array);
    if (is_array)
        importer_set(importer, queue, "array",
                     importer_format(importer, "%lld-%lld", (long long)condor->process,
                                     (long long)condor->process + count - 1));
    return is_array ? count : 1;
}
