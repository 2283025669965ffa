#include "tools/cli/outputs.h"

#include "node/io/clock.h"
#include "tools/cli/print.h"

enum {
    ANSWER_GRACE_MS = 2500, /* past a wait's timeout, for an agent that is slow or frozen */
    QUIET_MS = 1000,        /* a delivery that takes no longer is not worth a word */
    MAX_NOTES = 10,         /* of each kind */
};

json_t *outputs_ask_wait(struct client *client, json_t *request, int64_t until_ms,
                         int64_t deadline_ms, struct error *error)
{
    field_set(request, "timeout_ms",
              until_ms == NEVER ? json_null() : json_integer(MAX(until_ms - clock_now_ms(), 0)));
    client->deadline_ms = deadline_ms == NEVER ? NEVER : deadline_ms + ANSWER_GRACE_MS;
    return client_ask(client, json_incref(request), ASK_WAIT, error);
}

/* NULL if no outputs are on their way. */
static const json_t *first_pending(const json_t *result)
{
    const json_t *outputs = json_object_get(result, "outputs");
    for (size_t i = 0; i < json_array_size(outputs); i++)
        if (field_is_set(json_array_get(outputs, i), "pending_task"))
            return json_array_get(outputs, i);
    return NULL;
}

static void explain_pending(struct client *client, const json_t *item)
{
    json_t *request =
        json_pack("{s:s,s:[s]}", "op", "show", "ids", field_text(item, "pending_task"));
    json_t *shown = client_ask(client, request, ASK_QUERY, NULL);
    const json_t *attempts =
        json_object_get(json_array_get(json_object_get(shown, "tasks"), 0), "attempts");
    const char *cause = "";
    for (size_t i = 0; i < json_array_size(attempts); i++) {
        const json_t *attempt = json_array_get(attempts, i);
        if (strcmp(field_text(attempt, "delivery"), "pending") == 0)
            cause = field_text(attempt, "obstacle");
    }
    print_note("job %s has ended; waiting for its outputs%s%s\n'shoal fetch %s DIR' brings them to "
               "another place",
               field_text(item, "id"), *cause ? ": " : "", cause, field_text(item, "id"));
    json_decref(shown);
}

static size_t open_position(const json_t *result, size_t i)
{
    return (size_t)json_integer_value(json_array_get(json_object_get(result, "open"), i));
}

/* Brings `result` up to date with the answer about its open targets. */
static void merge(json_t *result, const json_t *answer)
{
    json_t *states = json_object_get(answer, "states");
    for (size_t i = 0; i < json_array_size(states); i++)
        json_array_set(json_object_get(result, "states"), open_position(result, i),
                       json_array_get(states, i));
    json_t *open = json_array();
    for (size_t i = 0; i < json_array_size(json_object_get(answer, "open")); i++)
        json_array_append_new(
            open, json_integer((json_int_t)open_position(result, open_position(answer, i))));
    json_t *outputs = json_array();
    const json_t *before = json_object_get(result, "outputs");
    for (size_t i = 0; i < json_array_size(before); i++)
        if (!field_is_set(json_array_get(before, i), "pending_task"))
            json_array_append(outputs, json_array_get(before, i));
    json_array_extend(outputs, json_object_get(answer, "outputs"));
    json_object_update_new(result, json_pack("{s:o,s:o,s:b}", "open", open, "outputs", outputs,
                                             "finished", field_flag(answer, "finished")));
}

/* It leaves out the targets that are over, since their jobs may have been dropped by now. */
static json_t *await_open(struct client *client, const json_t *first_request, json_t *result,
                          int64_t until_ms, int64_t deadline_ms, struct error *error)
{
    json_t *ids = json_array();
    for (size_t i = 0; i < json_array_size(json_object_get(result, "open")); i++)
        json_array_append(
            ids, json_array_get(json_object_get(first_request, "ids"), open_position(result, i)));
    json_t *request = json_pack("{s:s,s:o}", "op", "wait", "ids", ids);
    json_t *answer = outputs_ask_wait(client, request, until_ms, deadline_ms, error);
    json_decref(request);
    if (!answer) {
        json_decref(result);
        return NULL;
    }
    merge(result, answer);
    json_decref(answer);
    return result;
}

json_t *outputs_await_pending(struct client *client, const json_t *request, json_t *result,
                              int64_t deadline_ms, struct error *error)
{
    if (!first_pending(result))
        return result;
    result = await_open(client, request, result, MIN(clock_now_ms() + QUIET_MS, deadline_ms),
                        deadline_ms, error);
    if (!result || field_flag(result, "finished"))
        return result;
    if (first_pending(result))
        explain_pending(client, first_pending(result));
    if (clock_now_ms() >= deadline_ms)
        return result;
    return await_open(client, request, result, deadline_ms, deadline_ms, error);
}

bool outputs_report(const json_t *result)
{
    const json_t *outputs = json_object_get(result, "outputs");
    size_t withheld = 0;
    size_t kept = 0;
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        const json_t *item = json_array_get(outputs, i);
        const char *id = field_text(item, "id");
        const json_t *aside = json_object_get(item, "kept_aside");
        if (aside && kept++ < MAX_NOTES)
            print_note("job %s replaced files that it never saw: the old ones are in %s, on %s", id,
                       field_text(aside, "directory"), field_text(aside, "node"));
        if (field_integer(item, "withheld") > 0 && withheld++ < MAX_NOTES)
            print_note(
                "job %s left more files than come back unasked: 'shoal fetch %s' brings them", id,
                id);
    }
    if (kept > MAX_NOTES)
        print_note("%zu more jobs replaced files: 'shoal show ID' says where the old ones are",
                   kept - MAX_NOTES);
    if (withheld > MAX_NOTES)
        print_note("%zu more jobs wait for 'shoal fetch': 'shoal jobs' lists them",
                   withheld - MAX_NOTES);
    return withheld == 0 && !first_pending(result);
}

bool outputs_await(struct client *client, job_id job, bool *are_home, struct error *error)
{
    json_t *request = json_pack("{s:s,s:[s],s:b}", "op", "wait", "ids", job_id_format(job).text,
                                "tasks_only", true);
    json_t *result = outputs_ask_wait(client, request, NEVER, NEVER, error);
    result = outputs_await_pending(client, request, result, NEVER, error);
    bool ok = result;
    *are_home = ok && outputs_report(result);
    json_decref(result);
    json_decref(request);
    return ok;
}
