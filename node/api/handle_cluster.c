/* This agent itself, and its view of the cluster in sum. */
#include "node/api/call.h"
#include "node/runner/enforcement.h"

#include <unistd.h>

static json_t *count_members(const member_vec *members)
{
    json_t *counts = json_object();
    for (enum member_state state = MEMBER_ALIVE; state <= MEMBER_LEFT; state++) {
        int64_t count = 0;
        vec_each (member, members)
            count += (*member)->state == state;
        field_set_integer(counts, member_state_name(state), count);
    }
    return counts;
}

static void add_to(json_t *totals, const char *key, int64_t amount)
{
    field_set_integer(totals, key, field_integer(totals, key) + amount);
}

static void add_resources(json_t *totals, const json_t *resources)
{
    static const char *const keys[] = {"cpus", "memory", "disk", "gpus"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        add_to(totals, keys[i], field_integer(resources, keys[i]));
    json_t *named = json_object_get(resources, "resources");
    const char *name;
    json_t *amount;
    json_object_foreach (named, name, amount) {
        add_to(json_object_get(totals, "resources"), name, json_integer_value(amount));
    }
}

/* Of the machines that are up. */
static json_t *sum_resources(const struct core *core, const member_vec *members, bool in_use)
{
    json_t *totals = describe_resources((struct resources){0}, NULL);
    vec_each (member, members) {
        const struct machine *machine = member_is_up(*member) ? core_machine_of(*member) : NULL;
        if (!machine)
            continue;
        json_t *own =
            describe_resources(in_use ? core_usage_of(core, *member) : machine->capacity, machine);
        add_resources(totals, own);
        json_decref(own);
    }
    return totals;
}

static void add_machines(json_t *result, const struct core *core)
{
    member_vec members = known_members(core);
    field_set(result, "members", count_members(&members));
    field_set(result, "capacity", sum_resources(core, &members, false));
    field_set(result, "used", sum_resources(core, &members, true));
    json_t *drained = json_array();
    vec_each (member, &members)
        if (member_is_up(*member) && core_is_drained(core, (*member)->identity->id))
            json_array_append_new(drained, field_of_text((*member)->identity->name));
    field_set(result, "drained", drained);
    bar_vec bars = core_bars(core, NULL);
    field_set(result, "bars", describe_bars(core, &bars, 0));
    vec_free(&bars);
    vec_free(&members);
}

static json_t *count_jobs(const struct core *core)
{
    uint64_t counts[STATE_COUNT] = {0};
    size_t position = 0;
    for (const struct job *job; (job = core_next_job(core, &position));)
        counts[job_state(job)]++;
    return describe_counts(counts);
}

void handle_status(struct call *call)
{
    const struct core *core = call->service->core;
    const struct identity *self = swim_self(core_members(core))->identity;
    struct core_status status = core_status(core);
    json_t *result = json_object();
    field_set_text(result, "name", self->name);
    field_set(result, "id", describe_hex(self->id));
    field_set_text(result, "address", address_format(&self->address).text);
    field_set_text(result, "http", call->service->http_url);
    field_set_text(result, "version", SHOAL_VERSION);
    field_set_integer(result, "pid", getpid());
    field_set_time(result, "started", call->service->started_us);
    field_set_text(result, "data_dir", call->service->data_dir);
    field_set_text(result, "enforcement", call->service->enforcement->mode);
    field_set_text(result, "enforcement_detail", call->service->enforcement->detail);
    add_machines(result, core);
    field_set_integer(result, "roster", (int64_t)status.roster);
    field_set_integer(result, "roster_up", (int64_t)status.roster_up);
    field_set_flag(result, "quorate", 2 * status.roster_up >= status.roster);
    field_set_flag(result, "synced", status.synced);
    field_set_flag(result, "leaving", status.leaving);
    field_set_text(result, "disk_failure", status.disk_failure);
    field_set(result, "jobs", count_jobs(core));
    field_set_integer(result, "tasks_here", (int64_t)status.tasks_here);
    field_set_integer(result, "jobs_stewarded", (int64_t)status.jobs_stewarded);
    field_set_integer(result, "claims", (int64_t)status.claims);
    field_set_integer(result, "claims_refused", (int64_t)status.claims_refused);
    field_set(result, "log_digest", describe_hex(core_log_digest(core)));
    call_answer(call, result);
}

/* Nothing wakes the call: service_say_goodbye() answers it. */
void handle_leave(struct call *call)
{
    call->service->hooks.leave(call->service->hooks.context);
}

void handle_restart(struct call *call)
{
    struct error error;
    if (core_status(call->service->core).leaving) {
        call_fail(call, "the agent is leaving: start it again once it has gone");
    } else if (call->service->hooks.restart(call->service->hooks.context, &error)) {
        json_t *result = json_object();
        field_set_time(result, "started", call->service->started_us);
        call_answer(call, result);
    } else {
        call_refuse(call, &error);
    }
}
