/* Aligned columns for people. Cells are made printable, and measured as a terminal shows them. */
#pragma once

#include "gossip/base/buf.h"
#include "gossip/base/vec.h"

#include <locale.h>

struct grid_cell {
    size_t offset; /* in the grid's text */
    size_t width;
};

/* Set `alignment`, and leave the rest zero. */
struct grid {
    const char *alignment; /* l or r for each column */
    struct buf text;       /* the cells, each terminated */
    VEC(struct grid_cell) cells;
    locale_t utf8; /* loaded for the first character that is not ASCII */
};

/* Cells fill the rows from left to right. */
void grid_add(struct grid *grid, const char *text);
PRINTF_LIKE(2) void grid_addf(struct grid *grid, const char *format, ...);
/* One cell for each of the words, which have a space between them. */
void grid_add_headings(struct grid *grid, const char *headings);
/* Adds the buffer's text, and frees it. */
void grid_take(struct grid *grid, struct buf *text);
/* These two also free the grid. */
void grid_render(struct grid *grid, struct buf *out);
void grid_print(struct grid *grid);
void grid_free(struct grid *grid);
