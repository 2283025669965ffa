/* What `shoal sim` runs: an operator's machines, queues and jobs, in the simulator's world and on
 * the real core. Times are milliseconds from the study's 0. See docs/simulator.md. */
#pragma once

#include "tools/sim/sim.h"

#include <jansson.h>

enum {
    MAX_STUDY_MACHINES = 20000,
    MAX_STUDY_TASKS = 1000000,
    MAX_STUDY_OUTAGES = 1000000,
};
/* Every machine hears of every task. */
#define MAX_STUDY_MACHINES_BY_TASKS INT64_C(6000000000)
#define MAX_STUDY_MS (10 * MAX_DURATION_MS)

/* Where something was described, for errors. */
struct origin {
    const char *file;
    size_t line;
};

struct outage {
    int64_t from_ms;
    int64_t to_ms; /* NEVER for good */
};

typedef VEC(struct outage) outage_vec;

struct study_machine {
    char *name;
    struct machine real;
    bool has_memory;    /* that was given, rather than plenty */
    outage_vec outages; /* in order, and apart */
};

/* A queue with its settings, or a limit. */
struct study_setting {
    struct origin origin;
    char *name;
    bool is_limit;
    uint32_t max;
    VEC(struct queue_change) changes;
};

struct study_job {
    struct origin origin;
    int64_t at_ms;
    int64_t duration_ms;
    struct sim_job *submitted; /* NULL until it is */
};

/* It owns all that it points to. */
struct study {
    uint64_t seed;
    int64_t latency_us;
    double loss;
    VEC(struct study_machine) machines;
    VEC(struct study_setting) settings;
    VEC(struct study_job) jobs;
    VEC(struct job_spec) specs; /* one for each job; a dependency is #N, and comes no later */

    /* From study_run(). */
    struct sim *sim;
    int64_t zero_us;
    VEC(const struct sim_run *) runs; /* in order of starting */
    size_t *job_of;                   /* the index in `jobs` for each of the world's */
};

/* Until no job can go further. Fails if the cluster refuses a setting or a job. */
bool study_run(struct study *study, struct error *error);
void study_free(struct study *study);

/* After a run. */

/* An agent that is up, or NULL. */
const struct core *study_observer(const struct study *study);
json_t *study_report(const struct study *study);
void study_write_trace(const struct study *study, FILE *out);
/* Adds the counts of jobs by state, and the list of those that could not run. */
void study_report_jobs(const struct study *study, json_t *report);
