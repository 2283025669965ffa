/* Jobs on the control socket. Beside its options, each has what only the submitting client knows.
 * What all the jobs of a request share is sent once, as its "directory" and its "submitter". */
#pragma once

#include "match/place/spec.h"
#include "node/api/protocol.h"

enum {
    MAX_SUBMISSION_BYTES = 512 << 20, /* its jobs as JSON, with what each takes from the request */
    /* These two limit `program_env`, of which each job keeps a copy. */
    MAX_PROGRAM_ENV_BYTES = 64 << 10,
    MAX_PROGRAM_VARIABLES = 32,
};

/* What jobs take from the process that submits them. The fields are as in struct job_spec. */
struct submitter {
    string_vec program_env;
    char *architecture;
    char *directory_id; /* for the jobs without a `cwd` */
    int32_t umask;
    int64_t stack_limit;
    int64_t core_limit;
};

void job_request_free_submitter(struct submitter *submitter);
/* Checks the size of one submission, which may come in many requests. */
bool job_request_check_totals(size_t jobs, size_t bytes, struct error *error);
/* A request's "submitter". */
json_t *job_request_write_submitter(const struct submitter *submitter);
/* The job's options and the client's own keys. */
json_t *job_request_write(const struct job_spec *spec, bool is_first);
/* Reads and checks the jobs of a `submit`, or else the one of a `match`. The caller frees them
 * either way. */
bool job_request_read(const json_t *request, bool submits, spec_vec *jobs, struct error *error);
