/* The simulator: many cores in one process, on a virtual clock, network, disk and runner. The same
 * calls with the same seed give the same run. It checks the promises as it goes, and stops at the
 * first that breaks. See docs/simulator.md. */
#pragma once

#include "node/core/core.h"
#include "tools/sim/plan.h"

#include <stdio.h>

#define US_PER_MS INT64_C(1000)
#define US_PER_S INT64_C(1000000)

struct sim;
struct sim_node;

/* One real start of a task. Times are the world's. */
struct sim_run {
    struct sim_job *job;
    struct sim_node *node;
    struct assignment assignment;
    int64_t started_us;
    int64_t ended_us; /* once it is not running */
    bool running;
    struct attempt_end end;

    /* The simulator's own. */
    struct sim_life *holder;
    const struct record *grant; /* NULL without the checker */
    int64_t exits_us;
    int64_t grace_us;
    bool lease_grows;
    bool stopping;
    bool interrupted; /* its machine lost it, or the news of its end */
    bool end_is_lost; /* from the journal */
    bool is_delivered;
};

/* A lapse of one attempt, with the checker's verdict on it. */
struct sim_lapse {
    struct round_id round;
    uint32_t generation;
    const char *flaw; /* NULL if the faults justified it */
};

/* One steward's term, of a job or of a shared cap. */
struct sim_term {
    struct term term;
    const struct record *record; /* that began it */
    bool is_takeover;            /* the steward appointed itself */
    bool lacked_quorum;          /* for certain, when it did so */
};

typedef VEC(struct sim_term) sim_term_vec;

struct sim_task {
    VEC(struct sim_run *) runs;        /* in order of starting */
    VEC(struct sim_run *) hand_backs;  /* attempts that a hindrance kept from starting */
    VEC(const struct record *) grants; /* these four have reached a disk */
    VEC(const struct record *) permits;
    VEC(const struct record *) resumes;
    VEC(struct sim_lapse) lapses;
    struct record_id success; /* the first successful result to reach a disk */
    uint32_t unfit_failures;  /* these two by records that the checker has found to be due */
    bool has_crashed;
};

struct sim_job {
    job_id id;
    struct sim_plan plan;
    struct sim_task *tasks;
    int64_t submitted_us;
    bool acknowledged;
    bool refused;

    /* The simulator's own. */
    uint32_t index;
    uint32_t *task_numbers;  /* of a real job's tasks, in order; NULL if they count from 0 */
    int32_t lowest_priority; /* these two of all that were asked for */
    int32_t highest_priority;
    bool cap_asked;
    struct range batch; /* the indexes of the jobs that came with it */
    uint32_t retries_asked;
    bool cancel_asked;
    bool release_asked;
    bool hold_asked;
    bool has_setback; /* an attempt failed, lapsed, vanished or was superseded */
    bool was_hindered;
    bool has_evicted;       /* some run was told to give way to it */
    bool lost_a_dependency; /* to a drop by a node that did not know of this job */
    size_t jobs_at_drop;    /* how many there were when it was first dropped; 0 until then */
    sim_term_vec terms;
    VEC(const struct record *) cancels;
    VEC(const struct record *) preemptions; /* of its own runs */
};

struct sim_request {
    bool done;
    enum request_outcome outcome;
    VEC(struct sim_job *) jobs; /* of a submit */

    /* The simulator's own. */
    struct sim_node *node;
    uint32_t epoch;
    uint32_t first_new_job;
    bool knew_a_peer;
};

struct sim_network {
    int64_t latency_us;
    int64_t jitter_us;
    double loss; /* a datagram vanishes, and a stream message waits to be sent again */
    double duplication;
    double reordering; /* a message is held back for up to `holdback_us` */
    int64_t holdback_us;
};

struct sim_config {
    uint64_t seed;
    int64_t lease_ms;
    bool lease_grows; /* as if no agent had been given --lease */
    int64_t retention_ms;
    uint32_t max_finished_jobs;
    bool archives; /* finished jobs, but for the latest `whole_jobs` */
    uint32_t whole_jobs;
    int64_t recall_us; /* reading a job back from the archive takes at least this long */
    struct sim_network network;
    int64_t sync_us;        /* a write takes from half to twice this */
    bool checks_promises;   /* which it cannot do for real machines and jobs */
    bool checks_order;      /* P6 too, which costs by machines times jobs */
    bool skips_idle_gossip; /* leave out idle gossip while all agents agree: see idle.c */
    uint64_t max_steps;     /* of one machine's cores, beyond which it is a livelock; 0 for any */
    bool verify_folds;
    bool separate_pools;   /* as real agents have */
    bool inspect_messages; /* look into each for records that left too early */
    bool forgets_peers;    /* across a restart: each disk's list would cost by members */
    FILE *trace;           /* may be NULL */

    /* Just before the run takes up its room. May be NULL. */
    void (*on_start)(void *context, const struct sim_run *run);
    /* These two may be NULL too. `bytes` are as in the totals; `disks` counts those that ever had
     * the record, the one that has just got it included. */
    void (*on_send)(void *context, size_t from, size_t to, struct slice message, size_t bytes);
    void (*on_store)(void *context, const struct record *record, uint32_t disks);
    void *context;
    void (*on_enter)(size_t node); /* before a turn of its core; may be NULL */
};

struct sim_totals {
    uint64_t events;
    uint64_t messages;
    uint64_t bytes; /* with the seal and the IP, UDP or TCP headers */
    uint64_t writes;
    uint64_t starts;
    uint64_t running;
    uint64_t fingerprint; /* of all that was sent and started, and when */
};

/* The world. */

/* A healthy local network, with every check on. */
struct sim_config sim_default_config(uint64_t seed);
struct sim *sim_create(const struct sim_config *config);
void sim_destroy(struct sim *sim);
int64_t sim_now_us(const struct sim *sim);
/* False once a promise has broken. */
bool sim_run_for(struct sim *sim, int64_t duration_ms);
bool sim_run_until(struct sim *sim, int64_t time_us);
/* From `on_start`: makes the run in progress return before any more time passes. */
void sim_halt(struct sim *sim);
/* Runs until all agents agree and all that can run has run. Fails if that stops making progress.
 * With `forget_gone`, it forgets machines that are gone for good and fetches outputs, as people
 * would. */
bool sim_converge(struct sim *sim, bool forget_gone);
/* Whether all agents have the same records, and know which of the others are up. */
bool sim_agents_agree(const struct sim *sim);
/* Sets `skips_idle_gossip` from now on. */
void sim_skip_idle_gossip(struct sim *sim);
/* As sim_run_for(), with `skips_idle_gossip` set for just that time. */
bool sim_run_idly_for(struct sim *sim, int64_t duration_ms);
/* What broke, or NULL. */
const char *sim_failure(const struct sim *sim);
struct sim_totals sim_totals(const struct sim *sim);
/* Calls `visit` for the rare branches that were reached. A name may come more than once. */
void sim_each_reach(const struct sim *sim,
                    void (*visit)(void *context, const char *branch, uint64_t count),
                    void *context);

/* Shortcuts to a steady state, while every agent runs. Not with `checks_promises`. */

/* Every agent has seen so many streams, of jobs that were dropped long ago. */
void sim_give_past(struct sim *sim, size_t streams);
/* From now on records reach only those who must act on them. */
void sim_stop_spreading(struct sim *sim);
/* Lets records spread again, and gives every agent and disk all the records at once. */
void sim_share_records(struct sim *sim);

/* Machines. */

enum sim_node_state {
    NODE_OFF,
    NODE_STOPPED, /* the host is up, without an agent */
    NODE_RUNNING,
    NODE_PAUSED,
    NODE_GONE, /* for good */
};

/* It is off, and will join through the first machine. */
struct sim_node *sim_add_node(struct sim *sim, const struct sim_machine *machine);
/* Starts every machine as a member that knows all the others. Not with separate pools. */
void sim_start_converged(struct sim *sim);
size_t sim_node_count(const struct sim *sim);
struct sim_node *sim_node_at(const struct sim *sim, size_t index);
size_t sim_node_index(const struct sim_node *node);
enum sim_node_state sim_node_state(const struct sim_node *node);
node_id sim_node_id(const struct sim_node *node);
const char *sim_node_name(const struct sim_node *node);
const struct sim_machine *sim_node_machine(const struct sim_node *node);
/* What its running tasks really take. */
struct resources sim_node_usage(const struct sim_node *node);
/* NULL without an agent. */
const struct core *sim_core(const struct sim_node *node);
/* NULL to join nobody. */
void sim_set_seed(struct sim_node *node, const struct sim_node *seed);

/* Faults and repairs. Each does nothing to a machine in a state where it makes no sense. */

/* Powers the machine if need be, and starts its agent. */
void sim_start(struct sim_node *node);
/* Kills the agent. Its tasks run on, for a lease. */
void sim_crash(struct sim_node *node);
void sim_power_off(struct sim_node *node);
/* Powers it off, and gives it an empty disk, and so a new id. */
void sim_lose_disk(struct sim_node *node);
void sim_scrap(struct sim_node *node);
void sim_pause(struct sim_node *node);
void sim_wake(struct sim_node *node);
void sim_set_disk_full(struct sim_node *node, bool full);
/* Ends its agent. The next one is so many revisions ahead of JOB_REVISION. */
void sim_install(struct sim_node *node, uint32_t upgrades);
/* The machine stands aside for that cause, or for NULL takes tasks again. */
void sim_set_fault(struct sim_node *node, const char *fault);
/* While it does, the machine hands back the tasks that need it. */
void sim_hang_mount(struct sim_node *node, bool hangs);
void sim_set_clock_error(struct sim_node *node, int64_t error_ms);
/* What comes to it is that much later, and datagrams are lost that much more often. */
void sim_set_slowness(struct sim_node *node, int64_t delay_ms, double inbound_loss);
void sim_set_network(struct sim *sim, const struct sim_network *network);
#define TYPE_BIT(type) (UINT64_C(1) << (type))
/* From now on, every message of these types is lost. They must be types of SWIM or of the log. */
void sim_lose_messages(struct sim *sim, uint64_t types);

enum sim_cut_kind {
    CUT_OUTBOUND = 1, /* nothing leaves the side */
    CUT_INBOUND = 2,
    CUT_BOTH = CUT_OUTBOUND | CUT_INBOUND,
};

/* Parts some machines from the rest. Returns a handle, or 0 beyond 32 cuts at once. */
uint32_t sim_cut(struct sim *sim, struct sim_node *const *side, size_t count,
                 enum sim_cut_kind kind);
/* Parts two machines from each other, and from nobody else. Returns a handle likewise. */
uint32_t sim_sever(struct sim_node *a, struct sim_node *b);
/* Takes one handle, or several joined by `|`. */
void sim_mend(struct sim *sim, uint32_t cuts);

/* Requests. The world owns them. NULL if the agent is not running, or refuses at once. */

struct sim_request *sim_submit(struct sim_node *node, const struct sim_plan *plans, size_t count);
struct sim_request *sim_refresh(struct sim_node *node, const struct sim_job *job);
struct sim_request *sim_control(struct sim_node *node, struct sim_job *job,
                                enum control_field field, int32_t value);
/* `tasks` is NULL for the whole job. */
struct sim_request *sim_cancel(struct sim_node *node, struct sim_job *job,
                               const struct ranges *tasks);
struct sim_request *sim_retry(struct sim_node *node, struct sim_job *job);
struct sim_request *sim_forget(struct sim_node *node, node_id gone);
struct sim_request *sim_flush(struct sim_node *node);
/* The agent goes on running. */
struct sim_request *sim_prepare_restart(struct sim_node *node);
/* The agent exits when it is done. */
struct sim_request *sim_leave(struct sim_node *node);
struct sim_request *sim_change_queue(struct sim_node *node, const char *name,
                                     const struct queue_change *changes, size_t count);
/* The same, from words such as "quota=50% preempt=true". */
struct sim_request *sim_set_queue(struct sim_node *node, const char *name, const char *settings);
struct sim_request *sim_remove_queue(struct sim_node *node, const char *name);
struct sim_request *sim_set_limit(struct sim_node *node, const char *name, uint32_t max);
struct sim_request *sim_remove_limit(struct sim_node *node, const char *name);
struct sim_request *sim_drain(struct sim_node *node, struct sim_node *machine, bool drains);
/* Brings the outputs of the job's ended runs to that machine. */
void sim_deliver(struct sim_node *node, const struct sim_job *job);
/* The same for one run. */
void sim_deliver_run(struct sim_node *node, struct sim_run *run);
/* Why an agent last refused a request at once. */
const struct error *sim_refusal(const struct sim *sim);
size_t sim_job_count(const struct sim *sim);
struct sim_job *sim_job_at(const struct sim *sim, size_t index);
