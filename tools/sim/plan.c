#include "tools/sim/plan.h"

enum {
    PLENTY_MIB = 1 << 20
};

static const char *const zone_names[SIM_ZONES] = {"z0", "z1", "z2", "z3", "z4", "z5", "z6", "z7"};
static const char *const tool_names[SIM_TOOLS] = {"t0", "t1", "t2", "t3", "t4", "t5", "t6", "t7"};

struct resources sim_machine_capacity(const struct sim_machine *machine)
{
    return (struct resources){.cpus = machine->cpus,
                              .memory_mib = machine->memory_mib ? machine->memory_mib : PLENTY_MIB};
}

void sim_machine_encode(struct buf *out, const struct sim_machine *machine, const char *name)
{
    const char *tools[SIM_TOOLS] = {0};
    size_t tool_count = 0;
    for (uint32_t tool = 0; tool < SIM_TOOLS; tool++)
        if (machine->tools >> tool & 1)
            tools[tool_count++] = tool_names[tool];

    struct machine real = {.attrs = attrs_create(), .capacity = sim_machine_capacity(machine)};
    attrs_set_string(real.attrs, "name", name);
    attrs_set_integer(real.attrs, "cpus", real.capacity.cpus);
    attrs_set_integer(real.attrs, "memory", real.capacity.memory_mib);
    attrs_set_string(real.attrs, "zone", zone_names[machine->zone % SIM_ZONES]);
    attrs_set_strings(real.attrs, "tools", tools, tool_count);
    attrs_set_integer(real.attrs, "speed", machine->speed);
    machine_encode(out, &real);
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

void sim_plan_to_spec(const struct sim_plan *plan, struct job_spec *spec)
{
    spec_init(spec);
    spec->owner = alloc_string("sim");
    vec_push(&spec->command, alloc_string("work"));
    spec->is_array = plan->array > 0;
    ranges_add(&spec->tasks, 0, sim_plan_task_count(plan) - 1);
    spec->cpus = sim_plan_demand(plan).cpus;
    spec->memory_mib = plan->memory_mib;
    spec->priority = plan->priority;
    spec->retries = plan->retries;
    spec->timeout_ms = plan->timeout_ms;
    spec->held = plan->held;
    spec->at_most_once = plan->at_most_once;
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

uint32_t sim_plan_task_count(const struct sim_plan *plan)
{
    return MAX(plan->array, 1);
}

struct resources sim_plan_demand(const struct sim_plan *plan)
{
    return (struct resources){.cpus = MAX(plan->cpus, 1), .memory_mib = plan->memory_mib};
}

bool sim_plan_fits(const struct sim_plan *plan, const struct sim_machine *machine,
                   struct resources used)
{
    for (size_t i = 0; i < SIM_MAX_CONDITIONS; i++)
        if (plan->require[i].kind != CONDITION_NONE && !holds(plan->require[i], machine))
            return false;
    struct resources capacity = sim_machine_capacity(machine);
    struct resources demand = sim_plan_demand(plan);
    return used.cpus + demand.cpus <= capacity.cpus &&
           used.memory_mib + demand.memory_mib <= capacity.memory_mib;
}

uint32_t sim_plan_score(const struct sim_plan *plan, const struct sim_machine *machine)
{
    uint32_t score = 0;
    for (size_t i = 0; i < SIM_MAX_CONDITIONS; i++)
        score += holds(plan->prefer[i], machine);
    return score;
}
