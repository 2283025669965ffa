/* An agent that has been off starts no older job until it hears from a peer that was up when it
 * stopped, since that peer may have run the job meanwhile. */
#include "tests/sim/scenario.h"

enum {
    TASKS = 12
};

/* Machine 0 has the job, and is off while machine 1 runs it. Then they change places. */
static struct sim_job *take_turns(void (*stop)(int machine))
{
    cluster(2, 1);
    struct sim_job *job = submit(0, .array = TASKS, .held = true);
    pass(SOON);
    change(1, job, CONTROL_HELD, 0);
    within(SOON, knows(0, job) && !shows(0, job, STATE_HELD));
    stop(0);
    within(EVENTUALLY, shows(1, job, STATE_SUCCEEDED));
    pass(SOON);
    stop(1);
    sim_start(node(0));
    return job;
}

static void power_off(int machine)
{
    sim_power_off(node(machine));
}

static void expect_no_rerun(struct sim_job *job)
{
    size_t before = starts(job);
    pass(HOUR); /* longer than it takes a dead member to leave the roster */
    expect(starts(job) == before && says(0, job, "no-quorum", "shoal node forget n1"));
    expect(!query_status(core_query(sim_core(node(0)))).quorate);
    restart(0);
    pass(EVENTUALLY);
    expect(starts(job) == before);
    sim_start(node(1));
    settle();
    expect(all_show(job, STATE_SUCCEEDED) && starts(job) == before);
}

SCENARIO(two_machines_that_lose_power_in_turn_repeat_nothing)
{
    expect_no_rerun(take_turns(power_off));
}

SCENARIO(two_machines_that_are_shut_down_in_turn_repeat_nothing)
{
    expect_no_rerun(take_turns(leave));
}

/* Membership's own probes come to one member only once in a round of all. */
SCENARIO(two_machines_that_await_each_other_do_not_rely_on_a_chance_meeting)
{
    cluster(2, 1);
    for (int i = 0; i < 40; i++)
        sim_start(node(add_machine((struct sim_machine){.transient = true})));
    struct sim_job *job = submit(0, .held = true);
    within(EVENTUALLY, sim_agents_agree(world()));
    pass(SOON);
    uint32_t cut = sim_sever(node(0), node(1));
    power_off(0);
    power_off(1);
    sim_start(node(0));
    sim_start(node(1));
    change(2, job, CONTROL_HELD, false);
    pass(2 * LEASE);
    expect(starts(job) == 0 && sees(0, 1, MEMBER_ALIVE) && sees(1, 0, MEMBER_ALIVE));
    sim_mend(world(), cut);
    within(3 * SECOND, starts(job) == 1);
}

SCENARIO(a_new_job_runs_while_the_older_ones_wait)
{
    take_turns(power_off);
    pass(EVENTUALLY);
    struct sim_job *job = submit(0, .array = 2, .duration_ms = LEASE);
    within(EVENTUALLY, shows(0, job, STATE_SUCCEEDED));
}

SCENARIO(older_jobs_run_once_the_peer_is_forgotten)
{
    struct sim_job *job = take_turns(power_off);
    node_id gone = sim_node_id(node(1));
    sim_scrap(node(1));
    pass(EVENTUALLY);
    expect(!shows(0, job, STATE_SUCCEEDED));
    outcome_of(sim_forget(node(0), gone));
    within(SOON, shows(0, job, STATE_SUCCEEDED));
}

SCENARIO(the_last_machine_that_was_on_carries_on_by_itself)
{
    cluster(2, 1);
    sim_power_off(node(1));
    within(EVENTUALLY, sees(0, 1, MEMBER_DEAD));
    struct sim_job *job = submit(0, .array = TASKS, .duration_ms = SECOND);
    pass(SECOND);
    sim_power_off(node(0));
    sim_start(node(0));
    within(EVENTUALLY, shows(0, job, STATE_SUCCEEDED));
    within(11 * MINUTE, query_status(core_query(sim_core(node(0)))).roster == 1);
}

SCENARIO(older_jobs_run_once_the_peer_is_back_with_a_new_disk)
{
    struct sim_job *job = take_turns(power_off);
    sim_lose_disk(node(1));
    pass(EVENTUALLY);
    sim_start(node(1));
    within(EVENTUALLY, shows(0, job, STATE_SUCCEEDED));
}

SCENARIO(nobody_waits_for_a_peer_that_left_just_before)
{
    cluster(3, 1);
    struct sim_job *job = submit(0, .held = true);
    pass(SOON);
    leave(2);
    leave(1);
    leave(0);
    sim_start(node(0));
    outcome_of(sim_control(node(0), job, CONTROL_HELD, 0));
    within(EVENTUALLY, shows(0, job, STATE_SUCCEEDED));
}

SCENARIO(two_machines_that_leave_together_wait_for_each_other)
{
    cluster(2, 1);
    struct sim_job *job = submit(0, .array = TASKS, .duration_ms = HOUR, .linger_ms = 2 * SECOND);
    within(SOON, starts(job) == 2);
    const struct sim_request *first = sim_leave(node(0));
    outcome_of(sim_leave(node(1)));
    outcome_of(first);
    pass(SOON);
    sim_start(node(0));
    pass(EVENTUALLY);
    expect(starts(job) == 2 && says(0, job, "no-quorum", "shoal node forget n1"));
}

SCENARIO(a_worker_does_not_wait_for_a_machine_that_only_submits)
{
    add_machine((struct sim_machine){.cpus = 1});
    add_machine((struct sim_machine){.cpus = 0});
    sim_start(node(0));
    sim_start(node(1));
    settle();
    struct sim_job *job = submit(1, .array = TASKS, .duration_ms = SECOND);
    pass(2 * SECOND);
    sim_power_off(node(1));
    sim_power_off(node(0));
    sim_start(node(0));
    within(EVENTUALLY, shows(0, job, STATE_SUCCEEDED));
}

SCENARIO(a_machine_waits_for_a_peer_that_came_while_it_was_leaving)
{
    cluster(2, 1);
    leave(1);
    struct sim_job *job = submit(0, .duration_ms = HOUR, .linger_ms = SOON);
    within(SOON, starts(job) == 1);
    const struct sim_request *leaving = sim_leave(node(0));
    sim_start(node(1));
    outcome_of(leaving);
    within(EVENTUALLY, ran_on(job, 1, 1));
    sim_power_off(node(1));
    sim_start(node(0));
    pass(EVENTUALLY);
    expect(starts(job) == 2);
}

/* The former peer seems alive, since a machine that joined meanwhile can reach it. */
SCENARIO(a_new_job_passes_an_older_one_while_a_former_peer_is_out_of_reach)
{
    cluster(2, 1);
    pass(SOON);
    sim_power_off(node(0));
    int joiner = add_machine((struct sim_machine){.cpus = 1, .zone = 2});
    sim_set_seed(node(joiner), node(1));
    sim_set_seed(node(0), node(joiner));
    sim_start(node(joiner));
    within(SOON, sees(1, joiner, MEMBER_ALIVE));
    struct sim_job *older = submit_under(joiner, .priority = 1, .require = {ZONES(M(0))});
    sim_sever(node(0), node(1));
    sim_start(node(0));
    pass(2 * LEASE);
    struct sim_job *newer = submit_under(joiner, .require = {ZONES(M(0))});
    within(SOON, starts(newer) == 1);
    pass(2 * SOON);
    expect(starts(older) == 0 && sees(0, 1, MEMBER_ALIVE));
    heal();
    within(EVENTUALLY, starts(older) == 1);
}

/* The holder knows only the old steward, which never tells the heir of it. */
SCENARIO(an_heir_lapses_the_run_of_a_holder_that_it_has_no_way_to_meet)
{
    cluster(2, 1);
    struct sim_job *job = submit_under(0, .require = {ZONES(M(1) | M(2))}, .duration_ms = HOUR);
    within(SOON, live_runs(job) == 1);
    pass(SOON);
    sim_sever(node(0), node(1));
    restart(0);
    int heir = add_machine((struct sim_machine){.cpus = 1, .zone = 2});
    sim_set_seed(node(heir), node(0));
    sim_start(node(heir));
    within(EVENTUALLY, knows(heir, job));
    pass(SOON);
    sim_power_off(node(0));
    within(EVENTUALLY, live_runs(job) == 2);
    heal();
    sim_start(node(0));
    within(EVENTUALLY, live_runs(job) == 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PLAY(two_machines_that_lose_power_in_turn_repeat_nothing),
        PLAY(two_machines_that_are_shut_down_in_turn_repeat_nothing),
        PLAY(two_machines_that_await_each_other_do_not_rely_on_a_chance_meeting),
        PLAY(a_new_job_runs_while_the_older_ones_wait),
        PLAY(older_jobs_run_once_the_peer_is_forgotten),
        PLAY(the_last_machine_that_was_on_carries_on_by_itself),
        PLAY(older_jobs_run_once_the_peer_is_back_with_a_new_disk),
        PLAY(nobody_waits_for_a_peer_that_left_just_before),
        PLAY(two_machines_that_leave_together_wait_for_each_other),
        PLAY(a_worker_does_not_wait_for_a_machine_that_only_submits),
        PLAY(a_machine_waits_for_a_peer_that_came_while_it_was_leaving),
        PLAY(a_new_job_passes_an_older_one_while_a_former_peer_is_out_of_reach),
        PLAY(an_heir_lapses_the_run_of_a_holder_that_it_has_no_way_to_meet),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
