/* Typed growable arrays. Zero is an empty vector. The macros read their arguments more than once.
 */
#pragma once

#include "gossip/base/alloc.h"

#include <string.h>

#define VEC(type)                                                                                  \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

typedef VEC(char *) string_vec; /* owns its strings */

NEVER_NULL void *vec_grow(void *items, size_t *capacity, size_t needed, size_t item_size);
void string_vec_free(string_vec *strings);

#define vec_reserve(vec, needed)                                                                   \
    ((vec)->items = vec_grow((vec)->items, &(vec)->capacity, needed, sizeof(*(vec)->items)))

/* Compound literals have commas, hence the dots. */
#define vec_push(vec, ...)                                                                         \
    (vec_reserve(vec, (vec)->count + 1), (vec)->items[(vec)->count] = (__VA_ARGS__),               \
     (void)(vec)->count++)

#define vec_insert(vec, index, ...)                                                                \
    (vec_reserve(vec, (vec)->count + 1),                                                           \
     memmove((vec)->items + (index) + 1, (vec)->items + (index),                                   \
             ((vec)->count - (index)) * sizeof(*(vec)->items)),                                    \
     (vec)->items[index] = (__VA_ARGS__), (void)(vec)->count++)

/* Keeps the order of the rest. */
#define vec_remove(vec, index)                                                                     \
    (memmove((vec)->items + (index), (vec)->items + (index) + 1,                                   \
             ((vec)->count - (index)-1) * sizeof(*(vec)->items)),                                  \
     (void)(vec)->count--)

/* Lengthens the vector to at least `needed` items, with zeroes. */
#define vec_cover(vec, needed)                                                                     \
    do {                                                                                           \
        if ((vec)->count < (needed)) {                                                             \
            vec_reserve(vec, needed);                                                              \
            memset((vec)->items + (vec)->count, 0,                                                 \
                   ((needed) - (vec)->count) * sizeof(*(vec)->items));                             \
            (vec)->count = (needed);                                                               \
        }                                                                                          \
    } while (0)

#define vec_sort(vec, compare)                                                                     \
    ((vec)->count > 1 ? qsort((vec)->items, (vec)->count, sizeof(*(vec)->items), compare) : (void)0)

#define vec_free(vec) (free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)

/* `item` points at each in turn. The body must not add or remove any. */
#define vec_each(item, vec)                                                                        \
    for (__typeof__(*(vec)->items) *(item) = (vec)->items;                                         \
         (vec)->count > 0 && (item) < (vec)->items + (vec)->count; (item)++)
