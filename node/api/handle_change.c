/* Cancel, hold, release, retry and set. One job's refusal does not keep the others from changing.
 */
#include "node/api/call.h"

#include <inttypes.h>

enum {
    MAX_TARGET_WARNINGS = 10
};

static step_fn report;

static bool await_if(struct call *call, bool was_taken)
{
    if (was_taken)
        call_await_ticket(call, report);
    return was_taken;
}

static bool control(struct call *call, job_id id, enum control_field field, int32_t value,
                    struct error *error)
{
    return await_if(call, core_control(call->service->core, clock_now(), id, field, value,
                                       call_ticket(call), error));
}

static bool change(struct call *call, const struct target *target, const struct map *all_jobs,
                   struct error *error)
{
    struct core *core = call->service->core;
    const struct request *request = &call->request;
    job_id id = target->job;
    struct ranges task = ranges_of(target->index, target->index);
    switch (request->operation) {
    case OP_CANCEL:
        return await_if(call, core_cancel(core, clock_now(), id, target->has_index ? &task : NULL,
                                          call_ticket(call), error));
    case OP_RETRY:
        return core_check_dependencies(core, id, all_jobs, error) &&
               await_if(call, core_retry(core, clock_now(), id, call_ticket(call), error));
    case OP_SET:
        return (!request->has_priority ||
                control(call, id, CONTROL_PRIORITY, request->priority, error)) &&
               (!request->has_max_running ||
                control(call, id, CONTROL_MAX_RUNNING, request->max_running, error));
    default:
        return control(call, id, CONTROL_HELD, request->operation == OP_HOLD, error);
    }
}

struct refusals {
    size_t count;
    struct error last; /* the earlier ones are warnings */
};

static void report(struct call *call)
{
    const struct refusals *refusals = call->state;
    if (!call_change_is_stored(call))
        return;
    if (refusals->count == 0)
        call_answer(call, json_object());
    else if (call->request.targets.count == 1)
        call_refuse(call, &refusals->last);
    else
        call_fail(call, "%s (%zu of the %zu were changed)", refusals->last.text,
                  call->request.targets.count - refusals->count, call->request.targets.count);
}

static bool may_warn(const struct call *call)
{
    return json_array_size(call->warnings) < MAX_TARGET_WARNINGS;
}

static void warn_if_finished(struct call *call, const struct job *job, const struct target *target)
{
    enum job_state state = target->has_index ? job_task_state(job, target->index) : job_state(job);
    if (call->request.operation == OP_RETRY || !state_is_final(state) || !may_warn(call))
        return;
    if (target->has_index)
        call_warn(call, "task %s:%" PRIu32 " has already finished: %s", job_id_format(job->id).text,
                  target->index, job_state_name(state));
    else
        call_warn(call, "job %s has already finished: %s", job_id_format(job->id).text,
                  job_state_name(state));
}

void handle_change(struct call *call)
{
    struct refusals *refusals = alloc_one(struct refusals);
    call->state = refusals;
    call->free_state = free;
    struct map all_jobs = {0};
    vec_each (target, &call->request.targets)
        map_put(&all_jobs, record_id_key(target->job), target);
    vec_each (target, &call->request.targets) {
        struct error error;
        const struct job *job = call_check_target(call, target, &error);
        if (job)
            warn_if_finished(call, job, target);
        if (job && change(call, target, &all_jobs, &error))
            continue;
        if (refusals->count++ > 0 && may_warn(call))
            call_warn(call, "%s", refusals->last.text);
        refusals->last = error;
    }
    map_free(&all_jobs);
    if (call->tickets_out == 0)
        report(call);
}
