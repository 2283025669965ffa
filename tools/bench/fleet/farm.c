/* A test farm: some hundreds of kinds of machines, and jobs that ask for an OS and test programs.
 */
#include "tools/bench/fleet/fleet.h"

#include <math.h>
#include <stdarg.h>

enum {
    KINDS = 300,
    COMBINATIONS = 30000,
    OS_FAMILIES = 3,
    OS_VERSIONS = 4,
    OSES = OS_FAMILIES * OS_VERSIONS,
    PROGRAMS = 64,
    POOLS = 4,
    GPUS = 4,
    SPEEDS = 10,
    USERS = 8,
    PRIORITIES = 3,
};

static const char *const families[OS_FAMILIES] = {"linux", "windows", "mac"};
static const char *const os_names[OSES] = {
    "debian-12",   "debian-13",   "ubuntu-22.04", "ubuntu-24.04", "windows-10", "windows-11",
    "server-2022", "server-2025", "mac-13",       "mac-14",       "mac-15",     "mac-26"};
static const char *const gpu_names[GPUS] = {"none", "amd", "intel", "nvidia"};

PRINTF_LIKE(1) static char *text_of(const char *format, ...)
{
    char text[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    return alloc_string(text);
}

double draw_exponential(struct rng *rng, double mean)
{
    return -mean * log((double)((rng_next(rng) >> 11) + 1) * 0x1p-53);
}

static struct traits traits_of_kind(uint64_t kind)
{
    static const uint32_t cpus[] = {1, 1, 2, 4};
    struct rng rng = {hash_mix(kind)};
    struct traits traits = {.os = (uint32_t)rng_below(&rng, OSES)};
    traits.programs = rng_next(&rng);
    traits.programs &= rng_next(&rng);
    traits.programs |= UINT64_C(1) << rng_below(&rng, PROGRAMS);
    traits.pool = (uint32_t)rng_below(&rng, POOLS);
    traits.gpu = (uint32_t)rng_below(&rng, GPUS);
    traits.speed = (uint32_t)rng_between(&rng, 1, SPEEDS);
    traits.cpus = cpus[rng_below(&rng, COUNT_OF(cpus))];
    return traits;
}

static struct machine *offer_for(const struct traits *traits, size_t index)
{
    struct machine *machine = alloc_one(struct machine);
    machine->capacity = (struct resources){.cpus = traits->cpus, .memory_mib = 4096 * traits->cpus};
    struct attrs *attrs = machine->attrs = attrs_create();
    string_vec programs = {0};
    for (unsigned i = 0; i < PROGRAMS; i++)
        if (traits->programs >> i & 1)
            vec_push(&programs, text_of("suite%02u", i));
    char *name = text_of("n%zu", index);
    const char *oses[] = {families[traits->os / OS_VERSIONS], os_names[traits->os]};
    attrs_set_string(attrs, "name", name);
    attrs_set_integer(attrs, "cpus", traits->cpus);
    attrs_set_strings(attrs, "oses", oses, COUNT_OF(oses));
    attrs_set_strings(attrs, "programs", (const char *const *)programs.items, programs.count);
    attrs_set_integer(attrs, "pool", traits->pool);
    attrs_set_string(attrs, "gpu", gpu_names[traits->gpu]);
    attrs_set_integer(attrs, "speed", traits->speed);
    free(name);
    string_vec_free(&programs);
    return machine;
}

void farm_add_machines(struct farm *farm, struct sim *sim, struct rng *rng, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct traits traits = traits_of_kind(rng_below(rng, KINDS));
        struct machine *offer = offer_for(&traits, farm->machines.count);
        vec_push(&farm->machines, traits);
        vec_push(&farm->offers, offer);
        sim_add_node(sim, &(struct sim_machine){.real = offer});
    }
}

static uint64_t draw_program(struct rng *rng, const struct traits *machine)
{
    for (;;) {
        uint64_t program = UINT64_C(1) << rng_below(rng, PROGRAMS);
        if (machine->programs & program)
            return program;
    }
}

static uint32_t family_of(uint32_t os)
{
    return ((1U << OS_VERSIONS) - 1) << (os - os % OS_VERSIONS);
}

/* Modelled on one machine, so that at least that one matches. */
static struct needs draw_needs(struct rng *rng, const struct traits *model)
{
    struct needs needs = {.oses = 1U << model->os, .pools = UINT32_MAX};
    if (rng_chance(rng, 0.4))
        needs.oses = family_of(model->os);
    else if (rng_chance(rng, 0.7))
        needs.oses |= 1U << rng_below(rng, OSES);
    needs.programs = draw_program(rng, model);
    if (rng_chance(rng, 0.3))
        needs.programs |= draw_program(rng, model);
    if (rng_chance(rng, 0.3))
        needs.pools = 1U << model->pool;
    if (rng_chance(rng, 0.3))
        needs.liked_gpus = 1U << rng_below(rng, GPUS);
    if (rng_chance(rng, 0.3))
        needs.liked_speed = (uint32_t)rng_between(rng, 2, SPEEDS);
    return needs;
}

static char *os_requirement(uint32_t oses)
{
    uint32_t first = (uint32_t)__builtin_ctz(oses);
    uint32_t last = 31 - (uint32_t)__builtin_clz(oses);
    if (oses == family_of(first))
        return text_of("oses in ['%s']", families[first / OS_VERSIONS]);
    if (first == last)
        return text_of("oses in ['%s']", os_names[first]);
    return text_of("oses in ['%s', '%s']", os_names[first], os_names[last]);
}

static void spell_needs(const struct needs *needs, struct job_spec *spec)
{
    if (needs->oses != UINT32_MAX)
        vec_push(&spec->require, os_requirement(needs->oses));
    for (unsigned i = 0; i < PROGRAMS; i++)
        if (needs->programs >> i & 1)
            vec_push(&spec->require, text_of("programs in ['suite%02u']", i));
    if (needs->pools != UINT32_MAX)
        vec_push(&spec->require, text_of("pool == %d", __builtin_ctz(needs->pools)));
    if (needs->liked_gpus)
        vec_push(&spec->prefer,
                 text_of("gpu == '%s'", gpu_names[__builtin_ctz(needs->liked_gpus)]));
    if (needs->liked_speed)
        vec_push(&spec->prefer, text_of("speed >= %u", needs->liked_speed));
}

struct farm_job *farm_draw_job(struct farm *farm, struct rng *rng, double mean_ms, uint32_t tasks)
{
    while (farm->combinations.count < COMBINATIONS) {
        const struct traits *model = &farm->machines.items[rng_below(rng, farm->machines.count)];
        vec_push(&farm->combinations, draw_needs(rng, model));
    }
    struct farm_job *job = alloc_one(struct farm_job);
    job->needs = tasks ? (struct needs){.oses = UINT32_MAX, .pools = UINT32_MAX}
                       : farm->combinations.items[rng_below(rng, COMBINATIONS)];
    job->duration_ms = (int64_t)(tasks ? mean_ms : draw_exponential(rng, mean_ms)) + 1;
    struct job_spec *spec = &job->spec;
    spec_init(spec);
    spell_needs(&job->needs, spec);
    spec->owner = text_of("user%u", (unsigned)rng_below(rng, USERS));
    spec->priority = (int32_t)rng_below(rng, PRIORITIES);
    spec->is_array = tasks > 0;
    ranges_add(&spec->tasks, 0, MAX(tasks, 1) - 1);
    vec_push(&spec->command, alloc_string("/opt/farm/bin/run-suite"));
    vec_push(&spec->command, text_of("--build=%016llx", (unsigned long long)rng_next(rng)));
    vec_push(&farm->jobs, job);
    return job;
}

int farm_score(const struct needs *needs, const struct traits *machine)
{
    if (!(needs->oses >> machine->os & 1) || !(needs->pools >> machine->pool & 1) ||
        (needs->programs & ~machine->programs))
        return -1;
    return (int)(needs->liked_gpus >> machine->gpu & 1) +
           (needs->liked_speed && machine->speed >= needs->liked_speed);
}

void farm_free(struct farm *farm)
{
    vec_each (offer, &farm->offers)
        machine_destroy(*offer);
    vec_each (job, &farm->jobs) {
        spec_free(&(*job)->spec);
        free(*job);
    }
    vec_free(&farm->machines);
    vec_free(&farm->offers);
    vec_free(&farm->combinations);
    vec_free(&farm->jobs);
}
