/* One output stream of a task: a pipe that the runner drains into a file. What cannot be kept is
 * read all the same and dropped, so neither the cap nor a full disk stops the task. */
#pragma once

#include "node/runner/output.h"

struct capture {
    const char *data_dir;
    const struct attempt_id *id;
    enum output_stream stream;
    int epoll;
    int pipe; /* the end to read; -1 when closed */
    int file; /* -1 until there is a byte for it */
    uint64_t kept_bytes;
    bool cut;
    bool mid_line;
    uint64_t unnoted_bytes; /* lost to a failing disk, and not yet noted in the file */
    int failure;            /* the errno of the last such loss */
};

/* It borrows `data_dir` and `id`. */
void capture_init(struct capture *capture, const char *data_dir, const struct attempt_id *id,
                  enum output_stream stream);
/* Returns the end for the task to write to, or -1 with errno. Events carry the capture. */
int capture_open(struct capture *capture, int epoll);
/* Reads once. Returns whether there may be more already. */
bool capture_pump(struct capture *capture);
/* Reads all that the pipe holds. */
void capture_drain(struct capture *capture);
/* Adds a line of our own, also past the cut. */
void capture_note(struct capture *capture, const char *text);
/* Keeps what the pipe still holds, and closes all. */
void capture_close(struct capture *capture);
