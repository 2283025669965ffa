/* Cancel, hold, release, retry and set. One job's refusal does not keep the others from changing.
 */
#include "node/api/call.h"

#include <inttypes.h>

enum {
    MAX_TARGET_WARNINGS = 10
};

static bool change(struct call *call, const struct target *target, struct error *error)
{
    struct core *core = call->service->core;
    struct instant time = clock_now();
    uint64_t ticket = call_ticket(call);
    enum operation operation = call->request.operation;
    if (operation == OP_CANCEL) {
        struct ranges task = ranges_of(target->index, target->index);
        return core_cancel(core, time, target->job, target->has_index ? &task : NULL, ticket,
                           error);
    }
    if (operation == OP_RETRY)
        return core_retry(core, time, target->job, ticket, error);
    if (operation == OP_SET)
        return core_control(core, time, target->job, CONTROL_PRIORITY, call->request.priority,
                            ticket, error);
    return core_control(core, time, target->job, CONTROL_HELD, operation == OP_HOLD, ticket, error);
}

struct refusals {
    size_t count;
    struct error last; /* the earlier ones are warnings */
};

static void report(struct call *call)
{
    const struct refusals *refusals = call->state;
    if (call->outcome == REQUEST_ONE_DISK)
        call_warn(call, "no peer answered, so the change is only on this machine's disk for now");
    if (call->outcome == REQUEST_DISK_FAILED)
        call_fail(call,
                  "the agent cannot write to its disk (%s), so the change holds only in its "
                  "memory: make room in %s, or repeat it through another node",
                  call_disk_failure(call), call->service->data_dir);
    else if (refusals->count == 0)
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
    vec_each (target, &call->request.targets) {
        struct error error;
        const struct job *job = call_check_target(call, target, &error);
        if (job)
            warn_if_finished(call, job, target);
        if (job && change(call, target, &error)) {
            call_await_ticket(call, report);
            continue;
        }
        if (refusals->count++ > 0 && may_warn(call))
            call_warn(call, "%s", refusals->last.text);
        refusals->last = error;
    }
    if (call->tickets_out == 0)
        report(call);
}
