/* A first-in, first-out list of structs that have a `next`, for handing work to threads. Zero is
 * empty. It allocates nothing and takes no lock. The macros read their arguments more than once. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define FIFO(type)                                                                                 \
    struct {                                                                                       \
        __typeof__(type) *first;                                                                   \
        __typeof__(type) *last;                                                                    \
    }

#define fifo_push(fifo, item)                                                                      \
    ((item)->next = NULL, *((fifo)->first ? &(fifo)->last->next : &(fifo)->first) = (item),        \
     (void)((fifo)->last = (item)))

/* Moves the first to `*item`, and is false if there is none. */
#define fifo_pop(fifo, item)                                                                       \
    ((*(item) = (fifo)->first) ? ((fifo)->first = (*(item))->next, true) : false)
