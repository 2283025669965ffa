/* Well-formed records that no sound peer would write. */
#include "tests/check.h"
#include "tests/fuzz/puppet.h"

enum {
    SELF = 1,
    PEER = 2,
    PEER_STREAM = 5,
    NEAR_SEQS = 8,
};

static void act(struct puppet *puppet, enum action action, struct slice arguments)
{
    struct buf bytes = {0};
    write_u64(&bytes, action);
    buf_append(&bytes, arguments.data, arguments.size);
    puppet_act(puppet, buf_slice(&bytes));
    buf_free(&bytes);
}

static void act_with(struct puppet *puppet, enum action action, uint64_t number)
{
    struct buf arguments = {0};
    write_u64(&arguments, number);
    act(puppet, action, buf_slice(&arguments));
    buf_free(&arguments);
}

static void forge(struct puppet *puppet, enum action how, struct record_id id, job_id job,
                  struct entry entry)
{
    struct buf body = {0};
    struct buf bytes = {0};
    entry_encode(&body, &entry);
    record_encode(&bytes, &(struct record){id, job, PEER, 1, entry.kind, buf_slice(&body)});
    act(puppet, how, buf_slice(&bytes));
    buf_free(&bytes);
    buf_free(&body);
}

static struct job_spec spec_of(uint32_t tasks)
{
    static char *command[] = {"true"};
    return (struct job_spec){.owner = "ann",
                             .command = {command, 1},
                             .cpus = 1,
                             .is_array = true,
                             .tasks = ranges_of(1, tasks),
                             .lease_ms = MIN_LEASE_MS};
}

static job_id submit(struct puppet *puppet)
{
    struct job_spec spec = spec_of(1);
    spec_vec specs = {0};
    vec_cover(&specs, 1);
    spec_copy(specs.items, &spec);
    job_id id;
    assert_true(request_submit(core_requests(puppet->core, puppet_time(puppet)), &specs, &id,
                               ++puppet->last_ticket, NULL));
    act_with(puppet, ACT_BREAK_DISK, false); /* any act but a wait steps the core */
    act_with(puppet, ACT_WAIT, 1000);
    return id;
}

static void start_with_a_job(struct puppet *puppet, job_id *id)
{
    puppet_init(puppet, SELF);
    act_with(puppet, ACT_WAIT, 1000);
    *id = submit(puppet);
    assert_int_equal(puppet->tasks.count, 1);
}

TEST(records_in_this_nodes_own_streams_are_ignored)
{
    struct puppet puppet;
    job_id first;
    start_with_a_job(&puppet, &first);
    size_t written = puppet.disk.count;
    for (size_t i = 0; i < written; i++) {
        struct record_id id = puppet.disk.items[i]->id;
        for (id.seq++; id.seq < NEAR_SEQS; id.seq++)
            forge(&puppet, ACT_RECORD, id, first, (struct entry){ENTRY_CONTROL});
    }
    assert_int_equal(job_state(core_job(puppet.core, submit(&puppet))), STATE_RUNNING);
    puppet_free(&puppet);
}

TEST(a_job_that_was_dropped_before_it_was_submitted_stays_dropped)
{
    struct puppet puppet;
    job_id first;
    start_with_a_job(&puppet, &first);
    job_id next = {first.stream, first.seq + 1};
    forge(&puppet, ACT_RECORD, (struct record_id){PEER_STREAM, 1}, (struct record_id){1, 1},
          (struct entry){ENTRY_DROP, .drop = {next.stream, ranges_of(next.seq, next.seq)}});
    assert_true(record_id_equal(submit(&puppet), next));
    assert_true(!core_job(puppet.core, next) && core_job_was_dropped(puppet.core, next));
    puppet_free(&puppet);
}

static void check_hand_over(uint32_t unseen, bool at_most_once)
{
    struct puppet puppet;
    puppet_init(&puppet, SELF);
    job_id id = {PEER_STREAM, 1};
    struct entry entry = {ENTRY_SUBMIT, .submit = {PEER, {1, 1}, spec_of(unseen + 1)}};
    entry.submit.spec.at_most_once = at_most_once;
    forge(&puppet, LOAD_RECORD, id, id, entry);
    struct attempts granted = {{{FIRST_TERM, PEER}, 1}, ranges_of(1, unseen)};
    forge(&puppet, LOAD_RECORD, (struct record_id){PEER_STREAM + 1, 1}, id,
          (struct entry){ENTRY_STEWARD, .steward = {{FIRST_TERM + 1, SELF}, {&granted, 1}}});
    act_with(&puppet, ACT_WAIT, 10000);
    const struct job *job = core_job(puppet.core, id);
    assert_true(job->runs.count <= MAX_GRANT_TASKS + puppet.tasks.count);
    assert_int_equal(ranges_size(&job->lost), at_most_once ? unseen : 0);
    assert_int_equal(puppet.tasks.count, at_most_once ? 1 : 2);
    puppet_free(&puppet);
}

TEST(a_hand_over_of_any_number_of_grants_that_never_come_is_got_over)
{
    static const uint32_t counts[] = {3, MAX_GRANT_TASKS, MAX_GRANT_TASKS + 1, MAX_JOB_TASKS - 1};
    for (size_t i = 0; i < 2 * COUNT_OF(counts); i++)
        check_hand_over(counts[i / 2], i % 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_in_this_nodes_own_streams_are_ignored),
        cmocka_unit_test(a_job_that_was_dropped_before_it_was_submitted_stays_dropped),
        cmocka_unit_test(a_hand_over_of_any_number_of_grants_that_never_come_is_got_over),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
