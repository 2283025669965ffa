/* Clusters in which some agents are a revision ahead, and accept jobs that the rest can read but do
 * not understand. tests/cluster/test_upgrade.py has the agents that cannot even read them. */
#include "gossip/swim/private.h"
#include "tests/sim/policy.h"

/* The first few are upgraded. */
static void mixed(int upgraded, int count, uint32_t cpus)
{
    for (int i = 0; i < count; i++)
        add_special(.cpus = cpus, .zone = (uint32_t)i, .upgrades = i < upgraded);
    begin();
}

static void install(int machine, uint32_t upgrades)
{
    sim_install(node(machine), upgrades);
    sim_start(node(machine));
}

static bool cap_steward_is(int at, int steward)
{
    return query_cap_steward(core_query(sim_core(node(at))), "maya", true) ==
           sim_node_id(node(steward));
}

SCENARIO(a_new_job_runs_only_on_upgraded_machines_and_why_names_the_others)
{
    mixed(1, 3, 1);
    struct work old = work_of(submit(2, .array = 9, .duration_ms = SECOND));
    struct work new = work_of(submit(0, .array = 9, .duration_ms = SECOND));
    struct sim_job *stuck = submit(0, .require = {ZONES(M(1) | M(2))});
    settle();
    expect(succeeded(old) == 9 && succeeded(new) == 9 && steward_is(1, stuck, 0));
    expect(all_say(stuck, "upgrade", "in need of an upgrade: n"));
    install(2, 1);
    within(LEASE, all_show(stuck, STATE_SUCCEEDED));
}

static void lose_profiles(void)
{
    sim_lose_messages(world(),
                      TYPE_BIT(SWIM_PROFILES) | TYPE_BIT(SWIM_SYNC) | TYPE_BIT(SWIM_GREETING));
}

SCENARIO(a_steward_that_was_just_upgraded_is_asked_before_its_new_profile_has_come)
{
    mixed(1, 2, 1);
    lose_profiles();
    install(1, 1);
    pass(SECOND);
    const struct member *steward = swim_find(core_members(sim_core(node(0))), sim_node_id(node(1)));
    expect(!member_profile_is_current(steward));
    struct sim_job *job = submit_under(1, .require = {ZONES(M(0))});
    within(SOON, starts(job) == 1);
}

SCENARIO(heirs_and_droppers_are_upgraded_machines)
{
    settings()->retention_ms = 3 * LEASE;
    mixed(3, 7, 1);
    struct sim_job *job =
        submit_under(0, .require = {ZONES(M(2))}, .array = 2, .duration_ms = 6 * LEASE);
    leave(0);
    within(SOON, !steward_is(2, job, 0));
    if (steward_is(2, job, 1))
        sim_power_off(node(1));
    settle();
    expect(steward_is(2, job, 2) && starts(job) == 2);
    within(EVENTUALLY, core_job_was_dropped(sim_core(node(6)), job->id));
}

SCENARIO(the_last_upgraded_agent_hands_over_only_what_the_others_understand)
{
    mixed(1, 3, 1);
    struct sim_job *new = submit(0, .held = true);
    struct sim_job *old = submit(1, .held = true);
    while (!steward_is(1, old, 0))
        old = submit(1, .held = true);
    leave(0);
    expect(steward_is(1, new, 0) && !steward_is(1, old, 0));
    pass(4 * LEASE);
    expect(steward_is(1, new, 0));
}

SCENARIO(a_steward_that_goes_back_to_an_older_version_is_taken_over)
{
    mixed(2, 4, 1);
    struct sim_job *job =
        submit_under(0, .require = {ZONES(M(1))}, .array = 2, .duration_ms = LEASE);
    install(0, 0);
    settle();
    expect(steward_is(1, job, 1) && all_show(job, STATE_SUCCEEDED) && starts(job) == 2);
}

/* Its profile after the restart is the same as before, and so is no news in itself. */
SCENARIO(an_older_steward_that_restarts_is_taken_over_once_its_profile_has_come)
{
    mixed(2, 4, 1);
    struct sim_job *job = submit_under(0, .require = {ZONES(M(1))}, .duration_ms = 10 * LEASE);
    install(0, 0);
    pass(SECOND);
    lose_profiles();
    restart(0);
    pass(3 * LEASE);
    expect(steward_is(1, job, 0));
    sim_lose_messages(world(), 0);
    within(3 * LEASE, steward_is(1, job, 1));
}

SCENARIO(a_cap_is_seized_from_an_older_steward_and_never_exceeded)
{
    mixed(0, 4, 2);
    set_limit("maya", 2);
    int upgraded = cap_steward_is(0, 0);
    install(upgraded, 1);
    struct work old = work_of(submit(2, .array = 60, .duration_ms = SECOND, .limits = {{"maya"}}));
    pass(SOON);
    expect(!cap_steward_is(2, upgraded));
    take_peak();
    struct sim_job *new =
        submit(upgraded, .array = 6, .priority = 5, .duration_ms = SECOND, .limits = {{"maya"}});
    within(SOON, all_say(new, "no-steward", "must make way for an upgraded one"));
    pass(LEASE - 2 * SECOND);
    expect(starts(new) == 0);
    settle();
    expect(cap_steward_is(2, upgraded) && succeeded(old) == 60 && all_show(new, STATE_SUCCEEDED));
    expect(take_peak() == 2);
}

SCENARIO(no_older_agent_inherits_a_cap_that_new_jobs_are_under)
{
    mixed(2, 8, 1);
    set_limit("maya", 1);
    struct sim_job *job = submit(0, .array = 4, .duration_ms = 2 * LEASE, .limits = {{"maya"}});
    within(3 * LEASE, starts(job) == 1);
    int heir = cap_steward_is(0, 0);
    if (settings()->seed % 2) { /* the older agents count as such by their stale profiles too */
        lose_profiles();
        for (int i = 2; i < 8; i++)
            restart(i);
    }
    sim_power_off(node(!heir));
    while (!all_show(job, STATE_SUCCEEDED)) {
        expect(now() < HOUR && (cap_steward_is(7, 0) || cap_steward_is(7, 1)));
        pass(100);
    }
}

SCENARIO(a_new_job_preempts_whichever_agent_plans_for_its_queue)
{
    mixed(1, 6, 1);
    struct sim_job *victim = submit(1, .array = 6, .duration_ms = HOUR, .preemptible = true);
    within(SOON, live_runs(victim) == 6);
    struct sim_job *job = submit(0, .priority = 5);
    within(SOON, all_show(job, STATE_SUCCEEDED));
    expect(preempted(work_of(victim)) == 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PLAY(a_new_job_runs_only_on_upgraded_machines_and_why_names_the_others),
        PLAY(a_steward_that_was_just_upgraded_is_asked_before_its_new_profile_has_come),
        PLAY(heirs_and_droppers_are_upgraded_machines),
        PLAY(the_last_upgraded_agent_hands_over_only_what_the_others_understand),
        PLAY(a_steward_that_goes_back_to_an_older_version_is_taken_over),
        PLAY(an_older_steward_that_restarts_is_taken_over_once_its_profile_has_come),
        PLAY(a_cap_is_seized_from_an_older_steward_and_never_exceeded),
        PLAY(no_older_agent_inherits_a_cap_that_new_jobs_are_under),
        PLAY(a_new_job_preempts_whichever_agent_plans_for_its_queue),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
