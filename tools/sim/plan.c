#include "tools/sim/sim.h"

#define DONGLES "dongles"

enum {
    PLENTY_MIB = 1 << 20
};

static const char *const zone_names[SIM_ZONES] = {"z0", "z1", "z2", "z3", "z4", "z5", "z6", "z7"};
static const char *const tool_names[SIM_TOOLS] = {"t0", "t1", "t2", "t3", "t4", "t5", "t6", "t7"};

static struct resources with_dongles(struct resources resources, uint32_t dongles)
{
    if (dongles)
        resources.named[resources.named_count++] =
            (struct named_amount){resource_kind(DONGLES), dongles};
    return resources;
}

static struct resources capacity_of(const struct sim_machine *machine)
{
    if (machine->real)
        return machine->real->capacity;
    uint32_t memory_mib = machine->memory_mib ? machine->memory_mib : PLENTY_MIB;
    return with_dongles(
        (struct resources){.cpus = machine->cpus, .memory_mib = memory_mib, .gpus = machine->gpus},
        machine->dongles);
}

static char *owner_test(const char *owner)
{
    if (!owner)
        return NULL;
    struct buf text = {0};
    buf_printf(&text, "job.owner == '%s'", owner);
    return buf_take_text(&text);
}

void sim_machine_encode(struct buf *out, const struct sim_machine *machine, const char *name)
{
    if (machine->real) {
        struct machine current = *machine->real;
        current.revision = JOB_REVISION;
        machine_encode(out, &current);
        return;
    }
    const char *tools[SIM_TOOLS] = {0};
    size_t tool_count = 0;
    for (uint32_t tool = 0; tool < SIM_TOOLS; tool++)
        if (machine->tools >> tool & 1)
            tools[tool_count++] = tool_names[tool];

    struct machine real = {.attrs = attrs_create(),
                           .capacity = capacity_of(machine),
                           .accept = owner_test(machine->accepts),
                           .favor = owner_test(machine->favors),
                           .fault = (char *)machine->fault,
                           .revision = JOB_REVISION + machine->upgrades};
    attrs_set_string(real.attrs, "name", name);
    attrs_set_integer(real.attrs, "cpus", real.capacity.cpus);
    attrs_set_integer(real.attrs, "memory", real.capacity.memory_mib);
    attrs_set_string(real.attrs, "zone", zone_names[machine->zone % SIM_ZONES]);
    attrs_set_strings(real.attrs, "tools", tools, tool_count);
    attrs_set_integer(real.attrs, "speed", machine->speed);
    attrs_set_integer(real.attrs, "gpus", machine->gpus);
    machine_encode(out, &real);
    free(real.accept);
    free(real.favor);
    attrs_destroy(real.attrs);
}

static void print_list(struct buf *out, const char *before, const char *const *names, size_t count,
                       uint32_t chosen)
{
    const char *separator = "";
    buf_printf(out, "%s [", before);
    for (size_t i = 0; i < count; i++) {
        if (chosen >> i & 1) {
            buf_printf(out, "%s'%s'", separator, names[i]);
            separator = ", ";
        }
    }
    buf_append_string(out, "]");
}

static void add_expression(string_vec *expressions, struct sim_condition condition)
{
    struct buf text = {0};
    switch (condition.kind) {
    case CONDITION_NONE:
        return;
    case ZONE_IN:
        print_list(&text, "zone in", zone_names, SIM_ZONES, condition.operand);
        break;
    case ZONE_NOT_IN:
        print_list(&text, "zone not in", zone_names, SIM_ZONES, condition.operand);
        break;
    case HAS_ANY_TOOL:
        print_list(&text, "tools in", tool_names, SIM_TOOLS, condition.operand);
        break;
    case SPEED_AT_LEAST:
        buf_printf(&text, "speed >= %u", condition.operand);
        break;
    }
    vec_push(expressions, buf_take_text(&text));
}

static bool holds(struct sim_condition condition, const struct sim_machine *machine)
{
    switch (condition.kind) {
    case ZONE_IN:
        return condition.operand >> machine->zone & 1;
    case ZONE_NOT_IN:
        return !(condition.operand >> machine->zone & 1);
    case HAS_ANY_TOOL:
        return (condition.operand & machine->tools) != 0;
    case SPEED_AT_LEAST:
        return machine->speed >= condition.operand;
    default:
        return false;
    }
}

static void add_dependency(struct job_spec *spec, struct sim_dependency dependency)
{
    struct buf text = {0};
    if (dependency.job)
        buf_append_string(&text, job_id_format(dependency.job->id).text);
    else if (dependency.sibling)
        buf_printf(&text, "#%u", dependency.sibling - 1);
    else
        return;
    string_vec *list = dependency.any_end ? &spec->after_any : &spec->after;
    vec_push(list, buf_take_text(&text));
}

static void add_policy(const struct sim_plan *plan, struct job_spec *spec)
{
    struct buf text = {0};
    spec->queue = plan->queue ? alloc_string(plan->queue) : NULL;
    spec->max_running = plan->max_running;
    spec->preemptible = plan->preemptible;
    spec->prefer_wait_ms = plan->prefer_wait_ms;
    spec->gpus = plan->gpus;
    if (plan->dongles) {
        buf_printf(&text, DONGLES "=%u", plan->dongles);
        vec_push(&spec->resources, buf_take_text(&text));
    }
    for (size_t i = 0; i < SIM_MAX_LIMITS && plan->limits[i].name; i++) {
        buf_printf(&text, "%s:%u", plan->limits[i].name, MAX(plan->limits[i].units, 1));
        vec_push(&spec->limits, buf_take_text(&text));
    }
    for (size_t i = 0; i < SIM_MAX_DEPENDENCIES; i++)
        add_dependency(spec, plan->after[i]);
}

void sim_plan_to_spec(const struct sim_plan *plan, struct job_spec *spec)
{
    if (plan->real) {
        spec_copy(spec, plan->real);
        return;
    }
    spec_init(spec);
    add_policy(plan, spec);
    spec->revision = JOB_REVISION + plan->upgrades;
    spec->owner = alloc_string(sim_plan_owner(plan));
    vec_push(&spec->command, alloc_string(plan->needs_program ? "tool" : "work"));
    if (plan->needs_mount || plan->delivery != DELIVERY_NONE)
        spec->cwd = alloc_string(plan->needs_mount ? "/mount" : "/home");
    spec->max_crashes = sim_plan_max_crashes(plan);
    spec->is_array = plan->array > 0;
    ranges_add(&spec->tasks, 0, sim_plan_task_count(plan) - 1);
    spec->cpus = sim_plan_demand(plan).cpus;
    spec->memory_mib = plan->memory_mib;
    spec->priority = plan->priority;
    spec->retries = plan->retries;
    spec->timeout_ms = plan->timeout_ms;
    spec->held = plan->held;
    spec->at_most_once = plan->at_most_once;
    if (plan->lease_ms)
        spec->lease_ms = plan->lease_ms;
    if (plan->grace_ms)
        spec->grace_ms = plan->grace_ms;
    if (plan->key) {
        struct buf key = {0};
        buf_printf(&key, "key-%u", plan->key);
        spec->idempotency_key = buf_take_text(&key);
    }
    for (size_t i = 0; i < SIM_MAX_CONDITIONS; i++) {
        add_expression(&spec->require, plan->require[i]);
        add_expression(&spec->prefer, plan->prefer[i]);
    }
}

const char *sim_plan_owner(const struct sim_plan *plan)
{
    return plan->owner ? plan->owner : "sim";
}

const char *sim_plan_queue(const struct sim_plan *plan)
{
    return plan->queue ? plan->queue : DEFAULT_QUEUE;
}

bool sim_plan_is_under(const struct sim_plan *plan, const char *queue)
{
    const char *own = sim_plan_queue(plan);
    size_t size = strlen(queue);
    return strncmp(own, queue, size) == 0 && (own[size] == '\0' || own[size] == '.');
}

uint32_t sim_plan_units(const struct sim_plan *plan, const char *limit)
{
    for (size_t i = 0; i < SIM_MAX_LIMITS && plan->limits[i].name; i++)
        if (strcmp(plan->limits[i].name, limit) == 0)
            return MAX(plan->limits[i].units, 1);
    return 0;
}

uint32_t sim_plan_max_crashes(const struct sim_plan *plan)
{
    return plan->max_crashes ? plan->max_crashes : DEFAULT_MAX_CRASHES;
}

uint32_t sim_plan_task_count(const struct sim_plan *plan)
{
    return plan->real ? (uint32_t)ranges_size(&plan->real->tasks) : MAX(plan->array, 1);
}

struct resources sim_plan_demand(const struct sim_plan *plan)
{
    if (plan->real)
        return spec_demand(plan->real);
    return with_dongles((struct resources){.cpus = MAX(plan->cpus, 1),
                                           .memory_mib = plan->memory_mib,
                                           .gpus = plan->gpus},
                        plan->dongles);
}

static uint32_t limit_room(uint32_t room, uint32_t capacity, uint32_t used, uint32_t each)
{
    return each ? MIN(room, (capacity - MIN(used, capacity)) / each) : room;
}

uint32_t sim_plan_room(const struct sim_plan *plan, const struct sim_machine *machine,
                       struct resources used)
{
    for (size_t i = 0; i < SIM_MAX_CONDITIONS; i++)
        if (plan->require[i].kind != CONDITION_NONE && !holds(plan->require[i], machine))
            return 0;
    if (machine->upgrades < plan->upgrades ||
        (machine->accepts && strcmp(machine->accepts, sim_plan_owner(plan)) != 0))
        return 0;
    uint32_t memory_mib = machine->memory_mib ? machine->memory_mib : PLENTY_MIB;
    uint32_t dongles_used = used.named_count ? used.named[0].amount : 0;
    uint32_t room = limit_room(UINT32_MAX, machine->cpus, used.cpus, MAX(plan->cpus, 1));
    room = limit_room(room, memory_mib, used.memory_mib, plan->memory_mib);
    room = limit_room(room, machine->gpus, used.gpus, plan->gpus);
    return limit_room(room, machine->dongles, dongles_used, plan->dongles);
}

bool sim_plan_fits(const struct sim_plan *plan, const struct sim_machine *machine,
                   struct resources used)
{
    return sim_plan_room(plan, machine, used) > 0;
}

uint32_t sim_plan_score(const struct sim_plan *plan, const struct sim_machine *machine)
{
    uint32_t score = 0;
    for (size_t i = 0; i < SIM_MAX_CONDITIONS; i++)
        score += holds(plan->prefer[i], machine);
    return score;
}
