#include "match/expr/arena.h"

#include <string.h>

enum {
    MIN_BLOCK_BYTES = 256
};

struct arena_block {
    struct arena_block *previous;
    uint64_t words[];
};

void arena_free(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->previous;
        free(block);
    }
    *arena = (struct arena){0};
}

void *arena_alloc(struct arena *arena, size_t size)
{
    size = (size + sizeof(uint64_t) - 1) / sizeof(uint64_t) * sizeof(uint64_t);
    if (!arena->next || size > arena->left) {
        arena->left = size + MAX(arena->used / 2, MIN_BLOCK_BYTES);
        struct arena_block *block = alloc_resize(NULL, 1, sizeof(*block) + arena->left);
        block->previous = arena->blocks;
        arena->blocks = block;
        arena->next = (uint8_t *)block->words;
    }
    void *memory = arena->next;
    arena->next += size;
    arena->left -= size;
    arena->used += size;
    return memory;
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
    void *copy = arena_alloc(arena, size);
    if (size)
        memcpy(copy, data, size);
    return copy;
}

char *arena_text(struct arena *arena, const void *text, size_t size)
{
    char *copy = arena_alloc(arena, size + 1);
    if (size)
        memcpy(copy, text, size);
    copy[size] = 0;
    return copy;
}
