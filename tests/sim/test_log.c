/* Accepting jobs, keeping them, and forgetting them (P2, P9 and P10). */
#include "tests/sim/scenario.h"

SCENARIO(a_lone_machine_accepts_a_job_on_its_one_disk)
{
    sim_start(node(add_machine((struct sim_machine){.cpus = 1})));
    struct sim_request *request = sim_submit(node(0), &(struct sim_plan){0}, 1);
    expect(outcome_of(request) == REQUEST_DONE);
    within(SOON, shows(0, request->jobs.items[0], STATE_SUCCEEDED));
}

SCENARIO(an_acknowledged_job_outlives_the_disk_that_took_it)
{
    cluster(3, 1);
    struct sim_job *job = submit(0, .require = {ZONES(M(1))}, .duration_ms = SECOND);
    sim_scrap(node(0));
    settle();
    expect(all_show(job, STATE_SUCCEEDED));
}

SCENARIO(a_job_is_accepted_with_a_warning_when_no_peer_answers)
{
    cluster(3, 1);
    cut_off(M(0));
    struct sim_request *request = sim_submit(node(0), &(struct sim_plan){0}, 1);
    expect(outcome_of(request) == REQUEST_ONE_DISK);
    heal();
    settle();
    expect(all_show(request->jobs.items[0], STATE_SUCCEEDED));
}

/* Holds more jobs at once than the log keeps apart, so that most of the requests are merged. */
static void hold_many(bool is_cut_off, enum request_outcome outcome)
{
    static const struct sim_plan plans[300];
    cluster(3, 0);
    const struct sim_request *submitted = sim_submit(node(0), plans, COUNT_OF(plans));
    expect(outcome_of(submitted) == REQUEST_DONE);
    vec_each (job, &submitted->jobs)
        within(SOON, knows(0, *job) && knows(1, *job) && knows(2, *job));
    if (is_cut_off)
        cut_off(M(0));
    const struct sim_request *holds[COUNT_OF(plans)];
    for (size_t i = 0; i < COUNT_OF(holds); i++)
        holds[i] = sim_control(node(0), submitted->jobs.items[i], CONTROL_HELD, true);
    for (size_t i = 0; i < COUNT_OF(holds); i++)
        expect(outcome_of(holds[i]) == outcome);
    expect(reached("log: merged requests to keep records"));
    if (is_cut_off)
        heal();
    else
        sim_scrap(node(0));
    vec_each (job, &submitted->jobs)
        within(EVENTUALLY, shows(1, *job, STATE_HELD) && shows(2, *job, STATE_HELD));
}

SCENARIO_WITH_SEEDS(many_changes_at_once_outlive_the_disk_that_took_them, 3)
{
    hold_many(false, REQUEST_DONE);
}

SCENARIO_WITH_SEEDS(each_of_many_changes_warns_when_no_peer_answers, 2)
{
    hold_many(true, REQUEST_ONE_DISK);
}

SCENARIO(a_late_joiner_catches_up)
{
    cluster(2, 2);
    struct sim_job *done = submit(0, .array = 20);
    struct sim_job *held = submit(1, .held = true);
    settle();
    int joiner = add_machine((struct sim_machine){.cpus = 1});
    sim_start(node(joiner));
    within(SOON, shows(joiner, done, STATE_SUCCEEDED) && shows(joiner, held, STATE_HELD));
    settle();
    expect(starts(done) == 20);
}

SCENARIO_WITH_SEEDS(a_joiner_starts_waiting_work_before_it_has_a_long_history, 3)
{
    static const struct sim_plan plans[300];
    settings()->sync_us = 20000;
    cluster(2, 64);
    const struct sim_request *history = sim_submit(node(0), plans, COUNT_OF(plans));
    struct sim_job *waiting = submit(1, .array = 2, .require = {ZONES(M(5))});
    settle();
    int joiner = add_machine((struct sim_machine){.cpus = 8, .zone = 5});
    sim_start(node(joiner));
    const struct core *core = sim_core(node(joiner));
    within(SOON, knows(joiner, waiting));
    expect(!knows(joiner, history->jobs.items[0]));
    bool claimed_early = false;
    for (int64_t deadline = now() + SOON; !core_is_synced(core); pass(1)) {
        expect(now() < deadline);
        claimed_early |= view(0, waiting)->live_runs + view(1, waiting)->live_runs > 0;
        vec_each (job, &history->jobs)
            expect(!knows(joiner, *job) || shows(joiner, *job, STATE_SUCCEEDED));
    }
    settle();
    expect(claimed_early && starts(waiting) == 2 &&
           query_status(core_query(core)).claims_refused == 0);
}

static int count_unaware(const struct sim_job *job)
{
    int unaware = 0;
    for (int i = 0; i < (int)sim_node_count(world()); i++)
        unaware += sim_core(node(i)) && !knows(i, job);
    return unaware;
}

/* Sooner than announcements or anti-entropy could bring it. */
SCENARIO_WITH_SEEDS(the_tree_brings_a_record_to_all_of_a_large_cluster_at_once, 3)
{
    cluster(80, 1);
    struct sim_job *job = submit(17, .held = true);
    within(200, count_unaware(job) == 0);
}

static void count_descent(void *count, size_t from, size_t to, struct slice bytes, size_t size)
{
    (void)size;
    struct message message;
    *(size_t *)count += message_open(bytes, &message) && message.type == MESSAGE_FLOOD &&
                        sim_node_id(node((int)from)) < sim_node_id(node((int)to));
}

/* Under a steady flow each node gets the root's batches, and none from the nodes in between. */
static void expect_batches(int nodes, size_t most_per_second)
{
    enum {
        JOBS = 40,
        JOB_GAP_MS = 2 * SECOND / JOBS
    };
    static size_t messages;
    settings()->on_send = count_descent;
    settings()->context = &messages;
    settings()->verify_folds = settings()->inspect_messages = false;
    cluster(nodes, 1);
    messages = 0;
    for (int i = 0; i < JOBS; i++) {
        sim_submit(node(i), &(struct sim_plan){.held = true}, 1);
        pass(JOB_GAP_MS);
    }
    expect(messages <= 2 * most_per_second * (size_t)nodes);
    pass(300);
    for (size_t i = 0; i < JOBS; i++)
        expect(count_unaware(sim_job_at(world(), i)) == 0);
}

SCENARIO_WITH_SEEDS(records_go_down_the_tree_in_the_roots_batches, 2)
{
    expect_batches(80, 12);
}

SCENARIO_WITH_SEEDS(a_very_large_cluster_has_fewer_batches, 1)
{
    expect_batches(300, 5);
}

SCENARIO_WITH_SEEDS(the_tree_carries_a_batch_that_is_too_large_to_push, 1)
{
    static struct sim_plan plans[2500];
    for (size_t i = 0; i < COUNT_OF(plans); i++)
        plans[i].held = true;
    settings()->verify_folds = settings()->inspect_messages = false;
    cluster(12, 1);
    const struct sim_request *batch = sim_submit(node(3), plans, COUNT_OF(plans));
    within(SECOND, count_unaware(batch->jobs.items[0]) == 0);
}

static void add_tree_bytes(void *sent, size_t from, size_t to, struct slice bytes, size_t size)
{
    (void)to;
    struct message message;
    if (message_open(bytes, &message) && message.type == MESSAGE_FLOOD)
        ((size_t *)sent)[from] += size;
}

enum {
    BURST_JOBS = 600
};

/* A cluster that adds up what each machine sends along the tree. */
static void metered_cluster(int nodes, size_t *sent)
{
    settings()->on_send = add_tree_bytes;
    settings()->context = sent;
    settings()->verify_folds = settings()->inspect_messages = false;
    cluster(nodes, 1);
}

/* Returns the first of them. */
static const struct sim_job *submit_burst(int at)
{
    static struct sim_plan plans[BURST_JOBS];
    for (size_t i = 0; i < COUNT_OF(plans); i++)
        plans[i].held = true;
    return sim_submit(node(at), plans, COUNT_OF(plans))->jobs.items[0];
}

/* The machine with the lowest id above that one. */
static int next_by_id(node_id above)
{
    int next = -1;
    for (int i = 0; i < (int)sim_node_count(world()); i++)
        if (sim_node_id(node(i)) > above &&
            (next < 0 || sim_node_id(node(i)) < sim_node_id(node(next))))
            next = i;
    return next;
}

SCENARIO_WITH_SEEDS(a_burst_that_is_fetched_goes_on_along_the_tree, 3)
{
    static size_t sent[16];
    memset(sent, 0, sizeof(sent));
    metered_cluster(COUNT_OF(sent), sent);
    int root = next_by_id(0);
    int child = next_by_id(sim_node_id(node(root)));
    sim_sever(node(root), node(child));
    const struct sim_job *first = submit_burst(root);
    within(SOON, knows(child, first));
    within(200, sent[child] > (size_t)20 * BURST_JOBS);
}

SCENARIO_WITH_SEEDS(a_joiner_passes_no_history_on_whatever_its_clock_says, 3)
{
    static size_t sent[13];
    memset(sent, 0, sizeof(sent));
    metered_cluster(COUNT_OF(sent) - 1, sent);
    const struct sim_job *first = submit_burst(0);
    pass(SOON);
    int joiner = add_machine((struct sim_machine){.cpus = 1});
    sim_set_clock_error(node(joiner), ((int64_t)(settings()->seed % 3) - 1) * HOUR);
    sim_start(node(joiner));
    within(SOON, knows(joiner, first));
    pass(SECOND);
    expect(sent[joiner] < BURST_JOBS);
}

SCENARIO_WITH_SEEDS(a_record_crosses_a_tree_that_is_broken_and_lossy, 3)
{
    settings()->network.loss = 0.1;
    cluster(40, 1);
    for (int i = 0; i < 12; i++)
        sim_power_off(node(i));
    struct sim_job *job = submit(20, .held = true);
    within(SOON, count_unaware(job) == 0);
}

SCENARIO(machines_that_start_together_find_each_other)
{
    settings()->separate_pools = true;
    for (int i = 0; i < 12; i++)
        add_machine((struct sim_machine){.cpus = 1});
    for (int i = 11; i >= 0; i--)
        sim_start(node(i));
    struct sim_job *job = submit(11, .array = 30, .duration_ms = SECOND);
    settle();
    expect(all_show(job, STATE_SUCCEEDED) && starts(job) == 30);
}

SCENARIO(a_cluster_that_loses_power_finds_its_jobs_and_its_peers)
{
    cluster(3, 1);
    struct sim_job *done = submit(0, .duration_ms = 10);
    struct sim_job *held = submit(1, .held = true);
    settle();
    for (int i = 0; i < 3; i++)
        sim_power_off(node(i));
    for (int i = 0; i < 3; i++) {
        sim_set_seed(node(i), NULL);
        sim_start(node(i));
    }
    change(2, held, CONTROL_HELD, 0);
    settle();
    expect(all_show(held, STATE_SUCCEEDED) && starts(done) == 1);
}

SCENARIO(a_batch_takes_effect_whole_or_not_at_all)
{
    static const struct sim_plan plans[200];
    cluster(3, 8);
    for (int64_t lifetime = 0; lifetime < 8; lifetime++) {
        struct sim_request *batch = sim_submit(node(0), plans, COUNT_OF(plans));
        pass(lifetime);
        sim_lose_disk(node(0));
        sim_set_seed(node(0), node(1));
        sim_start(node(0));
        sim_converge(world(), true);
        size_t known = 0;
        vec_each (job, &batch->jobs)
            known += knows(1, *job);
        expect(known == COUNT_OF(plans) || (known == 0 && !batch->done));
    }
}

SCENARIO(an_idempotency_key_gives_the_same_job_again)
{
    cluster(3, 1);
    struct sim_job *job = submit(0, .key = 7);
    expect(submit(0, .key = 7) == job);
    settle();
    restart(2);
    expect(submit(2, .key = 7) == job);
    expect(submit(2, .key = 8) != job);
    settle();
    expect(starts(job) == 1);
}

/* Machine 0 accepted the job. It regains its quorum among machines that lack the retry too. */
SCENARIO(a_machine_that_returns_waits_for_news_of_a_retry_before_it_drops_a_job)
{
    settings()->retention_ms = 2 * LEASE;
    cluster(5, 1);
    struct sim_job *job = submit(0, .failing_runs = 1, .duration_ms = SECOND);
    within(SOON, all_show(job, STATE_FAILED));
    cut_off(M(3) | M(4));
    uint32_t cuts =
        sim_sever(node(0), node(1)) | sim_sever(node(0), node(2)) | sim_sever(node(1), node(2));
    retry(3, job);
    pass(3 * LEASE);
    sim_mend(world(), cuts);
    pass(LEASE * 4 / 5);
    heal();
    within(EVENTUALLY, starts(job) == 2 && ended_as(job, 1, ENDING_EXITED));
}

/* The job's retention is over soon after the start, and the only peers in reach lack the retry. */
SCENARIO(a_machine_that_restarts_waits_for_news_of_a_retry_before_it_drops_a_job)
{
    settings()->retention_ms = LEASE / 2;
    cluster(5, 1);
    struct sim_job *job = submit(0, .failing_runs = 1, .duration_ms = SECOND);
    within(SOON, all_show(job, STATE_FAILED));
    pass(SECOND);
    cut_off(M(3) | M(4));
    retry(3, job);
    restart(0);
    pass(LEASE * 9 / 10);
    expect(knows(0, job));
    heal();
    within(EVENTUALLY, starts(job) == 2 && ended_as(job, 1, ENDING_EXITED));
}

SCENARIO(brief_stalls_and_failed_writes_do_not_put_off_a_drop)
{
    settings()->retention_ms = LEASE;
    cluster(3, 1);
    struct sim_job *job = submit(0, .duration_ms = 10);
    for (int i = 0; i < 8; i++) {
        if (settings()->seed % 2) {
            fill_disk(0);
            sim_set_disk_full(node(0), false);
        } else {
            sim_pause(node(0));
            pass(SECOND);
            sim_wake(node(0));
        }
        pass(LEASE / 2);
    }
    expect(!knows(0, job));
}

SCENARIO(a_finished_job_is_dropped_after_its_retention)
{
    settings()->retention_ms = 30 * SECOND;
    cluster(3, 1);
    struct sim_job *done = submit(0, .duration_ms = 10);
    struct sim_job *held = submit(0, .held = true);
    pass(25 * SECOND);
    expect(all_show(done, STATE_SUCCEEDED));
    within(EVENTUALLY, !knows(0, done) && !knows(1, done) && !knows(2, done));
    settle();
    restart(1);
    expect(core_job_was_dropped(sim_core(node(1)), done->id) && all_show(held, STATE_HELD));
}

/* Nomad 5883. */
SCENARIO(a_machine_that_last_saw_a_job_waiting_does_not_run_it_after_compaction)
{
    settings()->retention_ms = 5 * SECOND;
    cluster(3, 0);
    struct sim_job *job = submit_under(2, .require = {ZONES(M(7))});
    settle();
    sim_power_off(node(2));
    sim_start(node(add_machine((struct sim_machine){.cpus = 1, .zone = 7})));
    within(2 * EVENTUALLY, starts(job) == 1 && !knows(0, job) && !knows(1, job) && !knows(3, job));

    sim_start(node(2));
    expect(shows(2, job, STATE_PENDING));
    sim_start(node(add_machine((struct sim_machine){.cpus = 1, .zone = 7})));
    settle();
    expect(starts(job) == 1 && !knows(2, job));
}

SCENARIO(a_full_disk_refuses_jobs_claims_nothing_and_recovers)
{
    cluster(3, 1);
    sim_set_disk_full(node(0), true);
    struct sim_request *refused = sim_submit(node(0), &(struct sim_plan){0}, 1);
    expect(outcome_of(refused) == REQUEST_DISK_FAILED);
    struct sim_job *job = submit_under(1, .require = {ZONES(M(0))});
    pass(2 * LEASE);
    expect(starts(job) == 0 && query_status(core_query(sim_core(node(0)))).disk_failure);

    sim_set_disk_full(node(0), false);
    settle();
    expect(all_show(job, STATE_SUCCEEDED) && starts(refused->jobs.items[0]) == 0);
    expect(outcome_of(sim_submit(node(0), &(struct sim_plan){0}, 1)) == REQUEST_DONE);
}

SCENARIO(wrong_clocks_decide_nothing)
{
    const int64_t year = MINUTE * 60 * 24 * 365;
    cluster(3, 1);
    sim_set_clock_error(node(0), 30 * year);
    sim_set_clock_error(node(1), -30 * year);
    struct sim_job *job = submit(0, .held = true, .duration_ms = 3 * LEASE);
    change(0, job, CONTROL_PRIORITY, 1);
    settle();
    change(1, job, CONTROL_PRIORITY, 2);
    change(1, job, CONTROL_HELD, 0);
    within(SOON, starts(job) == 1);
    for (int i = 0; i < 3; i++)
        sim_set_clock_error(node(i), (i - 1) * year);
    settle();
    expect(all_show(job, STATE_SUCCEEDED) && starts(job) == 1);
    expect(job_priority(view(0, job)) == 2);
}

SCENARIO(a_far_future_stamp_drags_no_clock_along)
{
    const int64_t day = MINUTE * 60 * 24;
    cluster(2, 0);
    struct sim_job *before = submit(1, .held = true);
    sim_set_clock_error(node(0), 1000 * day);
    submit(0, .held = true);
    settle();
    struct sim_job *after = submit(1, .held = true);
    uint64_t gap_us = view(1, after)->submit->time_us - view(1, before)->submit->time_us;
    expect(gap_us / 1000 < (uint64_t)day);
}

SCENARIO(a_job_that_was_refused_while_it_waited_for_a_steward_never_runs)
{
    static const struct sim_plan plans[20];
    cluster(3, 1);
    struct sim_job *other = submit(0, .held = true);
    sim_power_off(node(2));
    sim_set_disk_full(node(0), true);
    struct sim_request *request = sim_submit(node(0), plans, COUNT_OF(plans));
    sim_cancel(node(0), other, NULL); /* its write fails while the submit waits for machine 2 */
    expect(outcome_of(request) == REQUEST_DISK_FAILED);
    sim_set_disk_full(node(0), false);
    settle();
    expect(!knows(0, request->jobs.items[0]));
}

SCENARIO(the_last_to_leave_syncs_before_it_runs_what_it_left_waiting)
{
    cluster(2, 1);
    struct sim_job *job = submit(0, .array = 4, .require = {ZONES(M(1))}, .held = true);
    struct sim_job *unwanted = submit(0, .at_most_once = true, .held = true);
    leave(1);
    change(0, job, CONTROL_HELD, false);
    leave(0);
    sim_start(node(1));
    expect(outcome_of(sim_cancel(node(1), unwanted, NULL)) == REQUEST_ONE_DISK);
    sim_pause(node(1));
    sim_start(node(0));
    expect(!core_is_synced(sim_core(node(0))));
    expect(outcome_of(sim_control(node(0), unwanted, CONTROL_HELD, false)) == REQUEST_ONE_DISK);
    sim_wake(node(1));
    settle();
    expect(starts(job) == 4 && starts(unwanted) == 0);
}

SCENARIO(a_key_repeated_on_a_node_that_is_behind_does_not_run_again)
{
    cluster(3, 1);
    pass(SECOND);
    sim_crash(node(2));
    const struct sim_plan plan = {.key = 7, .at_most_once = true};
    struct sim_job *job = submit_plan(0, plan);
    within(SOON, shows(0, job, STATE_SUCCEEDED));
    cut_off(M(2));
    sim_start(node(2));
    const struct sim_request *repeat = sim_submit(node(2), &plan, 1);
    expect(outcome_of(repeat) == REQUEST_ONE_DISK);
    heal();
    settle();
    expect(starts(job) == 1 && starts(repeat->jobs.items[0]) == 0);
}

SCENARIO(a_full_disk_still_gives_its_peers_the_only_copy_of_a_job)
{
    cluster(1, 0);
    static const struct sim_plan history[600];
    if (settings()->seed % 2)
        outcome_of(sim_submit(node(0), history, COUNT_OF(history)));
    struct sim_job *job = submit(0, .duration_ms = 10);
    struct sim_job *other = submit(0, .held = true);
    sim_set_disk_full(node(0), true);
    expect(outcome_of(sim_cancel(node(0), other, NULL)) == REQUEST_DISK_FAILED);
    sim_start(node(add_machine((struct sim_machine){.cpus = 1})));
    within(SOON, knows(1, job));
}

/* Every fetch is lost, so the peer gets only what the machine announces in its own exchanges. */
SCENARIO(announced_records_are_sent_although_they_have_left_memory)
{
    settings()->separate_pools = true; /* a shared one keeps every record in memory */
    for (int i = 0; i < 2; i++)
        add_machine((struct sim_machine){.cpus = 1});
    sim_start(node(0));
    struct sim_job *job = submit(0, .array = 3);
    within(SOON, shows(0, job, STATE_SUCCEEDED));
    pass(SOON);
    sim_lose_messages(world(), TYPE_BIT(MESSAGE_FETCH));
    sim_start(node(1));
    within(LEASE, shows(1, job, STATE_SUCCEEDED));
}

SCENARIO(a_submit_warns_of_one_disk_if_a_peer_returns_while_it_is_written)
{
    settings()->sync_us = 200000;
    cluster(2, 1);
    leave(1);
    within(SOON, sees(0, 1, MEMBER_LEFT));
    const struct sim_request *request = sim_submit(node(0), &(struct sim_plan){0}, 1);
    pass(10);
    sim_start(node(1));
    expect(outcome_of(request) == REQUEST_ONE_DISK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PLAY(a_lone_machine_accepts_a_job_on_its_one_disk),
        PLAY(an_acknowledged_job_outlives_the_disk_that_took_it),
        PLAY(a_job_is_accepted_with_a_warning_when_no_peer_answers),
        PLAY(many_changes_at_once_outlive_the_disk_that_took_them),
        PLAY(each_of_many_changes_warns_when_no_peer_answers),
        PLAY(a_late_joiner_catches_up),
        PLAY(a_joiner_starts_waiting_work_before_it_has_a_long_history),
        PLAY(the_tree_brings_a_record_to_all_of_a_large_cluster_at_once),
        PLAY(records_go_down_the_tree_in_the_roots_batches),
        PLAY(a_very_large_cluster_has_fewer_batches),
        PLAY(the_tree_carries_a_batch_that_is_too_large_to_push),
        PLAY(a_burst_that_is_fetched_goes_on_along_the_tree),
        PLAY(a_joiner_passes_no_history_on_whatever_its_clock_says),
        PLAY(a_record_crosses_a_tree_that_is_broken_and_lossy),
        PLAY(machines_that_start_together_find_each_other),
        PLAY(a_cluster_that_loses_power_finds_its_jobs_and_its_peers),
        PLAY(a_batch_takes_effect_whole_or_not_at_all),
        PLAY(an_idempotency_key_gives_the_same_job_again),
        PLAY(the_last_to_leave_syncs_before_it_runs_what_it_left_waiting),
        PLAY(a_key_repeated_on_a_node_that_is_behind_does_not_run_again),
        PLAY(a_full_disk_still_gives_its_peers_the_only_copy_of_a_job),
        PLAY(a_machine_that_returns_waits_for_news_of_a_retry_before_it_drops_a_job),
        PLAY(a_machine_that_restarts_waits_for_news_of_a_retry_before_it_drops_a_job),
        PLAY(brief_stalls_and_failed_writes_do_not_put_off_a_drop),
        PLAY(a_finished_job_is_dropped_after_its_retention),
        PLAY(a_machine_that_last_saw_a_job_waiting_does_not_run_it_after_compaction),
        PLAY(a_full_disk_refuses_jobs_claims_nothing_and_recovers),
        PLAY(wrong_clocks_decide_nothing),
        PLAY(a_far_future_stamp_drags_no_clock_along),
        PLAY(a_job_that_was_refused_while_it_waited_for_a_steward_never_runs),
        PLAY(announced_records_are_sent_although_they_have_left_memory),
        PLAY(a_submit_warns_of_one_disk_if_a_peer_returns_while_it_is_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
