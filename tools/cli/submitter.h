/* What a job takes along from the process that submits it. */
#pragma once

#include "node/api/job_request.h"

/* Of this process. */
void submitter_init(struct submitter *submitter);
/* Whether NAME=VALUE describes this shell or task, and would mislead another. */
bool submitter_variable_is_local(const char *variable);
/* All the other variables, each ended by a zero byte. */
void submitter_append_environment(struct buf *out);
