/* One stream of a task on its way to disk. A stream that outgrows its room loses its middle, and
 * with no room at all its bytes are dropped, so the task never waits for long. The exception is
 * what a `shoal run` has yet to read: that is never given up while the reader is there, and the
 * task waits instead. */
#pragma once

#include "node/runner/audience.h"
#include "node/runner/budget.h"

struct recording;

/* What a runner's recordings share. */
struct recorder {
    const char *data_dir;
    struct budget *budget;
    struct map recordings;           /* by the key of their paths */
    VEC(struct recording *) lengthy; /* those with more than one segment */
};

/* Takes over the reference to `audience`, which may be NULL. */
struct recording *recording_begin(struct recorder *recorder, const struct task_request *request,
                                  enum output_stream stream, struct audience *audience);
/* Returns how many bytes it has stored or dropped. The rest has to be offered again later, unless
 * they are `urgent`: then it takes all. */
size_t recording_add(struct recording *recording, struct slice bytes, bool urgent);
/* Dropped bytes included. */
uint64_t recording_size(const struct recording *recording);
/* The errno for which bytes were last dropped, or 0. */
int recording_failure(const struct recording *recording);
/* The recorder frees it once no reader needs it. */
void recording_end(struct recording *recording);

/* The job's reader has the stream up to this offset. */
void recorder_note_read(struct recorder *recorder, const struct attempt_id *id,
                        enum output_stream stream, uint64_t offset);
/* Lets go of the ended streams whose readers have gone. */
void recorder_release_abandoned(struct recorder *recorder);
/* All recordings must have ended. */
void recorder_free(struct recorder *recorder);
