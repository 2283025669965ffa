/* The figures of a study, from the runs that really happened: use, waits, shares and preemptions.
 */
#include "tools/sim/study/study.h"

#include "node/api/fields.h"

#include <math.h>

enum {
    PERIODS = 12,
    MAX_JOB_NAMES = 100, /* with more, there are no figures by job */
};

/* The jobs of one queue, one owner or one name. */
struct group {
    const char *name;
    uint64_t tasks;
    uint64_t preemptions;
    VEC(int64_t) waits_us; /* from submit to each task's first start */
    double cpu_s;
    double period_cpu_s[PERIODS];
};

struct breakdown {
    struct map by_name;
    VEC(struct group *) groups; /* in the order of the file */
};

struct ledger_of_use {
    double cpu_s;
    double gpu_s;
    double mib_s;
};

static double seconds(int64_t time_us)
{
    return (double)time_us / 1e6;
}

static void set_real(json_t *object, const char *key, double value)
{
    field_set(object, key, field_of_real(round(value * 1e4) / 1e4));
}

static int64_t makespan_us(const struct study *study)
{
    int64_t end_us = study->zero_us;
    vec_each (run, &study->runs)
        end_us = MAX(end_us, (*run)->ended_us);
    return end_us - study->zero_us;
}

static void add_use(struct ledger_of_use *use, const struct resources *amount, int64_t span_us)
{
    use->cpu_s += amount->cpus * seconds(span_us);
    use->gpu_s += amount->gpus * seconds(span_us);
    use->mib_s += amount->memory_mib * seconds(span_us);
}

static int64_t uptime_us(const struct study_machine *machine, int64_t end_us)
{
    int64_t up_us = end_us;
    vec_each (outage, &machine->outages) {
        int64_t to_us = outage->to_ms == NEVER ? end_us : MIN(outage->to_ms * US_PER_MS, end_us);
        up_us -= MAX(to_us - outage->from_ms * US_PER_MS, 0);
    }
    return up_us;
}

static void set_fraction(json_t *object, const char *key, double part, double whole)
{
    if (whole > 0)
        set_real(object, key, part / whole);
    else
        field_set(object, key, json_null());
}

static void report_use(const struct study *study, int64_t end_us, json_t *report)
{
    struct ledger_of_use offered = {0};
    struct ledger_of_use used = {0};
    int64_t cpus = 0;
    bool all_have_memory = true;
    vec_each (machine, &study->machines) {
        add_use(&offered, &machine->real.capacity, uptime_us(machine, end_us));
        cpus += machine->real.capacity.cpus;
        all_have_memory &= machine->has_memory;
    }
    int64_t preemptions = 0;
    vec_each (run, &study->runs) {
        add_use(&used, &(*run)->assignment.demand, (*run)->ended_us - (*run)->started_us);
        preemptions += (*run)->end.ending == ENDING_PREEMPTED;
    }
    field_set_integer(report, "machines", (int64_t)study->machines.count);
    field_set_integer(report, "cpus", cpus);
    set_real(report, "makespan", seconds(end_us));
    field_set_integer(report, "attempts", (int64_t)study->runs.count);
    field_set_integer(report, "preemptions", preemptions);
    json_t *use = json_object();
    set_fraction(use, "cpus", used.cpu_s, offered.cpu_s);
    set_fraction(use, "gpus", used.gpu_s, offered.gpu_s);
    set_fraction(use, "memory", used.mib_s, all_have_memory ? offered.mib_s : 0);
    field_set(report, "use", use);
}

static struct group *group_named(struct breakdown *breakdown, const char *name)
{
    struct key key = key_of_bytes(slice_of_string(name));
    struct group *group = map_get(&breakdown->by_name, key);
    if (!group) {
        group = alloc_one(struct group);
        group->name = name;
        map_put(&breakdown->by_name, key, group);
        vec_push(&breakdown->groups, group);
    }
    return group;
}

static void count_run(struct group *group, const struct sim_run *run, int64_t zero_us,
                      int64_t end_us)
{
    double cpus = run->assignment.demand.cpus;
    group->preemptions += run->end.ending == ENDING_PREEMPTED;
    group->cpu_s += cpus * seconds(run->ended_us - run->started_us);
    for (int64_t i = 0; i < PERIODS; i++) {
        int64_t from_us = MAX(run->started_us - zero_us, end_us * i / PERIODS);
        int64_t to_us = MIN(run->ended_us - zero_us, end_us * (i + 1) / PERIODS);
        group->period_cpu_s[i] += cpus * seconds(MAX(to_us - from_us, 0));
    }
}

static void count_job(struct group *group, const struct study *study, size_t index, int64_t end_us)
{
    const struct study_job *job = &study->jobs.items[index];
    uint64_t tasks = ranges_size(&study->specs.items[index].tasks);
    group->tasks += tasks;
    for (uint64_t i = 0; job->submitted && i < tasks; i++) {
        const struct sim_task *task = &job->submitted->tasks[i];
        if (task->runs.count > 0)
            vec_push(&group->waits_us,
                     task->runs.items[0]->started_us - study->zero_us - job->at_ms * US_PER_MS);
        vec_each (run, &task->runs)
            count_run(group, *run, study->zero_us, end_us);
    }
}

static int compare_waits(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

static json_t *describe_waits(struct group *group)
{
    size_t count = group->waits_us.count;
    if (count == 0)
        return json_null();
    vec_sort(&group->waits_us, compare_waits);
    double total_s = 0;
    vec_each (wait_us, &group->waits_us)
        total_s += seconds(*wait_us);
    json_t *waits = json_object();
    set_real(waits, "mean", total_s / (double)count);
    set_real(waits, "p50", seconds(group->waits_us.items[(count - 1) / 2]));
    set_real(waits, "p95", seconds(group->waits_us.items[(count * 95 + 99) / 100 - 1]));
    set_real(waits, "max", seconds(group->waits_us.items[count - 1]));
    return waits;
}

static json_t *describe_groups(const struct breakdown *breakdown)
{
    double cpu_s = 0;
    vec_each (group, &breakdown->groups)
        cpu_s += (*group)->cpu_s;
    json_t *list = json_array();
    vec_each (item, &breakdown->groups) {
        struct group *group = *item;
        json_t *row = json_object();
        field_set_text(row, "name", group->name);
        field_set_integer(row, "tasks", (int64_t)group->tasks);
        field_set_integer(row, "started", (int64_t)group->waits_us.count);
        field_set_integer(row, "preemptions", (int64_t)group->preemptions);
        set_real(row, "cpu_seconds", group->cpu_s);
        set_fraction(row, "share", group->cpu_s, cpu_s);
        field_set(row, "wait", describe_waits(group));
        json_array_append_new(list, row);
    }
    return list;
}

static void add_to_periods(const struct breakdown *breakdown, const char *key, json_t *periods,
                           int64_t end_us)
{
    for (size_t i = 0; i < json_array_size(periods); i++) {
        json_t *cpus = json_object();
        vec_each (group, &breakdown->groups)
            set_real(cpus, (*group)->name, (*group)->period_cpu_s[i] * PERIODS / seconds(end_us));
        field_set(json_array_get(periods, i), key, cpus);
    }
}

static json_t *list_periods(int64_t end_us)
{
    json_t *periods = json_array();
    for (int64_t i = 0; end_us > 0 && i < PERIODS; i++) {
        json_t *period = json_object();
        set_real(period, "from", seconds(end_us * i / PERIODS));
        set_real(period, "to", seconds(end_us * (i + 1) / PERIODS));
        json_array_append_new(periods, period);
    }
    return periods;
}

static const char *owner_of(const struct job_spec *spec)
{
    return spec->owner;
}

static const char *name_of(const struct job_spec *spec)
{
    return spec->name;
}

static const struct dimension {
    const char *key;
    const char *(*name_of)(const struct job_spec *spec);
    size_t most;
} dimensions[] = {
    {"queues", spec_queue, SIZE_MAX},
    {"owners", owner_of, SIZE_MAX},
    {"jobs", name_of, MAX_JOB_NAMES},
};

static void report_dimension(const struct study *study, const struct dimension *dimension,
                             int64_t end_us, json_t *periods, json_t *report)
{
    struct breakdown breakdown = {0};
    for (size_t i = 0; i < study->jobs.count && breakdown.groups.count <= dimension->most; i++)
        count_job(group_named(&breakdown, dimension->name_of(&study->specs.items[i])), study, i,
                  end_us);
    if (breakdown.groups.count <= dimension->most) {
        field_set(report, dimension->key, describe_groups(&breakdown));
        add_to_periods(&breakdown, dimension->key, periods, end_us);
    }
    vec_each (group, &breakdown.groups)
        vec_free(&(*group)->waits_us);
    vec_free(&breakdown.groups);
    map_free_values(&breakdown.by_name);
}

json_t *study_report(const struct study *study)
{
    int64_t end_us = makespan_us(study);
    json_t *report = json_object();
    report_use(study, end_us, report);
    study_report_jobs(study, report);
    json_t *periods = list_periods(end_us);
    for (size_t i = 0; i < COUNT_OF(dimensions); i++)
        report_dimension(study, &dimensions[i], end_us, periods, report);
    field_set(report, "shares", periods);
    return report;
}
