/* The promises, judged by what the hosts saw. Each check calls world_fail() if one is broken. */
#pragma once

#include "tools/sim/world.h"

/* check_records.c: P2, and that no record leaves its author before it is on the author's disk. */
void check_message(struct sim_node *sender, struct slice bytes);
void check_batch(struct sim_node *node, const struct disk_batch *batch);
/* The record has reached its first disk. */
void check_new_record(struct sim_node *node, const struct record *record);
/* NULL unless it has reached a disk. */
const struct grant_entry *check_find_grant(const struct sim_task *task, struct round_id round);
bool check_knows_a_peer(const struct sim_node *node);
void check_acknowledgement(const struct sim_request *request);

/* check_starts.c: P3, P4 and P5. */
/* Before the run is counted. */
void check_start(const struct sim_run *run);
void check_stop(const struct sim_run *run, enum ending ending);

/* check_policy.c: dependencies, GPUs and preemption. */
/* NULL, or why the run must not start. */
const char *policy_objection(const struct sim_run *run);
void policy_check_preemption(const struct sim_run *run);
void policy_note_drop(const struct sim_node *node, struct sim_job *job);
/* Whether the failure of another job could have cancelled it. */
bool policy_could_be_cancelled(const struct sim *sim, const struct sim_job *job);
/* Whether the run's failure may have used up no retry, since its machine seemed sick. */
bool policy_could_forgive(const struct sim_run *run);

/* check_verdicts.c: the failures of tasks that no run of theirs accounts for. */
void check_crash_verdict(struct sim_node *node, struct sim_job *job, const struct attempts *fatal);
void check_unfit_verdict(struct sim_node *node, struct sim_job *job, const struct attempts *failed);

/* check_caps.c: P7. */
/* These two note what the agents hold the caps to be: the job's, and all that were noted before. */
void caps_sample(struct sim *sim, const struct sim_job *job);
void caps_sample_all(struct sim *sim);
/* Before the run is counted. */
void caps_check_start(const struct sim_run *run);
/* Whether, by this agent's settings, a cap is too low for even one task. */
bool caps_forbid(const struct sim_node *node, const struct sim_job *job);
void caps_free(struct sim *sim);

/* outcomes.c */
/* Whether the runs that really happened bear out that state. */
bool outcome_is_true(const struct sim *sim, const struct sim_job *job, uint32_t task,
                     enum job_state shown);
/* Whether they bear out any state in which the task is over. */
bool outcome_could_be_final(const struct sim *sim, const struct sim_job *job, uint32_t task);

/* check_jobs.c: P9, and that a batch takes effect whole. */
void check_note_change(void *host, job_id id, bool dropped);
void check_changed_jobs(struct sim_node *node);
void check_start_after_end(const struct sim_run *run);

/* excuses.c: the faults after which P4 lets a task run again. */
/* After any change to the node's state, cuts or sickness. */
void excuses_update(struct sim_node *node);
/* At once, without waiting for a lease to pass. */
void excuses_grant(struct sim_node *node);
/* An agent that knows at most half of those that have run for a lease is on an island, though no
 * fault says so. A cap that jobs share may then have two stewards. */
void excuses_note_island(const struct sim_node *node);
bool excuses_cover_an_island(const struct sim *sim);
/* Whether a leaving agent can be expected to hand everything over. */
bool excuses_all_calm(const struct sim *sim);
/* Whether that machine lost its disk, or was out of reach for a lease, since about that time. */
bool excuses_cover_life(const struct sim *sim, const struct sim_life *life, int64_t since_us);
bool excuses_cover(const struct sim *sim, const struct sim_job *job, uint32_t task);
/* Whether any machine has had such a fault lately, or agents may not have made up for one yet. */
bool excuses_cover_anybody(const struct sim *sim);
