/* Listing jobs, and waiting for some. */
#include "node/api/call.h"

#include <inttypes.h>

/* Each page costs a pass over all jobs, and holds no state between requests. */
#define PAGE_JOBS ((size_t)5000)

static int compare_cursors(const void *left, const void *right)
{
    const struct job_cursor *a = left;
    const struct job_cursor *b = right;
    return a->time_us != b->time_us ? COMPARE(a->time_us, b->time_us)
                                    : record_id_compare(a->id, b->id);
}

static int compare_backwards(const void *left, const void *right)
{
    return -compare_cursors(left, right);
}

struct page {
    VEC(struct job_cursor) places;
    size_t most;
    int (*compare)(const void *left, const void *right);
    bool more;     /* follow it */
    int64_t total; /* on all pages, if they are counted */
};

static void keep_first(struct page *page)
{
    vec_sort(&page->places, page->compare);
    page->more |= page->places.count > page->most;
    page->places.count = MIN(page->places.count, page->most);
}

static struct page choose_page(const struct core *core, const struct request *request)
{
    struct page page = {.most = request->limit ? MIN((size_t)request->limit, PAGE_JOBS) : PAGE_JOBS,
                        .compare = request->newest ? compare_backwards : compare_cursors};
    size_t position = 0;
    for (const struct job *job; (job = core_next_job(core, &position));) {
        struct job_cursor place = {job->submit->time_us, job->id};
        bool may_be_on_it =
            (!request->after.id.seq || page.compare(&place, &request->after) > 0) &&
            (!page.more || page.compare(&place, &page.places.items[page.most - 1]) < 0);
        if (!(may_be_on_it || request->count) || !job_filter_passes(&request->filter, core, job))
            continue;
        page.total++;
        if (may_be_on_it)
            vec_push(&page.places, place);
        if (page.places.count == 2 * page.most)
            keep_first(&page);
    }
    keep_first(&page);
    return page;
}

void handle_jobs(struct call *call)
{
    const struct core *core = call->service->core;
    vec_each (queue, &call->request.filter.queues)
        if (!call->request.after.id.seq && !tree_find(core_queues(core), *queue))
            call_warn(call, "there is no queue '%s' now: 'shoal queues' lists them", *queue);
    struct page page = choose_page(core, &call->request);
    json_t *jobs = json_array();
    json_t *result = json_pack("{s:o}", "jobs", jobs);
    vec_each (place, &page.places) {
        json_array_append_new(jobs, describe_job(core, core_job(core, place->id)));
        if (page.more && place == &page.places.items[page.most - 1])
            field_set(result, "next", job_cursor_to_json(*place));
    }
    if (call->request.count)
        field_set_integer(result, "total", page.total);
    vec_free(&page.places);
    call_answer(call, result);
}

/* Outcomes are noted as they come, since a job may be dropped before the last one ends. */
struct waiting {
    size_t unfinished;
    bool awaits_outputs;
    enum job_state states[];
};

/* False if that ended the call. */
static bool note_state(struct call *call, size_t position)
{
    struct waiting *waiting = call->state;
    const struct target *target = &call->request.targets.items[position];
    bool was_final = state_is_final(waiting->states[position]);
    if (was_final && !core_job(call->service->core, target->job))
        return true;
    const struct job *job = call_job(call, target);
    if (!job)
        return false;
    enum job_state state = target->has_index ? job_task_state(job, target->index) : job_state(job);
    waiting->states[position] = state;
    waiting->unfinished += was_final;
    waiting->unfinished -= state_is_final(state);
    return true;
}

/* The tasks of all the targets that are still here. */
static json_t *count_tasks(const struct call *call)
{
    uint64_t totals[STATE_COUNT] = {0};
    vec_each (target, &call->request.targets) {
        const struct job *job = core_job(call->service->core, target->job);
        uint64_t counts[STATE_COUNT] = {0};
        if (job && target->has_index)
            counts[job_task_state(job, target->index)] = 1;
        else if (job)
            job_count_tasks(job, counts);
        for (size_t i = 0; i < STATE_COUNT; i++)
            totals[i] += counts[i];
    }
    return describe_counts(totals);
}

static void report_states(struct call *call)
{
    const struct waiting *waiting = call->state;
    json_t *states = json_array();
    for (size_t i = 0; i < call->request.targets.count; i++)
        json_array_append_new(states, field_of_text(job_state_name(waiting->states[i])));
    call_answer(call, json_pack("{s:b,s:o,s:o}", "finished",
                                waiting->unfinished == 0 && !waiting->awaits_outputs, "states",
                                states, "counts", count_tasks(call)));
}

static void await_ends(struct call *call)
{
    struct waiting *waiting = call->state;
    vec_each (position, &call->changed)
        if (!note_state(call, *position))
            return;
    int64_t timeout_ms = call->request.timeout_ms;
    int64_t deadline_ms = timeout_ms < 0 ? NEVER : call->began_ms + timeout_ms;
    waiting->awaits_outputs = waiting->unfinished == 0 && call_await_outputs(call, await_ends);
    if (waiting->unfinished == 0 && !waiting->awaits_outputs)
        call_flush(call, report_states);
    else if (clock_now_ms() >= deadline_ms)
        report_states(call);
    else if (!waiting->awaits_outputs)
        call_then(call, await_ends, deadline_ms);
}

void handle_wait(struct call *call)
{
    size_t count = call->request.targets.count;
    struct waiting *waiting = alloc_zeroed(1, sizeof(*waiting) + count * sizeof(enum job_state));
    waiting->unfinished = count;
    call->state = waiting;
    call->free_state = free;
    call_watch_targets(call);
    for (size_t i = 0; i < count; i++)
        if (!note_state(call, i))
            return;
    await_ends(call);
}
