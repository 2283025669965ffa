/* On the wire a spec is pairs of a tag and one value, in rising order of tags. One table drives
 * freeing, copying, encoding and decoding, so a new field is a new row. */
#include "match/place/spec.h"

#include "gossip/wire/schema.h"
#include "match/place/strides.h"

enum {
    MAX_PLAIN_RANGES = 1024, /* more are written as strides */
    /* Most specs fit in this. It is allocated at once, since growing a buffer in steps is slow. */
    USUAL_SPEC_BYTES = 1000,
};

/* A second form of a set that has a field of its own. This file writes and reads it. */
#define STRIDES_FIELD(member)                                                                      \
    {                                                                                              \
        SCHEMA_CUSTOM, offsetof(struct job_spec, member)                                           \
    }

/* The index is the tag. A tag is never reused: a later field takes the next number. */
static const struct schema_field FIELDS[] = {
    [1] = VALUE_FIELD(struct job_spec, name),
    [2] = VALUE_FIELD(struct job_spec, owner),
    [3] = LIST_FIELD(struct job_spec, command, TEXT_SCHEMA, .values_each = 1),
    [4] = LIST_FIELD(struct job_spec, env, TEXT_SCHEMA, .values_each = 1),
    [5] = VALUE_FIELD(struct job_spec, cwd),
    [6] = VALUE_FIELD(struct job_spec, cwd_required),
    [7] = LIST_FIELD(struct job_spec, require, TEXT_SCHEMA, .values_each = 1),
    [8] = LIST_FIELD(struct job_spec, prefer, TEXT_SCHEMA, .values_each = 1),
    [9] = LIST_FIELD(struct job_spec, labels, TEXT_SCHEMA, .values_each = 1),
    [10] = VALUE_FIELD(struct job_spec, priority),
    [11] = VALUE_FIELD(struct job_spec, cpus),
    [12] = VALUE_FIELD(struct job_spec, memory_mib),
    [13] = VALUE_FIELD(struct job_spec, is_array),
    [14] = VALUE_FIELD(struct job_spec, tasks),
    [15] = VALUE_FIELD(struct job_spec, retries),
    [16] = VALUE_FIELD(struct job_spec, timeout_ms),
    [17] = VALUE_FIELD(struct job_spec, grace_ms),
    [18] = VALUE_FIELD(struct job_spec, lease_ms),
    [19] = VALUE_FIELD(struct job_spec, held),
    [20] = VALUE_FIELD(struct job_spec, at_most_once),
    [21] = VALUE_FIELD(struct job_spec, idempotency_key),
    [22] = VALUE_FIELD(struct job_spec, queue),
    [23] = VALUE_FIELD(struct job_spec, prefer_wait_ms),
    [24] = VALUE_FIELD(struct job_spec, max_running),
    [25] = LIST_FIELD(struct job_spec, limits, TEXT_SCHEMA, .values_each = 1),
    [26] = VALUE_FIELD(struct job_spec, preemptible),
    [27] = VALUE_FIELD(struct job_spec, disk_mib),
    [28] = VALUE_FIELD(struct job_spec, gpus),
    [29] = LIST_FIELD(struct job_spec, resources, TEXT_SCHEMA, .values_each = 1),
    [30] = VALUE_FIELD(struct job_spec, descending),
    [31] = VALUE_FIELD(struct job_spec, chunk),
    [32] = VALUE_FIELD(struct job_spec, indexes),
    [33] = LIST_FIELD(struct job_spec, after, TEXT_SCHEMA, .values_each = 1),
    [34] = LIST_FIELD(struct job_spec, after_any, TEXT_SCHEMA, .values_each = 1),
    [35] = VALUE_FIELD(struct job_spec, stdin_path),
    [36] = VALUE_FIELD(struct job_spec, stdout_path),
    [37] = VALUE_FIELD(struct job_spec, stderr_path),
    [38] = LIST_FIELD(struct job_spec, inputs, TEXT_SCHEMA, .values_each = 1),
    [39] = LIST_FIELD(struct job_spec, outputs, TEXT_SCHEMA, .values_each = 1),
    [40] = VALUE_FIELD(struct job_spec, input_digest),
    [41] = VALUE_FIELD(struct job_spec, slurm_variables),
    [42] = STRIDES_FIELD(tasks),
    [43] = STRIDES_FIELD(indexes),
    [44] = VALUE_FIELD(struct job_spec, revision),
    [45] = VALUE_FIELD(struct job_spec, scratch),
    [46] = VALUE_FIELD(struct job_spec, if_needed),
    [47] = VALUE_FIELD(struct job_spec, directory_id),
    [48] = VALUE_FIELD(struct job_spec, append),
    [49] = VALUE_FIELD(struct job_spec, umask),
    [50] = VALUE_FIELD(struct job_spec, stack_limit),
    [51] = VALUE_FIELD(struct job_spec, core_limit),
    [52] = LIST_FIELD(struct job_spec, program_env, TEXT_SCHEMA, .values_each = 1),
    [53] = VALUE_FIELD(struct job_spec, architecture),
    [54] = VALUE_FIELD(struct job_spec, program),
    [55] = VALUE_FIELD(struct job_spec, clean_env),
    [56] = VALUE_FIELD(struct job_spec, all_env),
    [57] = VALUE_FIELD(struct job_spec, script),
    [58] = VALUE_FIELD(struct job_spec, script_digest),
    [59] = VALUE_FIELD(struct job_spec, environment_digest),
    [60] = VALUE_FIELD(struct job_spec, max_crashes),
    [61] = VALUE_FIELD(struct job_spec, attached),
    [62] = VALUE_FIELD(struct job_spec, feed),
    [63] = LIST_FIELD(struct job_spec, copy_env, TEXT_SCHEMA, .values_each = 1),
    [64] = VALUE_FIELD(struct job_spec, lease_grows),
    {0},
};

enum {
    FIRST_TAG = 1,
    LAST_TAG = COUNT_OF(FIELDS) - 2,
};

static struct ranges *set_in(const struct job_spec *spec, const struct schema_field *field)
{
    return (struct ranges *)((const char *)spec + field->offset);
}

void spec_init(struct job_spec *spec)
{
    *spec = (struct job_spec){.cpus = 1,
                              .tasks = ranges_of(0, 0),
                              .grace_ms = DEFAULT_GRACE_MS,
                              .max_crashes = DEFAULT_MAX_CRASHES,
                              .umask = NOT_GIVEN,
                              .stack_limit = NOT_GIVEN,
                              .core_limit = NOT_GIVEN};
}

void spec_free(struct job_spec *spec)
{
    spec_origin_release(spec_detach_origin(spec));
    schema_free(&FIELDS[FIRST_TAG], spec);
    spec_init(spec);
}

void spec_vec_free(spec_vec *specs)
{
    vec_each (spec, specs)
        spec_free(spec);
    vec_free(specs);
}

void spec_copy(struct job_spec *copy, const struct job_spec *spec)
{
    *copy = *spec;
    struct spec_origin *origin = spec_detach_origin(copy);
    schema_deepen(&FIELDS[FIRST_TAG], copy);
    spec_attach_origin(copy, origin);
}

/* A field is left out if it has its default, and a set is written in only one of its two forms. */
static bool is_written(const struct schema_field *field, const struct job_spec *spec,
                       const struct job_spec *defaults)
{
    if (schema_field_is_null(field, spec))
        return false;
    if (field->type == SCHEMA_CUSTOM)
        return set_in(spec, field)->count > MAX_PLAIN_RANGES;
    if (field->type == SCHEMA_RANGES && set_in(spec, field)->count > MAX_PLAIN_RANGES)
        return false;
    return !schema_field_equal(field, spec, defaults);
}

void spec_encode(struct buf *out, const struct job_spec *spec)
{
    struct job_spec defaults;
    spec_init(&defaults);
    if (!out->data)
        buf_grow(out, USUAL_SPEC_BYTES);
    struct job_spec stored = *spec;
    if (spec->chunk > 0) /* its tasks follow from its indexes */
        stored.tasks = defaults.tasks;
    for (uint32_t tag = FIRST_TAG; tag <= LAST_TAG; tag++) {
        const struct schema_field *field = &FIELDS[tag];
        if (!is_written(field, &stored, &defaults))
            continue;
        write_u64(out, tag);
        if (field->type == SCHEMA_CUSTOM)
            write_strides(out, set_in(&stored, field));
        else
            schema_write_field(out, field, &stored);
    }
}

/* Each tag comes once, so a field still has its default, unless this is its second form. */
static void read_field(struct reader *in, const struct schema_field *field, struct job_spec *spec)
{
    if (field->type != SCHEMA_CUSTOM) {
        schema_read_field(in, field, spec);
        return;
    }
    ranges_free(set_in(spec, field));
    *set_in(spec, field) = read_strides(in, MAX_INDEX_RANGES);
}

/* False if the chunks would be too many. */
static bool derive_tasks(struct job_spec *spec)
{
    if (spec->chunk == 0)
        return true;
    ranges_free(&spec->tasks);
    if (spec->chunk == 1) {
        spec->tasks = ranges_copy(&spec->indexes);
        return true;
    }
    if (ranges_size(&spec->indexes) > (uint64_t)MAX_INDEX_RANGES * spec->chunk)
        return false;
    uint64_t owed = 0; /* to the chunk that began in an earlier range */
    for (uint32_t i = 0; i < spec->indexes.count;) {
        struct range_series series = ranges_series_at(&spec->indexes, i);
        struct range range = series.lowest;
        bool are_single = series.count > 1 && range.first == range.last;
        uint64_t size = are_single ? series.count : (uint64_t)range.last - range.first + 1;
        uint64_t step = are_single ? series.period : 1;
        uint64_t chunks = owed < size ? (size - owed - 1) / spec->chunk + 1 : 0;
        uint32_t first = (uint32_t)(range.first + owed * step);
        ranges_add_series(&spec->tasks, (struct range_series){{first, first},
                                                              (uint32_t)(spec->chunk * step),
                                                              (uint32_t)chunks});
        owed = owed + chunks * spec->chunk - size;
        i += are_single ? series.count : 1;
    }
    return true;
}

bool spec_cut_chunks(struct job_spec *spec, struct error *error)
{
    if (spec->chunk == 0 || !spec->is_array || spec->indexes.count > 0)
        return true;
    spec->indexes = ranges_copy(&spec->tasks);
    return derive_tasks(spec) ||
           error_input(error, "the array makes more than %d chunks: use a larger --chunk",
                       MAX_INDEX_RANGES);
}

bool spec_decode(struct slice bytes, struct job_spec *spec)
{
    spec_init(spec);
    struct reader in = {.rest = bytes, .failed = bytes.size > MAX_SPEC_BYTES};
    bool has_unknown_field = false;
    for (uint32_t last_tag = 0; reader_more(&in);) {
        uint32_t tag = read_u32(&in);
        in.failed |= tag <= last_tag;
        last_tag = tag;
        if (!in.failed && tag <= LAST_TAG) {
            read_field(&in, &FIELDS[tag], spec);
        } else {
            read_skip(&in);
            has_unknown_field = true;
        }
    }
    if (has_unknown_field)
        spec->revision = MAX(spec->revision, JOB_REVISION + 1);
    if (!in.failed && derive_tasks(spec) && spec_check_limits(spec, NULL))
        return true;
    spec_free(spec);
    return false;
}

char *spec_name(const struct job_spec *spec)
{
    if (spec->name)
        return alloc_string(spec->name);
    const char *path = spec->command.count > 0 ? spec->command.items[0] : "";
    const char *slash = strrchr(path, '/');
    const char *program = slash ? slash + 1 : path;
    size_t size = strnlen(program, MAX_JOB_NAME_BYTES);
    while (size > 0 && ((uint8_t)program[size] & 0xc0) == 0x80) /* inside a character */
        size--;
    return alloc_text(program, size);
}

static bool renames_outputs(const struct job_spec *spec)
{
    vec_each (output, &spec->outputs)
        if (strstr(*output, "=>"))
            return true;
    return false;
}

bool spec_needs_scratch(const struct job_spec *spec)
{
    return spec->scratch || (!spec->if_needed && (spec->inputs.count > 0 || renames_outputs(spec)));
}

bool spec_returns_leftovers(const struct job_spec *spec)
{
    return spec->revision > 0 && !spec->scratch && spec->outputs.count == 0;
}

struct resources spec_demand(const struct job_spec *spec)
{
    struct resources demand = {spec->cpus, spec->memory_mib, spec->disk_mib, spec->gpus};
    vec_each (assignment, &spec->resources)
        resources_assign(&demand, *assignment, NULL);
    return demand;
}

uint32_t spec_chunk_last(const struct job_spec *spec, uint32_t task)
{
    uint32_t last = task;
    uint64_t left = spec->chunk;
    for (uint64_t at = task; left > 0 && at <= UINT32_MAX;) {
        uint64_t alike = ranges_alike_until(&spec->indexes, (uint32_t)at) - at + 1;
        if (ranges_has(&spec->indexes, (uint32_t)at)) {
            last = (uint32_t)(at + MIN(left, alike) - 1);
            left -= MIN(left, alike);
        }
        at += alike;
    }
    return last;
}

struct ranges spec_chunk_indexes(const struct job_spec *spec, uint32_t task)
{
    uint32_t last = spec_chunk_last(spec, task);
    struct ranges indexes = ranges_of(task, last);
    if (last != task)
        ranges_intersect(&indexes, &spec->indexes);
    return indexes;
}
