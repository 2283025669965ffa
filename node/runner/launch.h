/* Starting one task's main process. */
#pragma once

#include "node/runner/cgroup.h"
#include "node/runner/output.h"
#include "node/runner/protocol.h"

#include <sys/types.h>

struct launch {
    const struct task_request *request;
    const char *scratch;
    const char *cgroup; /* to make for it; NULL for none */
    uint64_t mark;
    int outputs[OUTPUT_STREAM_COUNT]; /* launch_run() closes them */
    /* The kernel stores it before the process runs, so the loop knows every child that it reaps. */
    _Atomic pid_t *pid;

    bool made_scratch;
    bool in_cgroup;
    struct cgroup_bounds bounds;
    bool output_not_redirected; /* since the file would have gone with the scratch directory */
    char *stderr_path;          /* absolute; NULL unless it was opened. The caller frees it. */
    struct stat stderr_file;
    bool failed;
    struct attempt_end failure;
};

/* On a worker. Returns when the command has been executed, or has failed to be. */
void launch_run(struct launch *launch);
/* Fills `end` for an attempt that never ran. The detail is made safe to show. */
void launch_describe_failure(struct attempt_end *end, enum ending ending, int exit_code,
                             const char *detail);
