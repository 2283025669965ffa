/* The commands that list jobs, wait for them and change them. */
#include "node/api/request.h"
#include "node/core/job.h"
#include "node/io/clock.h"
#include "tools/cli/commands.h"
#include "tools/cli/listing.h"
#include "tools/cli/print.h"

#include <inttypes.h>

enum {
    MAX_NAMED_JOBS = 10,    /* in a report of those that did not succeed */
    ANSWER_GRACE_MS = 2500, /* past a wait's timeout, for an agent that is slow or frozen */
};

json_t *request_about(const char *operation, const string_vec *words, struct error *error)
{
    struct target target;
    vec_each (word, words)
        if (!target_parse(*word, &target, error))
            return NULL;
    json_t *ids = json_array();
    vec_each (word, words)
        json_array_append_new(ids, field_of_text(*word));
    return json_pack("{s:s,s:o}", "op", operation, "ids", ids);
}

bool command_change(struct invocation *it, struct error *error)
{
    const struct arguments *arguments = &it->arguments;
    if (arguments->command->groups & GROUP_SET && !arguments->has_priority)
        return error_input(error, "there is nothing to set: give --priority N");
    json_t *request = request_about(arguments->command->name, &arguments->words, error);
    if (request && arguments->has_priority)
        field_set_integer(request, "priority", arguments->priority);
    return client_tell(&it->client, request, ASK_CHANGE, error);
}

static bool has_succeeded(const char *state)
{
    return strcmp(state, job_state_name(STATE_SUCCEEDED)) == 0;
}

static void report_states(struct invocation *it, const json_t *states)
{
    const string_vec *ids = &it->arguments.words;
    size_t others = 0;
    size_t printed = 0;
    for (size_t i = 0; i < ids->count; i++) {
        const char *state = field_item_text(states, i);
        others += !has_succeeded(state);
        if (it->arguments.json) {
            json_t *item = json_pack("{s:s,s:s}", "id", ids->items[i], "state", state);
            print_json_item(item, &printed);
            json_decref(item);
        } else if (!has_succeeded(state) && others <= MAX_NAMED_JOBS) {
            print_note("job %s: %s", ids->items[i], state);
        }
    }
    if (it->arguments.json)
        print_json_end(printed, "");
    else if (others > MAX_NAMED_JOBS)
        print_note("and %zu more that have not succeeded", others - MAX_NAMED_JOBS);
    it->exit_status = others > 0;
}

bool command_wait(struct invocation *it, struct error *error)
{
    const struct arguments *arguments = &it->arguments;
    json_t *request = request_about("wait", &arguments->words, error);
    if (request && arguments->has_timeout) {
        field_set_integer(request, "timeout_ms", arguments->timeout_ms);
        it->client.deadline_ms = clock_now_ms() + arguments->timeout_ms + ANSWER_GRACE_MS;
    }
    json_t *result = client_ask(&it->client, request, ASK_WAIT, error);
    if (!result && clock_now_ms() < it->client.deadline_ms)
        return false;
    if (result)
        report_states(it, json_object_get(result, "states"));
    if (!field_flag(result, "finished")) {
        print_note("timed out after %s", units_format_duration(arguments->timeout_ms).text);
        it->exit_status = EXIT_TIMED_OUT;
    }
    json_decref(result);
    return true;
}

static void add_job_row(struct grid *grid, const json_t *job)
{
    grid_add(grid, field_text(job, "id"));
    grid_add(grid, field_text(job, "name"));
    grid_add(grid, field_text(job, "owner"));
    grid_addf(grid, "%" PRId64, field_integer(job, "priority"));
    grid_add(grid, field_text(job, "state"));
    grid_add(grid, format_time(field_real(job, "submitted")).text);
    struct buf counts = {0};
    format_counts(&counts, json_object_get(job, "counts"));
    grid_take(grid, &counts);
}

bool command_jobs(struct invocation *it, struct error *error)
{
    struct listing listing = {"jobs", it->arguments.json, add_job_row, {"lllrlll"}};
    grid_add_headings(&listing.grid, "ID NAME OWNER PRIORITY STATE SUBMITTED TASKS");
    json_t *request = json_pack("{s:s,s:b}", "op", "jobs", "all", it->arguments.all);
    return listing_print(&listing, &it->client, request, "after", error);
}

bool command_why(struct invocation *it, struct error *error)
{
    json_t *request = request_about("why", &it->arguments.words, error);
    json_t *result = client_ask(&it->client, request, ASK_QUERY, error);
    if (!result)
        return false;
    if (it->arguments.json) {
        print_json(result);
    } else {
        struct buf line = {0};
        buf_printf(&line, "%s: %s", field_text(result, "reason"), field_text(result, "detail"));
        print_line(buf_text(&line));
        buf_free(&line);
    }
    json_decref(result);
    return true;
}
