/* Cancel, hold, release, retry and set. One job's refusal does not keep the others from changing.
 */
#include "node/api/call.h"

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
    struct error first;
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
    else if (refusals->count > 1)
        call_fail(call, "%s (%zu more were refused; any others were changed)", refusals->first.text,
                  refusals->count - 1);
    else if (refusals->count == 1)
        call_refuse(call, &refusals->first);
    else
        call_answer(call, json_object());
}

void handle_change(struct call *call)
{
    struct refusals *refusals = alloc_one(struct refusals);
    call->state = refusals;
    call->free_state = free;
    vec_each (target, &call->request.targets) {
        struct error error;
        if (change(call, target, &error))
            call_await_ticket(call, report);
        else if (refusals->count++ == 0)
            refusals->first = error;
    }
    if (call->tickets_out == 0)
        report(call);
}
