/* Memory that is freed all at once. Zero is an empty arena. Set `next` and `left` to lend it a
 * first block, aligned for pointers, and small uses never reach the heap. */
#pragma once

#include "gossip/base/alloc.h"

struct arena {
    uint8_t *next;
    size_t left;
    size_t used;
    struct arena_block *blocks;
};

void arena_free(struct arena *arena);
/* Not zeroed. */
NEVER_NULL void *arena_alloc(struct arena *arena, size_t size);
NEVER_NULL void *arena_copy(struct arena *arena, const void *data, size_t size);
/* A terminated copy of `size` bytes. */
NEVER_NULL char *arena_text(struct arena *arena, const void *text, size_t size);
