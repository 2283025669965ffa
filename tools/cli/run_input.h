/* The standard input of `shoal run`, which is looked at without being consumed. What no task reads
 * stays for the next program, as in `while read x; do shoal run ...; done`. */
#pragma once

#include "gossip/base/buf.h"
#include "match/place/spec.h"

enum input_kind {
    INPUT_NONE, /* a terminal, or nothing to read */
    INPUT_FILE,
    INPUT_PIPE,
    INPUT_SOCKET,
    INPUT_DEVICE, /* which can only be read, so what was looked at is kept here */
};

/* Offsets count from where the input stood at the start. Zero is no input. */
struct run_input {
    enum input_kind kind;
    uint64_t start; /* in a file */
    uint64_t taken; /* by run_input_take() */
    bool has_mirror;
    int mirror[2]; /* a pipe that tee() copies into */
    bool is_wide;
    struct buf held;
    bool device_ended;
};

/* Call it before any file is opened, since descriptor 0 may be closed. */
void run_input_open(struct run_input *input);
void run_input_close(struct run_input *input);
enum job_feed run_input_feed(const struct run_input *input);
/* Sets `out` to what there is now from `offset` on, up to `most` bytes, and `*ends` to whether the
 * input ends after them. Only a file goes back before what was taken. False sets errno. */
bool run_input_peek(struct run_input *input, uint64_t offset, size_t most, struct buf *out,
                    bool *ends);
/* Consumes it up to this offset. */
void run_input_take(struct run_input *input, uint64_t offset);
