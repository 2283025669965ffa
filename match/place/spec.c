/* On the wire a spec is pairs of a tag and one value, in rising order of tags. One table drives
 * freeing, copying, encoding and decoding, so a new field is a new row. */
#include "match/place/spec.h"

#include "match/place/strides.h"

enum {
    MAX_PLAIN_RANGES = 1024 /* more are written as strides */
};

enum field_type {
    FIELD_TEXT,
    FIELD_TEXTS,
    FIELD_BOOL,
    FIELD_I32,
    FIELD_U32,
    FIELD_I64,
    FIELD_RANGES,
    FIELD_STRIDES, /* a second form of a FIELD_RANGES, whose row frees and copies it */
};

struct field {
    uint32_t tag; /* never reused: a later field takes the next number */
    enum field_type type;
    size_t offset;
};

static const struct field fields[] = {
    {1, FIELD_TEXT, offsetof(struct job_spec, name)},
    {2, FIELD_TEXT, offsetof(struct job_spec, owner)},
    {3, FIELD_TEXTS, offsetof(struct job_spec, command)},
    {4, FIELD_TEXTS, offsetof(struct job_spec, env)},
    {5, FIELD_TEXT, offsetof(struct job_spec, cwd)},
    {6, FIELD_BOOL, offsetof(struct job_spec, cwd_required)},
    {7, FIELD_TEXTS, offsetof(struct job_spec, require)},
    {8, FIELD_TEXTS, offsetof(struct job_spec, prefer)},
    {9, FIELD_TEXTS, offsetof(struct job_spec, labels)},
    {10, FIELD_I32, offsetof(struct job_spec, priority)},
    {11, FIELD_U32, offsetof(struct job_spec, cpus)},
    {12, FIELD_U32, offsetof(struct job_spec, memory_mib)},
    {13, FIELD_BOOL, offsetof(struct job_spec, is_array)},
    {14, FIELD_RANGES, offsetof(struct job_spec, tasks)},
    {15, FIELD_U32, offsetof(struct job_spec, retries)},
    {16, FIELD_I64, offsetof(struct job_spec, timeout_ms)},
    {17, FIELD_I64, offsetof(struct job_spec, grace_ms)},
    {18, FIELD_I64, offsetof(struct job_spec, lease_ms)},
    {19, FIELD_BOOL, offsetof(struct job_spec, held)},
    {20, FIELD_BOOL, offsetof(struct job_spec, at_most_once)},
    {21, FIELD_TEXT, offsetof(struct job_spec, idempotency_key)},
    {22, FIELD_TEXT, offsetof(struct job_spec, queue)},
    {23, FIELD_I64, offsetof(struct job_spec, prefer_wait_ms)},
    {24, FIELD_I32, offsetof(struct job_spec, max_running)},
    {25, FIELD_TEXTS, offsetof(struct job_spec, limits)},
    {26, FIELD_BOOL, offsetof(struct job_spec, preemptible)},
    {27, FIELD_U32, offsetof(struct job_spec, disk_mib)},
    {28, FIELD_U32, offsetof(struct job_spec, gpus)},
    {29, FIELD_TEXTS, offsetof(struct job_spec, resources)},
    {30, FIELD_BOOL, offsetof(struct job_spec, descending)},
    {31, FIELD_U32, offsetof(struct job_spec, chunk)},
    {32, FIELD_RANGES, offsetof(struct job_spec, indexes)},
    {33, FIELD_TEXTS, offsetof(struct job_spec, after)},
    {34, FIELD_TEXTS, offsetof(struct job_spec, after_any)},
    {35, FIELD_TEXT, offsetof(struct job_spec, stdin_path)},
    {36, FIELD_TEXT, offsetof(struct job_spec, stdout_path)},
    {37, FIELD_TEXT, offsetof(struct job_spec, stderr_path)},
    {38, FIELD_TEXTS, offsetof(struct job_spec, inputs)},
    {39, FIELD_TEXTS, offsetof(struct job_spec, outputs)},
    {40, FIELD_TEXT, offsetof(struct job_spec, input_digest)},
    {41, FIELD_BOOL, offsetof(struct job_spec, slurm_variables)},
    {42, FIELD_STRIDES, offsetof(struct job_spec, tasks)},
    {43, FIELD_STRIDES, offsetof(struct job_spec, indexes)},
    {44, FIELD_U32, offsetof(struct job_spec, revision)},
    {45, FIELD_BOOL, offsetof(struct job_spec, scratch)},
    {46, FIELD_BOOL, offsetof(struct job_spec, if_needed)},
    {47, FIELD_TEXT, offsetof(struct job_spec, directory_id)},
    {48, FIELD_BOOL, offsetof(struct job_spec, append)},
    {49, FIELD_I32, offsetof(struct job_spec, umask)},
    {50, FIELD_I64, offsetof(struct job_spec, stack_limit)},
    {51, FIELD_I64, offsetof(struct job_spec, core_limit)},
    {52, FIELD_TEXTS, offsetof(struct job_spec, program_env)},
    {53, FIELD_TEXT, offsetof(struct job_spec, architecture)},
    {54, FIELD_TEXT, offsetof(struct job_spec, program)},
    {55, FIELD_BOOL, offsetof(struct job_spec, clean_env)},
    {56, FIELD_BOOL, offsetof(struct job_spec, all_env)},
    {57, FIELD_TEXT, offsetof(struct job_spec, script)},
    {58, FIELD_TEXT, offsetof(struct job_spec, script_digest)},
    {59, FIELD_TEXT, offsetof(struct job_spec, environment_digest)},
    {60, FIELD_U32, offsetof(struct job_spec, max_crashes)},
    {61, FIELD_BOOL, offsetof(struct job_spec, attached)},
    {62, FIELD_U32, offsetof(struct job_spec, feed)},
    {63, FIELD_TEXTS, offsetof(struct job_spec, copy_env)},
};

static void *field_in(const struct job_spec *spec, const struct field *field)
{
    return (char *)spec + field->offset;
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
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        void *place = field_in(spec, &fields[i]);
        if (fields[i].type == FIELD_TEXT)
            free(*(char **)place);
        else if (fields[i].type == FIELD_TEXTS)
            string_vec_free(place);
        else if (fields[i].type == FIELD_RANGES)
            ranges_free(place);
    }
    spec_init(spec);
}

static string_vec copy_texts(const string_vec *texts)
{
    string_vec copy = {0};
    vec_each (text, texts)
        vec_push(&copy, alloc_string(*text));
    return copy;
}

void spec_copy(struct job_spec *copy, const struct job_spec *spec)
{
    *copy = *spec;
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        void *place = field_in(copy, &fields[i]);
        if (fields[i].type == FIELD_TEXT && *(char **)place)
            *(char **)place = alloc_string(*(char **)place);
        else if (fields[i].type == FIELD_TEXTS)
            *(string_vec *)place = copy_texts(place);
        else if (fields[i].type == FIELD_RANGES)
            *(struct ranges *)place = ranges_copy(place);
    }
}

static bool is_default(enum field_type type, const void *value, const void *usual)
{
    switch (type) {
    case FIELD_TEXT:
        return !*(char *const *)value;
    case FIELD_TEXTS:
        return ((const string_vec *)value)->count == 0;
    case FIELD_BOOL:
        return *(const bool *)value == *(const bool *)usual;
    case FIELD_I32:
    case FIELD_U32:
        return *(const uint32_t *)value == *(const uint32_t *)usual;
    case FIELD_I64:
        return *(const int64_t *)value == *(const int64_t *)usual;
    case FIELD_RANGES:
        return ranges_equal(value, usual) ||
               ((const struct ranges *)value)->count > MAX_PLAIN_RANGES;
    case FIELD_STRIDES:
        return ((const struct ranges *)value)->count <= MAX_PLAIN_RANGES;
    }
    return false;
}

static void write_field(struct buf *out, enum field_type type, const void *value)
{
    switch (type) {
    case FIELD_TEXT:
        write_text(out, *(char *const *)value);
        break;
    case FIELD_TEXTS:
        write_count(out, ((const string_vec *)value)->count);
        vec_each (text, (const string_vec *)value)
            write_text(out, *text);
        break;
    case FIELD_BOOL:
        write_bool(out, *(const bool *)value);
        break;
    case FIELD_I32:
        write_i64(out, *(const int32_t *)value);
        break;
    case FIELD_U32:
        write_u64(out, *(const uint32_t *)value);
        break;
    case FIELD_I64:
        write_i64(out, *(const int64_t *)value);
        break;
    case FIELD_RANGES:
        write_ranges(out, value);
        break;
    case FIELD_STRIDES:
        write_strides(out, value);
        break;
    }
}

void spec_encode(struct buf *out, const struct job_spec *spec)
{
    struct job_spec defaults;
    spec_init(&defaults);
    struct job_spec stored = *spec;
    if (spec->chunk > 0) /* its tasks follow from its indexes */
        stored.tasks = defaults.tasks;
    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++) {
        if (is_default(field->type, field_in(&stored, field), field_in(&defaults, field)))
            continue;
        write_u64(out, field->tag);
        write_field(out, field->type, field_in(&stored, field));
    }
}

/* Each tag comes once, so `value` is still at its default, but for a second form. */
static void read_field(struct reader *in, enum field_type type, void *value)
{
    switch (type) {
    case FIELD_TEXT:
        *(char **)value = read_text(in, MAX_SPEC_BYTES);
        break;
    case FIELD_TEXTS:
        for (size_t left = read_count(in); left > 0 && !in->failed; left--)
            vec_push((string_vec *)value, read_text(in, MAX_SPEC_BYTES));
        break;
    case FIELD_BOOL:
        *(bool *)value = read_bool(in);
        break;
    case FIELD_I32:
        *(int32_t *)value = read_i32(in);
        break;
    case FIELD_U32:
        *(uint32_t *)value = read_u32(in);
        break;
    case FIELD_I64:
        *(int64_t *)value = read_i64(in);
        break;
    case FIELD_RANGES:
        *(struct ranges *)value = read_ranges(in);
        break;
    case FIELD_STRIDES:
        ranges_free(value);
        *(struct ranges *)value = read_strides(in, MAX_INDEX_RANGES);
        break;
    }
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
    size_t next = 0;
    bool has_unknown_field = false;
    for (uint32_t last_tag = 0; reader_more(&in);) {
        uint32_t tag = read_u32(&in);
        in.failed |= tag <= last_tag;
        last_tag = tag;
        while (next < COUNT_OF(fields) && fields[next].tag < tag)
            next++;
        if (!in.failed && next < COUNT_OF(fields) && fields[next].tag == tag) {
            read_field(&in, fields[next].type, field_in(spec, &fields[next]));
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
