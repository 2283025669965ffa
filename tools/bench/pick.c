/* What policy costs at scale, in CPU time: a pick among 100,000 waiting jobs, an update, a plan of
 * 256 starts, and an eviction plan on 11,000 machines. */
#include "gossip/base/rng.h"
#include "match/queue/evict.h"

#include <stdio.h>
#include <time.h>

enum {
    JOBS = 100000,
    USERS = 20,
    PICKS = 2000,
    PLANS = 20,
    PLAN_TAKES = 256,
    MACHINES = 11000,
    MACHINE_CPUS = 9,
    CPUS = MACHINES * MACHINE_CPUS,
};
#define EPOCH_US UINT64_C(1800000000000000)

struct kind {
    struct job_spec spec;
    const struct job_class *class;
};

struct bench_job {
    struct record submit; /* first, so that it stands for the job */
    struct queued_job queued;
};

struct bench {
    struct class_pool *classes;
    struct tree *tree;
    struct queue_settings settings;
    VEC(struct kind *) kinds;
    struct bench_job *jobs;
    size_t job_count;
};

static double cpu_us(void)
{
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

static struct queued_job describe(void *context, const struct record *submit)
{
    (void)context;
    return ((const struct bench_job *)submit)->queued;
}

static uint64_t slots(void *context, const struct job_class *class)
{
    (void)context;
    return CPUS / class->demand.cpus;
}

static double past_use(void *context, const char *queue, const char *user)
{
    (void)context;
    return (double)(hash_pair(strlen(queue), (uint8_t)user[0]) % 100) / 10;
}

static void bench_begin(struct bench *bench)
{
    *bench = (struct bench){class_pool_create()};
    bench->tree = tree_create((struct tree_host){NULL, bench->classes, describe, slots, past_use});
    bench->jobs = alloc_zeroed(JOBS + 1, sizeof(*bench->jobs));
    tree_set_capacity(bench->tree, CPUS);
    queue_settings_init(&bench->settings);
    bench->settings.quota = (struct quota){true, true, 50};
}

static void bench_end(struct bench *bench)
{
    tree_destroy(bench->tree);
    vec_each (kind, &bench->kinds) {
        class_release(bench->classes, (*kind)->class);
        spec_free(&(*kind)->spec);
        free(*kind);
    }
    vec_free(&bench->kinds);
    class_pool_destroy(bench->classes);
    free(bench->jobs);
}

/* Each variant is a class of its own. */
static struct kind *add_kind(struct bench *bench, const char *queue, uint32_t variant,
                             uint32_t cpus)
{
    struct kind *kind = alloc_one(struct kind);
    spec_init(&kind->spec);
    kind->spec.queue = alloc_string(queue);
    kind->spec.owner = alloc_text(&(char){(char)('a' + variant % USERS)}, 1);
    kind->spec.cpus = cpus;
    kind->spec.memory_mib = variant / USERS;
    kind->class = class_intern(bench->classes, &kind->spec, 0);
    vec_push(&bench->kinds, kind);
    return kind;
}

static struct bench_job *add_job(struct bench *bench, const struct kind *kind,
                                 struct queued_job queued)
{
    struct bench_job *job = &bench->jobs[bench->job_count++];
    job->submit.id = (struct record_id){1, (uint32_t)bench->job_count};
    job->submit.time_us = EPOCH_US + hash_mix(bench->job_count) % 3600000000;
    job->queued = queued;
    job->queued.submit = &job->submit;
    job->queued.spec = &kind->spec;
    job->queued.class = kind->class;
    tree_update(bench->tree, &(struct queued_job){0}, &job->queued);
    return job;
}

/* In all there are 20,000 classes. */
static void add_leaves(struct bench *bench, const char *shape)
{
    uint32_t leaves = strcmp(shape, "one leaf") == 0 ? 1 : 1000;
    for (uint32_t leaf = 0; leaf < leaves; leaf++) {
        char name[32];
        if (strcmp(shape, "nested") == 0)
            snprintf(name, sizeof(name), "q%u.%u.%u", leaf / 100, leaf / 10 % 10, leaf % 10);
        else
            snprintf(name, sizeof(name), "q%u", leaf);
        for (uint32_t variant = 0; variant < 20000 / leaves; variant++)
            add_kind(bench, name, variant, 1);
        bool is_new = true;
        for (char *end = name + strlen(name); end && is_new; end = strrchr(name, '.')) {
            is_new = end[-1] == '0'; /* a first child brings its parent */
            *end = '\0';
            tree_add_queue(bench->tree, name, &bench->settings, true);
        }
    }
}

/* Starts the job's next task. Returns the time that the update took. */
static double start_task(struct bench *bench, struct bench_job *job)
{
    struct queued_job before = job->queued;
    job->queued.pending--;
    job->queued.running++;
    double start_us = cpu_us();
    tree_update(bench->tree, &before, &job->queued);
    return cpu_us() - start_us;
}

static void measure_picks(const char *shape, enum queue_order order)
{
    struct bench bench;
    struct rng rng = {1};
    bench_begin(&bench);
    bench.settings.order = order;
    add_leaves(&bench, shape);
    double build_us = cpu_us();
    for (size_t i = 0; i < JOBS; i++)
        add_job(&bench, bench.kinds.items[rng_below(&rng, bench.kinds.count)],
                (struct queued_job){.priority = (int32_t)rng_below(&rng, 10),
                                    .pending = rng_chance(&rng, 0.9) ? 1 : 10,
                                    .is_local = true});
    build_us = cpu_us() - build_us;

    const struct walk_rules rules = {.only_local = true, .now_us = EPOCH_US + 3600000000};
    double picks_us = 0;
    double updates_us = 0;
    for (size_t i = 0; i < PICKS; i++) {
        double start_us = cpu_us();
        struct walk *walk = walk_begin(bench.tree, &rules);
        struct bench_job *job = (struct bench_job *)walk_peek(walk)->submit;
        walk_end(walk);
        picks_us += cpu_us() - start_us;
        updates_us += start_task(&bench, job);
    }
    double plans_us = cpu_us();
    for (size_t i = 0; i < PLANS; i++) {
        struct walk *walk = walk_begin(bench.tree, &rules);
        for (size_t take = 0; take < PLAN_TAKES; take++)
            walk_take(walk, 1);
        walk_end(walk);
    }
    printf("%-9s %-9s %8.1f %10.1f %14.0f %9.0f\n", shape, queue_order_name(order),
           picks_us / PICKS, updates_us / PICKS, (cpu_us() - plans_us) / PLANS, build_us / 1000);
    bench_end(&bench);
}

/* Every cpu runs a job of its own in one queue, and another queue wants its quota. */
static void measure_eviction(uint32_t cpus, uint64_t tasks)
{
    struct bench bench;
    bench_begin(&bench);
    bench.settings.preempt = true;
    tree_add_queue(bench.tree, "a", &bench.settings, true);
    tree_add_queue(bench.tree, "b", &bench.settings, true);
    struct machine machine = {
        attrs_create(), {MACHINE_CPUS}, .serial = class_pool_next_serial(bench.classes)};
    struct member_offer offer = {&machine};
    struct profile profile = {.decoded = &offer};
    struct identity *identities = alloc_zeroed(MACHINES, sizeof(*identities));
    struct member *members = alloc_zeroed(MACHINES, sizeof(*members));
    struct basic_use *used = alloc_zeroed(MACHINES, sizeof(*used));
    struct occupant *occupants = alloc_zeroed(CPUS, sizeof(*occupants));
    const struct kind *small = add_kind(&bench, "a", 0, 1);
    for (uint32_t i = 0; i < CPUS; i++) {
        uint32_t slot = i % MACHINES;
        identities[slot].id = slot + 1;
        members[slot] = (struct member){&identities[slot], &profile};
        used[slot].cpus++;
        const struct bench_job *job = add_job(&bench, small, (struct queued_job){.running = 1});
        occupants[i] = (struct occupant){&job->submit, 0, slot, job->submit.time_us};
    }
    add_job(&bench, add_kind(&bench, "b", 0, cpus), (struct queued_job){.pending = tasks});

    struct cluster_view view = {members, MACHINES, used, MACHINES};
    const struct eviction_scene scene = {&view, occupants, CPUS, EPOCH_US + 3600000000};
    /* The first plan also pays for fresh pages, by what the earlier trials left in the heap. */
    eviction_vec plan = evictions_plan(bench.tree, &scene);
    vec_free(&plan);
    double start_us = cpu_us();
    plan = evictions_plan(bench.tree, &scene);
    printf("%5llu tasks of %u cpus: %4zu evictions in %.0f ms\n", (unsigned long long)tasks, cpus,
           plan.count, (cpu_us() - start_us) / 1000);
    vec_free(&plan);
    free(occupants);
    free(used);
    free(members);
    free(identities);
    attrs_destroy(machine.attrs);
    bench_end(&bench);
}

int main(void)
{
    const char *shapes[] = {"flat", "nested", "one leaf"};
    printf("queues    order      pick us  update us  256 starts us  build ms\n");
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        for (enum queue_order order = ORDER_FAIR; order <= ORDER_CASCADE; order++)
            measure_picks(shapes[i], order);
    printf("\nEviction among %d tasks on %d machines\n", CPUS, MACHINES);
    measure_eviction(1, 2);
    measure_eviction(1, 10000);
    measure_eviction(8, 10000);
    return 0;
}
