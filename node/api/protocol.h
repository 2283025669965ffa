/* What clients and the agent both know of the control protocol: its limits, and the names of jobs,
 * attempts and streams. docs/formats.md lists the requests. */
#pragma once

#include "node/job/attempt.h"
#include "node/runner/output.h"

#include <jansson.h>

enum {
    MAX_REQUEST_BYTES = 4 << 20,
    MAX_REQUEST_JOBS = 1000, /* so that a large file leaves the loop time for other work */
    MAX_DIRECTORY_BYTES = 4096,
};

/* ID or ID:INDEX. */
struct target {
    job_id job;
    bool has_index;
    uint32_t index;
};

typedef VEC(struct target) target_vec;

/* Which attempt of a task, and where it ran. Clients get it as text, and hand it back. */
struct locator {
    struct round_id round;
    node_id holder; /* 0 for no attempt */
};

/* A place in the list of jobs, which is by age. Clients hand this back too. */
struct job_cursor {
    uint64_t time_us;
    job_id id;
};

extern const char *const output_stream_names[OUTPUT_STREAM_COUNT];

bool target_parse(const char *text, struct target *target, struct error *error);
json_t *target_to_json(const struct target *target);
json_t *locator_to_json(struct locator locator);
json_t *job_cursor_to_json(struct job_cursor cursor);
