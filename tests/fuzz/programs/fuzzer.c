/* libFuzzer's entry points, for the target that FUZZ_TARGET names.
 *
 * Changing bytes blindly breaks the lengths of nested msgpack, so for those targets most mutations
 * pick one value, at any depth, change that, and encode what surrounds it again. */
#include "gossip/base/rng.h"
#include "gossip/base/vec.h"
#include "gossip/wire/codec.h"
#include "tests/fuzz/targets.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

enum {
    MAX_DEPTH = 8,
    MAX_GROWTH_BYTES = 16,
};

typedef VEC(struct slice) slice_vec;

/* An array's header counts as a value of its own. Bytes that are not msgpack make the last. */
static slice_vec split(struct slice bytes)
{
    slice_vec values = {0};
    while (bytes.size > 0) {
        struct reader in = {bytes};
        read_count(&in);
        if (in.failed) {
            in = (struct reader){bytes};
            read_skip(&in);
        }
        size_t size = in.failed ? bytes.size : bytes.size - in.rest.size;
        vec_push(&values, (struct slice){bytes.data, size});
        bytes = (struct slice){bytes.data + size, bytes.size - size};
    }
    return values;
}

static uint64_t mutate_number(struct rng *rng, uint64_t number)
{
    static const uint64_t edges[] = {UINT16_MAX, 1000000,    10000000,  INT32_MAX,
                                     UINT32_MAX, 1ULL << 50, INT64_MAX, UINT64_MAX};
    switch (rng_below(rng, 5)) {
    case 0:
        return edges[rng_below(rng, COUNT_OF(edges))] + rng_below(rng, 3) - 1;
    case 1:
        return number + rng_below(rng, 5) - 2;
    case 2:
        return rng_next(rng) >> rng_below(rng, 64);
    default:
        return rng_below(rng, rng_chance(rng, 0.7) ? 5 : 72);
    }
}

static void mutate_blindly(struct slice bytes, struct buf *out)
{
    size_t start = out->size;
    buf_append(out, bytes.data, bytes.size);
    buf_extend(out, MAX_GROWTH_BYTES);
    buf_truncate(out, start + LLVMFuzzerMutate(out->data + start, bytes.size, out->size - start));
}

static void mutate_values(struct rng *rng, struct slice bytes, size_t depth, struct buf *out);

static void mutate_value(struct rng *rng, struct slice value, size_t depth, struct buf *out)
{
    struct reader as_number = {value};
    struct reader as_bytes = {value};
    uint64_t number = read_u64(&as_number);
    struct slice inner = read_bytes(&as_bytes);
    if (!as_number.failed) {
        write_u64(out, mutate_number(rng, number));
    } else if (!as_bytes.failed) {
        struct buf changed = {0};
        mutate_values(rng, inner, depth + 1, &changed);
        write_bytes(out, buf_slice(&changed));
        buf_free(&changed);
    } else {
        mutate_blindly(value, out);
    }
}

static void mutate_values(struct rng *rng, struct slice bytes, size_t depth, struct buf *out)
{
    if (bytes.size == 0 || depth == MAX_DEPTH || rng_chance(rng, 0.08)) {
        mutate_blindly(bytes, out);
        return;
    }
    slice_vec values = split(bytes);
    struct slice chosen = values.items[rng_below(rng, values.count)];
    struct slice other = values.items[rng_below(rng, values.count)];
    const uint8_t *after = chosen.data + chosen.size;
    buf_append(out, bytes.data, (size_t)(chosen.data - bytes.data));
    switch (rng_below(rng, 16)) {
    case 0: /* remove it */
        break;
    case 1: /* and all that follows */
        after = bytes.data + bytes.size;
        break;
    case 2:
        buf_append(out, other.data, other.size);
        break;
    case 3:
        buf_append(out, other.data, other.size);
        after = chosen.data;
        break;
    case 4:
        mutate_value(rng, other, depth, out);
        after = chosen.data;
        break;
    default:
        mutate_value(rng, chosen, depth, out);
    }
    buf_append(out, after, (size_t)(bytes.data + bytes.size - after));
    vec_free(&values);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    if (!FUZZ_TARGET.is_msgpack)
        return LLVMFuzzerMutate(data, size, max_size);
    struct buf out = {0};
    mutate_values(&(struct rng){seed}, (struct slice){data, size}, 0, &out);
    if (out.size > 0 && out.size <= max_size) {
        memcpy(data, out.data, out.size);
        size = out.size;
    }
    buf_free(&out);
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    FUZZ_TARGET.run((struct slice){data, size});
    return 0;
}
