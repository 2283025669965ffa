/* Getting a job a steward that works, and reaching it. */
#include "tests/sim/policy.h"

#define LONG (30 * LEASE)

enum {
    BURST = 8 /* jobs: enough that rendezvous would give some to every part of a small cluster */
};

static void submit_burst(int at, struct sim_request *requests[BURST])
{
    for (int i = 0; i < BURST; i++)
        requests[i] = sim_submit(node(at), &(struct sim_plan){.duration_ms = 10}, 1);
}

static bool all_started(struct sim_request *const requests[BURST])
{
    for (int i = 0; i < BURST; i++)
        if (starts(requests[i]->jobs.items[0]) != 1)
            return false;
    return true;
}

SCENARIO(jobs_submitted_right_after_a_cut_start_at_once_on_either_side)
{
    cluster(5, BURST);
    cut_off(M(0) | M(1));
    struct sim_request *small_side[BURST];
    struct sim_request *large_side[BURST];
    submit_burst(0, small_side);
    submit_burst(4, large_side);
    within(3 * SECOND, all_started(small_side) && all_started(large_side));
    heal();
    settle();
    expect(all_started(small_side) && all_started(large_side));
}

SCENARIO(jobs_submitted_right_after_a_death_start_at_once)
{
    cluster(4, BURST);
    sim_power_off(node(2));
    sim_crash(node(3));
    struct sim_request *requests[BURST];
    submit_burst(0, requests);
    within(3 * SECOND, all_started(requests));
}

SCENARIO(a_steward_with_a_full_disk_is_taken_over)
{
    cluster(3, 1);
    struct sim_job *job =
        submit_under(0, .array = 6, .require = {{ZONE_NOT_IN, M(0)}}, .duration_ms = SOON);
    within(SOON, live_runs(job) == 2);
    fill_disk(0);
    within(EVENTUALLY, shows(1, job, STATE_SUCCEEDED));
    expect(!steward_is(1, job, 0));
    sim_set_disk_full(node(0), false);
    settle();
    expect(all_show(job, STATE_SUCCEEDED) && starts(job) == 6);
}

/* The steward keeps the claim open while it cannot write the grant. */
SCENARIO(a_grant_that_a_full_disk_held_up_past_its_term_is_handed_back)
{
    cluster(3, 1);
    struct sim_job *job = submit_under(0, .require = {ZONES(M(7))}, .duration_ms = LEASE);
    settle();
    sim_set_disk_full(node(0), true);
    int holder = add_machine((struct sim_machine){.cpus = 1, .zone = 7});
    sim_set_seed(node(holder), node(1));
    sim_start(node(holder));
    within(EVENTUALLY, knows(holder, job) && !steward_is(holder, job, 0));
    sim_set_disk_full(node(0), false);
    settle();
    expect(starts(job) == 1 && run(job, 0)->assignment.id.round.term.number == 2);
}

SCENARIO(a_steward_that_hears_of_a_cancelled_run_before_the_cancel_grants_nothing)
{
    cluster(4, 1);
    struct sim_job *job = submit_under(0, .prefer = {ZONES(M(1))}, .duration_ms = LONG);
    within(SOON, ran_on(job, 0, 1) && all_show(job, STATE_RUNNING));
    sim_sever(node(3), node(0));
    sim_sever(node(3), node(2));
    cancel(3, job);
    pass(SOON);
    heal();
    settle();
    expect(all_show(job, STATE_CANCELLED) && starts(job) == 1);
}

SCENARIO(a_steward_whose_term_has_ended_sends_claims_on_to_the_new_one)
{
    cluster(5, 1);
    struct sim_job *job =
        submit_under(0, .array = 2, .require = {ZONES(M(1))}, .duration_ms = SOON);
    within(SOON, all_show(job, STATE_RUNNING));
    cut_off(M(0) | M(1));
    within(EVENTUALLY, !steward_is(2, job, 0));
    heal();
    for (int i = 2; i < 5; i++)
        sim_sever(node(1), node(i));   /* so that it is the last to know */
    sim_set_slowness(node(1), 600, 0); /* and goes on claiming from the old steward */
    within(EVENTUALLY, !steward_is(1, job, 0));
    sim_set_slowness(node(1), 0, 0);
    heal();
    settle();
    expect(all_show(job, STATE_SUCCEEDED));
}

/* One of two machines is quorate by itself, so nothing but the sync holds it back. */
SCENARIO(a_restarted_steward_grants_nothing_before_it_has_synced)
{
    cluster(2, 1);
    struct sim_job *blocker = submit(0, .require = {ZONES(M(0))}, .duration_ms = LEASE);
    within(SOON, starts(blocker) == 1);
    struct sim_job *job = submit_under(0, .require = {ZONES(M(0))});
    crash_alone(0);
    outcome_of(sim_cancel(node(1), job, NULL));
    within(LEASE, live_runs(blocker) == 0);
    cut_off(M(0));
    sim_start(node(0));
    pass(SECOND);
    expect(starts(job) == 0);
    heal();
    settle();
    expect(all_show(job, STATE_CANCELLED) && starts(job) == 0);
}

SCENARIO(time_with_a_full_disk_does_not_count_towards_a_lease)
{
    cluster(3, 1);
    struct sim_job *job = submit_under(0, .prefer = {ZONES(M(1))}, .duration_ms = LONG);
    within(SOON, ran_on(job, 0, 1));
    submit_under(1, .require = {ZONES(M(7))}); /* so that its peers time its trouble */
    fill_disk(1);
    pass(LEASE / 2);
    sim_power_off(node(1));
    within(EVENTUALLY, sees(0, 1, MEMBER_DEAD));
    pass(LEASE - SECOND);
    expect(starts(job) == 1);
    within(LEASE, starts(job) == 2);
}

SCENARIO(a_claim_goes_through_a_peer_when_the_steward_is_out_of_reach)
{
    cluster(3, 1);
    sim_sever(node(0), node(1));
    struct sim_job *job =
        submit_under(0, .array = 3, .require = {ZONES(M(1))}, .duration_ms = 2 * LEASE);
    within(2 * SOON, ran_on(job, 0, 1));
    within(EVENTUALLY, all_show(job, STATE_SUCCEEDED));
    expect(starts(job) == 3 && steward_is(2, job, 0));
}

SCENARIO(one_idempotency_key_accepted_by_two_nodes_at_once_runs_once)
{
    cluster(4, 2);
    for (uint32_t key = 1; key <= BURST; key++) {
        const struct sim_plan plan = {.key = key, .duration_ms = SECOND};
        const struct sim_job *here = sim_submit(node(0), &plan, 1)->jobs.items[0];
        const struct sim_job *there = sim_submit(node(1), &plan, 1)->jobs.items[0];
        settle();
        expect(here != there && starts(here) + starts(there) == 1);
        expect(starts(submit_plan(2, plan)) == 1);
    }
}

SCENARIO(twins_that_both_await_permits_run_once)
{
    machines(4, 2);
    set_limit("a", 8);
    for (uint32_t key = 1; key <= BURST; key++) {
        const struct sim_plan plan = {.key = key, .limits = {{"a", 1}}, .duration_ms = SECOND};
        const struct sim_job *here = sim_submit(node(0), &plan, 1)->jobs.items[0];
        const struct sim_job *there = sim_submit(node(1), &plan, 1)->jobs.items[0];
        settle();
        expect(here != there && starts(here) + starts(there) == 1);
    }
}

SCENARIO(twins_do_not_cancel_each_other_after_a_takeover)
{
    add_special(.cpus = 1);
    add_special(.cpus = 1);
    add_special(.cpus = 0);
    begin();
    cut_off(M(0));
    const struct sim_plan plan = {.key = 1, .held = true, .duration_ms = 6 * LEASE};
    const struct sim_request *requests[] = {sim_submit(node(0), &plan, 1),
                                            sim_submit(node(1), &plan, 1)};
    outcome_of(requests[0]);
    outcome_of(requests[1]);
    struct sim_job *granted = requests[0]->jobs.items[0];
    struct sim_job *other = requests[1]->jobs.items[0];
    heal();
    agree();
    expect(steward_is(1, granted, 0) && steward_is(1, other, 1));

    cut_off(M(0));
    sim_control(node(0), granted, CONTROL_HELD, false);
    within(SOON, starts(granted) == 1);
    within(EVENTUALLY, steward_is(1, granted, 1));
    if (settings()->seed % 2) { /* nothing in the latest term then shows the takeover */
        leave(1);
        within(SOON, steward_is(2, granted, 2));
        sim_start(node(1));
        within(EVENTUALLY, steward_is(1, granted, 1) && steward_is(1, other, 1));
    }
    change(1, granted, CONTROL_HELD, false);
    pass(SOON);
    heal();
    agree();
    change(1, other, CONTROL_HELD, false);
    settle();
    expect(all_show(granted, STATE_SUCCEEDED) && all_show(other, STATE_CANCELLED));
}

SCENARIO(a_lost_probe_does_not_part_twins_from_their_common_steward)
{
    settings()->network.loss = 0.05;
    cluster(4, 2);
    for (uint32_t key = 1; key <= 200; key++) {
        const struct sim_plan plan = {.key = key};
        const struct sim_job *here = sim_submit(node(0), &plan, 1)->jobs.items[0];
        const struct sim_job *there = sim_submit(node(1), &plan, 1)->jobs.items[0];
        within(SOON, knows(2, here) && knows(2, there));
        expect(view(2, here)->term.steward == view(2, there)->term.steward);
    }
    settle();
}

SCENARIO_WITH_SEEDS(tasks_behind_many_that_cannot_be_granted_all_run, 2)
{
    enum {
        TASKS = 600
    };
    cluster(2, 1);
    struct sim_job *job = submit(0, .array = TASKS, .held = true, .retries = 1, .failing_runs = 1);
    struct ranges evens = {0};
    ranges_add_series(&evens, (struct range_series){{0, 0}, 2, TASKS / 2});
    outcome_of(sim_cancel(node(0), job, &evens));
    ranges_free(&evens);
    change(0, job, CONTROL_HELD, 0);
    within(HOUR, ranges_size(&view(0, job)->succeeded) == TASKS / 2);
    expect(starts(job) == TASKS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PLAY(jobs_submitted_right_after_a_cut_start_at_once_on_either_side),
        PLAY(jobs_submitted_right_after_a_death_start_at_once),
        PLAY(a_steward_with_a_full_disk_is_taken_over),
        PLAY(a_grant_that_a_full_disk_held_up_past_its_term_is_handed_back),
        PLAY(a_steward_that_hears_of_a_cancelled_run_before_the_cancel_grants_nothing),
        PLAY(a_steward_whose_term_has_ended_sends_claims_on_to_the_new_one),
        PLAY(a_restarted_steward_grants_nothing_before_it_has_synced),
        PLAY(time_with_a_full_disk_does_not_count_towards_a_lease),
        PLAY(a_claim_goes_through_a_peer_when_the_steward_is_out_of_reach),
        PLAY(one_idempotency_key_accepted_by_two_nodes_at_once_runs_once),
        PLAY(twins_that_both_await_permits_run_once),
        PLAY(twins_do_not_cancel_each_other_after_a_takeover),
        PLAY(a_lost_probe_does_not_part_twins_from_their_common_steward),
        PLAY(tasks_behind_many_that_cannot_be_granted_all_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
