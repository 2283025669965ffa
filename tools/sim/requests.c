/* What users ask of the agents. The checker remembers it: a cancel or a retry changes what may
 * rightly happen afterwards. */
#include "node/core/core.h"
#include "tools/sim/checker.h"
#include "tools/sim/describe.h"

#include <assert.h>
#include <inttypes.h>

static const char *const outcome_names[] = {
    [REQUEST_DONE] = "done",
    [REQUEST_ONE_DISK] = "on one disk",
    [REQUEST_DISK_FAILED] = "the disk failed",
    [REQUEST_STALE] = "not caught up",
};

struct sim_job *requests_find_job(const struct sim *sim, job_id id)
{
    return map_get(&sim->jobs_by_id, record_id_key(id));
}

static int compare_numbers(const void *a, const void *b)
{
    return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

struct sim_task *requests_find_task(const struct sim_job *job, uint32_t number)
{
    uint32_t count = sim_plan_task_count(&job->plan);
    if (!job->task_numbers)
        return number < count ? &job->tasks[number] : NULL;
    const uint32_t *found =
        bsearch(&number, job->task_numbers, count, sizeof(number), compare_numbers);
    return found ? &job->tasks[found - job->task_numbers] : NULL;
}

size_t sim_job_count(const struct sim *sim)
{
    return sim->jobs.count;
}

struct sim_job *sim_job_at(const struct sim *sim, size_t index)
{
    assert(index < sim->jobs.count);
    return sim->jobs.items[index];
}

static bool takes_requests(const struct sim_node *node)
{
    return node->state == NODE_RUNNING && !node->leave;
}

uint64_t requests_next_ticket(const struct sim_node *node)
{
    return node->sim->requests.count + 1;
}

static struct sim_request *open_request(struct sim_node *node)
{
    struct sim_request *request = alloc_one(struct sim_request);
    request->node = node;
    request->epoch = node->epoch;
    vec_push(&node->sim->requests, request);
    return request;
}

bool requests_begin(struct sim_node *node, const char *verb, const char *object)
{
    if (takes_requests(node))
        TRACE(node, "request %" PRIu64 ": %s %s", requests_next_ticket(node), verb, object);
    return takes_requests(node);
}

struct sim_request *requests_follow_up(struct sim_node *node, bool taken)
{
    struct sim_request *request = NULL;
    if (taken)
        request = open_request(node);
    else
        TRACE(node, "refuses: %s", node->sim->refusal.text);
    agent_step(node);
    caps_sample_all(node->sim);
    return request;
}

const struct error *sim_refusal(const struct sim *sim)
{
    return &sim->refusal;
}

static uint32_t *list_task_numbers(const struct ranges *tasks)
{
    uint32_t *numbers = alloc_zeroed(ranges_size(tasks), sizeof(*numbers));
    size_t count = 0;
    for (struct ranges_walk walk = {tasks}; ranges_step(&walk);)
        numbers[count++] = walk.number;
    return numbers;
}

static struct sim_job *register_job(struct sim_node *node, job_id id, const struct sim_plan *plan)
{
    struct sim *sim = node->sim;
    struct sim_job *job = requests_find_job(sim, id);
    if (job) {
        if (!plan->real && (!plan->key || plan->key != job->plan.key))
            world_fail(sim, node, "it gave the id %s to a second job", job_id_format(id).text);
        return job;
    }
    job = alloc_one(struct sim_job);
    job->id = id;
    job->plan = *plan;
    job->plan.upgrades = node->machine.upgrades;
    job->tasks = alloc_zeroed(sim_plan_task_count(plan), sizeof(*job->tasks));
    job->submitted_us = sim->now_us;
    job->index = (uint32_t)sim->jobs.count;
    job->task_numbers = plan->real ? list_task_numbers(&plan->real->tasks) : NULL;
    job->hold_asked = plan->held;
    job->cap_asked = plan->max_running != 0;
    job->lowest_priority = job->highest_priority = plan->priority;
    vec_push(&sim->jobs, job);
    map_put(&sim->jobs_by_id, record_id_key(id), job);
    return job;
}

static struct sim_request *register_batch(struct sim_node *node, const job_id *ids,
                                          const struct sim_plan *plans, size_t count)
{
    struct sim *sim = node->sim;
    struct sim_request *request = open_request(node);
    request->knew_a_peer = check_knows_a_peer(node);
    request->first_new_job = (uint32_t)sim->jobs.count;
    for (size_t i = 0; i < count; i++)
        vec_push(&request->jobs, register_job(node, ids[i], &plans[i]));
    struct range batch = {request->first_new_job, (uint32_t)sim->jobs.count - 1};
    for (size_t i = batch.first; i < sim->jobs.count; i++) {
        struct sim_job *job = sim->jobs.items[i];
        job->batch = batch;
        for (size_t k = 0; k < SIM_MAX_DEPENDENCIES; k++)
            if (job->plan.after[k].sibling)
                job->plan.after[k].job = request->jobs.items[job->plan.after[k].sibling - 1];
        caps_sample(sim, job);
    }
    return request;
}

struct sim_request *sim_submit(struct sim_node *node, const struct sim_plan *plans, size_t count)
{
    if (!takes_requests(node))
        return NULL;
    TRACE(node, "request %" PRIu64 ": submit %zu", requests_next_ticket(node), count);
    spec_vec specs = {0};
    vec_cover(&specs, count);
    job_id *ids = alloc_zeroed(count, sizeof(*ids));
    for (size_t i = 0; i < count; i++) {
        struct sim_plan plan = plans[i];
        plan.upgrades = node->machine.upgrades;
        sim_plan_to_spec(&plan, &specs.items[i]);
    }

    struct sim_request *request = NULL;
    if (request_submit(core_requests(node->core, machine_time(node)), &specs, ids,
                       requests_next_ticket(node), &node->sim->refusal))
        request = register_batch(node, ids, plans, count);
    else
        TRACE(node, "refuses: %s", node->sim->refusal.text);
    spec_vec_free(&specs);
    free(ids);
    agent_step(node);
    return request;
}

/* Like the agent's service, this first lets time pass until the job is out of the archive. */
static bool begin_change(struct sim_node *node, const char *verb, const struct sim_job *job)
{
    while (takes_requests(node) && !core_want_job(node->core, machine_time(node), job->id))
        if (!sim_run_for(node->sim, 1))
            return false;
    return requests_begin(node, verb, job_id_format(job->id).text);
}

struct sim_request *sim_refresh(struct sim_node *node, const struct sim_job *job)
{
    if (!requests_begin(node, "refresh", job_id_format(job->id).text))
        return NULL;
    request_refresh(core_requests(node->core, machine_time(node)), job->id,
                    requests_next_ticket(node));
    return requests_follow_up(node, true);
}

struct sim_request *sim_control(struct sim_node *node, struct sim_job *job,
                                enum control_field field, int32_t value)
{
    if (!begin_change(node, "change", job))
        return NULL;
    bool taken = request_control(core_requests(node->core, machine_time(node)), job->id, field,
                                 value, requests_next_ticket(node), &node->sim->refusal);
    if (taken && field == CONTROL_HELD) {
        job->hold_asked |= value != 0;
        job->release_asked |= value == 0;
    } else if (taken && field == CONTROL_PRIORITY) {
        job->lowest_priority = MIN(job->lowest_priority, value);
        job->highest_priority = MAX(job->highest_priority, value);
    } else if (taken) {
        job->cap_asked = true;
    }
    return requests_follow_up(node, taken);
}

struct sim_request *sim_cancel(struct sim_node *node, struct sim_job *job,
                               const struct ranges *tasks)
{
    if (!begin_change(node, "cancel", job))
        return NULL;
    bool asked_before = job->cancel_asked;
    job->cancel_asked = true; /* the core may stop a task before it returns */
    bool taken = request_cancel(core_requests(node->core, machine_time(node)), job->id, tasks,
                                requests_next_ticket(node), &node->sim->refusal);
    job->cancel_asked = taken || asked_before;
    return requests_follow_up(node, taken);
}

struct sim_request *sim_retry(struct sim_node *node, struct sim_job *job)
{
    if (!begin_change(node, "retry", job))
        return NULL;
    bool taken = request_retry(core_requests(node->core, machine_time(node)), job->id,
                               requests_next_ticket(node), &node->sim->refusal);
    job->retries_asked += taken;
    return requests_follow_up(node, taken);
}

void sim_deliver_run(struct sim_node *node, struct sim_run *run)
{
    if (!takes_requests(node) || !attempt_has_pending_output(&run->end))
        return;
    TRACE(node, "gets the outputs of %s", describe_run(run).text);
    run->is_delivered = true;
    request_note_delivery(core_requests(node->core, machine_time(node)), &run->assignment.id,
                          DELIVERY_DONE, false);
    agent_step(node);
}

void sim_deliver(struct sim_node *node, const struct sim_job *job)
{
    for (uint32_t task = 0; task < sim_plan_task_count(&job->plan); task++)
        for (size_t i = 0; i < job->tasks[task].runs.count; i++)
            sim_deliver_run(node, job->tasks[task].runs.items[i]);
}

struct sim_request *sim_forget(struct sim_node *node, node_id gone)
{
    if (!takes_requests(node))
        return NULL;
    TRACE(node, "request %" PRIu64 ": forget %016" PRIx64, requests_next_ticket(node), gone);
    bool taken = request_forget(core_requests(node->core, machine_time(node)), gone,
                                requests_next_ticket(node), &node->sim->refusal);
    struct sim_life *member = world_life(node->sim, gone);
    if (taken && member) {
        vec_push(&member->forgotten_by, node->life);
        node->life->awaits_peers = false;
    }
    return requests_follow_up(node, taken);
}

struct sim_request *sim_flush(struct sim_node *node)
{
    if (!requests_begin(node, "flush", "the log"))
        return NULL;
    request_flush(core_requests(node->core, machine_time(node)), requests_next_ticket(node));
    return requests_follow_up(node, true);
}

struct sim_request *sim_prepare_restart(struct sim_node *node)
{
    if (!requests_begin(node, "prepare", "a restart"))
        return NULL;
    request_prepare_restart(core_requests(node->core, machine_time(node)),
                            requests_next_ticket(node));
    return requests_follow_up(node, true);
}

struct sim_request *sim_leave(struct sim_node *node)
{
    if (!takes_requests(node))
        return NULL;
    uint64_t ticket = requests_next_ticket(node);
    TRACE(node, "request %" PRIu64 ": leave", ticket);
    vec_each (other, &node->sim->nodes)
        if ((*other)->leave)
            node->sim->disturbed_us = node->sim->now_us;
    node->leave = open_request(node);
    node->leave_asked_us = node->sim->now_us;
    request_leave(core_requests(node->core, machine_time(node)), ticket);
    agent_step(node);
    return node->leave;
}

void requests_done(void *host, uint64_t ticket, enum request_outcome outcome)
{
    struct sim_node *node = host;
    struct sim *sim = node->sim;
    struct sim_request *request =
        ticket - 1 < sim->requests.count ? sim->requests.items[ticket - 1] : NULL;
    if (!request || request->done || request->node != node) {
        world_fail(sim, node, "it answered request %" PRIu64 ", which is not open", ticket);
        return;
    }
    TRACE(node, "request %" PRIu64 ": %s", ticket, outcome_names[outcome]);
    request->done = true;
    request->outcome = outcome;
    if (request == node->leave)
        world_schedule(sim, 0, (struct event){.kind = EVENT_AGENT_EXITS, .node = node});
    bool accepted = outcome == REQUEST_DONE || outcome == REQUEST_ONE_DISK;
    vec_each (job, &request->jobs) {
        (*job)->acknowledged |= accepted;
        (*job)->refused |= !accepted && (*job)->index >= request->first_new_job;
    }
    if (accepted && sim->config.checks_promises)
        check_acknowledgement(request);
}

static void free_job(struct sim_job *job)
{
    for (uint32_t task = 0; task < sim_plan_task_count(&job->plan); task++) {
        vec_each (run, &job->tasks[task].runs)
            free(*run);
        vec_each (run, &job->tasks[task].hand_backs)
            free(*run);
        vec_free(&job->tasks[task].runs);
        vec_free(&job->tasks[task].hand_backs);
        vec_free(&job->tasks[task].grants);
        vec_free(&job->tasks[task].permits);
        vec_free(&job->tasks[task].resumes);
        vec_free(&job->tasks[task].lapses);
    }
    free(job->tasks);
    free(job->task_numbers);
    vec_free(&job->terms);
    vec_free(&job->cancels);
    vec_free(&job->preemptions);
    free(job);
}

void requests_free(struct sim *sim)
{
    vec_each (request, &sim->requests) {
        vec_free(&(*request)->jobs);
        free(*request);
    }
    vec_free(&sim->requests);
    vec_each (job, &sim->jobs)
        free_job(*job);
    vec_free(&sim->jobs);
    map_free(&sim->jobs_by_id);
}
