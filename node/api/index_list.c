#include "node/api/index_list.h"

#include <ctype.h>
#include <inttypes.h>

enum {
    SHORTEST_STRIDE = 4 /* fewer indexes read better one by one */
};

typedef VEC(struct range) range_vec;

struct stride {
    uint64_t from;
    uint64_t to;
    uint64_t step;
};

static const char *skip_spaces(const char *at)
{
    return at + strspn(at, " \t");
}

static bool read_number(const char **at, uint64_t *number)
{
    const char *digits = skip_spaces(*at);
    if (!isdigit((unsigned char)*digits))
        return false;
    char *end;
    *number = strtoull(digits, &end, 10);
    *at = skip_spaces(end);
    return true;
}

static bool take(const char **at, char expected)
{
    bool found = tolower((unsigned char)**at) == expected;
    *at += found;
    return found;
}

static bool read_stride(const char **at, struct stride *stride)
{
    if (!read_number(at, &stride->from))
        return false;
    stride->to = stride->from;
    stride->step = 1;
    if (!take(at, '-'))
        return true;
    if (!read_number(at, &stride->to))
        return false;
    return !(take(at, 'x') || take(at, ':')) || read_number(at, &stride->step);
}

static bool add_stride(range_vec *pieces, struct stride stride, struct error *error)
{
    uint64_t low = MIN(stride.from, stride.to);
    uint64_t high = MAX(stride.from, stride.to);
    if (high > MAX_TASK_INDEX)
        return error_input(error, "an index is at most %d", MAX_TASK_INDEX);
    if (stride.step == 0)
        return error_input(error, "a step is at least 1");
    uint64_t count = stride.step == 1 ? 1 : (high - low) / stride.step + 1;
    if (pieces->count + count > MAX_INDEX_RANGES)
        return error_input(error, "it has more than %d separate ranges: use a plain range like 1-N",
                           MAX_INDEX_RANGES);
    /* Steps count from the first number, also when that is the higher one. */
    if (stride.from > stride.to)
        low += (high - low) % stride.step;
    for (uint64_t i = 0; i < count; i++) {
        uint32_t first = (uint32_t)(low + i * stride.step);
        vec_push(pieces, (struct range){first, stride.step == 1 ? (uint32_t)high : first});
    }
    return true;
}

static bool read_pieces(const char *text, range_vec *pieces, bool *descending, struct error *error)
{
    bool rises = false;
    bool falls = false;
    const char *at = text;
    struct stride stride;
    while (read_stride(&at, &stride)) {
        if (!add_stride(pieces, stride, error))
            return false;
        rises |= stride.from < stride.to;
        falls |= stride.from > stride.to;
        *descending = falls && !rises;
        if (!*at)
            return true;
        if (!take(&at, ','))
            break;
    }
    return error_input(
        error, "'%.64s' is not a list of indexes: write one like 1-100, 1-100x5 or 1,5,9-12", text);
}

static int compare_firsts(const void *a, const void *b)
{
    return COMPARE(((const struct range *)a)->first, ((const struct range *)b)->first);
}

bool index_list_parse(const char *text, struct ranges *indexes, bool *descending,
                      struct error *error)
{
    range_vec pieces = {0};
    *indexes = (struct ranges){0};
    bool ok = read_pieces(text, &pieces, descending, error);
    if (ok) {
        vec_sort(&pieces, compare_firsts); /* so that each is added at the end */
        vec_each (piece, &pieces)
            ranges_add(indexes, piece->first, piece->last);
    }
    vec_free(&pieces);
    uint64_t size = ranges_size(indexes);
    *descending = ok && *descending && size > 1;
    if (size <= MAX_JOB_TASKS)
        return ok;
    ranges_free(indexes);
    return error_input(error, "%" PRIu64 " tasks are more than the %d of one job: split it", size,
                       MAX_JOB_TASKS);
}

/* The ranges in the order in which they are written, each from its first number to its last. */
static struct stride piece_at(const struct ranges *indexes, bool descending, size_t position)
{
    struct range range = ranges_at(indexes, descending ? indexes->count - 1 - position : position);
    return descending ? (struct stride){range.last, range.first, 1}
                      : (struct stride){range.first, range.last, 1};
}

/* Takes evenly spaced single indexes together. Returns how many ranges `*stride` covers. */
static size_t take_stride(const struct ranges *indexes, bool descending, size_t position,
                          struct stride *stride)
{
    *stride = piece_at(indexes, descending, position);
    if (stride->from != stride->to)
        return 1;
    struct stride longest = *stride;
    size_t count = 1;
    for (; position + count < indexes->count; count++) {
        struct stride next = piece_at(indexes, descending, position + count);
        uint64_t step = descending ? longest.to - next.from : next.from - longest.to;
        if (next.from != next.to || (count > 1 && step != longest.step))
            break;
        longest = (struct stride){longest.from, next.to, step};
    }
    /* Only a range shows the direction, so going down even two make one. */
    if (!descending && count < SHORTEST_STRIDE)
        return 1;
    *stride = longest;
    return count;
}

void index_list_format(struct buf *out, const struct ranges *indexes, bool descending,
                       size_t most_pieces)
{
    size_t position = 0;
    for (size_t pieces = 0; position < indexes->count && pieces < most_pieces; pieces++) {
        struct stride stride;
        position += take_stride(indexes, descending, position, &stride);
        buf_printf(out, "%s%" PRIu64, pieces ? "," : "", stride.from);
        if (stride.to != stride.from)
            buf_printf(out, "-%" PRIu64, stride.to);
        if (stride.step > 1)
            buf_printf(out, "x%" PRIu64, stride.step);
    }
    if (position < indexes->count)
        buf_append_string(out, ",...");
}
