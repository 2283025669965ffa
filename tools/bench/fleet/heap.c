/* An allocator that keeps each simulated node's small blocks together.
 *
 * A real agent's tables stay in the processor's cache. Among thousands of nodes, every event finds
 * its node's tables cold, and waits for them one pointer after another. Side by side, they can all
 * be fetched at once. This changes no figure but the simulator's own time. */
#include "tools/bench/fleet/fleet.h"

#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) && !defined(__clang__)

#include <sys/mman.h>

enum {
    LINE_BYTES = 64,
    UNIT_BYTES = 32,
    WORD_UNITS = 64, /* a block lies within the units of one word of the maps */
    WORDS = 10,
    MAX_BLOCK_BYTES = WORD_UNITS * UNIT_BYTES,
    MAX_BLOCKS_PER_TURN = 256, /* more are probably for the pool that all nodes share */
};

struct arena {
    uint64_t used[WORDS];
    uint64_t ends[WORDS]; /* the last unit of each block */
    _Alignas(LINE_BYTES) uint8_t units[WORDS * WORD_UNITS][UNIT_BYTES];
};

/* glibc's allocator, which takes whatever does not fit. */
void *outer_malloc(size_t size) __asm__("__libc_malloc");
void *outer_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *outer_realloc(void *block, size_t size) __asm__("__libc_realloc");
void outer_free(void *block) __asm__("__libc_free");

static struct arena *arenas;
static size_t arena_count;
static struct arena *current;
static size_t blocks_left;

void heap_prepare(size_t nodes)
{
    size_t size = nodes * sizeof(*arenas);
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return;
    madvise(memory, size, MADV_HUGEPAGE);
    arenas = memory;
    arena_count = nodes;
}

void heap_enter(size_t node)
{
    blocks_left = node < arena_count ? MAX_BLOCKS_PER_TURN : 0;
    if (blocks_left == 0 || current == &arenas[node])
        return;
    current = &arenas[node];
    const uint8_t *line = (const uint8_t *)current;
    for (; line < current->units[3 * WORD_UNITS]; line += LINE_BYTES)
        __builtin_prefetch(line);
    for (size_t word = 3; word < WORDS && current->used[word]; word++)
        for (size_t left = MAX_BLOCK_BYTES; left > 0; left -= LINE_BYTES, line += LINE_BYTES)
            __builtin_prefetch(line);
}

static uint64_t low_bits(size_t count)
{
    return UINT64_MAX >> (WORD_UNITS - count);
}

/* The first place that fits, which keeps the arena compact. NULL if there is none. */
static void *take(size_t size)
{
    if (blocks_left == 0 || size == 0 || size > MAX_BLOCK_BYTES)
        return NULL;
    blocks_left--;
    size_t count = (size + UNIT_BYTES - 1) / UNIT_BYTES;
    for (size_t word = 0; word < WORDS; word++) {
        uint64_t starts = ~current->used[word];
        for (size_t run = 1; run < count && starts; run += MIN(run, count - run))
            starts &= starts >> MIN(run, count - run);
        if (starts) {
            size_t first = (size_t)__builtin_ctzll(starts);
            current->used[word] |= low_bits(count) << first;
            current->ends[word] |= UINT64_C(1) << (first + count - 1);
            return current->units[word * WORD_UNITS + first];
        }
    }
    return NULL;
}

struct place {
    struct arena *arena; /* NULL for a block of glibc's */
    size_t word;
    size_t first;
    size_t count;
};

static struct place place_of(const void *block)
{
    size_t index = ((uintptr_t)block - (uintptr_t)arenas) / sizeof(*arenas);
    if (index >= arena_count)
        return (struct place){0};
    size_t unit = ((uintptr_t)block - (uintptr_t)arenas[index].units) / UNIT_BYTES;
    struct place place = {&arenas[index], unit / WORD_UNITS, unit % WORD_UNITS};
    place.count = (size_t)__builtin_ctzll(place.arena->ends[place.word] >> place.first) + 1;
    return place;
}

void *malloc(size_t size)
{
    void *block = take(size);
    return block ? block : outer_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    void *block = count <= MAX_BLOCK_BYTES && size <= MAX_BLOCK_BYTES ? take(count * size) : NULL;
    return block ? memset(block, 0, count * size) : outer_calloc(count, size);
}

void free(void *block)
{
    struct place place = place_of(block);
    if (!place.arena) {
        outer_free(block);
        return;
    }
    uint64_t others = ~(low_bits(place.count) << place.first);
    place.arena->used[place.word] &= others;
    place.arena->ends[place.word] &= others;
}

void *realloc(void *block, size_t size)
{
    struct place place = place_of(block);
    if (!place.arena)
        return block ? outer_realloc(block, size) : malloc(size);
    if (size <= place.count * UNIT_BYTES)
        return block;
    void *larger = malloc(size);
    if (larger) {
        memcpy(larger, block, place.count * UNIT_BYTES);
        free(block);
    }
    return larger;
}

#else

void heap_prepare(size_t nodes)
{
    (void)nodes;
}

void heap_enter(size_t node)
{
    (void)node;
}

#endif
