/* The pipe that is a task's standard input under `shoal run`. The runner keeps both of its ends, so
 * it can always tell how much the task has really read. It buffers nothing: the reader offers again
 * what the pipe did not take. */
#pragma once

#include "node/runner/streams.h"

/* Zero is a feed that has not been opened. */
struct feed {
    struct streams *streams;
    const struct attempt_id *id;
    struct audience *audience;
    int read_end;  /* the task's; -1 if no pipe could be made */
    int write_end; /* -1 once the input has ended */
    int open_failure;
    uint64_t capacity;
    uint64_t received;
    bool is_offered;     /* `shoal run` has spoken, so the task may start */
    bool was_cut_off;    /* it went away before it had any input, and the task got an empty one */
    const char *failure; /* why the task cannot go on, or NULL */
};

/* It borrows the request. */
void feed_open(struct feed *feed, struct streams *streams, const struct task_request *request);
/* Takes a RELAY_INPUT, and fills in the answer. */
void feed_take(struct feed *feed, const struct relay *input, struct relay *intake);
/* Acts on the reader's absence. */
void feed_check(struct feed *feed);
uint64_t feed_consumed(const struct feed *feed);
void feed_close(struct feed *feed);
