/* Allocation that cannot fail: out of memory aborts, and the restarted agent reads its disk. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#ifndef MIN
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#endif
/* -1, 0 or 1, for comparators. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define NEVER_NULL __attribute__((returns_nonnull))

NEVER_NULL void *alloc_zeroed(size_t count, size_t size);
NEVER_NULL void *alloc_resize(void *memory, size_t count, size_t size);
NEVER_NULL void *alloc_copy(const void *memory, size_t size);
/* A terminated copy of `size` bytes. */
NEVER_NULL char *alloc_text(const void *text, size_t size);
NEVER_NULL char *alloc_string(const char *text);

#define alloc_one(type) ((type *)alloc_zeroed(1, sizeof(type)))
