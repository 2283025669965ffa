/* Tasks' captured output: DATA_DIR/output/JOB/ATTEMPT.out and .err, which only the agent's user can
 * read. The runner appends, and makes a file only at its first byte. These functions keep no state,
 * so any thread may call them. */
#pragma once

#include "gossip/base/error.h"
#include "node/core/attempt.h"

enum {
    MAX_OUTPUT_BYTES = 64 << 20 /* of each stream; a note that marks the cut follows them */
};

enum output_stream {
    OUTPUT_STDOUT,
    OUTPUT_STDERR,
    OUTPUT_STREAM_COUNT,
};

enum output_result {
    OUTPUT_READ,   /* there is output, though perhaps none at this offset yet */
    OUTPUT_NONE,   /* the attempt wrote nothing to this stream here, or its job was dropped */
    OUTPUT_FAILED, /* see the error */
};

/* Appends up to `most` bytes from `offset` to `out`. Sets `*size`, unless that is NULL, to the
 * stream's present length. Once an attempt's end has been reported, its output is complete. */
enum output_result output_read(const char *data_dir, const struct attempt_id *id,
                               enum output_stream stream, uint64_t offset, size_t most,
                               struct buf *out, uint64_t *size, struct error *error);
/* One system call if there is none. */
void output_remove_job(const char *data_dir, job_id job);
/* Removes the output of each job for which `dropped` returns true. */
void output_sweep(const char *data_dir, bool (*dropped)(void *context, job_id job), void *context);

/* For the runner: opens a stream's file for appending, and makes its folders. -1 sets errno. */
int output_create(const char *data_dir, const struct attempt_id *id, enum output_stream stream);
