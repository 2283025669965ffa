/* A job's tasks. `show` lists them a page at a time, from a history that the session keeps for
 * several pages, `follow` waits for one task's next attempt, and `why` names the first failure. */
#include "node/api/call.h"
#include "node/api/history.h"

#include <inttypes.h>

enum {
    PAGE_TASKS = 2048,
    WINDOW_TASKS = 64 * PAGE_TASKS,       /* each window costs a pass over the job's records */
    MAX_HISTORY_TASKS = 8 * WINDOW_TASKS, /* past this, sessions get windows of one page */
};
#define NO_INDEX INT64_MAX

void session_drop_history(struct session *session)
{
    if (session->history)
        session->service->history_tasks -= history_count(session->history);
    history_destroy(session->history);
    session->history = NULL;
}

static void wake_call(void *call)
{
    call_wake(call);
}

static void answer_from_history(struct call *call);

static void await_records(struct call *call)
{
    const struct history *history = call->session->history;
    if (history_is_loading(history)) {
        call_then(call, await_records, NEVER);
    } else if (history_load_failed(history)) {
        session_drop_history(call->session);
        call_fail(call, "the agent cannot read the job's records from its disk: ask another node");
    } else {
        answer_from_history(call);
    }
}

static void load_records(struct call *call)
{
    if (call->outcome == REQUEST_DISK_FAILED)
        call_warn(call, "the agent cannot write to its disk (%s), so recent results are missing",
                  call_disk_failure(call));
    history_load(call->session->history, call->service->store, wake_call, call);
    call_then(call, await_records, NEVER);
}

static void fill_history(struct call *call, struct history *history)
{
    session_drop_history(call->session);
    call->session->history = history;
    call->service->history_tasks += history_count(history);
    if (history_needs_records(history))
        call_flush(call, load_records);
    else
        answer_from_history(call);
}

/* NO_INDEX if there is none. */
static int64_t index_after(const struct ranges *indexes, uint32_t index)
{
    const struct range *ranges = ranges_items(indexes);
    for (uint32_t i = 0; i < indexes->count; i++)
        if (ranges[i].last > index)
            return MAX(ranges[i].first, index + 1);
    return NO_INDEX;
}

/* Whoever reads output without following it has no use for pages of tasks that never started. */
static int64_t next_page_from(const struct request *request, const struct job *job, uint32_t last)
{
    if (request->operation != OP_TASKS || request->follow)
        return index_after(&job->spec->tasks, last);
    size_t run = job_first_run_from(job, last + 1);
    int64_t next = run < job->runs.count ? job->runs.items[run].task : NO_INDEX;
    vec_each (round, &job->rounds) {
        int64_t ended = index_after(&round->ended, last);
        next = MIN(next, ended);
    }
    return next;
}

static void answer_show(struct call *call, const struct job *job, size_t first)
{
    const struct history *history = call->session->history;
    size_t end = MIN(history_count(history), first + PAGE_TASKS);
    json_t *tasks = json_array();
    for (size_t i = first; i < end; i++)
        json_array_append_new(tasks,
                              describe_task(call->service->core, job, history_task_at(history, i)));
    json_t *result = json_pack("{s:o}", "tasks", tasks);
    if (call->state)
        json_object_set(result, "job", call->state);
    int64_t next = NO_INDEX;
    if (end > first && !call->request.targets.items[0].has_index)
        next = next_page_from(&call->request, job, history_task_at(history, end - 1)->index);
    if (next != NO_INDEX)
        field_set_integer(result, "next", next);
    if (end == history_count(history))
        session_drop_history(call->session);
    call_answer(call, result);
}

static void describe_failure(struct buf *out, const json_t *task)
{
    const char *ending = field_text(task, "ending");
    buf_printf(out, "; task %" PRId64 " %s on %s", field_integer(task, "index"),
               strcmp(field_text(task, "state"), job_state_name(STATE_LOST)) == 0 ? "was lost"
                                                                                  : "failed",
               field_text(task, "node"));
    if (*ending && strcmp(ending, ending_name(ENDING_EXITED)) != 0)
        buf_printf(out, " (%s)", ending);
    else if (field_is_set(task, "signal"))
        buf_printf(out, " by signal %" PRId64, field_integer(task, "signal"));
    else if (field_is_set(task, "exit_code"))
        buf_printf(out, " with exit code %" PRId64, field_integer(task, "exit_code"));
    if (field_is_set(task, "detail"))
        buf_printf(out, ": %s", field_text(task, "detail"));
}

/* `failed_task` may be NULL. */
static void answer_why(struct call *call, const struct job *job, const json_t *failed_task)
{
    struct why why = core_explain(call->service->core, job);
    if (job_is_finished(job) && field_is_set(failed_task, "node"))
        describe_failure(&why.detail, failed_task);
    call_answer(call, describe_why(&why));
    why_free(&why);
}

static void answer_from_history(struct call *call)
{
    const struct job *job = call_job(call, &call->request.targets.items[0]);
    if (!job)
        return;
    enum operation operation = call->request.operation;
    if (operation != OP_FOLLOW && operation != OP_WHY) {
        answer_show(call, job, 0);
        return;
    }
    json_t *task =
        describe_task(call->service->core, job, history_task_at(call->session->history, 0));
    session_drop_history(call->session);
    if (operation == OP_WHY)
        answer_why(call, job, task);
    else if (field_is_set(task, "locator"))
        call_answer(call, json_incref(task));
    else
        call_fail(call, "the task's result is not on this node's disk: ask another node");
    json_decref(task);
}

void handle_why(struct call *call)
{
    const struct job *job = call_job(call, &call->request.targets.items[0]);
    if (!job)
        return;
    const struct ranges *failed = job->failed.count > 0 ? &job->failed : &job->lost;
    if (job_is_finished(job) && failed->count > 0)
        fill_history(call, history_create(job, ranges_items(failed)[0].first, 1, NULL));
    else
        answer_why(call, job, NULL);
}

static void release_json(void *value)
{
    json_decref(value);
}

void handle_show(struct call *call)
{
    const struct request *request = &call->request;
    const struct target *target = &request->targets.items[0];
    const struct job *job = call_job(call, target);
    if (!job)
        return;
    uint32_t from = target->has_index ? target->index : (uint32_t)request->from;
    const struct history *kept = call->session->history;
    if (request->from == 0) {
        /* Now, so that its counts agree with the states that the history copies. */
        call->state = describe_whole_job(call->service->core, job,
                                         caller_acts_for(call->session->caller, job->spec->owner));
        call->free_state = release_json;
    } else if (kept && !target->has_index && !request->limit &&
               history_find(kept, job->id, from) < history_count(kept)) {
        answer_show(call, job, history_find(kept, job->id, from));
        return;
    }
    size_t most = call->service->history_tasks < MAX_HISTORY_TASKS ? WINDOW_TASKS : PAGE_TASKS;
    if (request->limit)
        most = (size_t)MIN(request->limit, PAGE_TASKS);
    fill_history(call, history_create(job, from, target->has_index ? 1 : most, NULL));
}

static void offer_round(const struct locator *seen, const struct round_id *round,
                        const struct round_id **earliest)
{
    if ((!seen->holder || round_id_compare(*round, seen->round) > 0) &&
        (!*earliest || round_id_compare(*round, **earliest) < 0))
        *earliest = round;
}

/* The task's first round after the one seen in which it runs, or ran. NULL if there is none. */
static const struct round_id *next_round(const struct job *job, uint32_t task,
                                         const struct locator *seen)
{
    const struct round_id *earliest = NULL;
    size_t count;
    const struct run *runs = job_task_runs(job, task, &count);
    for (size_t i = 0; i < count; i++)
        if (run_is_live(&runs[i]))
            offer_round(seen, &runs[i].round, &earliest);
    vec_each (round, &job->rounds)
        if (ranges_has(&round->ended, task) && !ranges_has(&round->unstarted, task))
            offer_round(seen, &round->id, &earliest);
    return earliest;
}

/* Answers with the attempt, or with null once the task is over. */
void handle_follow(struct call *call)
{
    const struct target *target = &call->request.targets.items[0];
    const struct job *job = call_job(call, target);
    if (!job)
        return;
    if (!ranges_has(&job->spec->tasks, target->index)) {
        call_fail(call, "name one task of the array, as ID:INDEX");
        return;
    }
    const struct round_id *round = next_round(job, target->index, &call->request.locator);
    if (round) {
        fill_history(call, history_create(job, target->index, 1, round));
    } else if (state_is_final(job_task_state(job, target->index))) {
        if (!call_await_outputs(call, handle_follow))
            call_answer(call, json_null());
    } else {
        call_watch_targets(call);
        call_then(call, handle_follow, NEVER);
    }
}
