/* What the parts of the simulator share. Users of it include sim.h. */
#pragma once

#include "tools/sim/events.h"
#include "tools/sim/sim.h"

#define LONG_AGO (INT64_MIN / 2)

/* A stretch of the world's time. `until_us` is NEVER while it lasts. */
struct period {
    int64_t from_us;
    int64_t until_us;
};

typedef VEC(struct period) period_vec;

/* One node id: a machine between two losses of its disk. */
/* An agent has heard of a member that it did not know. */
struct sim_meeting {
    node_id member;
    int64_t at_us;
};

struct sim_life {
    node_id id;
    const struct sim_node *node;
    bool has_started;
    bool gone;
    int64_t agent_ended_us; /* the last time */
    bool left_cleanly;      /* by `shoal leave`, while there was no fault anywhere */
    bool left_last;         /* so no peer took its latest records */
    bool awaits_peers;      /* see check_returns.c */
    VEC(const struct sim_life *) forgotten_by;
    VEC(struct sim_meeting) meetings; /* since the first task started */
    period_vec down;                  /* when it had no agent, or a paused one */
    period_vec leaving;               /* from a request to leave until the agent ended */
    period_vec slow;                  /* when messages to it were delayed or dropped */
    period_vec full;                  /* when its disk took no writes */
};

/* A partition or a severed link, past or present. */
struct sim_cut {
    uint32_t handle;
    struct period period;
    VEC(bool) is_inside;            /* by machine; one that was added later is outside */
    const struct sim_node *far_end; /* of a severed link; NULL for a partition */
};

typedef VEC(struct record_id) record_id_vec;

struct sim_disk {
    id_set compacted;
    id_set retired;
    struct buf peers;
    struct buf summaries;
    uint32_t runs;
    bool full;
    const struct disk_batch *writing;
};

/* The world's one copy of a record that has reached a disk. */
struct sim_record {
    const struct record *record;
    struct period made; /* the checker's bounds on when its author made it */
    uint32_t disks_ever;
    VEC(uint64_t) disks; /* a bit for each machine that has it now */
};

typedef VEC(const struct record *) sim_record_vec;

struct sim_node {
    struct sim *sim;
    uint32_t index;
    enum sim_node_state state;
    char *name;
    struct sim_machine machine;
    const struct sim_node *seed;
    int64_t reseeded_us; /* when it was last given another seed, or 0 */
    struct sim_life *life;
    int64_t booted_us;
    int64_t clock_error_us;
    int64_t clock_set_us; /* when that last changed */

    /* The agent. */
    struct core *core;
    struct pool *pool;
    uint32_t epoch; /* rises when an agent ends, which voids the events meant for it */
    uint32_t spins;
    int64_t started_us;
    int64_t step_due_us;
    int64_t timer_us; /* of the one timer event that counts */
    uint64_t steps;
    int64_t absent_since_us;  /* NEVER while it runs */
    VEC(struct event) unread; /* while paused */
    struct sim_request *leave;
    int64_t leave_asked_us;
    struct order_watch *order; /* see check_order.c; NULL unless order is checked */
    VEC(uint8_t) ends_seen;    /* in this run, for each four jobs: see check_jobs.c */

    uint32_t cuts;     /* those that it is inside of */
    uint32_t far_ends; /* the severed links whose other end is inside the cut */
    int64_t delay_us;
    double inbound_loss;

    struct sim_disk disk;
    int64_t disk_busy_since_us; /* NEVER while no write is in flight or has to be repeated */
    bool write_has_failed;      /* the latest one, as far as its agent has heard */
    bool mount_hangs;
    bool drain_asked;

    VEC(struct sim_run *) journal;
    struct sim_run *last_forgotten;
    struct resources usage;
};

struct sim {
    struct sim_config config;
    struct rng rng;
    int64_t now_us;
    int64_t until_us; /* where the present sim_run_until() ends */
    struct event_queue events;
    struct pool *pool;
    struct sim_totals totals;
    struct buf failure;
    struct map reaches;

    VEC(struct sim_node *) nodes;
    VEC(struct sim_job *) jobs;
    VEC(struct sim_request *) requests; /* a ticket is an index plus one */
    struct map jobs_by_id;
    struct map lives;    /* by node id */
    struct map records;  /* struct sim_record, by id */
    struct map subjects; /* a vector of ids for each */

    uint32_t outbound_cuts;
    uint32_t inbound_cuts;
    uint32_t link_cuts; /* that sever one link */
    VEC(struct sim_cut) cut_history;
    int64_t disturbed_us; /* when a fault last began or ended */

    bool needs_write_numbers; /* these two are for knowledge.c */
    struct map write_numbers;
    VEC(job_id) changed; /* in the step in hand */
    struct error refusal;

    struct map cap_terms;   /* a sim_term_vec for each shared cap, by the id that permits have */
    struct map caps;        /* see check_caps.c */
    int64_t barred_us;      /* when a machine last barred itself from a job; 0 for never */
    bool queue_caps_asked;  /* for any queue, at any time */
    bool offsets_asked;     /* likewise, or a fence */
    string_vec preempting;  /* the queues that were ever asked to */
    string_vec user_capped; /* those that were ever given a --user-max */
    string_vec reordered;   /* those that were ever given rules which check_order.c cannot follow */
    record_id_vec settings; /* that have reached a disk */

    uint64_t lost_types;
    bool is_idle;
    int64_t written_us; /* when a disk was last given anything */
    int64_t idle_review_us;
};

/* world.c. `node` may be NULL in these two. */
PRINTF_LIKE(3)
void world_fail(struct sim *sim, const struct sim_node *node, const char *format, ...);
PRINTF_LIKE(3)
void world_trace(const struct sim *sim, const struct sim_node *node, const char *format, ...);
/* For the present agent of `event.node`. */
void world_schedule(struct sim *sim, int64_t delay_us, struct event event);
void world_reach(struct sim *sim, const char *branch);
int64_t world_lease_us(const struct sim *sim);
/* NULL for an id that no machine ever had. */
struct sim_life *world_life(const struct sim *sim, node_id id);
struct sim_task *world_task_of(const struct sim_run *run);
/* When its author made it. The record has reached a disk. */
struct period world_time_of(const struct sim *sim, const struct record *record);

/* Spares the arguments when nobody reads the trace. */
#define TRACE(node, ...)                                                                           \
    ((node)->sim->config.trace ? world_trace((node)->sim, node, __VA_ARGS__) : (void)0)

/* idle.c. Between events. */
void idle_review(struct sim *sim);

/* machine.c */
struct instant machine_time(const struct sim_node *node);
/* The world's time for a reading of the machine's boot clock. */
int64_t machine_world_time_us(const struct sim_node *node, int64_t boot_clock_ms);
void machine_free(struct sim_node *node);

/* agent.c */
/* Before a call of its core. */
void agent_enter(const struct sim_node *node);
void agent_start(struct sim_node *node, bool use_seed);
void agent_end(struct sim_node *node);
void agent_use_seed(struct sim_node *node);
/* Takes the event's data. */
void agent_handle(struct event event);
void agent_read_backlog(struct sim_node *node);
void agent_step(struct sim_node *node);
void agent_timer(struct sim_node *node);

/* network.c */
struct packet {
    struct sim_node *from;
    uint32_t from_epoch;
    enum channel channel;
    size_t size;
    uint8_t bytes[];
};

struct address network_address(const struct sim_node *node);
void network_send(void *host, const struct address *to, enum channel channel, struct slice message);
void network_arrive(struct event event);

/* disk.c */
struct disk_read {
    uint64_t token;
    struct disk_page page;
};

void disk_write(void *host, const struct disk_batch *batch);
void disk_read(void *host, uint64_t token, const id_set *wanted, size_t byte_budget);
void disk_remember_peers(void *host, struct slice peers);
void disk_finish_write(struct sim_node *node);
/* The write in flight may or may not have been synced. */
void disk_interrupt(struct sim_node *node);
void disk_load(struct sim_node *node);
/* A loader that has been given the summaries. */
struct loader *disk_begin_loading(struct sim_node *node);
bool disk_stores(const struct sim_node *node, struct record_id id);
void disk_store(struct sim_node *node, const struct record *record);
/* Those on the node's disk, or for NULL all that ever reached one. The caller frees the vector. */
sim_record_vec disk_list_records(const struct sim *sim, const struct sim_node *node);
void disk_erase(struct sim_node *node);
void disk_free(struct sim_disk *disk);
/* NULL unless it has reached a disk. */
struct sim_record *disk_find_record(const struct sim *sim, struct record_id id);
void disk_free_records(struct sim *sim);

/* runner.c */
void runner_start(void *host, const struct assignment *assignment, const struct job_spec *spec);
void runner_stop(void *host, const struct attempt_id *id, enum ending ending);
void runner_forget(void *host, const struct attempt_id *id);
void runner_handle(struct event event);
const struct attempt_end *runner_journaled_end(const struct sim_run *run);
void runner_agent_absent(struct sim_node *node);
void runner_lose_power(struct sim_node *node);

/* requests.c */
void requests_done(void *host, uint64_t ticket, enum request_outcome outcome);
/* Traces a request, if the agent takes any. Then ask the core, under requests_next_ticket(). */
bool requests_begin(struct sim_node *node, const char *verb, const char *object);
uint64_t requests_next_ticket(const struct sim_node *node);
/* Unless the core has taken it, it has said why in `sim->refusal`. */
struct sim_request *requests_follow_up(struct sim_node *node, bool taken);
/* NULL unless the job has such a task. */
struct sim_task *requests_find_task(const struct sim_job *job, uint32_t number);
/* NULL for a job that nobody submitted. */
struct sim_job *requests_find_job(const struct sim *sim, job_id id);
void requests_free(struct sim *sim);
