/* logs: each task's output in turn. */
#include "node/api/index_list.h"
#include "node/core/job.h"
#include "tools/cli/commands.h"
#include "tools/cli/print.h"
#include "tools/cli/stream.h"

#include <inttypes.h>
#include <unistd.h>

enum {
    MAX_NAMED_RANGES = 50
};

struct reading {
    struct stream stream;
    bool is_whole_job;
    int64_t unstarted; /* counted down, since the agent skips pages of such tasks */
    enum output_stream which;
    char *redirect; /* the job's pattern for that stream, or NULL */
    bool some_could_not_start;
};

static bool may_run_again(const json_t *task)
{
    for (enum job_state state = STATE_PENDING; state <= STATE_RUNNING; state++)
        if (strcmp(field_text(task, "state"), job_state_name(state)) == 0)
            return true;
    return false;
}

static bool print_task(struct reading *reading, json_t *task, struct error *error)
{
    struct stream *stream = &reading->stream;
    if (strcmp(field_text(task, "ending"), ending_name(ENDING_CANNOT_START)) == 0)
        reading->some_could_not_start = true;
    if (field_is_set(task, "locator")) {
        reading->unstarted--;
        if (!stream_attempt(stream, task, error))
            return false;
    }
    if (!stream->follow || !may_run_again(task))
        return true;
    return stream_later_attempts(stream, (uint32_t)field_integer(task, "index"), task, error);
}

static bool print_page(void *context, json_t *page, struct error *error)
{
    struct reading *reading = context;
    const json_t *job = json_object_get(page, "job");
    if (!reading->redirect && field_is_set(job, output_stream_names[reading->which])) {
        reading->redirect = alloc_string(field_text(job, output_stream_names[reading->which]));
        reading->stream.redirects[reading->which] = reading->redirect;
    }
    const json_t *counts = json_object_get(job, "counts");
    for (enum job_state state = 0; reading->is_whole_job && state < STATE_COUNT; state++)
        reading->unstarted += field_integer(counts, job_state_name(state));
    const json_t *tasks = json_object_get(page, "tasks");
    for (size_t i = 0; i < json_array_size(tasks); i++)
        if (!print_task(reading, json_array_get(tasks, i), error))
            return false;
    return true;
}

static void report_gaps(const struct reading *reading, const struct arguments *arguments)
{
    if (reading->unstarted > 0 && !arguments->follow)
        print_note("%" PRId64 " %s not started", reading->unstarted,
                   reading->unstarted == 1 ? "task has" : "tasks have");
    if (reading->some_could_not_start && !arguments->standard_error)
        print_note("the command could not start: 'shoal logs %s --stderr' says why",
                   arguments->words.items[0]);
    if (reading->stream.missing.count > 0) {
        struct buf indexes = {0};
        index_list_format(&indexes, &reading->stream.missing, false, MAX_NAMED_RANGES);
        print_note("output is missing for index %s", buf_text(&indexes));
        buf_free(&indexes);
    }
}

bool command_logs(struct invocation *it, struct error *error)
{
    const struct arguments *arguments = &it->arguments;
    struct target target;
    if (!target_parse(arguments->words.items[0], &target, error))
        return false;
    struct reading reading = {{&it->client,
                               target.job,
                               {-1, -1},
                               arguments->follow,
                               arguments->json,
                               .away = json_object()},
                              .is_whole_job = !target.has_index,
                              .unstarted = target.has_index,
                              .which = arguments->standard_error ? OUTPUT_STDERR : OUTPUT_STDOUT};
    reading.stream.fds[reading.which] = STDOUT_FILENO;
    json_t *request = request_about("tasks", &arguments->words, error);
    field_set_flag(request, "follow", arguments->follow);
    bool ok = client_ask_pages(&it->client, request, "from", print_page, &reading, error);
    if (ok && arguments->json)
        print_json_end(reading.stream.json_items, "");
    if (ok)
        report_gaps(&reading, arguments);
    it->exit_status = reading.stream.missing.count > 0;
    free(reading.redirect);
    json_decref(reading.stream.away);
    ranges_free(&reading.stream.missing);
    return ok;
}
