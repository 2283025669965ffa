/* Finds a job's program in the submitter's active environment: the folders of its PATH that are not
 * the system's own. A task must then not run another program of that name. */
#pragma once

#include "gossip/base/map.h"
#include "match/place/spec.h"

/* Zero is ready. It keeps its answers, since the jobs of a file mostly ask the same. */
struct program_finder {
    struct map answers;
};

void program_finder_free(struct program_finder *finder);
/* Sets the job's `program` to what its command names, itself or through `env` or the #! line of a
 * script, or else to the first program of a venv or a conda environment that its shell calls.
 * `directory` is the job's, and may be NULL. */
void program_finder_fill(struct program_finder *finder, struct job_spec *spec,
                         const char *directory);
