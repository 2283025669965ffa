#include "gossip/base/alloc.h"

#include <string.h>

static void *or_abort(void *memory)
{
    if (!memory)
        abort();
    return memory;
}

void *alloc_zeroed(size_t count, size_t size)
{
    return or_abort(calloc(MAX(count, 1), MAX(size, 1)));
}

void *alloc_resize(void *memory, size_t count, size_t size)
{
    return or_abort(reallocarray(memory, MAX(count, 1), MAX(size, 1)));
}

void *alloc_copy(const void *memory, size_t size)
{
    void *copy = or_abort(malloc(MAX(size, 1)));
    if (size)
        memcpy(copy, memory, size);
    return copy;
}

char *alloc_text(const void *text, size_t size)
{
    char *copy = or_abort(malloc(size + 1));
    if (size)
        memcpy(copy, text, size);
    copy[size] = '\0';
    return copy;
}

char *alloc_string(const char *text)
{
    return alloc_text(text, strlen(text));
}
