/* usage: what users have used in queues. */
#include "tools/cli/commands.h"
#include "tools/cli/grid.h"
#include "tools/cli/print.h"

#include <math.h>

struct usage_wish {
    char *by;
    string_vec users;
    string_vec queues;
};

#define FIELD(name) offsetof(struct usage_wish, name)

const struct option usage_options[] = {
    {"by", "user|queue", "one line for each of these, and not for each pair", FIELD(by),
     OPTION_TEXT},
    {"user", "USER", "only this owner's jobs", FIELD(users), OPTION_TEXTS, .letter = 'u'},
    {"queue", "QUEUE", "only jobs in this queue, or below it", FIELD(queues), OPTION_TEXTS},
    {0},
};

static const char *const count_keys[] = {"jobs", "attempts", "succeeded", "failed", "preempted"};
static const char *const time_keys[] = {"allocated_cpu_time", "cpu_time", "gpu_time"};

/* Hours are what pools are budgeted in, so they never turn into days. */
static void add_time(struct grid *grid, double time_s)
{
    double whole_s = round(time_s);
    grid_addf(grid, "%.0f:%02.0f:%02.0f", floor(whole_s / 3600), floor(fmod(whole_s, 3600) / 60),
              fmod(whole_s, 60));
}

static void add_row(struct grid *grid, const json_t *row)
{
    grid_add(grid, field_is_set(row, "user") ? field_text(row, "user") : "(all)");
    grid_add(grid, field_is_set(row, "queue") ? field_text(row, "queue") : "(all)");
    for (size_t i = 0; i < COUNT_OF(count_keys); i++)
        grid_addf(grid, "%.0f", field_real(row, count_keys[i]));
    for (size_t i = 0; i < COUNT_OF(time_keys); i++)
        add_time(grid, field_real(row, time_keys[i]));
}

static void add_up(json_t *total, const json_t *row, const char *const *keys, size_t count)
{
    for (size_t i = 0; i < count; i++)
        field_set(total, keys[i],
                  field_of_real(field_real(total, keys[i]) + field_real(row, keys[i])));
}

static void print_usage(const json_t *rows)
{
    struct grid grid = {"llrrrrrrrr"};
    grid_add_headings(&grid, "USER QUEUE JOBS ATTEMPTS SUCCEEDED FAILED PREEMPTED CPU-ALLOCATED "
                             "CPU-USED GPU-ALLOCATED");
    json_t *total = json_object();
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        add_row(&grid, row);
        add_up(total, row, count_keys, COUNT_OF(count_keys));
        add_up(total, row, time_keys, COUNT_OF(time_keys));
    }
    if (json_array_size(rows) > 1)
        add_row(&grid, total);
    json_decref(total);
    grid_print(&grid);
}

static json_t *ask_for_usage(struct invocation *it, struct error *error)
{
    struct usage_wish wish = {0};
    json_t *result = NULL;
    if (arguments_apply_own(&it->arguments, &wish, error)) {
        json_t *request = json_pack("{s:s}", "op", "usage");
        field_set_text(request, "by", wish.by);
        field_set(request, "user", field_of_texts(&wish.users));
        field_set(request, "queue", field_of_texts(&wish.queues));
        result = client_ask(&it->client, request, ASK_QUERY, error);
    }
    options_free(usage_options, &wish);
    return result;
}

bool command_usage(struct invocation *it, struct error *error)
{
    json_t *result = ask_for_usage(it, error);
    if (!result)
        return false;
    if (it->arguments.json)
        print_json(json_object_get(result, "usage"));
    else
        print_usage(json_object_get(result, "usage"));
    json_decref(result);
    return true;
}
