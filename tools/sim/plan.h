/* Simulated machines and jobs. Each is described twice from one source: as the attributes and
 * expressions that the core reads, and as plain C that the checker reads, so that a fault in the
 * matcher cannot hide itself. */
#pragma once

#include "match/place/machine.h"
#include "match/place/spec.h"

enum {
    SIM_ZONES = 8,
    SIM_TOOLS = 8,
    SIM_MAX_CONDITIONS = 3,
};

struct sim_machine {
    uint32_t cpus;
    uint32_t memory_mib; /* 0 for plenty */
    uint32_t zone;       /* the attribute `zone`: "z0" to "z7" */
    uint32_t tools;      /* the list `tools`: "tN" for each bit N */
    uint32_t speed;      /* the number `speed` */
    bool transient;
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

/* Zero is one task that needs one cpu and succeeds at once. */
struct sim_plan {
    uint32_t array; /* tasks 0 to array - 1; 0 for a plain job */
    uint32_t cpus;
    uint32_t memory_mib;
    int32_t priority;
    int64_t timeout_ms;
    int64_t grace_ms; /* 0 for the default */
    uint32_t retries;
    uint32_t key; /* names an idempotency key; 0 for none */
    struct sim_condition require[SIM_MAX_CONDITIONS];
    struct sim_condition prefer[SIM_MAX_CONDITIONS];
    bool held;
    bool at_most_once;

    /* How its tasks behave. */
    uint32_t failing_runs; /* each task's first runs exit with status 1 */
    int64_t duration_ms;
    int64_t rerun_duration_ms; /* for all but a task's first run; 0 for the same */
    int64_t spread_ms;         /* each run takes up to this much longer */
    int64_t linger_ms;         /* from SIGTERM to its exit */
};

struct resources sim_machine_capacity(const struct sim_machine *machine);
void sim_machine_encode(struct buf *out, const struct sim_machine *machine, const char *name);

/* The caller frees the spec. */
void sim_plan_to_spec(const struct sim_plan *plan, struct job_spec *spec);
uint32_t sim_plan_task_count(const struct sim_plan *plan);
struct resources sim_plan_demand(const struct sim_plan *plan);
/* Whether the machine meets the requirements, and has room for one task beside `used`. */
bool sim_plan_fits(const struct sim_plan *plan, const struct sim_machine *machine,
                   struct resources used);
uint32_t sim_plan_score(const struct sim_plan *plan, const struct sim_machine *machine);
