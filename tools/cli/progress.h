/* A progress bar for tasks, on one line of standard error. */
#pragma once

#include "gossip/base/buf.h"

#include <jansson.h>

enum {
    PROGRESS_SAMPLES = 120
};

struct progress_sample {
    int64_t time_ms;
    int64_t finished;
};

/* Zero to begin with. */
struct progress {
    struct progress_sample samples[PROGRESS_SAMPLES]; /* a ring, of the latest changes */
    size_t count;
};

/* Whether standard error is a terminal that this process may draw on. */
bool progress_is_wanted(void);
/* Takes a sample from the tasks' counts by state, and writes a line of at most `width` columns. */
void progress_format(struct progress *progress, const json_t *counts, int64_t now_ms, size_t width,
                     struct buf *out);
void progress_draw(struct progress *progress, const json_t *counts, int64_t now_ms);
void progress_erase(const struct progress *progress);
