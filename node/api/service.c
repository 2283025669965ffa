/* Takes each request through the same gates before its handler: the caller's rights, the search
 * for jobs that are unknown here, catching up with the peers, and the ownership of those jobs. */
#include "node/api/call.h"

#include <assert.h>
#include <inttypes.h>

enum {
    LOOK_AGAIN_MS = 500,
    MAX_QUEUED_NOTES = 1024,
    TURN_MS = 5, /* after this, the calls that are still due wait for the loop's next turn */
};

enum right {
    RIGHT_ANYBODY,
    RIGHT_SUBMITTER,
    RIGHT_OWNER,
    RIGHT_ADMINISTRATOR,
};

static const struct handler {
    step_fn *first_step;
    enum right right;
    const char *deed; /* for a refusal */
} handlers[OP_COUNT] = {
    [OP_SUBMIT] = {handle_submit, RIGHT_SUBMITTER},
    [OP_MATCH] = {handle_match},
    [OP_JOBS] = {handle_jobs},
    [OP_SHOW] = {handle_show},
    [OP_TASKS] = {handle_show, RIGHT_OWNER, "read its output"},
    [OP_WHY] = {handle_why},
    [OP_WAIT] = {handle_wait},
    [OP_FOLLOW] = {handle_follow, RIGHT_OWNER, "read its output"},
    [OP_READ] = {handle_read, RIGHT_OWNER, "read its output"},
    [OP_CANCEL] = {handle_change, RIGHT_OWNER, "cancel it"},
    [OP_HOLD] = {handle_change, RIGHT_OWNER, "hold it"},
    [OP_RELEASE] = {handle_change, RIGHT_OWNER, "release it"},
    [OP_RETRY] = {handle_change, RIGHT_OWNER, "retry it"},
    [OP_SET] = {handle_change, RIGHT_OWNER, "change it"},
    [OP_NODES] = {handle_nodes},
    [OP_STATUS] = {handle_status},
    [OP_FORGET] = {handle_forget, RIGHT_ADMINISTRATOR, "forget a node"},
    [OP_LEAVE] = {handle_leave, RIGHT_ADMINISTRATOR, "make the agent leave"},
    [OP_RESTART] = {handle_restart, RIGHT_ADMINISTRATOR, "restart the agent"},
    [OP_DRAIN] = {handle_drain, RIGHT_ADMINISTRATOR, "drain a node"},
    [OP_RESUME] = {handle_drain, RIGHT_ADMINISTRATOR, "resume a node"},
    [OP_SET_NODE] = {handle_set_node, RIGHT_ADMINISTRATOR, "change a node's attributes"},
    [OP_QUEUES] = {handle_queues},
    [OP_SET_QUEUE] = {handle_setting, RIGHT_ADMINISTRATOR, "change a queue"},
    [OP_REMOVE_QUEUE] = {handle_setting, RIGHT_ADMINISTRATOR, "remove a queue"},
    [OP_LIMITS] = {handle_limits},
    [OP_SET_LIMIT] = {handle_setting, RIGHT_ADMINISTRATOR, "change a limit"},
    [OP_REMOVE_LIMIT] = {handle_setting, RIGHT_ADMINISTRATOR, "remove a limit"},
    [OP_TOKEN] = {handle_token},
    [OP_REVOKE] = {handle_revoke},
    [OP_EVENTS] = {handle_events},
    [OP_USAGE] = {handle_usage},
    [OP_DOCTOR] = {handle_doctor},
};

struct watcher {
    struct call *call;
    size_t position;
};

typedef VEC(struct watcher) watcher_vec;

void call_watch_targets(struct call *call)
{
    if (call->watching)
        return;
    call->watching = true;
    for (size_t i = 0; i < call->request.targets.count; i++) {
        struct key key = record_id_key(call->request.targets.items[i].job);
        watcher_vec *watchers = map_get(&call->service->watchers, key);
        if (!watchers) {
            watchers = alloc_one(watcher_vec);
            map_put(&call->service->watchers, key, watchers);
        }
        vec_push(watchers, (struct watcher){call, i});
    }
}

static void stop_watching(struct call *call, job_id id)
{
    watcher_vec *watchers = map_get(&call->service->watchers, record_id_key(id));
    if (!watchers)
        return;
    size_t kept = 0;
    vec_each (watcher, watchers)
        if (watcher->call != call)
            watchers->items[kept++] = *watcher;
    watchers->count = kept;
    if (kept == 0) {
        vec_free(watchers);
        free(map_remove(&call->service->watchers, record_id_key(id)));
    }
}

static void call_destroy(struct call *call)
{
    for (size_t i = 0; call->watching && i < call->request.targets.count; i++)
        stop_watching(call, call->request.targets.items[i].job);
    map_remove(&call->service->calls, key_of(call->serial));
    call->session->call = NULL;
    if (call->state)
        call->free_state(call->state);
    vec_free(&call->changed);
    json_decref(call->warnings);
    request_free(&call->request);
    free(call);
}

/* Returns whether the call goes on. */
static bool run_step(struct call *call)
{
    call->woken = false;
    call->wake_at_ms = NEVER;
    call->step(call);
    call->changed.count = 0;
    if (!call->answered)
        return true;
    call_destroy(call);
    return false;
}

const struct job *call_check_target(const struct call *call, const struct target *target,
                                    struct error *error)
{
    const struct handler *handler = &handlers[call->request.operation];
    const struct job *job = call_find_job(call, target, error);
    if (!job)
        return NULL;
    if (handler->right == RIGHT_OWNER && !caller_acts_for(call->session->caller, job->spec->owner))
        error_forbidden(error,
                        "job %s belongs to %s, and only its owner or an administrator may %s",
                        job_id_format(job->id).text, job->spec->owner ? job->spec->owner : "nobody",
                        handler->deed);
    else if (target->has_index && !ranges_has(&job->spec->tasks, target->index))
        error_missing(error, ERROR_INPUT,
                      "job %s has no task %" PRIu32 ": 'shoal show %s' lists its tasks",
                      job_id_format(job->id).text, target->index, job_id_format(job->id).text);
    else
        return job;
    return NULL;
}

static bool is_change(const struct call *call)
{
    return handlers[call->request.operation].first_step == handle_change;
}

static bool is_setting(const struct call *call)
{
    step_fn *step = handlers[call->request.operation].first_step;
    return step == handle_setting || step == handle_drain || step == handle_set_node ||
           step == handle_revoke;
}

static const char *risk_of_staleness(const struct call *call)
{
    if (call->request.operation == OP_SUBMIT)
        return "a key that was used elsewhere may make a second job";
    if (call->request.operation == OP_FORGET)
        return "tasks that ran elsewhere may run again";
    if (call->request.operation == OP_TOKEN)
        return "a revocation made elsewhere may end this token";
    return is_change(call) || is_setting(call) ? "a change made elsewhere may override this one"
                                               : "its answer may be out of date";
}

static void enter_handler(struct call *call)
{
    if (call->outcome == REQUEST_STALE)
        call_warn(call, "this agent has not caught up with its peers, so %s",
                  risk_of_staleness(call));
    call->outcome = REQUEST_DONE;
    /* A change checks each target itself, and goes on with the others. */
    for (size_t i = 0; i < call->request.targets.count && !is_change(call); i++) {
        struct error error;
        if (!call_check_target(call, &call->request.targets.items[i], &error)) {
            call_refuse(call, &error);
            return;
        }
    }
    handlers[call->request.operation].first_step(call);
}

static bool has_key(const spec_vec *jobs)
{
    vec_each (spec, jobs)
        if (spec->idempotency_key)
            return true;
    return false;
}

/* A change made from a stale ledger would lose to versions that this node has not seen. A query
 * waits only once in a session, since a command such as `logs` makes many. */
static bool needs_refresh(const struct call *call)
{
    const struct request *request = &call->request;
    if (is_change(call) || is_setting(call) || request->operation == OP_FORGET ||
        request->operation == OP_TOKEN)
        return true;
    if (core_is_synced(call->service->core))
        return false;
    if (request->operation == OP_SUBMIT)
        return !request->more && (has_key(&request->jobs) || has_key(&call->session->staging.jobs));
    return request->targets.count > 0 && !call->session->has_refreshed;
}

static void catch_up(struct call *call)
{
    if (!needs_refresh(call)) {
        enter_handler(call);
        return;
    }
    struct core *core = call->service->core;
    job_id known = {0};
    vec_each (target, &call->request.targets)
        if (!core_job(core, known))
            known = target->job;
    call->session->has_refreshed = true;
    core_refresh(core, clock_now(), known, call_ticket(call));
    call_await_ticket(call, enter_handler);
}

/* Whether some target may yet come from a peer. */
static bool look_for_targets(struct call *call)
{
    struct core *core = call->service->core;
    struct instant time = clock_now();
    bool may_have_peers = swim_peer_count(core_members(core)) > 0 || !core_is_synced(core);
    if (!may_have_peers || time.now_ms >= call->began_ms + LOOK_FOR_MS)
        return false;
    size_t missing = 0;
    vec_each (target, &call->request.targets) {
        if (core_job(core, target->job) || core_job_was_dropped(core, target->job))
            continue;
        core_look_for(core, time, target->job);
        if (++missing == MAX_LOOKED_FOR)
            break;
    }
    if (missing > 0)
        call->service->hooks.step(call->service->hooks.context);
    return missing > 0;
}

static void find_targets(struct call *call)
{
    if (call->request.targets.count > 0 && look_for_targets(call)) {
        call_watch_targets(call);
        call_then(call, find_targets,
                  MIN(clock_now_ms() + LOOK_AGAIN_MS, call->began_ms + LOOK_FOR_MS));
        return;
    }
    catch_up(call);
}

static bool check_rights(const struct caller *caller, const struct handler *handler,
                         struct error *error)
{
    if (handler->right == RIGHT_ADMINISTRATOR && !caller->is_administrator)
        return error_forbidden(error, "only an administrator (root or the agent's own user) may %s",
                               handler->deed);
    return handler->right != RIGHT_SUBMITTER || caller_may_submit(caller, error);
}

static void begin(struct call *call)
{
    struct error error;
    if (call->request.operation != OP_SUBMIT)
        session_drop_staging(call->session);
    if (check_rights(call->session->caller, &handlers[call->request.operation], &error))
        find_targets(call);
    else
        call_refuse(call, &error);
}

void session_request(struct session *session, struct slice bytes)
{
    assert(!session->call);
    struct service *service = session->service;
    struct call *call = alloc_one(struct call);
    *call = (struct call){.service = service,
                          .session = session,
                          .request_bytes = bytes.size,
                          .serial = service->next_serial++,
                          .began_ms = clock_now_ms(),
                          .step = begin};
    session->call = call;
    map_put(&service->calls, key_of(call->serial), call);
    struct error error;
    if (!request_parse(bytes, &call->request, &error)) {
        call_refuse(call, &error);
        call_destroy(call);
    } else if (run_step(call)) {
        service->wake(service->wake_context); /* so that its deadline is seen */
    }
}

struct session *session_create(struct service *service, const struct caller *caller,
                               session_reply_fn *reply, void *context)
{
    struct session *session = alloc_one(struct session);
    *session = (struct session){service, caller, reply, context};
    return session;
}

void session_destroy(struct session *session)
{
    if (!session)
        return;
    if (session->call)
        call_destroy(session->call);
    session_drop_staging(session);
    session_drop_history(session);
    free(session);
}

static int64_t due_at_ms(const struct call *call)
{
    if (call->tickets_out > 0)
        return NEVER;
    return call->woken ? 0 : call->wake_at_ms;
}

int64_t service_run(struct service *service)
{
    for (size_t i = 0; i < service->notes.count; i++) {
        struct note note = service->notes.items[i];
        if (!handle_checkup_note(service, note.from, buf_slice(&note.bytes)))
            handle_note(service, note.from, buf_slice(&note.bytes));
        buf_free(&note.bytes);
    }
    service->notes.count = 0;

    /* A step may end its own call, and so change the map. */
    VEC(struct call *) due = {0};
    int64_t now_ms = clock_now_ms();
    map_each (entry, &service->calls)
        if (due_at_ms(entry->value) <= now_ms)
            vec_push(&due, entry->value);
    for (size_t i = 0; i < due.count && (i == 0 || clock_now_ms() < now_ms + TURN_MS); i++)
        run_step(due.items[service->steps_run++ % due.count]);
    vec_free(&due);

    int64_t next_ms = NEVER;
    map_each (entry, &service->calls)
        next_ms = MIN(next_ms, due_at_ms(entry->value));
    return next_ms;
}

void service_job_changed(struct service *service, job_id id)
{
    const watcher_vec *watchers = map_get(&service->watchers, record_id_key(id));
    if (!watchers)
        return;
    vec_each (watcher, watchers) {
        struct call *call = watcher->call;
        size_t count = call->changed.count;
        if (count == 0 || call->changed.items[count - 1] != watcher->position)
            vec_push(&call->changed, watcher->position);
        call_wake(call);
    }
}

void service_request_done(struct service *service, uint64_t ticket, enum request_outcome outcome)
{
    struct call *call = map_get(&service->calls, key_of(ticket >> TICKET_NUMBER_BITS));
    if (!call || call->tickets_out == 0)
        return;
    call->outcome = MAX(call->outcome, outcome);
    if (--call->tickets_out == 0)
        call_wake(call);
}

void service_note(struct service *service, node_id from, struct slice note)
{
    /* Whoever sent a note that is dropped asks again. */
    if (service->notes.count == MAX_QUEUED_NOTES)
        return;
    struct note copy = {.from = from};
    buf_append(&copy.bytes, note.data, note.size);
    vec_push(&service->notes, copy);
    service->wake(service->wake_context);
}

void service_set_http_url(struct service *service, const char *url)
{
    free(service->http_url);
    service->http_url = alloc_string(url);
}

void service_say_goodbye(struct service *service)
{
    map_each (entry, &service->calls) {
        struct call *call = entry->value;
        if (call->request.operation == OP_LEAVE)
            call_answer(call, json_object());
    }
}

struct service *service_create(const struct api_config *config, void (*wake)(void *context),
                               void *context)
{
    struct service *service = alloc_one(struct service);
    *service = (struct service){.core = config->core,
                                .store = config->store,
                                .files = config->files,
                                .data_dir = alloc_string(config->data_dir),
                                .enforcement = config->enforcement,
                                .keys = config->keys,
                                .config = config->agent,
                                .hooks = config->hooks,
                                .wake = wake,
                                .wake_context = context,
                                .started_us = clock_now().wall_us,
                                .next_serial = API_FIRST_TICKET >> TICKET_NUMBER_BITS};
    service->events = events_create(service->core, handle_new_event, service);
    return service;
}

void service_destroy(struct service *service)
{
    if (!service)
        return;
    assert(service->calls.count == 0);
    vec_each (note, &service->notes)
        buf_free(&note->bytes);
    vec_free(&service->notes);
    events_destroy(service->events);
    map_free(&service->calls);
    map_free(&service->watchers);
    free(service->data_dir);
    free(service->http_url);
    free(service);
}
