/* What a leaving agent passes on, and to whom. */
#include "tests/sim/scenario.h"

/* Machine 0 stewards it, and the others have missed many of its grants. */
static struct sim_job *job_with_unseen_grants(int machines)
{
    settings()->network.latency_us = 20000; /* a round trip takes longer than a write */
    settings()->sync_us = 200;
    cluster(machines, 1);
    struct sim_job *job = submit_under(0, .at_most_once = true, .array = 1000, .duration_ms = 2);
    within(SOON, live_runs(job) >= 2);
    cut_off(M(0));
    pass(1400); /* they have given up their claims, and lack more records than one pull brings */
    heal();
    return job;
}

SCENARIO(an_heir_grants_nothing_before_it_has_seen_the_old_stewards_grants)
{
    struct sim_job *job = job_with_unseen_grants(2);
    leave(0);
    settle();
    expect(starts(job) == 1000);
}

SCENARIO_WITH_SEEDS(an_heir_gives_up_on_grants_that_died_with_the_old_steward, 1)
{
    struct sim_job *job = job_with_unseen_grants(2);
    sim_leave(node(0));
    within(SOON, steward_is(1, job, 1));
    sim_scrap(node(0));
    settle();
    expect(reached("lease: lapses grants that never came") && all_show(job, STATE_LOST));
}

/* The lease counts from when the old steward was last there, and not from the hand-over. */
SCENARIO(an_heir_waits_for_grants_until_the_old_steward_has_been_gone_for_a_lease)
{
    struct sim_job *job = job_with_unseen_grants(2);
    sim_leave(node(0));
    within(SOON, steward_is(1, job, 1));
    sim_lose_messages(world(), TYPE_BIT(MESSAGE_WANT) | TYPE_BIT(MESSAGE_FETCH));
    restart(0);
    pass(LEASE / 2);
    if (settings()->seed % 2)
        sim_crash(node(0));
    pass(LEASE * 3 / 4);
    sim_lose_messages(world(), 0);
    sim_start(node(0));
    settle();
    expect(!reached("lease: lapses grants that never came") && starts(job) == 1000);
}

SCENARIO(after_two_hand_overs_the_heir_waits_for_the_steward_that_wrote_the_grants)
{
    struct sim_job *job = job_with_unseen_grants(3);
    sim_lose_messages(world(), TYPE_BIT(MESSAGE_WANT) | TYPE_BIT(MESSAGE_FETCH));
    sim_leave(node(0));
    within(SOON, steward_is(1, job, 1) || steward_is(1, job, 2));
    int last = steward_is(1, job, 1) ? 2 : 1;
    sim_crash(node(0));
    leave(3 - last);
    expect(steward_is(last, job, last));
    sim_start(node(0));
    pass(LEASE * 3 / 2);
    sim_lose_messages(world(), 0);
    settle();
    expect(!reached("lease: lapses grants that never came") && starts(job) == 1000);
}

SCENARIO(a_leaving_steward_passes_over_an_heir_that_has_just_died)
{
    cluster(3, 1);
    struct sim_job *jobs[6];
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        jobs[i] = submit_under(0, .at_most_once = true, .require = {ZONES(M(7))});
    sim_power_off(node(2));
    leave(0);
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        expect(steward_is(1, jobs[i], 1));
}

SCENARIO(a_leaving_steward_hands_over_to_an_heir_that_it_had_just_suspected)
{
    cluster(2, 1);
    struct sim_job *job = submit_under(0, .at_most_once = true, .require = {ZONES(M(7))});
    cut_off(M(1));
    within(SOON, sees(0, 1, MEMBER_SUSPECT));
    heal();
    leave(0);
    within(SOON, steward_is(1, job, 1));
}

/* The only machine leaves with one task finished and one that is slow to stop. */
static void join_during_a_leave(int64_t head_start)
{
    int leaver = add_machine((struct sim_machine){.cpus = 1});
    sim_set_seed(node(leaver), NULL);
    sim_start(node(leaver));
    struct sim_job *done = submit(leaver, .array = 20);
    within(SOON, shows(leaver, done, STATE_SUCCEEDED));
    struct sim_job *slow = submit(leaver, .duration_ms = LEASE, .linger_ms = 2 * SECOND);
    pass(SOON); /* now the older records are on its disk alone */

    int joiner = add_machine((struct sim_machine){.cpus = 1});
    sim_set_seed(node(joiner), node(leaver));
    if (head_start >= 0) {
        sim_start(node(joiner));
        pass(head_start);
    }
    struct sim_request *request = sim_leave(node(leaver));
    pass(MAX(-head_start, 0));
    sim_start(node(joiner));
    outcome_of(request);
    within(EVENTUALLY, shows(joiner, slow, STATE_SUCCEEDED));
    expect(shows(joiner, done, STATE_SUCCEEDED) && starts(done) == 20 && starts(slow) == 2);
    leave(joiner);
}

SCENARIO(a_node_that_joins_while_its_only_peer_leaves_gets_its_results)
{
    settings()->network.latency_us = 2000;
    settings()->separate_pools = true; /* a shared one keeps every record in memory */
    if (settings()->seed % 2)          /* then only an exchange can bring them */
        sim_lose_messages(world(), TYPE_BIT(MESSAGE_WANT));
    for (int64_t head_start = -8; head_start <= 24; head_start += 2)
        join_during_a_leave(head_start);
    join_during_a_leave(-SECOND);
}

/* That is how a backup is made. Peers' records wait for company before they are written. */
SCENARIO(a_node_that_has_left_has_on_its_disk_all_that_it_showed)
{
    cluster(2, 1);
    struct sim_job *job = submit(0, .array = 3);
    settle();
    for (int64_t stay = 0; stay <= 300; stay += 60) {
        int backup = add_machine((struct sim_machine){0});
        sim_set_seed(node(backup), node(0));
        sim_start(node(backup));
        within(SOON, shows(backup, job, STATE_SUCCEEDED));
        pass(stay);
        leave(backup);
        cut_off(M(backup));
        sim_start(node(backup));
        expect(shows(backup, job, STATE_SUCCEEDED));
        heal();
    }
}

SCENARIO(stalls_do_not_keep_the_last_machine_behind_for_ever)
{
    cluster(2, 1);
    struct sim_job *job = submit(0, .held = true);
    leave(1);
    restart(0);
    expect(outcome_of(sim_control(node(0), job, CONTROL_HELD, false)) == REQUEST_ONE_DISK);
    int64_t stall = (int64_t)settings()->seed * 700;
    for (int64_t deadline = now() + EVENTUALLY; starts(job) == 0; pass(LEASE / 2)) {
        expect(now() < deadline);
        bool was_behind = !core_is_synced(sim_core(node(0)));
        sim_pause(node(0));
        pass(stall);
        sim_wake(node(0));
        pass(stall / 2);
        expect(!was_behind || !core_is_synced(sim_core(node(0))));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PLAY(an_heir_grants_nothing_before_it_has_seen_the_old_stewards_grants),
        PLAY(an_heir_gives_up_on_grants_that_died_with_the_old_steward),
        PLAY(an_heir_waits_for_grants_until_the_old_steward_has_been_gone_for_a_lease),
        PLAY(after_two_hand_overs_the_heir_waits_for_the_steward_that_wrote_the_grants),
        PLAY(a_leaving_steward_passes_over_an_heir_that_has_just_died),
        PLAY(a_leaving_steward_hands_over_to_an_heir_that_it_had_just_suspected),
        PLAY(a_node_that_joins_while_its_only_peer_leaves_gets_its_results),
        PLAY(a_node_that_has_left_has_on_its_disk_all_that_it_showed),
        PLAY(stalls_do_not_keep_the_last_machine_behind_for_ever),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
