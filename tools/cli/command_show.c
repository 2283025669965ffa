/* show: a job's description, then a row for each task. */
#include "node/api/job_options.h"
#include "node/core/attempt.h"
#include "tools/cli/commands.h"
#include "tools/cli/grid.h"
#include "tools/cli/print.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    USUAL_TASK_ROWS = 50
};

struct showing {
    const struct arguments *arguments;
    struct grid tasks;
    size_t count;
    bool has_begun;
    bool is_cut;
};

static void add_fact(struct grid *facts, const char *name, const char *value)
{
    if (!*value)
        return;
    grid_add(facts, name);
    grid_add(facts, value);
}

static void add_option(struct grid *facts, const struct option *option, const json_t *value)
{
    struct buf number = {0};
    if (json_is_array(value)) {
        for (size_t i = 0; i < json_array_size(value); i++)
            add_fact(facts, option->name, field_item_text(value, i));
    } else if (option->type == OPTION_SIZE) {
        add_fact(facts, option->name, units_format_size((uint64_t)json_integer_value(value)).text);
    } else if (option->type == OPTION_DURATION) {
        int64_t duration_ms = (int64_t)(json_number_value(value) * 1000 + 0.5);
        add_fact(facts, option->name, units_format_duration(duration_ms).text);
    } else if (json_is_string(value)) {
        add_fact(facts, option->name, json_string_value(value));
    } else {
        field_append_json(&number, value);
        add_fact(facts, option->name, json_is_true(value) ? "yes" : buf_text(&number));
    }
    buf_free(&number);
}

static void add_options(struct grid *facts, json_t *job)
{
    for (const struct option *option = job_options; option->name; option++) {
        const char *key;
        json_t *value;
        json_object_foreach (job, key, value) {
            if (option_name_matches(option->name, key) && strcmp(key, "name") != 0)
                add_option(facts, option, value);
        }
    }
}

static void print_job(json_t *job)
{
    struct grid facts = {"ll"};
    static const char *const plain[] = {"id", "name", "owner", "state"};
    for (size_t i = 0; i < COUNT_OF(plain); i++)
        add_fact(&facts, plain[i], field_text(job, plain[i]));
    struct buf text = {0};
    if (field_is_set(job, "array")) {
        format_counts(&text, json_object_get(job, "counts"));
        grid_add(&facts, "tasks");
        grid_take(&facts, &text);
        const char *state;
        json_t *indexes = json_object_get(job, "indexes");
        json_t *list;
        json_object_foreach (indexes, state, list) {
            add_fact(&facts, state, field_text(indexes, state));
        }
    }
    const json_t *command = json_object_get(job, "command");
    for (size_t i = 0; i < json_array_size(command); i++) {
        buf_append_string(&text, i ? " " : "");
        format_shell_word(&text, field_item_text(command, i));
    }
    grid_add(&facts, "command");
    grid_take(&facts, &text);
    add_fact(&facts, "directory", field_text(job, "directory"));
    add_options(&facts, job);
    add_fact(&facts, "submitted", format_time(field_real(job, "submitted")).text);
    add_fact(&facts, "steward", field_text(job, "steward"));
    grid_print(&facts);
    putchar('\n');
}

static void describe_cause(struct buf *out, const json_t *task)
{
    const char *ending = field_text(task, "ending");
    if (strcmp(ending, ending_name(ENDING_EXITED)) != 0)
        buf_append_string(out, ending);
    else if (field_is_set(task, "signal"))
        buf_printf(out, "signal %" PRId64 " (%s)", field_integer(task, "signal"),
                   strsignal((int)field_integer(task, "signal")));
    if (field_is_set(task, "detail"))
        buf_printf(out, "%s%s", out->size ? ": " : "", field_text(task, "detail"));
}

static void add_number(struct grid *grid, const json_t *task, const char *key, bool is_known)
{
    if (is_known)
        grid_addf(grid, "%" PRId64, field_integer(task, key));
    else
        grid_add(grid, "-");
}

static void add_task_row(struct grid *grid, const json_t *task)
{
    bool has_started = field_is_set(task, "node");
    add_number(grid, task, "index", true);
    grid_add(grid, field_text(task, "state"));
    grid_add(grid, has_started ? field_text(task, "node") : "-");
    add_number(grid, task, "attempt", has_started);
    add_number(grid, task, "exit_code", field_is_set(task, "exit_code"));
    grid_add(grid, format_time(field_real(task, "start")).text);
    struct units_text elapsed = format_elapsed(field_real(task, "elapsed"));
    grid_add(grid, field_is_set(task, "elapsed") ? elapsed.text : "-");
    struct buf cause = {0};
    describe_cause(&cause, task);
    grid_take(grid, &cause);
}

/* All of the job's object but its closing brace, since the tasks come page by page. */
static void begin_json(const json_t *job)
{
    struct buf text = {0};
    field_append_json(&text, job);
    buf_truncate(&text, text.size - (text.size > 0));
    printf("%s, \"tasks\": ", buf_text(&text));
    buf_free(&text);
}

static bool take_page(void *context, json_t *page, struct error *error)
{
    (void)error;
    struct showing *showing = context;
    json_t *job = json_object_get(page, "job");
    const json_t *tasks = json_object_get(page, "tasks");
    bool is_first = !showing->has_begun;
    showing->has_begun = true;
    if (showing->arguments->json) {
        if (is_first)
            begin_json(job);
        print_json_items(tasks, &showing->count);
        return true;
    }
    if (is_first)
        print_job(job);
    for (size_t i = 0; i < json_array_size(tasks); i++)
        add_task_row(&showing->tasks, json_array_get(tasks, i));
    if (!showing->arguments->all) {
        showing->is_cut = field_is_set(page, "next");
        json_object_del(page, "next");
    }
    return true;
}

bool command_show(struct invocation *it, struct error *error)
{
    const struct arguments *arguments = &it->arguments;
    json_t *request = request_about("show", &arguments->words, error);
    if (!request)
        return false;
    if (!arguments->json && !arguments->all)
        field_set_integer(request, "limit", USUAL_TASK_ROWS);
    struct showing showing = {arguments, {"rllrrlrl"}};
    grid_add_headings(&showing.tasks, "INDEX STATE NODE ATTEMPT EXIT STARTED ELAPSED NOTE");
    bool ok = client_ask_pages(&it->client, request, "from", take_page, &showing, error);
    if (ok && arguments->json)
        print_json_end(showing.count, "}");
    else if (ok)
        grid_print(&showing.tasks);
    grid_free(&showing.tasks);
    if (showing.is_cut)
        print_note("these are the first %d tasks: add --all for the rest, or name one as ID:INDEX",
                   USUAL_TASK_ROWS);
    return ok;
}
