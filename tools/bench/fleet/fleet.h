/* bench-fleet: a test farm in the simulator, with the figures of docs/performance.md. */
#pragma once

#include "tools/sim/sim.h"

#include <jansson.h>

/* farm.c: machines and jobs. Each is described twice, as what the core reads and as bits, so that
 * placement is judged without the matcher. */

struct traits {
    uint32_t os;
    uint64_t programs;
    uint32_t pool;
    uint32_t gpu;
    uint32_t speed;
    uint32_t cpus;
};

/* Each set has a bit for what will do. */
struct needs {
    uint32_t oses;
    uint64_t programs; /* all of these */
    uint32_t pools;
    uint32_t liked_gpus; /* 0 for no such preference */
    uint32_t liked_speed;
};

struct farm_job {
    struct needs needs;
    struct job_spec spec;
    int64_t duration_ms;

    /* What became of it. */
    struct sim_job *job;
    bool had_room; /* when it came */
};

struct farm {
    VEC(struct traits) machines;
    VEC(struct machine *) offers;
    VEC(struct needs) combinations;
    VEC(struct farm_job *) jobs; /* in the simulator's order */
};

/* Adds the machines to the world, switched off. */
void farm_add_machines(struct farm *farm, struct sim *sim, struct rng *rng, size_t count);
/* The farm owns it. `tasks` is 0 for a plain job. */
struct farm_job *farm_draw_job(struct farm *farm, struct rng *rng, double mean_ms, uint32_t tasks);
/* The preferences that the machine meets, or -1 if it does not match. */
int farm_score(const struct needs *needs, const struct traits *machine);
double draw_exponential(struct rng *rng, double mean);
void farm_free(struct farm *farm);

/* meter.c: what is measured while the world runs. */

typedef VEC(double) samples;

struct meter {
    struct sim *sim;
    const struct farm *farm;
    int64_t began_us; /* the window that the figures are for; NEVER until known */
    int64_t ended_us;
    uint64_t refused; /* in the window */
    uint64_t starts;
    uint64_t preferring;
    uint64_t on_best;
    uint64_t misplaced; /* these two at any time */
    uint64_t needless_restarts;
    samples waits_ms;
    VEC(uint64_t) node_bytes; /* sent and received */
    uint64_t type_bytes[UINT8_MAX + 1];
    uint64_t messages;
    struct map spreading; /* when each record reached its first disk, until it is on all */
    samples spreads_ms;
};

void meter_attach(struct meter *meter, struct sim_config *config);
void meter_begin(struct meter *meter);
void meter_end(struct meter *meter);
/* -1 if no running machine both matches and has room. */
int meter_best_score(const struct meter *meter, const struct needs *needs);
/* A while after the end, so that the window's last records have had time. */
void meter_report(struct meter *meter, json_t *figures);
void meter_free(struct meter *meter);
/* Sorts them, and adds NAME_p50, NAME_p99, NAME_max and the list NAME_curve of every other
 * percentile, unless there are none. */
void put_percentiles(json_t *figures, const char *name, samples *values);
void put_number(json_t *figures, const char *name, double value);

/* heap.c */

void heap_prepare(size_t nodes);
/* Small blocks now go beside the node's others. */
void heap_enter(size_t node);

/* ideal.c */

/* Adds the use, waits and completion times of the window's jobs, and the same under a central
 * scheduler that sees everything at once. */
void ideal_compare(const struct meter *meter, json_t *figures);

/* trial.c */

struct trial_options {
    double nodes;
    double minutes;
    double rate; /* jobs a second */
    double load; /* the fraction of the cpus that they keep busy */
    double loss;
    double power_cut; /* the fraction of the machines that then lose power */
    double joiners;
    double array;
    double task_s; /* of the array */
    double past;   /* old streams for each machine */
    double seed;
    const char *json_path; /* may be NULL */
};

/* To `json_path`, if there is one. It prints why it cannot. */
bool trial_save(const struct trial_options *options, const json_t *figures);
/* False if a task was misplaced or restarted without cause, or a stage did not end. */
bool trial_run(const struct trial_options *options, json_t *figures);
