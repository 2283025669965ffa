/* A job as its owner described it. */
#pragma once

#include "gossip/base/error.h"
#include "gossip/base/vec.h"
#include "gossip/wire/codec.h"

enum {
    MAX_SPEC_BYTES = 1 << 20, /* encoded */
    MAX_JOB_NAME_BYTES = 256,
    MAX_JOB_TASKS = 10000000,
    MAX_JOB_EXPRESSIONS = 64, /* of each kind */
    MAX_JOB_LABELS = 256,
    MAX_JOB_CPUS = 65536,
    MAX_JOB_RETRIES = 1000,
    MIN_LEASE_MS = 1000,
    DEFAULT_LEASE_MS = 30000,
    DEFAULT_GRACE_MS = 10000,
};
#define MAX_DURATION_MS (3650LL * 24 * 3600 * 1000)

/* It owns all that it points to. Absent texts are NULL. */
struct job_spec {
    char *name;
    char *owner;
    string_vec command;
    string_vec env; /* NAME=VALUE */
    char *cwd;
    bool cwd_required; /* named by --cwd, so a scratch directory will not do */
    string_vec require;
    string_vec prefer;
    string_vec labels; /* NAME=VALUE */
    int32_t priority;
    uint32_t cpus;
    uint32_t memory_mib;
    bool is_array;
    struct ranges tasks; /* their indexes; only 0 unless it is an array */
    uint32_t retries;
    int64_t timeout_ms; /* 0 for none */
    int64_t grace_ms;
    int64_t lease_ms; /* 0 until the agent that accepts the job puts its own */
    bool held;
    bool at_most_once;
    char *idempotency_key;
};

/* With the defaults, and neither a command nor an owner. */
void spec_init(struct job_spec *spec);
void spec_free(struct job_spec *spec);
void spec_copy(struct job_spec *copy, const struct job_spec *spec);
/* Its own name, or else its program's. The caller frees it. */
NEVER_NULL char *spec_name(const struct job_spec *spec);
/* Checks the limits above, the labels and the variables, and that the expressions compile. It does
 * not ask for a command or an owner. */
bool spec_check(const struct job_spec *spec, struct error *error);
/* Tagged fields, without those at their defaults. Equal specs give equal bytes. */
void spec_encode(struct buf *out, const struct job_spec *spec);
/* Skips unknown tags, and enforces the limits on numbers and sizes, but compiles nothing. On
 * failure there is nothing to free. */
bool spec_decode(struct slice bytes, struct job_spec *spec);
