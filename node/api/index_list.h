/* The indexes of an array's tasks, as text. */
#pragma once

#include "match/place/spec.h"

enum {
    MAX_TASK_INDEX = INT32_MAX
};

/* 7, 1-100, 100-1, 1-100x5, 1-100:5, or a list of those with commas. It is descending if its ranges
 * all go down. The caller frees the set, on success. */
bool index_list_parse(const char *text, struct ranges *indexes, bool *descending,
                      struct error *error);
/* 1,5,9-12,20-100x5. Ends with "..." after `most_pieces`. */
void index_list_format(struct buf *out, const struct ranges *indexes, bool descending,
                       size_t most_pieces);
