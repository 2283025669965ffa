/* Making and removing a folder costs a good part of what a very short task does. So while such
 * tasks follow each other, a TMPDIR that one has not touched goes to its user's next. */
#pragma once

#include "node/runner/task.h"

struct spare {
    char *user;
    char *scratch; /* what the next task's workspace is to be named after */
    struct stat untouched;
    int64_t until_ms;
};

/* Zero has none. */
struct spares {
    VEC(struct spare) folders; /* the oldest first */
    unsigned short_tasks;      /* in a row */
};

/* For a new task that has no scratch path yet. It may give it one, with a TMPDIR. */
void spares_give(struct spares *spares, struct task *task);
/* For a task that has been wound up. It may take its TMPDIR away, without blocking. */
void spares_take(struct spares *spares, struct task *task, int64_t now_ms);
/* When the oldest will have waited too long, or NEVER. */
int64_t spares_due_ms(const struct spares *spares);
/* The caller removes its folder, and frees its texts. */
struct spare spares_drop_oldest(struct spares *spares);
