/* Job files: JSON (an object, or an array of them), JSON Lines, or another scheduler's. */
#pragma once

#include "node/api/option.h"
#include "tools/cli/job_batch.h"

enum {
    MAX_JOB_FILE_BYTES = 256 << 20
};

/* These add the jobs to the batch, each with the `typed` options laid over it. An error names the
 * line. */

/* "-" is standard input. Only an #SBATCH script takes arguments. */
bool job_file_read(const char *path, const string_vec *arguments, const typed_option_vec *typed,
                   struct job_batch *batch, struct error *error);
/* JSON alone. Overwrites the text's comments. */
bool job_file_parse(char *text, const typed_option_vec *typed, struct job_batch *batch,
                    struct error *error);
