/* Taking jobs in. A large file comes in several requests, which are checked as they come and kept
 * in the session, and the last hands them all to the core at once. */
#include "node/api/job_graph.h"
#include "node/api/job_request.h"
#include "node/io/store.h"
#include "node/service/handlers/handlers.h"

enum {
    MAX_STAGED_MIB = 1280,  /* of all submissions in progress, once they are parsed */
    SETTING_WAIT_MS = 1000, /* for a queue or a limit that a peer has just declared */
    RESUBMIT_PAUSE_MS = 100,
};

/* Each job also takes a struct, whatever its size. */
static size_t memory_of(size_t jobs, size_t bytes)
{
    return jobs * sizeof(struct job_spec) + bytes;
}

void session_drop_staging(struct session *session)
{
    struct staging *staging = &session->staging;
    session->service->staged_bytes -= staging->memory;
    staging->bytes = staging->memory = 0;
    spec_vec_free(&staging->jobs);
}

/* What a job has beyond its own part of the request. */
static size_t added_bytes(const struct job_spec *spec)
{
    size_t bytes = 0;
    const char *texts[] = {spec->cwd, spec->directory_id, spec->architecture};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        bytes += texts[i] ? strlen(texts[i]) : 0;
    vec_each (variable, &spec->program_env)
        bytes += strlen(*variable);
    return bytes + ranges_heap_bytes(&spec->tasks) + ranges_heap_bytes(&spec->indexes);
}

static bool stage(struct call *call, struct error *error)
{
    struct staging *staging = &call->session->staging;
    spec_vec *jobs = &call->request.jobs;
    size_t bytes = call->request_bytes;
    vec_each (spec, jobs)
        bytes += added_bytes(spec);
    if (!job_request_check_totals(staging->jobs.count + jobs->count, staging->bytes + bytes, error))
        return false;
    size_t staged_bytes = call->service->staged_bytes + memory_of(jobs->count, bytes);
    if (call->request.more && staged_bytes >> 20 >= MAX_STAGED_MIB)
        return error_failed(error, "the agent is taking in other large files: try again soon");
    staging->bytes += bytes;
    staging->memory += memory_of(jobs->count, bytes);
    call->service->staged_bytes = staged_bytes;
    struct spec_origin *origin = NULL;
    vec_each (spec, jobs) {
        spec->owner = alloc_string(call->session->caller->name);
        spec->revision = JOB_REVISION;
        spec_share_origin(spec, &origin);
        vec_push(&staging->jobs, *spec);
    }
    spec_origin_release(origin);
    vec_free(jobs);
    return true;
}

struct submission {
    int64_t refused_at_ms; /* the first time; 0 until then */
    size_t count;
    job_id ids[];
};

static void acknowledge(struct call *call)
{
    const struct submission *submission = call->state;
    if (call->outcome == REQUEST_DISK_FAILED) {
        json_array_clear(call->warnings);
        call_fail(call,
                  "nothing was submitted, because the agent cannot write to its disk (%s): make "
                  "room in %s, or submit through another node",
                  call_disk_failure(call), call->service->data_dir);
        return;
    }
    if (call->outcome == REQUEST_ONE_DISK)
        call_warn(call, "no peer answered, so %s only on this machine's disk for now",
                  submission->count == 1 ? "the job is" : "the jobs are");
    json_t *ids = json_array();
    for (size_t i = 0; i < submission->count; i++)
        json_array_append_new(ids, field_of_text(job_id_format(submission->ids[i]).text));
    call_answer(call, json_pack("{s:o}", "ids", ids));
}

static bool names_other_things(const spec_vec *jobs)
{
    vec_each (spec, jobs)
        if (spec->queue || spec->limits.count || spec->after.count || spec->after_any.count)
            return true;
    return false;
}

/* Returns `missing`, plus those that it asks the peers for. */
static size_t look_for_jobs(const struct service *service, const string_vec *ids, size_t missing)
{
    for (size_t i = 0; i < ids->count && missing < MAX_LOOKED_FOR; i++) {
        job_id id;
        if (!job_id_parse(ids->items[i], &id) || service_has_job(service, id) ||
            core_job_was_dropped(service->core, id))
            continue;
        core_look_for(service->core, clock_now(), id);
        missing++;
    }
    return missing;
}

/* A queue, a limit or a job that is unknown here may have been made on a peer a moment ago. Returns
 * for how long that may take to arrive, or -1 if it cannot. */
static int64_t look_among_peers(struct call *call)
{
    struct core *core = call->service->core;
    const spec_vec *jobs = &call->session->staging.jobs;
    size_t peers = swim_peer_count(core_members(core));
    if ((peers == 0 && core_is_synced(core)) || !names_other_things(jobs))
        return -1;
    size_t missing = 0;
    vec_each (spec, jobs) {
        missing = look_for_jobs(call->service, &spec->after, missing);
        missing = look_for_jobs(call->service, &spec->after_any, missing);
    }
    /* A refresh compares logs with one peer, which is enough if there is no other. */
    return missing > 0 ? LOOK_FOR_MS : peers > 1 ? SETTING_WAIT_MS : 0;
}

static step_fn hand_over;

static void refresh(struct call *call)
{
    request_refresh(core_requests(call->service->core, clock_now()), (job_id){0},
                    call_ticket(call));
    call_await_ticket(call, hand_over);
}

static void refuse_or_catch_up(struct call *call, const struct error *error)
{
    struct submission *submission = call->state;
    int64_t now_ms = clock_now_ms();
    int64_t patience_ms = look_among_peers(call);
    if (patience_ms >= 0 && !submission->refused_at_ms) {
        submission->refused_at_ms = now_ms;
        refresh(call);
    } else if (patience_ms >= 0 && now_ms < submission->refused_at_ms + patience_ms) {
        call_then(call, refresh, now_ms + RESUBMIT_PAUSE_MS);
    } else {
        call_refuse(call, error);
    }
}

static void hand_over(struct call *call)
{
    struct submission *submission = call->state;
    struct staging *staging = &call->session->staging;
    const spec_vec jobs = staging->jobs; /* for the warnings, once the core has taken them */
    struct error error;
    call->outcome = REQUEST_DONE; /* whatever came of a refresh */
    if (!store_has_room_for_jobs(call->service->store, &error)) {
        call_refuse(call, &error);
        return;
    }
    if (!request_submit(core_requests(call->service->core, clock_now()), &staging->jobs,
                        submission->ids, call_ticket(call), &error)) {
        refuse_or_catch_up(call, &error);
        return;
    }
    call_await_ticket(call, acknowledge);
    call_warn_of_jobs(call, &jobs, submission->ids);
    session_drop_staging(call->session);
}

void handle_submit(struct call *call)
{
    struct error error;
    if (!stage(call, &error)) {
        call_refuse(call, &error);
        return;
    }
    if (call->request.more) {
        call_answer(call, json_object());
        return;
    }
    const spec_vec *jobs = &call->session->staging.jobs;
    size_t culprit;
    if (!job_graph_resolve(jobs->items, jobs->count, &culprit, &error)) {
        error_prefix(&error, "job %zu", culprit + 1);
        call_refuse(call, &error);
        return;
    }
    struct submission *submission =
        alloc_zeroed(1, sizeof(*submission) + jobs->count * sizeof(job_id));
    submission->count = jobs->count;
    call->state = submission;
    call->free_state = free;
    hand_over(call);
}

void handle_match(struct call *call)
{
    struct job_spec *spec = &call->request.jobs.items[0];
    spec->owner = alloc_string(call->session->caller->name);
    struct error error;
    if (!query_check_job(core_query(call->service->core), spec, &error)) {
        call_refuse(call, &error);
        return;
    }
    placement_vec placements = {0};
    struct buf why_none = {0};
    query_match(core_query(call->service->core), spec, &placements, &why_none);
    if (placements.count == 0)
        call_warn(call, "%s", buf_text(&why_none));
    json_t *rows = json_array();
    vec_each (placement, &placements) {
        json_t *row = json_object();
        field_set_text(row, "name", placement->member->identity->name);
        field_set(row, "score", field_of_real(placement->score));
        field_set_flag(row, "has_room", placement->room > 0);
        field_set_integer(row, "room", placement->room);
        json_array_append_new(rows, row);
    }
    vec_free(&placements);
    buf_free(&why_none);
    call_answer(call, rows);
}
