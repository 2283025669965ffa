/* What becomes of a job on a healthy cluster: failures, time-outs, and its owner's changes. */
#include "tests/sim/scenario.h"

SCENARIO(a_failed_task_is_retried_after_a_second_and_then_after_twice_as_long)
{
    cluster(3, 1);
    struct sim_job *job = submit(0, .retries = 3, .failing_runs = 3);
    settle();
    expect(all_show(job, STATE_SUCCEEDED) && starts(job) == 4);
    for (size_t i = 1; i < 4; i++) {
        int64_t pause = (run(job, i)->started_us - run(job, i - 1)->ended_us) / 1000;
        int64_t back_off = SECOND << (i - 1);
        expect(pause >= back_off - 1 && pause < back_off + SECOND);
        expect(run(job, i)->assignment.number == i + 1);
    }
}

SCENARIO(a_task_fails_when_its_retries_are_used_up_until_its_owner_retries_it)
{
    cluster(3, 1);
    struct sim_job *job = submit(0, .retries = 1, .failing_runs = 2);
    settle();
    expect(all_show(job, STATE_FAILED) && starts(job) == 2);
    retry(1, job);
    settle();
    expect(all_show(job, STATE_SUCCEEDED) && starts(job) == 3);
}

SCENARIO(a_time_out_is_a_failure)
{
    cluster(2, 1);
    struct sim_job *job = submit(0, .duration_ms = MINUTE, .timeout_ms = SECOND, .retries = 1);
    settle();
    expect(all_show(job, STATE_FAILED));
    expect(ended_as(job, 0, ENDING_TIMED_OUT) && ended_as(job, 1, ENDING_TIMED_OUT));
}

SCENARIO(a_held_job_waits_for_its_release)
{
    cluster(3, 1);
    struct sim_job *job = submit(0, .held = true);
    pass(MINUTE);
    expect(all_show(job, STATE_HELD) && reason_is(1, job, "held"));
    change(2, job, CONTROL_HELD, 0);
    within(SOON, all_show(job, STATE_SUCCEEDED));
}

SCENARIO(a_hold_lets_running_tasks_finish_and_starts_no_more)
{
    cluster(2, 1);
    struct sim_job *job = submit(0, .array = 6, .duration_ms = 2 * SOON);
    within(SOON, live_runs(job) == 2);
    change(1, job, CONTROL_HELD, 1);
    settle();
    expect(all_show(job, STATE_HELD) && ranges_size(&view(0, job)->succeeded) == 2);
    change(0, job, CONTROL_HELD, 0);
    settle();
    expect(all_show(job, STATE_SUCCEEDED) && starts(job) == 6);
}

SCENARIO(a_cancel_stops_what_runs_and_drops_what_waits)
{
    cluster(3, 1);
    struct sim_job *job = submit(0, .array = 10, .duration_ms = 10 * MINUTE);
    within(SOON, live_runs(job) == 3);
    cancel(1, job);
    within(SOON, live_runs(job) == 0);
    settle();
    expect(all_show(job, STATE_CANCELLED) && ended_as(job, 0, ENDING_CANCELLED));
}

SCENARIO(a_cancelled_task_keeps_its_room_through_its_grace)
{
    cluster(1, 1);
    struct sim_job *stubborn =
        submit(0, .duration_ms = 10 * MINUTE, .linger_ms = MINUTE, .grace_ms = 3 * SECOND);
    struct sim_job *next = submit(0, .duration_ms = 10);
    within(SOON, starts(stubborn) == 1);
    cancel(0, stubborn);
    pass(2 * SECOND);
    expect(live_runs(stubborn) == 1 && starts(next) == 0);
    within(SOON, starts(next) == 1);
}

SCENARIO(cancelling_some_tasks_spares_the_others_and_a_retry_brings_them_back)
{
    cluster(2, 1);
    struct sim_job *job = submit(0, .array = 10, .held = true);
    struct ranges some = ranges_of(3, 6);
    expect(outcome_of(sim_cancel(node(0), job, &some)) == REQUEST_DONE);
    settle();
    change(1, job, CONTROL_HELD, 0);
    settle();
    expect(starts(job) == 6 && job_task_state(view(1, job), 3) == STATE_CANCELLED);
    retry(1, job);
    settle();
    expect(starts(job) == 10 && all_show(job, STATE_SUCCEEDED));
}

SCENARIO(a_cancel_reaches_a_holder_that_was_cut_off)
{
    cluster(3, 1);
    struct sim_job *job = submit(0, .require = {ZONES(M(2))}, .duration_ms = 60 * MINUTE);
    within(SOON, all_show(job, STATE_RUNNING));
    cut_off(M(2));
    cancel(0, job);
    pass(3 * LEASE);
    heal();
    within(EVENTUALLY, live_runs(job) == 0);
    settle();
    expect(all_show(job, STATE_CANCELLED) && starts(job) == 1);
}

SCENARIO(a_job_that_is_being_cancelled_says_so)
{
    cluster(2, 1);
    struct sim_job *job = submit(0, .duration_ms = MINUTE, .linger_ms = SOON);
    within(SOON, shows(0, job, STATE_RUNNING));
    expect(reason_is(0, job, "running"));
    cancel(0, job);
    expect(reason_is(0, job, "stopping"));
    within(EVENTUALLY, reason_is(0, job, "finished"));
}

static void change_after_refresh(int at, struct sim_job *job, int32_t priority)
{
    expect(outcome_of(sim_refresh(node(at), job)) == REQUEST_DONE);
    change(at, job, CONTROL_PRIORITY, priority);
}

SCENARIO(a_change_on_a_node_that_has_just_started_outranks_those_that_it_missed)
{
    cluster(3, 1);
    struct sim_job *job = submit_under(0, .held = true);
    within(SOON, knows(2, job));
    pass(SECOND);
    sim_crash(node(2));
    for (int32_t priority = 1; priority <= 3; priority++)
        change(0, job, CONTROL_PRIORITY, priority);
    sim_start(node(2));
    change_after_refresh(2, job, 99);
    settle();
    expect(job_priority(view(0, job)) == 99);
}

SCENARIO(changes_through_one_node_after_another_outrun_gossip_and_keep_their_order)
{
    cluster(60, 1);
    struct sim_job *job = submit(0, .held = true);
    settle();
    for (int at = 1; at <= 20; at++)
        change_after_refresh(at, job, at);
    settle();
    expect(job_priority(view(0, job)) == 20);
}

SCENARIO(a_node_that_finds_no_peer_says_that_it_is_stale)
{
    cluster(3, 1);
    struct sim_job *job = submit(2, .held = true);
    pass(SECOND);
    cut_off(M(2));
    restart(2);
    expect(outcome_of(sim_refresh(node(2), job)) == REQUEST_STALE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PLAY(a_failed_task_is_retried_after_a_second_and_then_after_twice_as_long),
        PLAY(a_task_fails_when_its_retries_are_used_up_until_its_owner_retries_it),
        PLAY(a_time_out_is_a_failure),
        PLAY(a_held_job_waits_for_its_release),
        PLAY(a_hold_lets_running_tasks_finish_and_starts_no_more),
        PLAY(a_cancel_stops_what_runs_and_drops_what_waits),
        PLAY(a_cancelled_task_keeps_its_room_through_its_grace),
        PLAY(cancelling_some_tasks_spares_the_others_and_a_retry_brings_them_back),
        PLAY(a_cancel_reaches_a_holder_that_was_cut_off),
        PLAY(a_job_that_is_being_cancelled_says_so),
        PLAY(a_change_on_a_node_that_has_just_started_outranks_those_that_it_missed),
        PLAY(changes_through_one_node_after_another_outrun_gossip_and_keep_their_order),
        PLAY(a_node_that_finds_no_peer_says_that_it_is_stale),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
