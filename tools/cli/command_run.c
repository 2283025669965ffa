/* run: submits a job, streams its output, and ends as it did. */
#include "node/api/index_list.h"
#include "node/api/job_options.h"
#include "node/core/job.h"
#include "node/io/clock.h"
#include "tools/cli/commands.h"
#include "tools/cli/print.h"
#include "tools/cli/stream.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum {
    EXIT_BY_SIGNAL = 128,
    QUIET_WAIT_MS = 2000, /* for a start, before `run` says why there is none */
};

static volatile sig_atomic_t caught_signal;

static void on_signal(int number)
{
    caught_signal = number;
}

/* From before the submission, so that no moment leaves a job behind. */
static void catch_signals(void)
{
    struct sigaction action = {.sa_handler = on_signal};
    struct sigaction hangup;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as by nohup */
        sigaction(SIGHUP, &action, NULL);
    signal(SIGPIPE, SIG_IGN);
}

/* Also says what the task's own output cannot have said. */
static int exit_status_of(const json_t *shown, const char *name)
{
    const json_t *job = json_object_get(shown, "job");
    const json_t *task = json_array_get(json_object_get(shown, "tasks"), 0);
    const char *state = field_text(task, "state");
    const char *ending = field_text(task, "ending");
    int exit_code = (int)field_integer(task, "exit_code");
    if (strcmp(state, job_state_name(STATE_SUCCEEDED)) == 0)
        return 0;
    if (field_is_set(job, "failed_dependency")) {
        print_note("%s was %s, because its dependency %s did not succeed", name, state,
                   field_text(job, "failed_dependency"));
    } else if (strcmp(state, job_state_name(STATE_FAILED)) != 0) {
        print_note("%s was %s", name, state);
    } else if (strcmp(ending, ending_name(ENDING_TIMED_OUT)) == 0) {
        print_note("%s timed out on %s", name, field_text(task, "node"));
        return EXIT_TIMED_OUT;
    } else if (strcmp(ending, ending_name(ENDING_CANNOT_START)) == 0) {
        print_note("%s could not start on %s", name, field_text(task, "node"));
    } else if (field_is_set(task, "detail")) {
        print_note("%s failed on %s: %s", name, field_text(task, "node"),
                   field_text(task, "detail"));
    } else if (field_is_set(task, "signal")) {
        print_note("%s was killed on %s: %s", name, field_text(task, "node"),
                   strsignal((int)field_integer(task, "signal")));
    }
    return exit_code > 0 && exit_code <= UINT8_MAX ? exit_code : 1;
}

static json_t *ask_about_job(const struct stream *stream, const char *operation,
                             struct error *error)
{
    json_t *request = json_pack("{s:s,s:[s],s:i}", "op", operation, "ids",
                                job_id_format(stream->job).text, "limit", 1);
    return client_ask(stream->client, request, ASK_QUERY, error);
}

/* A reused key names a job whose tasks need not be those of this command line. */
static bool adopt_tasks(const struct stream *stream, struct job_spec *spec, struct error *error)
{
    json_t *shown = ask_about_job(stream, "show", error);
    const json_t *job = json_object_get(shown, "job");
    spec->is_array = field_is_set(job, "array");
    struct ranges tasks;
    bool ok = shown && index_list_parse(spec->is_array ? field_text(job, "array") : "0", &tasks,
                                        &spec->descending, error);
    if (ok) {
        ranges_free(&spec->tasks);
        spec->tasks = tasks;
        ranges_free(&spec->indexes);
        spec->chunk = (uint32_t)field_integer(job, "chunk");
        ok = spec_cut_chunks(spec, error);
    }
    json_decref(shown);
    return ok;
}

/* Returns the task's first attempt if that comes soon. If not, it says what the job waits for. */
static json_t *await_start(const struct stream *stream, uint32_t index)
{
    struct client *client = stream->client;
    client->deadline_ms = clock_now_ms() + QUIET_WAIT_MS;
    json_t *task = client_ask(client, stream_request(stream, "follow", index), ASK_WAIT, NULL);
    client->deadline_ms = NEVER;
    if (task || caught_signal)
        return task;
    json_t *why = ask_about_job(stream, "why", NULL);
    const char *reason = field_text(why, "reason");
    if (why && strcmp(reason, "running") != 0 && strcmp(reason, "finished") != 0)
        print_note("job %s has not started (%s): %s", job_id_format(stream->job).text, reason,
                   field_text(why, "detail"));
    json_decref(why);
    return NULL;
}

static bool stream_task(struct stream *stream, uint32_t index, bool is_first, struct error *error)
{
    json_t *first = is_first ? await_start(stream, index) : NULL;
    bool ok = (!json_is_object(first) || stream_attempt(stream, first, error)) &&
              stream_later_attempts(stream, index, first, error);
    json_decref(first);
    return ok;
}

static bool run_task(struct invocation *it, struct stream *stream, uint32_t index,
                     struct error *error)
{
    bool is_first = index == ranges_items(&it->arguments.job.tasks)[0].first;
    if (!stream_task(stream, index, is_first, error))
        return false;
    json_t *shown =
        client_ask(&it->client, stream_request(stream, "show", index), ASK_QUERY, error);
    if (!shown)
        return false;
    struct buf name = {0};
    buf_printf(&name, "job %s", job_id_format(stream->job).text);
    if (it->arguments.job.is_array)
        buf_printf(&name, ":%" PRIu32, index);
    int status = exit_status_of(shown, buf_text(&name));
    if (it->exit_status == 0)
        it->exit_status = status;
    buf_free(&name);
    json_decref(shown);
    return true;
}

static bool cancel_run(struct invocation *it, job_id job, int signal_number, struct error *error)
{
    /* A fresh connection, since the old one may be waiting for output. */
    client_free(&it->client);
    client_init(&it->client, it->arguments.socket);
    struct job_id_text id = job_id_format(job);
    json_t *request = json_pack("{s:s,s:[s]}", "op", "cancel", "ids", id.text);
    json_t *result = client_ask(&it->client, request, ASK_QUERY, error);
    if (result && signal_number != SIGPIPE)
        print_note("cancelled job %s", id.text);
    else if (!result && it->client.unanswered)
        return error_prefix(error, "job %s was not cancelled", id.text);
    json_decref(result);
    it->exit_status = EXIT_BY_SIGNAL + signal_number;
    return true;
}

bool command_run(struct invocation *it, struct error *error)
{
    catch_signals();
    json_t *result;
    if (!submit_jobs(it, &caught_signal, &result, error))
        return false;
    if (!result)
        return true;
    struct stream stream = {&it->client, .fds = {STDOUT_FILENO, STDERR_FILENO}, .follow = true};
    /* Of a redirected standard error, the captured one says so itself. */
    stream.redirects[OUTPUT_STDOUT] = it->arguments.job.stdout_path;
    bool ok = job_id_parse(field_item_text(json_object_get(result, "ids"), 0), &stream.job);
    json_decref(result);
    if (!ok)
        return error_failed(error, "the agent gave no job id");
    it->client.interrupted = &caught_signal;
    ok = !it->arguments.job.idempotency_key || adopt_tasks(&stream, &it->arguments.job, error);
    for (struct ranges_walk walk = {&it->arguments.job.tasks}; ok && ranges_step(&walk);)
        ok = run_task(it, &stream, walk.number, error);
    bool is_incomplete = stream.missing.count > 0;
    ranges_free(&stream.missing);
    if (!ok && (caught_signal || stream.write_failure == EPIPE))
        return cancel_run(it, stream.job, caught_signal ? caught_signal : SIGPIPE, error);
    if (is_incomplete && it->exit_status == 0)
        print_note("job %s succeeded, but some of its output is missing",
                   job_id_format(stream.job).text);
    return ok || error_prefix(error, "job %s", job_id_format(stream.job).text);
}
