#include "tests/fuzz/puppet.h"

#include "node/core/core.h"

enum {
    START_MS = 1000000,
    LEASE_MS = 2000,
    RETENTION_MS = 20000,
    MAX_WAIT_MS = 4 * 3600 * 1000,
    MAX_TIMER_STEPS = 1000,   /* of a script; after these, a wait is a stall */
    MAX_STEPS_AT_ONCE = 2000, /* more is a core that spins */
    ACTS_BETWEEN_QUESTIONS = 8,
    MAX_SUBMITTED_JOBS = 20,
};

void puppet_init(struct puppet *puppet, node_id id)
{
    *puppet = (struct puppet){.id = id, .pool = pool_create(), .now_ms = START_MS};
}

void puppet_free(struct puppet *puppet)
{
    core_destroy(puppet->core);
    vec_each (record, &puppet->disk)
        record_release(pool_records(puppet->pool), *record);
    vec_each (letter, &puppet->outbox)
        buf_free(&letter->bytes);
    vec_each (read, &puppet->reads)
        id_set_free(&read->wanted);
    vec_free(&puppet->disk);
    vec_free(&puppet->outbox);
    vec_free(&puppet->reads);
    vec_free(&puppet->tasks);
    buf_free(&puppet->peers);
    pool_destroy(puppet->pool);
}

static void create_core(struct puppet *puppet, struct slice peers)
{
    static const char *const names[PUPPET_COUNT] = {"one", "two", "three"};
    struct machine machine = {attrs_create(), {2, 1024}, .revision = JOB_REVISION};
    attrs_set_integer(machine.attrs, "rack", (int64_t)puppet->id);
    struct buf profile = {0};
    machine_encode(&profile, &machine);
    struct core_config config = {
        .id = puppet->id,
        .run = 1,
        .name = names[puppet->id - 1],
        .address = puppet_address(puppet->id),
        .profile = buf_slice(&profile),
        .remembered_peers = peers,
        .lease = {LEASE_MS},
        .retention_ms = RETENTION_MS,
        .max_finished_jobs = 4,
        .seed = puppet->id,
    };
    puppet->core = core_create(puppet->pool, &config, puppet_host(puppet), puppet_time(puppet));
    buf_free(&profile);
    attrs_destroy(machine.attrs);
}

static void settle(struct puppet *puppet)
{
    size_t steps = 0;
    do {
        REQUIRE(++steps < MAX_STEPS_AT_ONCE);
        puppet->step_at_ms = core_step(puppet->core, puppet_time(puppet));
    } while (puppet_serve(puppet) || puppet->step_at_ms <= puppet->now_ms);
}

static void load_sets(struct puppet *puppet, struct reader *in)
{
    id_set compacted = read_id_set(in);
    id_set retired = read_id_set(in);
    if (!in->failed && !ledger_next(core_ledger(puppet->core), NULL))
        core_load_sets(puppet->core, &compacted, &retired);
    id_set_free(&compacted);
    id_set_free(&retired);
}

static void load_record(struct puppet *puppet, struct reader *in)
{
    REQUIRE(core_load_record(puppet->core, in->rest) ==
            record_parse(in->rest, &(struct record){0}));
}

static void load_task(struct puppet *puppet, struct reader *in)
{
    struct assignment assignment = read_assignment(in);
    vec_each (task, &puppet->tasks)
        in->failed |= attempt_id_equal(&task->assignment.id, &assignment.id);
    if (in->failed)
        return;
    vec_push(&puppet->tasks, (struct puppet_task){assignment});
    core_load_task(puppet->core, &assignment);
}

static void receive(struct puppet *puppet, struct reader *in)
{
    core_receive(puppet->core, puppet_time(puppet), in->rest);
}

static void receive_record(struct puppet *puppet, struct reader *in)
{
    node_id peer = puppet->id % PUPPET_COUNT + 1;
    struct link link = {peer, puppet_address(peer)};
    write_bytes(link_begin(&link, MESSAGE_RECORDS, puppet->id), in->rest);
    core_receive(puppet->core, puppet_time(puppet), buf_slice(&link.draft));
    buf_free(&link.draft);
}

static void pass_time(struct puppet *puppet, struct reader *in)
{
    int64_t until_ms = puppet->now_ms + (int64_t)read_at_most(in, MAX_WAIT_MS);
    while (puppet->step_at_ms <= until_ms) {
        puppet->now_ms = ++puppet->timer_steps < MAX_TIMER_STEPS ? puppet->step_at_ms : until_ms;
        settle(puppet);
    }
    puppet->now_ms = until_ms;
}

static void join(struct puppet *puppet, struct reader *in)
{
    struct address seed = puppet_address(read_u64(in));
    core_set_seeds(puppet->core, puppet_time(puppet), &seed, 1);
}

static void submit(struct puppet *puppet, struct reader *in)
{
    size_t count = read_at_most(in, MAX_SUBMITTED_JOBS);
    struct job_spec spec;
    if (!spec_decode(read_bytes(in), &spec))
        return;
    spec_vec specs = {0};
    vec_cover(&specs, count);
    vec_each (copy, &specs)
        spec_copy(copy, &spec);
    job_id ids[MAX_SUBMITTED_JOBS];
    if (count > 0 && spec.owner && spec.command.count > 0 && spec_check(&spec, NULL))
        request_submit(core_requests(puppet->core, puppet_time(puppet)), &specs, ids,
                       ++puppet->last_ticket, NULL);
    spec_vec_free(&specs);
    spec_free(&spec);
}

/* By its place among the core's jobs; the last one if there are fewer. */
static job_id read_job(const struct puppet *puppet, struct reader *in)
{
    job_id id = {1, 1};
    const struct job_view *view = NULL;
    for (uint64_t left = read_u32(in) + UINT64_C(1);
         left > 0 && (view = ledger_next(core_ledger(puppet->core), view)); left--)
        id = view->job->id;
    return id;
}

static void control(struct puppet *puppet, struct reader *in)
{
    job_id id = read_job(puppet, in);
    enum control_field field = read_at_most(in, CONTROL_FIELD_COUNT - 1);
    request_control(core_requests(puppet->core, puppet_time(puppet)), id, field, read_i32(in),
                    ++puppet->last_ticket, NULL);
}

static void cancel(struct puppet *puppet, struct reader *in)
{
    job_id id = read_job(puppet, in);
    uint32_t index = read_u32(in);
    struct ranges task = ranges_of(index, index);
    request_cancel(core_requests(puppet->core, puppet_time(puppet)), id, in->failed ? NULL : &task,
                   ++puppet->last_ticket, NULL);
}

static void retry(struct puppet *puppet, struct reader *in)
{
    request_retry(core_requests(puppet->core, puppet_time(puppet)), read_job(puppet, in),
                  ++puppet->last_ticket, NULL);
}

static void end_task(struct puppet *puppet, struct reader *in)
{
    struct attempt_end end = {.ending = read_at_most(in, ENDING_COUNT - 1)};
    end.exit_code = read_i32(in);
    end.hindrance = read_at_most(in, HINDRANCE_COUNT - 1);
    end.delivery = read_at_most(in, DELIVERY_STATE_COUNT - 1);
    if (puppet->tasks.count == 0)
        return;
    struct attempt_id id = puppet->tasks.items[0].assignment.id;
    puppet_end_task(puppet, 0, &end);
    if (read_u64(in))
        request_note_delivery(core_requests(puppet->core, puppet_time(puppet)), &id, DELIVERY_DONE,
                              true);
}

static void break_disk(struct puppet *puppet, struct reader *in)
{
    puppet->disk_is_broken = read_u64(in) != 0;
}

static void refuse_port(struct puppet *puppet, struct reader *in)
{
    struct address address = puppet_address(read_u64(in));
    core_port_refused(puppet->core, puppet_time(puppet), &address);
}

static void forget(struct puppet *puppet, struct reader *in)
{
    request_forget(core_requests(puppet->core, puppet_time(puppet)), read_u64(in),
                   ++puppet->last_ticket, NULL);
}

static void leave(struct puppet *puppet, struct reader *in __attribute__((unused)))
{
    request_leave(core_requests(puppet->core, puppet_time(puppet)), ++puppet->last_ticket);
}

static void chatter(struct puppet *puppet, struct reader *in)
{
    core_send_note(puppet->core, puppet_time(puppet), read_u64(in), slice_of_string("note"));
    core_set_load(puppet->core, puppet_time(puppet), read_u32(in));
    core_look_for(puppet->core, puppet_time(puppet), (job_id){1, 1});
}

static void set_policy(struct puppet *puppet, struct reader *in)
{
    char *values[] = {"50%", "true", "cpus=8", "cascade", "rack > 0"};
    const struct queue_change changes[] = {
        {"quota", {values, 1}},     {"preempt", {values + 1, 1}}, {"max", {values + 2, 1}},
        {"order", {values + 3, 1}}, {"require", {values + 4, 1}},
    };
    struct core *core = puppet->core;
    struct instant time = puppet_time(puppet);
    request_set_queue(core_requests(core, time), "a.b", changes, COUNT_OF(changes),
                      ++puppet->last_ticket, NULL);
    request_set_queue(core_requests(core, time), "a", changes, 2, ++puppet->last_ticket, NULL);
    request_set_limit(core_requests(core, time), "maya", read_u32(in), ++puppet->last_ticket, NULL);
    request_drain(core_requests(core, time), read_u64(in), true, ++puppet->last_ticket, NULL);
}

void puppet_act(struct puppet *puppet, struct slice act)
{
    static void (*const actions[ACTION_COUNT])(struct puppet *, struct reader *) = {
        [LOAD_SETS] = load_sets,
        [LOAD_RECORD] = load_record,
        [LOAD_TASK] = load_task,
        [ACT_MESSAGE] = receive,
        [ACT_RECORD] = receive_record,
        [ACT_WAIT] = pass_time,
        [ACT_JOIN] = join,
        [ACT_SUBMIT] = submit,
        [ACT_CONTROL] = control,
        [ACT_CANCEL] = cancel,
        [ACT_RETRY] = retry,
        [ACT_END_TASK] = end_task,
        [ACT_BREAK_DISK] = break_disk,
        [ACT_FORGET] = forget,
        [ACT_LEAVE] = leave,
        [ACT_REFUSE_PORT] = refuse_port,
        [ACT_CHATTER] = chatter,
        [ACT_SET_POLICY] = set_policy,
    };
    uint8_t *copy = alloc_copy(act.data, act.size); /* so that ASan guards its end */
    struct reader in = {.rest = {copy, act.size}};
    uint64_t action = read_at_most(&in, ACTION_COUNT - 1);
    bool loads = action < ACT_MESSAGE;
    if (!puppet->core)
        create_core(puppet, action == LOAD_PEERS ? in.rest : (struct slice){0});
    if (!loads && !puppet->started) {
        core_start(puppet->core, puppet_time(puppet));
        puppet->started = true;
        settle(puppet);
    }
    if (actions[action] && loads != puppet->started)
        actions[action](puppet, &in);
    if (!loads && action != ACT_WAIT)
        settle(puppet);
    free(copy);
}

void puppet_play(struct slice script)
{
    struct reader in = {.rest = script};
    struct puppet puppet;
    puppet_init(&puppet, (read_u64(&in) - 1) % PUPPET_COUNT + 1);
    for (size_t count = 1; reader_more(&in); count++) {
        puppet_act(&puppet, read_bytes(&in));
        if (puppet.started && count % ACTS_BETWEEN_QUESTIONS == 0)
            ask_everything(puppet.core);
    }
    static const uint8_t last_wait[] = {ACT_WAIT, 100};
    puppet_act(&puppet, (struct slice){last_wait, sizeof(last_wait)});
    ask_everything(puppet.core);
    puppet_free(&puppet);
}
