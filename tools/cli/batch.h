/* The jobs of one submission. Each is checked as it is added, and kept as a line of JSON. */
#pragma once

#include "gossip/base/map.h"
#include "match/place/spec.h"
#include "tools/cli/client.h"

struct batch {
    char *directory;  /* the submitter's; NULL if it is gone */
    struct buf lines; /* what --dry-run prints */
    size_t count;
    struct map keys; /* the idempotency keys so far */
};

void batch_init(struct batch *batch);
void batch_free(struct batch *batch);
/* Fills in what only the submitter knows (variables named without a value, and the start of a
 * relative directory), and checks the job. */
bool batch_complete_job(const struct batch *batch, struct job_spec *spec, struct error *error);
/* Completes the job too. The caller still frees it. */
bool batch_add(struct batch *batch, struct job_spec *spec, struct error *error);
/* Returns {"ids": [...]}. */
json_t *batch_submit(const struct batch *batch, struct client *client, struct error *error);
