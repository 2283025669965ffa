/* One array of triples: the gap before a range, its length less one, and how often the two repeat.
 */
#include "match/place/strides.h"

#include "gossip/base/vec.h"

struct stride {
    uint32_t gap;
    uint32_t extent;
    uint32_t repeats;
};

void write_strides(struct buf *out, const struct ranges *set)
{
    VEC(struct stride) strides = {0};
    const struct range *items = ranges_items(set);
    for (uint32_t i = 0; i < set->count; i++) {
        struct stride next = {items[i].first - (i ? items[i - 1].last : 0),
                              items[i].last - items[i].first, 1};
        struct stride *last = i ? &strides.items[strides.count - 1] : NULL;
        if (last && last->gap == next.gap && last->extent == next.extent)
            last->repeats++;
        else
            vec_push(&strides, next);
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
        for (uint64_t left = read_at_most(in, most_ranges - set.count); left > 0; left--) {
            uint64_t first = last + gap;
            last = first + extent;
            in->failed |= last > UINT32_MAX || (set.count > 0 && gap < 2);
            if (in->failed)
                break;
            ranges_add(&set, (uint32_t)first, (uint32_t)last);
        }
    }
    return set;
}
