/* Reading an attempt's output, here or from the machine that ran it. A follower's call polls that
 * machine, ever more slowly, until there are bytes, and is woken at once by the attempt's result.
 */
#include "node/api/output_cursor.h"
#include "node/service/handlers/attach.h"
#include "node/service/handlers/output_serving.h"
#include "node/service/handlers/task_pages.h"

#include <unistd.h>

enum {
    FIRST_POLL_MS = 10,
    SLOWEST_POLL_MS = 200,
    FIRST_RESEND_MS = 250,
    SLOWEST_RESEND_MS = 2000,
    GIVE_UP_MS = 10000,
    GIVE_UP_ON_DEAD_MS = 1500, /* it may be back before the members know */
};

struct pull {
    uint64_t query_number;
    bool was_over; /* when the query was first sent, so the answer's end is the output's end */
    int64_t asked_at_ms;
    int64_t resend_at_ms;
    int64_t resend_ms;
    int64_t poll_ms;
    struct background_call *read;       /* of this machine's disk, or NULL */
    struct buf answer;                  /* the note, once it has come */
    json_t *result;                     /* while the attempt's sizes are looked up */
    uint64_t ends[OUTPUT_STREAM_COUNT]; /* of what that has */
};

static void free_pull(void *state)
{
    struct pull *pull = state;
    background_call_abandon(pull->read);
    buf_free(&pull->answer);
    json_decref(pull->result);
    free(pull);
}

/* The run whose output is being read, or NULL once it has a result. */
static const struct run *run_of(const struct call *call)
{
    const struct target *target = &call->request.targets.items[0];
    const struct job *job = core_job(call->service->core, target->job);
    return job ? job_find_run(job, target->index, call->request.locator.round) : NULL;
}

static bool attempt_is_over(const struct call *call)
{
    const struct run *run = run_of(call);
    return !run || !run_is_live(run);
}

/* How long to wait for a silent holder. `shoal run` never comes back to an attempt that has ended,
 * so it waits for a whole lease. */
static int64_t patience_ms(const struct call *call, bool is_up)
{
    const struct job *job = core_job(call->service->core, call->request.targets.items[0].job);
    int64_t lease_ms = job && call->request.consume && !run_of(call) ? job->spec->lease_ms : 0;
    return MAX(lease_ms, is_up ? GIVE_UP_MS : GIVE_UP_ON_DEAD_MS);
}

static struct output_query query_of(const struct call *call)
{
    const struct request *request = &call->request;
    const struct target *target = &request->targets.items[0];
    const struct pull *pull = call->state;
    struct output_query query = {{call->service->started_us, call->serial, pull->query_number},
                                 {target->job, target->index, request->locator.round},
                                 .consume = request->consume,
                                 .is_over = pull->was_over};
    memcpy(query.offsets, request->offsets, sizeof(query.offsets));
    return query;
}

/* This is an answer and not a refusal, since the client goes on to other attempts and tasks. */
static void answer_unavailable(struct call *call, bool is_away, const char *what)
{
    json_t *name = describe_node(call->service->core, call->request.locator.holder);
    struct buf text = {0};
    buf_printf(&text, "the output is on %s, which %s", json_string_value(name), what);
    json_t *result = json_pack("{s:o,s:b,s:b}", "unavailable", field_of_text(buf_text(&text)),
                               "away", is_away, "done", true);
    call_answer(call, result);
    buf_free(&text);
    json_decref(name);
}

static void ask(struct call *call);
static output_answer_fn take_answer;

static void answer_with_lost_ends(struct call *call)
{
    const struct pull *pull = call->state;
    const struct past_attempt *attempt = &history_task_at(call->session->history, 0)->chosen;
    for (enum output_stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++) {
        uint64_t size = attempt->stream_bytes[STDOUT_FILENO + stream];
        if (call->request.offsets[stream] >= 0 && size > pull->ends[stream])
            output_result_set_gap(pull->result, stream, size);
    }
    session_drop_history(call->session);
    call_answer(call, json_incref(pull->result));
}

static void pass_on(struct call *call, const struct output_answer *answer, bool done)
{
    const struct request *request = &call->request;
    struct pull *pull = call->state;
    pull->result = json_pack("{s:b}", "done", done);
    for (enum output_stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++) {
        field_set(pull->result, output_stream_names[stream],
                  field_of_bytes(answer->chunks[stream]));
        if (answer->skip_to[stream])
            output_result_set_gap(pull->result, stream, answer->skip_to[stream]);
        if (answer->removed[stream])
            output_result_set_removed(pull->result, stream);
        pull->ends[stream] = MAX(answer->skip_to[stream],
                                 (uint64_t)request->offsets[stream] + answer->chunks[stream].size);
    }
    /* A follower began before the result that has the sizes. `shoal run` looks them up itself. */
    const struct target *target = &request->targets.items[0];
    const struct job *job = core_job(call->service->core, target->job);
    if (done && job && request->follow && !request->consume)
        call_load_history(call, history_create(job, target->index, 1, &request->locator.round),
                          answer_with_lost_ends);
    else
        call_answer(call, json_incref(pull->result));
}

static void use_answer(struct call *call)
{
    struct pull *pull = call->state;
    struct reader in = {buf_slice(&pull->answer)};
    read_u64(&in);
    struct output_answer answer = read_output_answer(&in);
    if (answer.failure.size > 0) {
        struct error cause;
        error_failed(&cause, "cannot read it: %.*s", (int)answer.failure.size, answer.failure.data);
        answer_unavailable(call, false, cause.text);
        return;
    }
    bool has_news = false;
    for (size_t i = 0; i < OUTPUT_STREAM_COUNT; i++)
        has_news = has_news || answer.chunks[i].size > 0 || answer.skip_to[i] > 0;
    const struct request *request = &call->request;
    bool done = !answer.more && (pull->was_over || !request->follow);
    bool is_late =
        request->timeout_ms >= 0 && clock_now_ms() >= call->began_ms + request->timeout_ms;
    if (has_news || done || is_late) {
        pass_on(call, &answer, done);
        return;
    }
    call_then(call, ask,
              attempt_is_over(call) && !pull->was_over ? 0 : clock_now_ms() + pull->poll_ms);
    pull->poll_ms = MIN(pull->poll_ms * 3 / 2, SLOWEST_POLL_MS);
}

static void await_answer(struct call *call)
{
    struct pull *pull = call->state;
    if (pull->answer.size > 0) {
        use_answer(call);
        return;
    }
    node_id holder = call->request.locator.holder;
    int64_t now_ms = clock_now_ms();
    if (holder == background_self(call->service->background)) {
        if (!pull->read)
            pull->read = output_serve_self(call->service, query_of(call), take_answer);
        call_then(call, await_answer, pull->read ? NEVER : now_ms + FIRST_RESEND_MS);
        return;
    }
    bool is_up = member_is_up(swim_find(core_members(call->service->core), holder));
    /* A follower keeps trying for as long as the attempt's lease lasts. */
    bool keeps_trying = call->request.follow && !attempt_is_over(call);
    if (keeps_trying) {
        pull->asked_at_ms = now_ms;
    } else if (now_ms - pull->asked_at_ms >= patience_ms(call, is_up)) {
        answer_unavailable(call, true,
                           is_up ? "does not answer: try again later"
                                 : "is not up: try again when its agent is back");
        return;
    }
    if (now_ms >= pull->resend_at_ms) {
        struct output_query query = query_of(call);
        struct buf note = {0};
        write_output_query(&note, &query);
        service_send_note(call->service, holder, &note);
        pull->resend_at_ms = now_ms + pull->resend_ms;
        pull->resend_ms = MIN(2 * pull->resend_ms, SLOWEST_RESEND_MS);
    }
    call_then(call, await_answer, pull->resend_at_ms);
}

static void ask(struct call *call)
{
    struct pull *pull = call->state;
    pull->query_number++;
    pull->was_over = attempt_is_over(call);
    pull->asked_at_ms = pull->resend_at_ms = clock_now_ms();
    pull->resend_ms = FIRST_RESEND_MS;
    buf_truncate(&pull->answer, 0);
    await_answer(call);
}

void handle_read(struct call *call)
{
    struct pull *pull = alloc_one(struct pull);
    pull->poll_ms = FIRST_POLL_MS;
    call->state = pull;
    call->free_state = free_pull;
    if (call->request.follow)
        call_watch_targets(call);
    ask(call);
}

static void take_answer(struct service *service, node_id from, struct query_id id,
                        struct slice note)
{
    struct call *call = map_get(&service->calls, key_of(id.call));
    if (!call || call->step != await_answer || id.agent_run != service->started_us)
        return;
    struct pull *pull = call->state;
    if (from == call->request.locator.holder && id.number == pull->query_number &&
        pull->answer.size == 0) {
        pull->read = NULL;
        buf_append(&pull->answer, note.data, note.size);
        call_wake(call);
    }
}

/* The asking node has checked the reader's rights, and whoever has the key is trusted. */
void handle_note(struct service *service, node_id from, struct slice note)
{
    struct reader in = {note};
    uint64_t type = read_u64(&in);
    if (type == NOTE_OUTPUT_QUERY) {
        struct output_query query = read_output_query(&in);
        if (!in.failed)
            output_serve_peer(service, from, query);
    } else if (type == NOTE_OUTPUT_ANSWER) {
        struct output_answer answer = read_output_answer(&in);
        if (!in.failed)
            take_answer(service, from, answer.id, note);
    } else if (type == NOTE_RELAY) {
        relay_take_note(service, from, in.rest);
    }
}
