/* The members, and this agent itself. */
#include "node/api/call.h"

#include "gossip/base/text.h"

#include <inttypes.h>
#include <strings.h>
#include <unistd.h>

typedef VEC(const struct member *) member_vec;

static json_t *describe_hex(uint64_t number)
{
    return json_sprintf("%016" PRIx64, number);
}

json_t *describe_node(const struct core *core, node_id id)
{
    const struct member *member = swim_find(core_members(core), id);
    return member && member->identity ? field_of_text(member->identity->name) : describe_hex(id);
}

static int compare_members(const void *left, const void *right)
{
    const struct member *a = *(const struct member *const *)left;
    const struct member *b = *(const struct member *const *)right;
    int order = strverscmp(a->identity->name, b->identity->name);
    if (order == 0)
        order = COMPARE(a->state, b->state);
    return order ? order : COMPARE(a->identity->id, b->identity->id);
}

static member_vec known_members(const struct core *core)
{
    size_t slot_count;
    const struct member *members = swim_members(core_members(core), &slot_count);
    member_vec known = {0};
    for (size_t i = 0; i < slot_count; i++)
        if (members[i].identity)
            vec_push(&known, &members[i]);
    return known;
}

static bool has_spelling(const struct value *value)
{
    for (size_t i = 0; value->kind == VALUE_LIST && i < value->size; i++)
        if (has_spelling(&value->items[i]))
            return true;
    return (value->kind == VALUE_INTEGER || value->kind == VALUE_REAL) && value->text;
}

static json_t *describe_value(const struct value *value, bool as_spelt)
{
    if (as_spelt && value->kind != VALUE_LIST && has_spelling(value))
        return field_of_text(value->text);
    if (value->kind == VALUE_BOOLEAN)
        return json_boolean(value->boolean);
    if (value->kind == VALUE_INTEGER)
        return json_integer(value->integer);
    if (value->kind == VALUE_REAL)
        return field_of_real(value->real);
    if (value->kind != VALUE_LIST)
        return field_of_text(value->kind == VALUE_STRING ? value->text : NULL);
    json_t *items = json_array();
    for (size_t i = 0; i < value->size; i++)
        json_array_append_new(items, describe_value(&value->items[i], as_spelt));
    return items;
}

static json_t *describe_resources(struct resources resources)
{
    return json_pack("{s:I,s:I}", "cpus", (json_int_t)resources.cpus, "memory",
                     (json_int_t)resources.memory_mib);
}

static json_t *describe_member(const struct core *core, const struct member *member)
{
    const struct identity *identity = member->identity;
    const struct machine *machine = core_machine_of(member);
    json_t *attributes = json_object();
    json_t *spellings = json_object();
    for (size_t i = 0; machine && i < attrs_count(machine->attrs); i++) {
        const struct attr *attr = attrs_at(machine->attrs, i);
        field_set(attributes, attr->name, describe_value(&attr->value, false));
        if (has_spelling(&attr->value))
            field_set(spellings, attr->name, describe_value(&attr->value, true));
    }
    if (machine && !attrs_get(machine->attrs, "load"))
        field_set(attributes, "load", field_of_real(member->load_centi / 100.0));
    json_t *object = json_object();
    field_set_text(object, "name", identity->name);
    field_set(object, "id", describe_hex(identity->id));
    field_set_text(object, "state", member_state_name(member->state));
    field_set_text(object, "address", address_format(&identity->address).text);
    field_set_flag(object, "self", identity == swim_self(core_members(core))->identity);
    field_set_flag(object, "transient", identity->transient);
    field_set(object, "capacity", machine ? describe_resources(machine->capacity) : json_null());
    field_set(object, "used", describe_resources(core_usage_of(core, member)));
    field_set(object, "attributes", attributes);
    field_set(object, "spellings", spellings);
    return object;
}

void handle_nodes(struct call *call)
{
    enum {
        PAGE_NODES = 256
    };
    member_vec members = known_members(call->service->core);
    vec_sort(&members, compare_members);
    size_t end = MIN(members.count, (size_t)call->request.from + PAGE_NODES);
    json_t *nodes = json_array();
    for (size_t i = (size_t)call->request.from; i < end; i++)
        json_array_append_new(nodes, describe_member(call->service->core, members.items[i]));
    json_t *result = json_pack("{s:o}", "nodes", nodes);
    if (end < members.count)
        field_set_integer(result, "next", (int64_t)end);
    vec_free(&members);
    call_answer(call, result);
}

static json_t *count_members(const struct core *core)
{
    json_t *counts = json_object();
    member_vec members = known_members(core);
    for (enum member_state state = MEMBER_ALIVE; state <= MEMBER_LEFT; state++) {
        int64_t count = 0;
        vec_each (member, &members)
            count += (*member)->state == state;
        field_set_integer(counts, member_state_name(state), count);
    }
    vec_free(&members);
    return counts;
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
    field_set_text(result, "version", SHOAL_VERSION);
    field_set_integer(result, "pid", getpid());
    field_set_time(result, "started", call->service->started_us);
    field_set_text(result, "data_dir", call->service->data_dir);
    field_set(result, "members", count_members(core));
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

static bool goes_by(const struct member *member, const char *word)
{
    json_t *id = describe_hex(member->identity->id);
    bool same = strcasecmp(member->identity->name, word) == 0 ||
                strcasecmp(json_string_value(id), word) == 0;
    json_decref(id);
    return same;
}

typedef VEC(node_id) node_id_vec;

/* A reused name may stand for several members. The ones that are up are never meant. */
static bool find_absent(const struct core *core, const char *word, node_id_vec *absent,
                        struct error *error)
{
    member_vec members = known_members(core);
    struct spelling spelling = {.word = word};
    bool is_up = false;
    vec_each (member, &members) {
        if (!goes_by(*member, word))
            spelling_offer(&spelling, (*member)->identity->name);
        else if (member_is_up(*member))
            is_up = true;
        else
            vec_push(absent, (*member)->identity->id);
    }
    vec_free(&members);
    /* 'shoal why' gives the id of a steward that has been off the list for long. */
    if (absent->count == 0 && !is_up && strlen(word) == 2 * sizeof(node_id) &&
        strspn(word, "0123456789abcdefABCDEF") == strlen(word))
        vec_push(absent, strtoull(word, NULL, 16));
    if (absent->count > 0)
        return true;
    if (is_up)
        return error_failed(error,
                            "%.128s is up, and only a node that is down can be forgotten: run "
                            "'shoal leave' there, or wait until 'shoal nodes' shows it dead",
                            word);
    if (spelling.best)
        return error_failed(error, "unknown node '%.128s': did you mean '%s'?", word,
                            spelling.best);
    return error_failed(error, "unknown node '%.128s': 'shoal nodes' lists them", word);
}

static void report_forgotten(struct call *call)
{
    if (call->outcome == REQUEST_DISK_FAILED)
        call_warn(call, "the agent cannot write to its disk (%s): repeat this on another node",
                  call_disk_failure(call));
    call_answer(call, json_object());
}

void handle_forget(struct call *call)
{
    node_id_vec absent = {0};
    struct error error;
    find_absent(call->service->core, call->request.node, &absent, &error);
    vec_each (id, &absent)
        if (core_forget(call->service->core, clock_now(), *id, call_ticket(call), &error))
            call_await_ticket(call, report_forgotten);
    vec_free(&absent);
    if (call->tickets_out == 0)
        call_refuse(call, &error);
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
