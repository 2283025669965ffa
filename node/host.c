/* Connects the core to real sockets, disks and processes. Events go to the core as they come, and
 * the core steps once in each turn of the loop, after all I/O. A timer never steps it directly.
 * libuv runs timers before it reads, so after a stall the core would judge timeouts without the
 * answers that wait in the sockets. */
#include "node/agent_state.h"

#include "node/core/core.h"
#include "node/io/clock.h"
#include "node/io/detect.h"
#include "node/io/report.h"

enum {
    SAMPLE_MS = 5000,
    /* How long a leaving agent may spend fetching what a backup needs. An agent without cpus may
     * exist only to make a backup, so it gets longer. */
    WORKER_BACKUP_MS = 10 * 1000,
    BACKUP_MS = 10 * 60 * 1000,
    OUTPUT_SWEEP_MS = 3600 * 1000,
};

/* Stepping. */

static void on_idle(uv_idle_t *idle)
{
    (void)idle;
}

void agent_wake(void *context)
{
    struct agent *agent = context;
    /* An active idle handle keeps the loop from sleeping in its poll. */
    if (agent->end == END_NONE)
        uv_idle_start(&agent->stay_awake, on_idle);
}

static void end_loop(struct agent *agent, enum agent_end end)
{
    if (agent->end == END_NONE)
        agent->end = end;
    uv_stop(&agent->loop);
}

static void on_step_due(uv_timer_t *timer)
{
    agent_wake(timer->data);
}

/* The data directory of an agent that has left serves as a backup, so the agent first fetches the
 * files that it lacks. Peers would not answer it afterwards. */
static bool is_ready_to_leave(struct agent *agent)
{
    if (agent->leave_at_ms == 0) {
        bool is_worker = advert_offer(agent->advert)->capacity.cpus > 0;
        agent->leave_at_ms = clock_now_ms() + (is_worker ? WORKER_BACKUP_MS : BACKUP_MS);
    }
    size_t missing = 0;
    bool is_done = files_complete_backup(agent->files, &missing);
    if (!is_done && clock_now_ms() < agent->leave_at_ms)
        return false;
    if (!is_done)
        report_warning("leaving without all the scripts and environments of unfinished jobs, so "
                       "this data directory is no whole backup");
    else if (missing > 0)
        report_warning("%zu scripts or environments of unfinished jobs are out of reach, so this "
                       "data directory is no whole backup",
                       missing);
    return true;
}

static void begin_shutdown(struct agent *agent)
{
    if (agent->leave == SHUTDOWN_REQUESTED && is_ready_to_leave(agent)) {
        agent->leave = SHUTDOWN_BEGUN;
        report_info("leaving the cluster: stopping tasks and handing jobs over");
        request_leave(core_requests(agent->core, clock_now()), TICKET_LEAVE);
    }
    if (agent->restart == SHUTDOWN_REQUESTED) {
        agent->restart = SHUTDOWN_BEGUN;
        request_prepare_restart(core_requests(agent->core, clock_now()), TICKET_RESTART);
    }
}

void agent_note_stale_offer(void *context)
{
    struct agent *agent = context;
    agent->offer_is_stale = true;
    /* Until the store is open there is no loop to wake, and agent_start_core() schedules the first
     * step. */
    if (agent->store)
        agent_wake(agent);
}

static void sample_load(struct agent *agent)
{
    const struct offer *offer = advert_offer(agent->advert);
    core_set_load(agent->core, clock_now(), offer->load_is_fixed ? offer->load : detect_load());
}

static node_id own_id(const struct agent *agent)
{
    return swim_self(core_members(agent->core))->identity->id;
}

const struct offer *agent_update_offer(struct agent *agent, const string_vec *from_node_set)
{
    const struct condition *condition = &agent->condition;
    struct offer_state state = {condition->disk.offered_mib,
                                condition->fault.size ? buf_text(&condition->fault) : NULL,
                                condition->is_needed};
    return advert_update(agent->advert, &state, from_node_set);
}

static void renew_offer(struct agent *agent)
{
    agent->offer_is_stale = false;
    string_vec set_here = query_attrs_set_on(core_query(agent->core), own_id(agent));
    const struct offer *offer = agent_update_offer(agent, &set_here);
    string_vec_free(&set_here);
    core_set_profile(agent->core, clock_now(), buf_slice(&offer->profile));
    runner_client_set_gpus(agent->runner, advert_gpu_names(agent->advert));
    sample_load(agent);
}

static void report_drain(struct agent *agent)
{
    static const char *const texts[] = {
        [DRAIN_NONE] = "resumed: this machine takes tasks again",
        [DRAIN_UNDER_WAY] = "draining: this machine finishes its tasks and takes no more",
        [DRAIN_DONE] = "drained: this machine runs nothing, and takes no tasks",
    };
    enum drain_state drain = drain_state_of(agent->core, swim_self(core_members(agent->core)));
    if (drain != agent->drain)
        report_info("%s", texts[drain]);
    agent->drain = drain;
}

static void on_after_io(uv_check_t *check)
{
    struct agent *agent = check->data;
    if (!uv_is_active((uv_handle_t *)&agent->stay_awake) || agent->end != END_NONE)
        return;
    begin_shutdown(agent);
    transport_drain(agent->transport);
    condition_review_drain(agent);
    if (agent->offer_is_stale)
        renew_offer(agent);
    uv_idle_stop(&agent->stay_awake);
    int64_t due_ms = core_step(agent->core, clock_now());
    report_drain(agent);
    if (agent->leave == SHUTDOWN_REQUESTED)
        due_ms = MIN(due_ms, agent->leave_at_ms);
    int64_t delay_ms = due_ms - clock_now_ms();
    uv_update_time(&agent->loop);
    uv_timer_start(&agent->next_step, on_step_due, (uint64_t)MAX(delay_ms, 0), 0);
}

/* Events. Each handler gets the core from core_for_event(), which also schedules a step. */

static struct core *core_for_event(void *context)
{
    struct agent *agent = context;
    agent_wake(agent);
    return agent->core;
}

static void on_received(void *context, struct slice message)
{
    core_receive(core_for_event(context), clock_now(), message);
}

static void on_refused(void *context, const struct address *address)
{
    core_port_refused(core_for_event(context), clock_now(), address);
}

static void on_written(void *context, const char *failure)
{
    core_written(core_for_event(context), clock_now(), failure);
}

static void on_read(void *context, uint64_t token, const struct disk_page *page)
{
    core_read(core_for_event(context), clock_now(), token, page);
}

static void on_damaged(void *context, const char *cause)
{
    report_warning("%s", cause);
    end_loop(context, END_DAMAGED);
}

static void on_task_ended(void *context, const struct attempt_id *id, const struct attempt_end *end)
{
    struct agent *agent = context;
    task_log_ended(&agent->task_log, clock_now_ms(), core_job(agent->core, id->job), id, end);
    if (end->hindrance != HINDRANCE_NONE)
        disk_gauge_sample_soon(agent->condition.gauge);
    core_task_ended(core_for_event(context), clock_now(), id, end);
}

/* Only a task with files goes by way of the file mover, at its start and at its end. */

static void on_task_located(void *context, const struct assignment *assignment,
                            const struct job *job, struct location location)
{
    struct agent *agent = context;
    if (!files_take_task(agent->files, assignment, job, location))
        workdirs_launch(agent->workdirs, assignment, job->spec, location, (struct task_setting){0});
}

static void on_run_ended(void *context, const struct attempt_id *id, const struct attempt_end *end)
{
    struct agent *agent = context;
    workdirs_task_ended(agent->workdirs, id, end);
    if (!files_take_end(agent->files, id, end))
        on_task_ended(agent, id, end);
}

static enum marker_answer ask_for_marker(void *context, node_id submitter, job_id job,
                                         const struct digest *marker)
{
    return files_ask_for_marker(((struct agent *)context)->files, submitter, job, marker);
}

static void on_background_step(void *context)
{
    struct agent *agent = context;
    workdirs_step(agent->workdirs);
    files_step(agent->files);
}

/* A datagram under the wrong key gets no answer, so only a TCP handshake can tell us that the key
 * is why we have no peers. */
static void handshake_if_alone(struct agent *agent)
{
    if (swim_peer_count(core_members(agent->core)) > 0)
        return;
    vec_each (address, &agent->seed_addresses)
        transport_handshake(agent->transport, address);
}

static void on_seeds_changed(void *context, const struct address *addresses, size_t count)
{
    struct agent *agent = context;
    agent->seed_addresses.count = 0;
    for (size_t i = 0; i < count; i++)
        vec_push(&agent->seed_addresses, addresses[i]);
    core_set_seeds(core_for_event(agent), clock_now(), addresses, count);
    handshake_if_alone(agent);
}

static void on_seed_unresolved(void *context, const char *host, const char *cause)
{
    (void)context;
    report_warning("cannot resolve the --join name %s: %s; still trying", host, cause);
}

void agent_renew_seeds(struct agent *agent)
{
    const endpoint_vec *joins = &agent->settings->joins;
    if (agent->seeds && joins->count == 0)
        on_seeds_changed(agent, NULL, 0);
    seeds_destroy(agent->seeds);
    agent->seeds =
        seeds_create(&agent->loop, joins->items, joins->count,
                     (struct seeds_listener){agent, on_seeds_changed, on_seed_unresolved});
}

static void on_sample(uv_timer_t *timer)
{
    struct agent *agent = timer->data;
    sample_load(agent);
    agent_wake(agent);
    task_log_tick(&agent->task_log, clock_now_ms());
    handshake_if_alone(agent);
}

/* Removes the output of jobs that were dropped without a call to job_changed(): during a crash, or
 * among records that a peer had compacted. */
static void on_sweep(uv_timer_t *timer)
{
    struct agent *agent = timer->data;
    output_removal_sweep(agent->output_removal);
}

/* Effects. */

static void send_message(void *context, const struct address *to, enum channel channel,
                         struct slice message)
{
    transport_send(((struct agent *)context)->transport, to, channel, message);
}

static void notice(void *context, enum notice_level level, const char *text)
{
    (void)context;
    report(level == NOTICE_WARNING ? REPORT_WARNING : REPORT_INFO, "%s", text);
}

static void warn(void *context, const char *text)
{
    notice(context, NOTICE_WARNING, text);
}

static void write_batch(void *context, const struct disk_batch *batch)
{
    store_write(((struct agent *)context)->store, batch);
}

static void read_records(void *context, uint64_t token, const id_set *wanted, size_t byte_budget)
{
    store_read(((struct agent *)context)->store, token, wanted, byte_budget);
}

static void remember_peers(void *context, struct slice peers)
{
    struct agent *agent = context;
    struct buf file = {0};
    data_dir_encode_peers(&file, peers);
    store_replace_file(agent->store, agent->dir->peers_path, buf_slice(&file));
    buf_free(&file);
}

static void start_task(void *context, const struct assignment *assignment,
                       const struct job_spec *spec)
{
    task_log_started(spec, assignment);
    workdirs_locate(((struct agent *)context)->workdirs, assignment);
}

static void stop_task(void *context, const struct attempt_id *id, enum ending ending)
{
    struct agent *agent = context;
    if (!workdirs_stop_task(agent->workdirs, id, ending) &&
        !files_stop_task(agent->files, id, ending))
        runner_client_stop(agent->runner, id, ending);
}

static void forget_task(void *context, const struct attempt_id *id)
{
    struct agent *agent = context;
    runner_client_forget(agent->runner, id);
    workdirs_forget_task(agent->workdirs, id);
    files_forget_task(agent->files, id);
}

static void job_changed(void *context, job_id id, bool dropped)
{
    struct agent *agent = context;
    if (dropped)
        output_removal_add(agent->output_removal, id);
    files_jobs_changed(agent->files);
    api_job_changed(agent->api, id);
}

static void output_pending(void *context, const struct record *result)
{
    files_output_pending(((struct agent *)context)->files, result);
}

static void request_done(void *context, uint64_t ticket, enum request_outcome outcome)
{
    struct agent *agent = context;
    if (ticket == TICKET_LEAVE)
        end_loop(agent, END_LEFT);
    else if (ticket == TICKET_RESTART && agent->leave == SHUTDOWN_NONE)
        end_loop(agent, END_RESTART);
    else
        api_request_done(agent->api, ticket, outcome);
}

static void take_note(void *context, node_id from, struct slice note)
{
    struct agent *agent = context;
    if (!files_note(agent->files, from, note))
        api_note(agent->api, from, note);
}

struct host agent_host(struct agent *agent)
{
    return (struct host){
        .context = agent,
        .send = send_message,
        .notice = notice,
        .write = write_batch,
        .read = read_records,
        .remember_peers = remember_peers,
        .start_task = start_task,
        .stop_task = stop_task,
        .forget_task = forget_task,
        .job_changed = job_changed,
        .request_done = request_done,
        .attrs_changed = agent_note_stale_offer,
        .note = take_note,
        .output_pending = output_pending,
    };
}

struct runner_config agent_runner_config(struct agent *agent)
{
    return (struct runner_config){
        .data_dir = agent->dir->path,
        .node_name = agent->settings->name,
        .run_as = agent->config->run_as,
        .cgroup = agent->config->cgroup,
        .open_files = agent->task_open_files,
        .context = agent,
        .ended = on_run_ended,
        .renewed = condition_review,
        .notice = notice,
    };
}

bool agent_create_background(struct agent *agent, struct error *error)
{
    agent->background = background_create(
        &agent->loop, (struct background_listener){agent, on_background_step, agent_wake}, error);
    if (!agent->background)
        return false;
    agent->output_removal = output_removal_create(agent->background, agent->dir->path);
    agent->workdirs = workdirs_create(
        agent->background, agent->config->run_as,
        (struct workdirs_listener){agent, on_task_located, on_task_ended, ask_for_marker});
    agent->files = files_create(&(struct files_config){
        .background = agent->background,
        .workdirs = agent->workdirs,
        .data_dir = agent->dir->path,
        .retention_ms = agent->config->retention_ms,
        .context = agent,
        .ended = on_task_ended,
    });
    return true;
}

void agent_destroy_background(struct agent *agent)
{
    files_hang_up(agent->files);
    if (!background_destroy(agent->background)) {
        /* A thread that hangs may yet return to any of these, so they are never freed. The list
         * keeps them reachable, or the leak check would report them. */
        static VEC(void *) kept;
        void *parts[] = {agent->background, agent->files, agent->workdirs, agent->output_removal};
        for (size_t i = 0; i < COUNT_OF(parts); i++)
            vec_push(&kept, parts[i]);
        return;
    }
    files_destroy(agent->files);
    workdirs_destroy(agent->workdirs);
    output_removal_destroy(agent->output_removal);
}

struct transport_listener agent_transport_listener(struct agent *agent)
{
    return (struct transport_listener){agent, on_received, on_refused, warn};
}

static void init_timer(struct agent *agent, uv_timer_t *timer)
{
    uv_timer_init(&agent->loop, timer);
    timer->data = agent;
}

bool agent_start_core(struct agent *agent, struct error *error)
{
    agent->store = store_create(&agent->loop, agent->database,
                                (struct store_listener){agent, on_written, on_read, on_damaged});
    if (!agent->store)
        return error_failed(error, "cannot start the storage thread: raise the limit on processes");
    uv_update_time(&agent->loop);
    uv_idle_init(&agent->loop, &agent->stay_awake);
    uv_check_init(&agent->loop, &agent->after_io);
    agent->stay_awake.data = agent->after_io.data = agent;
    uv_check_start(&agent->after_io, on_after_io);
    init_timer(agent, &agent->next_step);
    init_timer(agent, &agent->sampler);
    init_timer(agent, &agent->sweeper);
    uv_timer_start(&agent->sampler, on_sample, 0, SAMPLE_MS);
    uv_timer_start(&agent->sweeper, on_sweep, 0, OUTPUT_SWEEP_MS);

    agent->offer_is_stale = true; /* the first had nothing from `node set` */
    background_start(agent->background, agent->core);
    workdirs_start(agent->workdirs, agent->runner);
    files_start(agent->files, agent->runner);
    condition_review(agent);
    core_start(core_for_event(agent), clock_now());
    agent_renew_seeds(agent);
    return true;
}
