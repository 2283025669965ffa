/* Reading an attempt's output, here or from the machine that ran it. A follower's call polls that
 * machine, ever more slowly, until there are bytes, and is woken at once by the attempt's result.
 */
#include "node/api/call.h"
#include "node/api/output_note.h"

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
    struct buf answer; /* the note, once it has come */
};

static void free_pull(void *state)
{
    struct pull *pull = state;
    buf_free(&pull->answer);
    free(pull);
}

static bool attempt_is_over(const struct call *call)
{
    const struct target *target = &call->request.targets.items[0];
    const struct job *job = core_job(call->service->core, target->job);
    const struct run *run =
        job ? job_find_run(job, target->index, call->request.locator.round) : NULL;
    return !run || !run_is_live(run);
}

static struct output_query query_of(const struct call *call)
{
    const struct request *request = &call->request;
    const struct target *target = &request->targets.items[0];
    const struct pull *pull = call->state;
    struct output_query query = {{call->service->started_us, call->serial, pull->query_number},
                                 {target->job, target->index, request->locator.round}};
    memcpy(query.offsets, request->offsets, sizeof(query.offsets));
    return query;
}

/* Not a refusal, since the client goes on to other attempts and tasks. */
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
    bool empty = answer.chunks[OUTPUT_STDOUT].size == 0 && answer.chunks[OUTPUT_STDERR].size == 0;
    bool done = !answer.more && (pull->was_over || !call->request.follow);
    if (empty && !done) {
        call_then(call, ask, attempt_is_over(call) ? 0 : clock_now_ms() + pull->poll_ms);
        pull->poll_ms = MIN(pull->poll_ms * 3 / 2, SLOWEST_POLL_MS);
        return;
    }
    json_t *result = json_object();
    for (size_t i = 0; i < OUTPUT_STREAM_COUNT; i++)
        field_set(result, output_stream_names[i], field_of_bytes(answer.chunks[i]));
    field_set_flag(result, "done", done);
    call_answer(call, result);
}

static void await_answer(struct call *call)
{
    struct pull *pull = call->state;
    if (pull->answer.size > 0) {
        use_answer(call);
        return;
    }
    node_id holder = call->request.locator.holder;
    bool is_up = member_is_up(swim_find(core_members(call->service->core), holder));
    int64_t now_ms = clock_now_ms();
    /* A follower stays with an attempt for as long as its lease does. */
    bool patient = call->request.follow && !attempt_is_over(call);
    if (patient) {
        pull->asked_at_ms = now_ms;
    } else if (now_ms - pull->asked_at_ms >= (is_up ? GIVE_UP_MS : GIVE_UP_ON_DEAD_MS)) {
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
    const struct member *self = swim_self(core_members(call->service->core));
    if (call->request.locator.holder == self->identity->id) {
        struct output_query query = query_of(call);
        output_query_serve(call->service->data_dir, &query, &pull->answer);
    }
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
        if (in.failed)
            return;
        struct buf answer = {0};
        output_query_serve(service->data_dir, &query, &answer);
        service_send_note(service, from, &answer);
    } else if (type == NOTE_OUTPUT_ANSWER) {
        struct output_answer answer = read_output_answer(&in);
        if (!in.failed)
            take_answer(service, from, answer.id, note);
    }
}
