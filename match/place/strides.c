/* One array of triples: the gap before a range, its length less one, and how often the two repeat.
 */
#include "match/place/strides.h"

#include "gossip/base/vec.h"

struct stride {
    uint32_t gap;
    uint32_t extent;
    uint32_t repeats;
};

typedef VEC(struct stride) stride_vec;

static void add_stride(stride_vec *strides, struct stride next)
{
    struct stride *last = strides->count ? &strides->items[strides->count - 1] : NULL;
    if (last && last->gap == next.gap && last->extent == next.extent)
        last->repeats += next.repeats;
    else
        vec_push(strides, next);
}

void write_strides(struct buf *out, const struct ranges *set)
{
    stride_vec strides = {0};
    for (uint32_t i = 0; i < set->count;) {
        struct range_series series = ranges_series_at(set, i);
        uint32_t gap = series.lowest.first - (i ? ranges_at(set, i - 1).last : 0);
        uint32_t extent = series.lowest.last - series.lowest.first;
        add_stride(&strides, (struct stride){gap, extent, 1});
        if (series.count > 1)
            add_stride(&strides, (struct stride){series.period - extent, extent, series.count - 1});
        i += series.count;
    }
    write_count(out, 3 * strides.count);
    vec_each (stride, &strides) {
        write_u64(out, stride->gap);
        write_u64(out, stride->extent);
        write_u64(out, stride->repeats);
    }
    vec_free(&strides);
}

struct ranges read_strides(struct reader *in, uint32_t most_ranges)
{
    struct ranges set = {0};
    size_t count = read_count(in);
    in->failed |= count % 3 != 0;
    uint64_t last = 0;
    for (; count > 0 && !in->failed; count -= 3) {
        uint32_t gap = read_u32(in);
        uint32_t extent = read_u32(in);
        uint64_t repeats = read_at_most(in, most_ranges - set.count);
        uint64_t first = last + gap;
        uint64_t period = (uint64_t)gap + extent;
        last += repeats * period;
        in->failed |= last > UINT32_MAX || (gap < 2 && repeats > (set.count == 0));
        if (!in->failed)
            ranges_add_series(&set,
                              (struct range_series){{(uint32_t)first, (uint32_t)(first + extent)},
                                                    (uint32_t)period,
                                                    (uint32_t)repeats});
    }
    return set;
}
