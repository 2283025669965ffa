#include "gossip/log/holdings.h"

#include "gossip/base/bisect.h"

/* The index of the stream's holding, or of the place for it. */
static size_t locate(const holdings *set, uint64_t stream)
{
    size_t index;
    bisect(index, set->count, set->items[index].stream < stream);
    return index;
}

static bool is_at(const holdings *set, size_t index, uint64_t stream)
{
    return index < set->count && set->items[index].stream == stream;
}

void holdings_free(holdings *set)
{
    vec_each (holding, set)
        ranges_free(&holding->seqs);
    vec_free(set);
}

const struct ranges *holdings_find(const holdings *set, uint64_t stream)
{
    size_t index = locate(set, stream);
    return is_at(set, index, stream) ? &set->items[index].seqs : NULL;
}

bool holdings_has(const holdings *set, struct record_id id)
{
    const struct ranges *seqs = holdings_find(set, id.stream);
    return seqs && ranges_has(seqs, id.seq);
}

void holdings_add(holdings *set, uint64_t stream, const struct ranges *seqs)
{
    if (seqs->count == 0)
        return;
    size_t index = locate(set, stream);
    if (is_at(set, index, stream))
        ranges_add_all(&set->items[index].seqs, seqs);
    else
        vec_insert(set, index, (struct holding){stream, ranges_copy(seqs)});
}

void holdings_add_id(holdings *set, struct record_id id)
{
    struct ranges one = ranges_of_one(id.seq);
    holdings_add(set, id.stream, &one);
}

void holdings_add_all(holdings *set, const holdings *other)
{
    vec_each (holding, other)
        holdings_add(set, holding->stream, &holding->seqs);
}

void holdings_remove(holdings *set, uint64_t stream, const struct ranges *seqs)
{
    size_t index = locate(set, stream);
    if (!is_at(set, index, stream))
        return;
    ranges_remove_all(&set->items[index].seqs, seqs);
    if (set->items[index].seqs.count == 0)
        vec_remove(set, index);
}

void holdings_remove_id(holdings *set, struct record_id id)
{
    struct ranges one = ranges_of_one(id.seq);
    holdings_remove(set, id.stream, &one);
}

void holdings_remove_all(holdings *set, const holdings *other)
{
    size_t kept = 0;
    vec_each (holding, set) {
        const struct ranges *seqs = holdings_find(other, holding->stream);
        if (seqs)
            ranges_remove_all(&holding->seqs, seqs);
        if (holding->seqs.count > 0)
            set->items[kept++] = *holding;
    }
    set->count = kept;
}

uint64_t holdings_size(const holdings *set)
{
    uint64_t size = 0;
    vec_each (holding, set)
        size += ranges_size(&holding->seqs);
    return size;
}

void write_holdings(struct buf *out, const holdings *set)
{
    write_count(out, 2 * set->count);
    vec_each (holding, set) {
        write_u64(out, holding->stream);
        write_ranges(out, &holding->seqs);
    }
}

holdings read_holdings(struct reader *in)
{
    holdings set = {0};
    uint64_t previous = 0;
    for (size_t left = read_count(in) / 2; left > 0 && !in->failed; left--) {
        uint64_t stream = read_at_most(in, MAX_STREAM_ID);
        struct ranges seqs = read_ranges(in);
        in->failed |= stream <= previous || seqs.count == 0;
        vec_push(&set, (struct holding){stream, seqs});
        previous = stream;
    }
    if (in->failed)
        holdings_free(&set);
    return set;
}
