/* The promises, judged by what the hosts saw. Each check calls world_fail() if one is broken. */
#pragma once

#include "tools/sim/world.h"

/* check_records.c: P2, and that no record leaves its author before it is on the author's disk. */
void check_message(struct sim_node *sender, struct slice bytes);
void check_batch(struct sim_node *node, const struct disk_batch *batch);
/* The record has reached its first disk. */
void check_new_record(struct sim_node *node, const struct record *record);
/* NULL unless it has reached a disk. */
const struct record *check_find_grant(const struct sim_task *task, struct round_id round);
bool check_knows_a_peer(const struct sim_node *node);
void check_acknowledgement(const struct sim_request *request);

/* check_starts.c: P3, P4 and P5. */
/* Before the run is counted. Fills in its grant. */
void check_start(struct sim_run *run);
void check_stop(const struct sim_run *run, enum ending ending);

/* check_policy.c: dependencies, GPUs and preemption. */
/* NULL, or why the run must not start. */
const char *policy_objection(const struct sim_run *run);
void policy_check_preemption(const struct sim_run *run);
void policy_note_drop(const struct sim_node *node, struct sim_job *job, const struct record *drop);
/* Whether the failure of another job could have cancelled it. */
bool policy_could_be_cancelled(const struct sim *sim, const struct sim_job *job);
/* Whether the run's failure may have used up no retry, since its machine seemed sick. */
bool policy_could_forgive(const struct sim_run *run);

/* check_order.c: P6. */
/* These two begin and end with each run of an agent. */
void order_watch_agent(struct sim_node *node);
void order_forget_agent(struct sim_node *node);
/* After a step in which the job has changed there. */
void order_note_job(const struct sim_node *node, const struct sim_job *job,
                    const struct job *state);
/* Each message that an agent sends, to itself too. `sender` is its sim_node. */
void order_note_message(void *sender, struct message message);
void order_note_start(const struct sim_run *run);
void order_note_write(const struct sim_node *node, const struct disk_batch *batch);
/* Also gives the verdicts that are due. */
void order_note_step(const struct sim_node *node);
/* The grant has reached its first disk. */
void order_check_grant(const struct sim *sim, const struct sim_job *job,
                       const struct record *grant);

/* check_verdicts.c: the failures of tasks that no run of theirs accounts for. */
void check_crash_verdict(struct sim_node *node, struct sim_job *job, const struct attempts *fatal);
void check_unfit_verdict(struct sim_node *node, struct sim_job *job, const struct attempts *failed);

/* check_caps.c: P7. */
/* These two note what the agents hold the caps to be: the job's, and all that were noted before. */
void caps_sample(struct sim *sim, const struct sim_job *job);
void caps_sample_all(struct sim *sim);
/* Notes the terms of caps' stewards that a setting record begins. */
void caps_note_setting(struct sim_node *author, const struct record *record);
/* Before the run is counted. */
void caps_check_start(const struct sim_run *run);
/* Whether, by this agent's settings, a cap is too low for even one task. */
bool caps_forbid(const struct sim_node *node, const struct sim_job *job);
void caps_free(struct sim *sim);

/* outcomes.c */
bool outcomes_may_be_cancelled(const struct sim *sim, const struct sim_job *job);
/* Whether the runs that really happened bear out that state. */
bool outcome_is_true(const struct sim *sim, const struct sim_job *job, uint32_t task,
                     enum job_state shown);
/* Whether they bear out any state in which the task is over. */
bool outcome_could_be_final(const struct sim *sim, const struct sim_job *job, uint32_t task);

/* check_jobs.c: P9, and that a batch takes effect whole. */
void check_note_change(void *host, job_id id, bool dropped);
void check_changed_jobs(struct sim_node *node);
void check_start_after_end(const struct sim_run *run);

/* check_returns.c: P9, for an agent that has been off. */
/* Just before its agent ends. */
void returns_note_exit(const struct sim_node *node);
void returns_check_start(const struct sim_run *run);

/* outages.c: what the injected faults really did. */
/* After any change to the machine's state or slowness. */
void outages_note_machine(struct sim_node *node);
/* After its disk has filled up or got room. */
void outages_note_disk(struct sim_node *node);
/* Just before its agent ends. */
void outages_note_exit(const struct sim_node *node);
/* After the machines inside the cut have been marked. */
void outages_note_cut(struct sim *sim, uint32_t handle);
/* The latest cut severs only the link to this machine. */
void outages_note_far_end(const struct sim_node *node);
void outages_note_mending(struct sim *sim, uint32_t handles);
void outages_free(struct sim *sim);
/* Whether there has been no fault on any machine for a lease. */
bool outages_all_calm(const struct sim *sim);
/* The periods in which `other` was out of the observer's reach, and that bear on `when`. Outages
 * less than a lease apart count as one, and an outage still counts for a lease after its end, since
 * the observer need not have noticed the recovery. The caller frees them. */
period_vec outages_between(const struct sim_life *observer, const struct sim_life *other,
                           struct period when);
/* Whether one of those has lasted for a lease. */
bool outages_kept_apart(const struct sim_life *observer, const struct sim_life *other,
                        struct period when);
/* The same for any other member. */
bool outages_kept_from_anybody(const struct sim_life *observer, struct period when);
/* Whether its disk had been full for a whole lease at that time. */
bool outages_disk_was_lost(const struct sim_life *life, int64_t at_us);
/* For a core's observer, whose context is the sim_node. */
void outages_note_member(void *node, const struct member *member, const struct member *before);
/* Whether the observer first heard of the other member at or after that time. */
bool outages_met_since(const struct sim_life *observer, node_id other, int64_t since_us);
/* Whether it is certain that fewer than half of the agent's roster could answer it in `when`. */
bool outages_ruled_out_quorum(const struct sim_node *node, struct period when);

/* knowledge.c. A decision is a record by which a steward grants, permits, lapses or takes over. */
void knowledge_note_step(struct sim_node *node);
void knowledge_note_write(const struct sim_node *node, const struct disk_batch *batch);
/* When the agent can have made a record of its own that reaches its disk now. */
struct period knowledge_time_of_decision(const struct sim_node *author);
/* Whether it is certain that the author of a grant or a permit had the other record by then. */
bool knowledge_preceded(const struct sim *sim, struct record_id known,
                        const struct record *decision);

/* excuses.c: the lapses and takeovers that the faults justified, and the runs that they hid. */
void excuses_note_lapse(struct sim_node *author, struct sim_task *task,
                        const struct record *record);
void excuses_note_term(struct sim_node *author, sim_term_vec *terms, struct term term,
                       const struct record *record, bool needs_quorum);
size_t excuses_count_lapses(const struct sim_task *task, struct round_id round);
size_t excuses_count_takeovers(const struct sim *sim, const struct sim_job *job);
/* Whether the stewards of these two terms may have acted without knowing of each other. */
bool excuses_split_terms(const struct sim *sim, const sim_term_vec *terms, struct term a,
                         struct term b);
/* Whether the decision's author may have taken the run for lapsed, and with good cause. */
bool excuses_lapse_hid(const struct sim_run *run, const struct record *decision);
/* Whether the decision's author may have lacked the run's grant or its job. That alone is no
 * excuse. */
bool excuses_was_unknown(const struct sim_run *run, const struct record *decision);
/* Whether a takeover kept the run from the steward who made this other grant of the same job. */
bool excuses_takeover_hid(const struct sim_run *run, const struct record *grant);
/* Whether a takeover has ended the term in which the run was granted. */
bool excuses_steward_was_replaced(const struct sim_run *run);
/* Whether a takeover lies between the run's term and another of its job, earlier or later. */
bool excuses_had_two_stewards(const struct sim_run *run);
/* For a failure's message: why the run has no excuse. */
const char *excuses_explain(const struct sim_run *run);
