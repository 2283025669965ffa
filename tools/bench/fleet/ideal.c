/* The same jobs under a central scheduler that sees everything and takes no time. A new job goes to
 * a best-scoring machine with room, chosen by hash. A machine that gains room takes the matching
 * job of highest priority that has waited longest. */
#include "tools/bench/fleet/fleet.h"

struct running {
    int64_t ends_us;
    size_t machine;
};

struct ideal {
    const struct farm *farm;
    uint32_t *used;              /* by machine */
    int64_t *started_us;         /* by job; NEVER until it does */
    VEC(size_t) waiting;         /* oldest first */
    VEC(struct running) running; /* the next to end last */
};

static void start(struct ideal *ideal, size_t job, size_t machine, int64_t now_us)
{
    struct running run = {now_us + ideal->farm->jobs.items[job]->duration_ms * 1000, machine};
    size_t place = ideal->running.count;
    while (place > 0 && ideal->running.items[place - 1].ends_us < run.ends_us)
        place--;
    vec_insert(&ideal->running, place, run);
    ideal->used[machine]++;
    ideal->started_us[job] = now_us;
}

static void arrive(struct ideal *ideal, size_t index)
{
    const struct farm *farm = ideal->farm;
    const struct farm_job *job = farm->jobs.items[index];
    size_t best = SIZE_MAX;
    uint64_t best_weight = 0;
    for (size_t i = 0; i < farm->machines.count; i++) {
        int score = farm_score(&job->needs, &farm->machines.items[i]);
        if (score < 0 || ideal->used[i] == farm->machines.items[i].cpus)
            continue;
        uint64_t weight = (uint64_t)score << 56 | hash_pair(index, i) >> 8;
        if (weight >= best_weight) {
            best = i;
            best_weight = weight;
        }
    }
    if (best == SIZE_MAX)
        vec_push(&ideal->waiting, index);
    else
        start(ideal, index, best, job->job->submitted_us);
}

static void refill(struct ideal *ideal, struct running ended)
{
    const struct farm *farm = ideal->farm;
    size_t best = SIZE_MAX;
    int32_t best_priority = INT32_MIN;
    ideal->used[ended.machine]--;
    for (size_t i = 0; i < ideal->waiting.count; i++) {
        const struct farm_job *job = farm->jobs.items[ideal->waiting.items[i]];
        if (job->spec.priority > best_priority &&
            farm_score(&job->needs, &farm->machines.items[ended.machine]) >= 0) {
            best = i;
            best_priority = job->spec.priority;
        }
    }
    if (best == SIZE_MAX)
        return;
    start(ideal, ideal->waiting.items[best], ended.machine, ended.ends_us);
    vec_remove(&ideal->waiting, best);
}

static void run_until(struct ideal *ideal, int64_t time_us)
{
    while (ideal->running.count > 0 &&
           ideal->running.items[ideal->running.count - 1].ends_us <= time_us)
        refill(ideal, ideal->running.items[--ideal->running.count]);
}

/* A job that still waits counts as starting now. */
static void report(const struct meter *meter, const int64_t *started_us, const char *const names[3],
                   json_t *figures)
{
    const struct farm *farm = meter->farm;
    double cpus = 0;
    double busy_us = 0;
    double waited_us = 0;
    double ran_us = 0;
    double jobs = 0;
    vec_each (machine, &farm->machines)
        cpus += machine->cpus;
    for (size_t i = 0; i < farm->jobs.count; i++) {
        int64_t submitted_us = farm->jobs.items[i]->job->submitted_us;
        int64_t from_us = MIN(started_us[i], sim_now_us(meter->sim));
        int64_t until_us = from_us + farm->jobs.items[i]->duration_ms * 1000;
        busy_us += (double)MAX(MIN(until_us, meter->ended_us) - MAX(from_us, meter->began_us), 0);
        if (submitted_us >= meter->began_us && submitted_us < meter->ended_us) {
            jobs++;
            waited_us += (double)(from_us - submitted_us);
            ran_us += (double)(until_us - from_us);
        }
    }
    put_number(figures, names[0],
               100 * busy_us / cpus / (double)(meter->ended_us - meter->began_us));
    put_number(figures, names[1], waited_us / MAX(jobs, 1) / US_PER_S);
    put_number(figures, names[2], (waited_us + ran_us) / MAX(jobs, 1) / US_PER_S);
}

void ideal_compare(const struct meter *meter, json_t *figures)
{
    static const char *const real_names[] = {"use_percent", "mean_wait_s", "mean_completion_s"};
    static const char *const ideal_names[] = {"ideal_use_percent", "ideal_mean_wait_s",
                                              "ideal_mean_completion_s"};
    const struct farm *farm = meter->farm;
    struct ideal ideal = {farm, alloc_zeroed(farm->machines.count, sizeof(*ideal.used)),
                          alloc_zeroed(farm->jobs.count + 1, sizeof(*ideal.started_us))};
    for (size_t i = 0; i < farm->jobs.count; i++) {
        const struct sim_task *task = farm->jobs.items[i]->job->tasks;
        ideal.started_us[i] = task->runs.count > 0 ? task->runs.items[0]->started_us : NEVER;
    }
    report(meter, ideal.started_us, real_names, figures);

    for (size_t i = 0; i < farm->jobs.count; i++) {
        ideal.started_us[i] = NEVER;
        run_until(&ideal, farm->jobs.items[i]->job->submitted_us);
        arrive(&ideal, i);
    }
    run_until(&ideal, sim_now_us(meter->sim));
    report(meter, ideal.started_us, ideal_names, figures);
    free(ideal.used);
    free(ideal.started_us);
    vec_free(&ideal.waiting);
    vec_free(&ideal.running);
}
