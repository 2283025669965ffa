/* The jobs of one submission. Each is checked as it is added, and kept as a line of JSON. */
#pragma once

#include "gossip/base/map.h"
#include "node/api/job_graph.h"
#include "node/api/job_request.h"
#include "tools/cli/capture.h"
#include "tools/cli/line_list.h"
#include "tools/cli/program_finder.h"

/* Where a job was written. */
struct job_place {
    const char *file; /* NULL for the command line */
    size_t line;
};

struct job_batch {
    char *directory; /* the submitter's; NULL if it is gone */
    struct submitter submitter;
    struct map directory_ids; /* by path; "" for what is no directory */
    struct program_finder programs;
    struct map environment_digests; /* by the patterns that chose the variables */
    struct line_list lines;         /* each with its \n: what --dry-run prints */
    size_t count;
    size_t bytes; /* as MAX_SUBMISSION_BYTES counts them */
    bool dry_run;
    struct capture *capture; /* owned; NULL to upload nothing */
    struct map keys;         /* the idempotency keys so far */
    struct job_graph *graph; /* NULL while it is empty */
    struct job_place place;  /* of the next job to be added */
    VEC(struct job_place) places;
};

void job_batch_init(struct job_batch *batch);
void job_batch_free(struct job_batch *batch);
/* Fills in what only the submitter knows (variables named without a value, and the start of a
 * relative directory), and checks the job. */
bool job_batch_complete_job(const struct job_batch *batch, struct job_spec *spec,
                            struct error *error);
/* Refuses at once if that many more jobs, each of at least that size, would pass a limit. */
bool job_batch_expect(const struct job_batch *batch, size_t count, size_t bytes_each,
                      struct error *error);
/* Completes the job too. The caller still frees it. */
bool job_batch_add(struct job_batch *batch, struct job_spec *spec, struct error *error);
/* After the last job: checks what they wait for. */
bool job_batch_finish(struct job_batch *batch, struct error *error);
/* Returns {"ids": [...]}. */
json_t *job_batch_submit(const struct job_batch *batch, struct client *client, struct error *error);
