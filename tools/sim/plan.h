/* Simulated machines and jobs. Each is described twice from one source: as the attributes and
 * expressions that the core reads, and as plain C that the checker reads, so that a fault in the
 * matcher cannot hide itself. A world without the checker may hold any real machine or job instead.
 * All that a description points to outlives the world. */
#pragma once

#include "match/place/machine.h"
#include "match/place/spec.h"
#include "node/job/attempt.h"

enum {
    SIM_ZONES = 8,
    SIM_TOOLS = 8,
    SIM_MAX_CONDITIONS = 3,
    SIM_MAX_LIMITS = 2,
    SIM_MAX_DEPENDENCIES = 2,
};

struct sim_machine {
    uint32_t cpus;
    uint32_t memory_mib; /* 0 for plenty */
    uint32_t zone;       /* the attribute `zone`: "z0" to "z7" */
    uint32_t tools;      /* the list `tools`: "tN" for each bit N */
    uint32_t speed;      /* the number `speed` */
    uint32_t gpus;
    uint32_t dongles;    /* a named resource */
    const char *accepts; /* these two are owners, for --accept and --favor; NULL for none */
    const char *favors;
    uint32_t upgrades; /* how far its revision is ahead of JOB_REVISION */
    const char *fault; /* as in struct machine */
    bool transient;
    bool is_broken;     /* every task fails there, at once */
    bool lacks_program; /* it is unfit for the jobs that need one */

    const char *name;           /* NULL for n0, n1 and so on */
    const struct machine *real; /* in place of all above but the name */
};

enum sim_condition_kind {
    CONDITION_NONE,
    ZONE_IN, /* for these three, the operand has a bit for each zone or tool */
    ZONE_NOT_IN,
    HAS_ANY_TOOL,
    SPEED_AT_LEAST,
};

struct sim_condition {
    enum sim_condition_kind kind;
    uint32_t operand;
};

struct sim_limit {
    const char *name; /* NULL for none */
    uint32_t units;   /* 0 for one */
};

/* Zero is none. */
struct sim_dependency {
    struct sim_job *job;
    uint32_t sibling; /* without a job: an earlier one of the same batch, counting from 1 */
    bool any_end;
};

/* Zero is one task that needs one cpu and succeeds at once. */
struct sim_plan {
    uint32_t array; /* tasks 0 to array - 1; 0 for a plain job */
    uint32_t cpus;
    uint32_t memory_mib;
    int32_t priority;
    int64_t timeout_ms;
    int64_t grace_ms; /* 0 for the default */
    int64_t lease_ms; /* for scenarios alone, since the checker goes by the agents' lease */
    uint32_t retries;
    uint32_t max_crashes; /* 0 for the default */
    uint32_t key;         /* names an idempotency key; 0 for none */
    struct sim_condition require[SIM_MAX_CONDITIONS];
    struct sim_condition prefer[SIM_MAX_CONDITIONS];
    uint32_t upgrades; /* of the agent that accepted it, which sim_submit() fills in */
    bool held;
    bool at_most_once;
    bool preemptible;
    uint32_t gpus;
    const char *owner; /* these two are NULL for the default */
    const char *queue;
    int32_t max_running; /* as in struct job_spec */
    uint32_t dongles;
    int64_t prefer_wait_ms;
    struct sim_limit limits[SIM_MAX_LIMITS];
    struct sim_dependency after[SIM_MAX_DEPENDENCIES];

    const struct job_spec *real; /* in place of all above; its runs take exactly their duration */

    /* How its tasks behave. */
    bool needs_program;
    bool needs_mount;             /* which hinders them where it hangs */
    enum delivery_state delivery; /* of their outputs, until sim_deliver() */
    uint32_t failing_runs;        /* each task's first runs exit with status 1 */
    int64_t duration_ms;
    int64_t rerun_duration_ms; /* for all but a task's first run; 0 for the same */
    int64_t spread_ms;         /* each run takes up to this much longer */
    int64_t beat_ms;           /* each run goes on until the time is a multiple of this */
    int64_t linger_ms;         /* from SIGTERM to its exit */
};

void sim_machine_encode(struct buf *out, const struct sim_machine *machine, const char *name);

/* The caller frees the spec. */
void sim_plan_to_spec(const struct sim_plan *plan, struct job_spec *spec);
const char *sim_plan_owner(const struct sim_plan *plan);
const char *sim_plan_queue(const struct sim_plan *plan);
/* Whether it names that queue, or one below it. */
bool sim_plan_is_under(const struct sim_plan *plan, const char *queue);
/* What each task takes of the named limit. */
uint32_t sim_plan_units(const struct sim_plan *plan, const char *limit);
uint32_t sim_plan_max_crashes(const struct sim_plan *plan);
uint32_t sim_plan_task_count(const struct sim_plan *plan);
struct resources sim_plan_demand(const struct sim_plan *plan);
/* How many of its tasks the machine could add to `used`; 0 unless the two match. */
uint32_t sim_plan_room(const struct sim_plan *plan, const struct sim_machine *machine,
                       struct resources used);
/* Whether the machine meets the requirements, and has room for one task beside `used`. */
bool sim_plan_fits(const struct sim_plan *plan, const struct sim_machine *machine,
                   struct resources used);
uint32_t sim_plan_score(const struct sim_plan *plan, const struct sim_machine *machine);
