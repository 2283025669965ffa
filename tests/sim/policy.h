/* More words, for scenarios about policy. Their worlds leave out idle gossip, so hours are cheap.
 */
#pragma once

#include "tests/sim/scenario.h"

/* Four seeds give the four forms: a few large machines or many with one slot, and arrays or
 * separate jobs. With two, all demand comes as arrays. */
#define IN_ALL_FORMS(name) SCENARIO_WITH_SEEDS(name, 4)
#define IN_BOTH_SHAPES(name) SCENARIO_WITH_SEEDS(name, 2)

/* The world. */

/* Adds a multiple of five cpus in one zone, as five machines or as one for each. */
void add_slots(uint32_t cpus, uint32_t zone);
/* One that differs from those that follow. */
void add_special_machine(struct sim_machine machine);
#define add_special(...) add_special_machine((struct sim_machine){__VA_ARGS__})
/* Starts the machines that were added. */
void begin(void);
/* Both of those. */
void slots(uint32_t cpus);
/* As cluster(), in the same kind of world as the above. */
void machines(int count, uint32_t cpus);
/* Until all agents have the same records. */
void agree(void);

/* Requests. These wait until all agents agree. */

void set_queue(const char *name, const char *settings);
void set_limit(const char *name, uint32_t max);
void drain(int machine, bool drains);
/* Whether the agent refused at once, in words that include these. */
bool was_refused(const struct sim_request *request, const char *words);

/* Some jobs that were submitted one after another. */
struct work {
    size_t first;
    size_t count;
};

/* That many tasks, as one array or as separate jobs. They wait for the next submit_staged(). */
struct work stage_plan(uint32_t tasks, struct sim_plan plan);
#define stage(tasks, ...) stage_plan(tasks, (struct sim_plan){__VA_ARGS__})
/* As one batch. */
void submit_staged(int at);
/* Both of those, on any machine. */
struct work demand_plan(uint32_t tasks, struct sim_plan plan);
#define demand(tasks, ...) demand_plan(tasks, (struct sim_plan){__VA_ARGS__})
struct work work_of(const struct sim_job *job);
struct sim_job *first_job(struct work work);
/* Fills that many cpus with tasks that all end in one instant, and returns when that will be. */
int64_t block_until_one_instant(uint32_t cpus);
void pass_until(int64_t time);

/* What really happened. */

size_t running(struct work work);
size_t running_in_zone(struct work work, uint32_t zone);
size_t running_on(struct work work, int machine);
size_t started(struct work work);
size_t succeeded(struct work work);
size_t preempted(struct work work);
/* Over all jobs. */
size_t all_running(void);
/* When its first and its latest run began; NEVER if none has. */
int64_t first_start(struct work work);
int64_t last_start(struct work work);
/* The most tasks that ran just after a start, since this was last asked. */
size_t take_peak(void);
/* Says what it is, if it is not. */
bool runs_within_one(struct work work, size_t share);
/* Lets time pass in large steps until all of its tasks have succeeded. */
void finish(struct work work, int64_t limit);

/* What an agent shows. */

bool has_queue(int at, const char *name);
struct queue_state queue_at(int at, const char *name);
