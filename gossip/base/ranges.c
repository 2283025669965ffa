#include "gossip/base/ranges.h"

#include "gossip/base/bisect.h"

#include <assert.h>
#include <string.h>

/* The index of the first range that ends at or after the number. */
static uint32_t first_reaching(const struct ranges *set, uint32_t number)
{
    const struct range *items = ranges_items(set);
    uint32_t index;
    bisect(index, set->count, items[index].last < number);
    return index;
}

/* Replaces the ranges from `start` up to `end` with `added` new ones. */
static void splice(struct ranges *set, uint32_t start, uint32_t end, const struct range *with,
                   uint32_t added)
{
    uint32_t count = set->count - (end - start) + added;
    if (count > MAX(set->capacity, 1)) {
        struct range *grown = alloc_zeroed(2 * (size_t)count, sizeof(*grown));
        memcpy(grown, ranges_items(set), set->count * sizeof(*grown));
        if (set->capacity)
            free(set->many);
        set->many = grown;
        set->capacity = 2 * count;
    }
    struct range *items = set->capacity ? set->many : &set->one;
    if (end < set->count && start + added != end)
        memmove(items + start + added, items + end, (set->count - end) * sizeof(*items));
    for (uint32_t i = 0; i < added; i++)
        items[start + i] = with[i];
    set->count = count;
    if (count <= 1 && set->capacity) {
        set->one = items[0];
        set->capacity = 0;
        free(items);
    }
}

void ranges_free(struct ranges *set)
{
    if (set->capacity)
        free(set->many);
    *set = (struct ranges){0};
}

struct ranges ranges_copy(const struct ranges *set)
{
    struct ranges copy = *set;
    if (set->capacity) {
        copy.many = alloc_copy(set->many, set->count * sizeof(*set->many));
        copy.capacity = set->count;
    }
    return copy;
}

uint64_t ranges_size(const struct ranges *set)
{
    const struct range *items = ranges_items(set);
    uint64_t size = 0;
    for (uint32_t i = 0; i < set->count; i++)
        size += (uint64_t)items[i].last - items[i].first + 1;
    return size;
}

bool ranges_has(const struct ranges *set, uint32_t number)
{
    return ranges_covers(set, number, number);
}

bool ranges_covers(const struct ranges *set, uint32_t first, uint32_t last)
{
    uint32_t index = first_reaching(set, last);
    return index < set->count && ranges_items(set)[index].first <= first;
}

uint32_t ranges_alike_until(const struct ranges *set, uint32_t number)
{
    uint32_t index = first_reaching(set, number);
    if (index == set->count)
        return UINT32_MAX;
    struct range next = ranges_items(set)[index];
    return next.first <= number ? next.last : next.first - 1;
}

bool ranges_equal(const struct ranges *a, const struct ranges *b)
{
    return a->count == b->count &&
           memcmp(ranges_items(a), ranges_items(b), a->count * sizeof(struct range)) == 0;
}

void ranges_add(struct ranges *set, uint32_t first, uint32_t last)
{
    assert(first <= last);
    const struct range *items = ranges_items(set);
    uint32_t start = first_reaching(set, first ? first - 1 : 0);
    uint32_t end = start;
    struct range merged = {first, last};
    for (; end < set->count && items[end].first <= (uint64_t)last + 1; end++) {
        merged.first = MIN(merged.first, items[end].first);
        merged.last = MAX(merged.last, items[end].last);
    }
    splice(set, start, end, &merged, 1);
}

void ranges_add_series(struct ranges *set, struct range_series series)
{
    for (uint32_t i = 0; i < series.count; i++)
        ranges_add(set, series.lowest.first + i * series.period,
                   series.lowest.last + i * series.period);
}

struct range_series ranges_series_at(const struct ranges *set, uint32_t index)
{
    return (struct range_series){ranges_at(set, index), 0, 1};
}

void ranges_remove(struct ranges *set, uint32_t first, uint32_t last)
{
    assert(first <= last);
    const struct range *items = ranges_items(set);
    uint32_t start = first_reaching(set, first);
    uint32_t end = start;
    while (end < set->count && items[end].first <= last)
        end++;
    if (start == end)
        return;
    struct range kept[2];
    uint32_t count = 0;
    if (items[start].first < first)
        kept[count++] = (struct range){items[start].first, first - 1};
    if (items[end - 1].last > last)
        kept[count++] = (struct range){last + 1, items[end - 1].last};
    splice(set, start, end, kept, count);
}

void ranges_add_all(struct ranges *set, const struct ranges *other)
{
    const struct range *items = ranges_items(other);
    for (uint32_t i = 0; i < other->count; i++)
        ranges_add(set, items[i].first, items[i].last);
}

void ranges_remove_all(struct ranges *set, const struct ranges *other)
{
    const struct range *items = ranges_items(other);
    for (uint32_t i = 0; i < other->count && set->count; i++)
        ranges_remove(set, items[i].first, items[i].last);
}

void ranges_intersect(struct ranges *set, const struct ranges *other)
{
    struct ranges outside = ranges_copy(set);
    ranges_remove_all(&outside, other);
    ranges_remove_all(set, &outside);
    ranges_free(&outside);
}

bool ranges_step(struct ranges_walk *walk)
{
    const struct range *items = ranges_items(walk->set);
    if (walk->ranges_begun && walk->number < items[walk->ranges_begun - 1].last) {
        walk->number++;
        return true;
    }
    if (walk->ranges_begun == walk->set->count)
        return false;
    walk->number = items[walk->ranges_begun++].first;
    return true;
}
