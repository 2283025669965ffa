/* logs: each task's output in turn. */
#include "node/core/job.h"
#include "tools/cli/commands.h"
#include "tools/cli/print.h"
#include "tools/cli/stream.h"

#include <unistd.h>

struct reading {
    struct stream stream;
    json_t *away; /* its keys are the nodes that did not answer, so that each is awaited once */
    size_t unstarted;
    bool incomplete;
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
    bool has_started = field_is_set(task, "locator");
    reading->unstarted += !has_started;
    if (has_started && !field_is_set(reading->away, field_text(task, "node"))) {
        reading->incomplete = reading->incomplete || stream->incomplete;
        stream->incomplete = false;
        if (!stream_attempt(stream, task, error))
            return false;
        if (stream->incomplete)
            field_set_flag(reading->away, field_text(task, "node"), true);
    }
    if (!stream->follow || !may_run_again(task))
        return true;
    return stream_later_attempts(stream, (uint32_t)field_integer(task, "index"), task, error);
}

static bool print_page(void *context, json_t *page, struct error *error)
{
    const json_t *tasks = json_object_get(page, "tasks");
    for (size_t i = 0; i < json_array_size(tasks); i++)
        if (!print_task(context, json_array_get(tasks, i), error))
            return false;
    return true;
}

bool command_logs(struct invocation *it, struct error *error)
{
    const struct arguments *arguments = &it->arguments;
    struct target target;
    if (!target_parse(arguments->words.items[0], &target, error))
        return false;
    struct reading reading = {
        {&it->client, target.job, {-1, -1}, arguments->follow, arguments->json}, json_object()};
    reading.stream.fds[arguments->standard_error ? OUTPUT_STDERR : OUTPUT_STDOUT] = STDOUT_FILENO;
    json_t *request = request_about("tasks", &arguments->words, error);
    bool ok = client_ask_pages(&it->client, request, "from", print_page, &reading, error);
    json_decref(reading.away);
    if (ok && arguments->json)
        print_json_end(reading.stream.json_items, "");
    if (ok && reading.unstarted > 0 && !arguments->follow)
        print_note("%zu %s not started", reading.unstarted,
                   reading.unstarted == 1 ? "task has" : "tasks have");
    it->exit_status = reading.incomplete || reading.stream.incomplete;
    return ok;
}
