/* Job files: JSON (an object, or an array of them) or JSON Lines. */
#pragma once

#include "tools/cli/job_batch.h"

enum {
    MAX_JOB_FILE_BYTES = 256 << 20
};

/* These add the jobs to the batch, each read over `defaults`. An error names the line. */

/* "-" is standard input. */
bool job_file_read(const char *path, const struct job_spec *defaults, struct job_batch *batch,
                   struct error *error);
/* Overwrites the text's comments. */
bool job_file_parse(char *text, const struct job_spec *defaults, struct job_batch *batch,
                    struct error *error);
