/* The indexes of an array's tasks, as text. */
#pragma once

#include "gossip/base/buf.h"
#include "gossip/base/error.h"
#include "gossip/base/ranges.h"

enum {
    MAX_TASK_INDEX = INT32_MAX,
    MAX_INDEX_RANGES = 100000, /* separate ones, so that the job fits one record */
};

/* 7, 1-100, 100-1, 1-100x5, 1-100:5, or a list of those with commas. The caller frees the set, on
 * success. */
bool index_list_parse(const char *text, struct ranges *indexes, struct error *error);
/* 1,5,9-12. Ends with "..." after `most_ranges`. */
void index_list_format(struct buf *out, const struct ranges *indexes, size_t most_ranges);
