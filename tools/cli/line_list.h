/* Lines that mostly repeat the one before, as those of jobs with a long --env in common do. What a
 * line repeats is kept once. */
#pragma once

#include "gossip/base/buf.h"

/* Zero is an empty list. */
struct line_list {
    struct buf pieces;
    struct buf last;
};

/* Starts as {list}. It frees itself at the end, or else the caller frees `line`. */
struct line_walk {
    const struct line_list *list;
    size_t at;
    struct buf line;
};

void line_list_free(struct line_list *list);
/* The line is under 2 GiB. */
void line_list_add(struct line_list *list, struct slice line);
/* Puts the next one in `line`. False at the end. */
bool line_list_step(struct line_walk *walk);
