/* Taking jobs in. A large file comes in several requests, which are checked as they come and kept
 * in the session, and the last hands them all to the core at once. */
#include "node/api/call.h"
#include "node/api/job_graph.h"

enum {
    MAX_STAGED_BYTES = 1 << 30,    /* of all submissions in progress */
    MAX_SESSION_BYTES = 512 << 20, /* of one */
    MAX_MATCH_WARNINGS = 10,
    MATCH_BUDGET_MS = 100,
};

void session_drop_staging(struct session *session)
{
    session->service->staged_bytes -= session->staging.bytes;
    session->staging.bytes = 0;
    spec_vec_free(&session->staging.jobs);
}

static bool stage(struct call *call, struct error *error)
{
    struct staging *staging = &call->session->staging;
    spec_vec *jobs = &call->request.jobs;
    size_t bytes = call->request_bytes;
    vec_each (spec, jobs)
        bytes += sizeof(*spec) + (spec->cwd ? strlen(spec->cwd) : 0) +
                 (spec->tasks.count + spec->indexes.count) * sizeof(struct range);
    if (staging->jobs.count + jobs->count > MAX_BATCH_JOBS ||
        staging->bytes + bytes > MAX_SESSION_BYTES)
        return error_input(error, "one submission takes at most %d jobs and %d MiB: split the file",
                           MAX_BATCH_JOBS, MAX_SESSION_BYTES >> 20);
    if (call->request.more && call->service->staged_bytes + bytes > MAX_STAGED_BYTES)
        return error_failed(error, "the agent is taking in other large files: try again soon");
    staging->bytes += bytes;
    call->service->staged_bytes += bytes;
    vec_each (spec, jobs) {
        spec->owner = alloc_string(call->session->caller->name);
        vec_push(&staging->jobs, *spec);
    }
    vec_free(jobs);
    return true;
}

/* Stands for what decides whether a job matches. */
static struct key demands_key(const struct job_spec *spec, struct buf *scratch)
{
    buf_truncate(scratch, 0);
    write_u64(scratch, spec->cpus);
    write_u64(scratch, spec->memory_mib);
    vec_each (text, &spec->require)
        write_text(scratch, *text);
    for (size_t i = 0; i < spec->labels.count && spec->require.count > 0; i++)
        write_text(scratch, spec->labels.items[i]);
    return key_of_bytes(buf_slice(scratch));
}

/* Just after core_submit(), when no new job is in effect yet. */
static bool existed(const struct call *call, const struct job_spec *spec, job_id id)
{
    return spec->idempotency_key && core_job(call->service->core, id);
}

static void warn_of_reused_keys(struct call *call, const spec_vec *jobs, const job_id *ids)
{
    size_t count = 0;
    for (size_t i = 0; i < jobs->count; i++)
        if (existed(call, &jobs->items[i], ids[i]) && count++ == 0)
            call_warn(call, "job %s already existed with the key '%.64s', and stays as it was",
                      job_id_format(ids[i]).text, jobs->items[i].idempotency_key);
    if (count > 1)
        call_warn(call, "so did %zu more of these jobs", count - 1);
}

static void warn_of_unmatched(struct call *call, const spec_vec *jobs, const job_id *ids)
{
    struct map judged = {0};
    struct buf text = {0};
    placement_vec placements = {0};
    int64_t stop_at_ms = clock_now_ms() + MATCH_BUDGET_MS;
    size_t warnings = 0;
    for (size_t i = 0; i < jobs->count && (i == 0 || clock_now_ms() < stop_at_ms); i++) {
        struct key key = demands_key(&jobs->items[i], &text);
        if (map_get(&judged, key) || existed(call, &jobs->items[i], ids[i]))
            continue;
        map_put(&judged, key, call);
        buf_truncate(&text, 0);
        placements.count = 0;
        core_match(call->service->core, &jobs->items[i], &placements, &text);
        if (placements.count > 0)
            continue;
        if (warnings++ == MAX_MATCH_WARNINGS) {
            call_warn(call, "more jobs match no machine: 'shoal why ID' explains each");
            break;
        }
        call_warn(call, "job %s waits for a machine that matches it: %s",
                  job_id_format(ids[i]).text, buf_text(&text));
    }
    vec_free(&placements);
    buf_free(&text);
    map_free(&judged);
}

struct submission {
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
    if (!core_submit(call->service->core, clock_now(), jobs->items, jobs->count, submission->ids,
                     call_ticket(call), &error)) {
        call_refuse(call, &error);
        return;
    }
    call_await_ticket(call, acknowledge);
    warn_of_reused_keys(call, jobs, submission->ids);
    warn_of_unmatched(call, jobs, submission->ids);
    session_drop_staging(call->session);
}

void handle_match(struct call *call)
{
    struct job_spec *spec = &call->request.jobs.items[0];
    spec->owner = alloc_string(call->session->caller->name);
    placement_vec placements = {0};
    struct buf why_none = {0};
    core_match(call->service->core, spec, &placements, &why_none);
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
