/* Narrow windows: around a full disk, a cap that changes hands, and a roster that shrinks. */
#include "tests/sim/policy.h"

#include <stdio.h>

enum {
    MOMENTS = 20,
    MOMENT_STEP_MS = 30,
};

/* A failed write is tried again only each second, so the seed moves the takeover instead, by way of
 * the lease: from just before the recovery to just after. By then all machines are idle. A blip
 * hides the steward's first grant, which an heir would otherwise see in time. */
SCENARIO_WITH_SEEDS(a_steward_whose_disk_recovers_as_it_is_taken_over_starts_nothing_twice, MOMENTS)
{
    int64_t offset = (int64_t)(settings()->seed % MOMENTS) * MOMENT_STEP_MS;
    settings()->lease_ms = 3450 + offset;
    settings()->network.latency_us = 50000;
    cluster(3, 1);
    struct sim_job *job = submit_under(0, .array = 9, .duration_ms = 2 * SECOND);
    within(SOON, live_runs(job) == 3);
    fill_disk(0);
    pass(3500);
    sim_set_slowness(node(1), 300, 0); /* so that it acts on an answer from before the recovery */
    pass(SECOND);
    sim_set_disk_full(node(0), false);
    within(SECOND, !query_status(core_query(sim_core(node(0)))).disk_failure);
    within(SOON, starts(job) > 3);
    sim_sever(node(0), node(2));
    pass(250); /* the answer reaches the slow machine, and the grant does not */
    cut_off(M(0));
    pass(2 * SECOND);
    sim_set_slowness(node(1), 0, 0);
    heal();
    settle();
    expect(all_show(job, STATE_SUCCEEDED) && starts(job) == 9);
}

/* The heir last heard that the disk was full. Since then it has had room for a grant that it had
 * held up, but a cut, too short for anybody to be thought dead, hides that. */
SCENARIO_WITH_SEEDS(a_steward_that_recovers_unseen_in_a_short_cut_is_not_taken_over, MOMENTS)
{
    cluster(3, 1);
    struct sim_job *job = submit_under(0, .array = 9, .duration_ms = 2 * SECOND);
    within(SOON, live_runs(job) == 3);
    sim_set_disk_full(node(0), true);
    within(SOON, query_status(core_query(sim_core(node(0)))).disk_failure);
    pass(LEASE - 1200 - (int64_t)(settings()->seed % MOMENTS) * MOMENT_STEP_MS);
    cut_off(M(0));
    sim_set_disk_full(node(0), false);
    pass(LEASE / 2);
    heal();
    settle();
    expect(all_show(job, STATE_SUCCEEDED) && starts(job) == 9);
}

enum {
    TASKS = 600
};

/* Machine 0 is the old steward. Its side of the cut has a quorum, and nobody there has heard of the
 * takeover. */
static struct sim_job *lose_a_job_behind_a_cut(int count, int64_t lease_ms)
{
    settings()->sync_us = 40000; /* so that the cut comes before the takeover is on disk */
    cluster(count, 1);
    struct sim_job *job =
        submit_under(0, .array = TASKS, .duration_ms = SECOND, .lease_ms = lease_ms);
    within(SOON, live_runs(job) == (size_t)count);
    sim_set_disk_full(node(0), true);
    within(3 * lease_ms, reached("lease: took over"));
    int heir = 1;
    while (!steward_is(heir, job, heir))
        heir++;
    cut_off(M(heir) | M(heir % 4 + 1));
    return job;
}

static struct sim_job *recover_behind_a_cut(int count, int64_t lease_ms)
{
    struct sim_job *job = lose_a_job_behind_a_cut(count, lease_ms);
    sim_set_disk_full(node(0), false);
    return job;
}

static void heal_and_expect_one_start_each(const struct sim_job *job)
{
    heal();
    settle();
    expect(all_show(job, STATE_SUCCEEDED) && starts(job) == TASKS);
}

SCENARIO(a_steward_that_recovers_behind_a_short_cut_waits_for_news_of_its_heir)
{
    struct sim_job *job = recover_behind_a_cut(5, LEASE);
    pass(LEASE * 4 / 5);
    expect(says(0, job, "syncing", "has taken over"));
    heal_and_expect_one_start_each(job);
}

SCENARIO(a_steward_that_restarts_after_a_full_disk_still_waits_for_news_of_its_heir)
{
    struct sim_job *job = recover_behind_a_cut(5, LEASE);
    for (uint64_t i = 0; i <= settings()->seed % 2; i++) {
        restart(0);
        pass(SECOND);
    }
    pass(LEASE / 2);
    heal_and_expect_one_start_each(job);
}

/* The wait counts from when there is room, however soon after the restart that is. */
SCENARIO_WITH_SEEDS(a_steward_that_restarts_on_a_full_disk_waits_a_lease_once_it_has_room, 8)
{
    struct sim_job *job = lose_a_job_behind_a_cut(5, LEASE);
    restart(0);
    pass(LEASE * (int64_t)(settings()->seed % 8 + 1) / 10);
    sim_set_disk_full(node(0), false);
    pass(LEASE * 4 / 5);
    expect(says(0, job, "syncing", "has taken over"));
    heal_and_expect_one_start_each(job);
}

static struct sim_job *hold_a_job_under_a_full_disk(void)
{
    cluster(3, 1);
    struct sim_job *job = submit_under(0, .held = true);
    agree();
    pass(LEASE);
    fill_disk(0);
    pass(2 * SECOND);
    return job;
}

/* With nothing to store, the new agent learns only late that the disk is still full. */
SCENARIO(a_quiet_start_does_not_end_an_outage)
{
    struct sim_job *job = hold_a_job_under_a_full_disk();
    restart(0);
    pass(LEASE / 2);
    fill_disk(0);
    sim_set_disk_full(node(0), false);
    change(1, job, CONTROL_HELD, false);
    pass(LEASE * 9 / 10);
    expect(starts(job) == 0);
    within(LEASE, starts(job) == 1);
}

SCENARIO(a_write_after_a_start_ends_an_outage)
{
    struct sim_job *job = hold_a_job_under_a_full_disk();
    sim_set_disk_full(node(0), false);
    restart(0);
    submit(0, .held = true);
    pass(LEASE / 2);
    fill_disk(0);
    sim_set_disk_full(node(0), false);
    change(1, job, CONTROL_HELD, false);
    within(LEASE * 9 / 10, starts(job) == 1);
}

SCENARIO(a_steward_that_leaves_after_a_full_disk_names_no_rival_to_its_heir)
{
    struct sim_job *job = recover_behind_a_cut(settings()->seed % 2 ? 7 : 5, LEASE);
    pass(2 * SECOND);
    sim_leave(node(0));
    pass(6 * SECOND);
    heal_and_expect_one_start_each(job);
}

/* Neither a restart nor another failed write ends the wait, though the agent's own lease is over.
 */
SCENARIO(a_job_with_a_long_lease_waits_as_long_for_news_of_its_heir)
{
    struct sim_job *job = recover_behind_a_cut(5, 4 * LEASE);
    pass(LEASE + 3 * SECOND);
    if (settings()->seed % 2) {
        restart(0);
    } else {
        fill_disk(0);
        sim_set_disk_full(node(0), false);
    }
    pass(LEASE);
    heal_and_expect_one_start_each(job);
}

SCENARIO(brief_failures_of_a_disk_do_not_stop_its_jobs)
{
    cluster(3, 1);
    struct sim_job *job = submit_under(0, .array = TASKS, .duration_ms = SECOND);
    for (int i = 0; i < 8; i++) {
        size_t before = starts(job);
        fill_disk(0);
        sim_set_disk_full(node(0), false);
        pass(LEASE * (int64_t)(3 + settings()->seed % 5) / 10);
        expect(starts(job) > before);
    }
}

SCENARIO(a_restart_long_after_a_full_disk_costs_no_wait)
{
    cluster(3, 1);
    struct sim_job *job = submit_under(0, .held = true);
    agree();
    fill_disk(0);
    sim_set_disk_full(node(0), false);
    pass(2 * LEASE);
    restart(0);
    change(0, job, CONTROL_HELD, false);
    within(LEASE / 2, starts(job) == 1);
    expect(steward_is(1, job, 0));
}

static bool stewards_all(int machine, struct sim_job *const *jobs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!steward_is(machine, jobs[i], machine))
            return false;
    return true;
}

/* Machine 1 is the first heir of some of the jobs. It is cut off just before the lease ends. */
SCENARIO(a_suspected_heir_keeps_its_place)
{
    cluster(3, 1);
    struct sim_job *jobs[16];
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        jobs[i] = submit_under(0, .require = {ZONES(M(7))});
    agree();
    fill_disk(0);
    pass(LEASE - 300 * (int64_t)(1 + settings()->seed % 5));
    cut_off(M(1));
    within(EVENTUALLY, stewards_all(2, jobs, COUNT_OF(jobs)));
    expect(sees(2, 1, MEMBER_DEAD));
}

/* All gossip is lost, so the grant reaches a node only if that pulls from one that has it. */
SCENARIO_WITH_SEEDS(an_heir_fetches_the_grants_of_a_steward_whose_disk_is_full, 10)
{
    settings()->lease_ms = SECOND;
    cluster(40, 1);
    struct sim_job *job = submit(0, .held = true, .duration_ms = HOUR);
    pass(SOON);
    int steward = 0;
    while (!steward_is(0, job, steward))
        steward++;
    change(0, job, CONTROL_HELD, 0);
    sim_lose_messages(world(), TYPE_BIT(MESSAGE_RECORDS) | TYPE_BIT(MESSAGE_FLOOD));
    within(SOON, starts(job) == 1);
    fill_disk(steward);
    within(LEASE, reached("lease: took over"));
    pass(SOON);
    expect(starts(job) == 1);
}

/* It cannot store the news of the takeover, so only its list of peers can hold it back. */
SCENARIO(a_lone_steward_remembers_the_heir_that_it_met_while_its_disk_was_full)
{
    for (int i = 0; i < 2; i++)
        add_machine((struct sim_machine){.cpus = 1});
    sim_start(node(0));
    struct sim_job *job = submit(0, .array = 2, .duration_ms = 3 * LEASE);
    within(SOON, starts(job) == 1);
    fill_disk(0);
    sim_start(node(1));
    within(2 * LEASE, starts(job) == 2);
    within(3 * LEASE, live_runs(job) == 1);
    sim_crash(node(0));
    sim_crash(node(1));
    sim_set_disk_full(node(0), false);
    sim_start(node(0));
    pass(LEASE / 2);
    sim_start(node(1));
    settle();
    expect(all_show(job, STATE_SUCCEEDED) && starts(job) == 2);
}

/* The holder hears that its job was dropped, and stops the task, but cannot store the news. */
SCENARIO(a_task_stays_in_the_journal_until_the_drop_of_its_job_is_on_disk)
{
    settings()->retention_ms = SECOND;
    cluster(2, 1);
    struct sim_job *job =
        submit_under(0, .at_most_once = true, .require = {ZONES(M(0))}, .duration_ms = HOUR);
    within(SOON, all_show(job, STATE_RUNNING));
    pass(SOON);
    cut_off(M(0));
    within(EVENTUALLY, sees(0, 1, MEMBER_DEAD) && sees(1, 0, MEMBER_DEAD));
    fill_disk(0);
    outcome_of(sim_forget(node(1), sim_node_id(node(0))));
    within(EVENTUALLY, core_job_was_dropped(sim_core(node(1)), job->id));
    heal();
    within(EVENTUALLY, live_runs(job) == 0);
    expect(core_job_was_dropped(sim_core(node(0)), job->id));
    pass(SECOND);

    cut_off(M(0));
    within(EVENTUALLY, sees(0, 1, MEMBER_DEAD));
    pass(SECOND); /* the last members that it saves name no peer to await */
    sim_crash(node(0));
    sim_set_disk_full(node(0), false);
    sim_start(node(0));
    expect(knows(0, job));
    pass(3 * LEASE); /* one of two is quorate, and gives up waiting for the other */
    heal();
    settle();
    expect(starts(job) == 1);
}

/* Machine 0 is the steward of a limit of 1. Returns a job that needs it. */
static struct sim_plan put_a_limit_under_the_first(void)
{
    static const char *const names[] = {"a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l",
                                        "m", "n", "o", "p", "q", "r", "s", "t", "u", "v", "w", "x"};
    size_t tried = 0;
    do {
        expect(tried < COUNT_OF(names));
        set_limit(names[tried++], 1);
    } while (query_cap_steward(core_query(sim_core(node(0))), names[tried - 1], true) !=
             sim_node_id(node(0)));
    return (struct sim_plan){.limits = {{names[tried - 1]}}, .duration_ms = HOUR};
}

/* A minority may run its own new jobs, so only the cap's steward can say no. */
SCENARIO(the_steward_of_a_cap_permits_nothing_in_a_minority)
{
    cluster(3, 1);
    struct sim_plan plan = put_a_limit_under_the_first();
    cut_off(M(0));
    pass(3 * LEASE);
    struct sim_job *there = submit_plan(1, plan);
    within(LEASE, starts(there) == 1);
    struct sim_job *here = submit_plan(0, plan);
    pass(2 * LEASE);
    expect(starts(here) == 0);
}

/* One of two is quorate, and a node may run a job that it has just accepted while it is behind. */
SCENARIO(the_steward_of_a_cap_permits_nothing_before_it_has_synced)
{
    cluster(2, 1);
    struct sim_plan plan = put_a_limit_under_the_first();
    crash_alone(0);
    struct sim_job *there = submit_plan(1, plan);
    within(EVENTUALLY, starts(there) == 1);
    cut_off(M(0));
    sim_start(node(0));
    const struct sim_job *here = sim_submit(node(0), &plan, 1)->jobs.items[0];
    pass(LEASE / 2);
    heal();
    pass(LEASE);
    expect(starts(here) == 0);
}

/* Machine 0 hears late: it declares before it sees machine 2 again, and submits before it sees the
 * other declarations. With many limits, some get two first stewards. */
SCENARIO_WITH_SEEDS(a_limit_that_is_declared_twice_as_a_machine_returns_holds, 10)
{
    enum {
        LIMITS = 24,
        DELAY_MS = 1500
    };
    char names[LIMITS][24];
    cluster(3, 2 * LIMITS + 1);
    struct sim_plan primer = put_a_limit_under_the_first();
    sim_crash(node(2));
    within(EVENTUALLY, sees(0, 2, MEMBER_DEAD) && sees(1, 2, MEMBER_DEAD));
    struct sim_job *first = submit_plan(0, primer); /* leaves machine 0 a fresh quorum */
    within(SOON, starts(first) == 1);
    sim_set_slowness(node(0), DELAY_MS, 0);
    sim_start(node(2));
    within(SOON, sees(1, 2, MEMBER_ALIVE));
    pass(DELAY_MS / 2);
    expect(sees(0, 2, MEMBER_DEAD));
    for (int i = 0; i < LIMITS; i++) {
        snprintf(names[i], sizeof(names[i]), "twice%d", i);
        sim_set_limit(node(0), names[i], 1);
        sim_set_limit(node(1), names[i], 1);
    }
    struct work work = {sim_job_count(world()), (size_t)2 * LIMITS};
    for (int at = 1; at >= 0; at--) {
        within(SOON, sees(at, 2, MEMBER_ALIVE));
        struct sim_plan plans[LIMITS];
        for (int i = 0; i < LIMITS; i++)
            plans[i] = (struct sim_plan){
                .limits = {{names[i]}}, .require = {ZONES(M(at))}, .duration_ms = HOUR};
        sim_submit(node(at), plans, LIMITS);
    }
    pass(DELAY_MS);
    sim_set_slowness(node(0), 0, 0);
    pass(2 * LEASE);
    expect(running(work) == LIMITS);
}

/* Some of the limits would go to machine 2, which was down when they were declared. */
SCENARIO(a_restarted_steward_keeps_its_old_limits)
{
    enum {
        LIMITS = 24
    };
    char names[LIMITS][24];
    struct sim_plan plans[LIMITS];
    cluster(3, LIMITS);
    sim_crash(node(2));
    within(EVENTUALLY, sees(0, 2, MEMBER_DEAD) && sees(1, 2, MEMBER_DEAD));
    for (int i = 0; i < LIMITS; i++) {
        snprintf(names[i], sizeof(names[i]), "old%d", i);
        outcome_of(sim_set_limit(node(0), names[i], 1));
        plans[i] = (struct sim_plan){.limits = {{names[i]}}, .duration_ms = HOUR};
    }
    sim_start(node(2));
    pass(3 * LEASE);
    restart(0);
    pass(SECOND);
    sim_submit(node(1), plans, LIMITS);
    within(SOON, all_running() == LIMITS);
    expect(!reached("cap: a first steward yields"));
}

static size_t roster_at(int at)
{
    return query_status(core_query(sim_core(node(at)))).roster;
}

/* Five become three, and then two, which would be no quorum of five. */
SCENARIO_WITH_SEEDS(members_that_are_dead_for_ten_minutes_leave_the_roster, 2)
{
    cluster(5, 1);
    struct sim_job *job =
        submit_under(0, .require = {ZONES(M(0))}, .duration_ms = SECOND, .failing_runs = 1);
    sim_power_off(node(3));
    sim_power_off(node(4));
    within(EVENTUALLY, sees(0, 3, MEMBER_DEAD) && sees(0, 4, MEMBER_DEAD));
    pass(9 * MINUTE);
    expect(roster_at(0) == 5);
    pass(MINUTE + SOON);
    expect(roster_at(0) == 3 && roster_at(1) == 3 && roster_at(2) == 3);
    sim_power_off(node(2));
    pass(2 * LEASE);
    retry(0, job);
    within(SOON, all_show(job, STATE_SUCCEEDED));
}

SCENARIO_WITH_SEEDS(a_minority_takes_nobody_off_its_roster, 2)
{
    cluster(3, 1);
    cut_off(M(0));
    pass(12 * MINUTE);
    expect(roster_at(0) == 3 && roster_at(1) == 2);
    heal();
    within(EVENTUALLY, roster_at(1) == 3);
}

/* The holder crashes before the retry and the grant reach its disk. When it returns, its archive
 * has the job as finished, and only its journal knows of the second run. */
SCENARIO(a_task_that_ends_while_its_job_is_in_the_archive_is_reported)
{
    settings()->archives = true;
    cluster(3, 1);
    struct sim_job *job = submit_under(0, .at_most_once = true, .require = {ZONES(M(1))},
                                       .failing_runs = 1, .duration_ms = SECOND);
    within(SOON, ledger_listed(core_ledger(sim_core(node(1))), job->id).summary != NULL);
    pass(SECOND);
    expect(shows(0, job, STATE_FAILED));
    retry(0, job);
    within(SOON, starts(job) == 2);
    sim_crash(node(1));
    pass(2 * SECOND);
    sim_start(node(1));
    settle();
    expect(all_show(job, STATE_SUCCEEDED) && starts(job) == 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PLAY(a_steward_whose_disk_recovers_as_it_is_taken_over_starts_nothing_twice),
        PLAY(a_steward_that_recovers_unseen_in_a_short_cut_is_not_taken_over),
        PLAY(a_steward_that_recovers_behind_a_short_cut_waits_for_news_of_its_heir),
        PLAY(a_steward_that_restarts_after_a_full_disk_still_waits_for_news_of_its_heir),
        PLAY(a_steward_that_restarts_on_a_full_disk_waits_a_lease_once_it_has_room),
        PLAY(a_quiet_start_does_not_end_an_outage),
        PLAY(a_write_after_a_start_ends_an_outage),
        PLAY(a_steward_that_leaves_after_a_full_disk_names_no_rival_to_its_heir),
        PLAY(a_job_with_a_long_lease_waits_as_long_for_news_of_its_heir),
        PLAY(brief_failures_of_a_disk_do_not_stop_its_jobs),
        PLAY(a_restart_long_after_a_full_disk_costs_no_wait),
        PLAY(a_suspected_heir_keeps_its_place),
        PLAY(an_heir_fetches_the_grants_of_a_steward_whose_disk_is_full),
        PLAY(a_lone_steward_remembers_the_heir_that_it_met_while_its_disk_was_full),
        PLAY(a_task_stays_in_the_journal_until_the_drop_of_its_job_is_on_disk),
        PLAY(the_steward_of_a_cap_permits_nothing_in_a_minority),
        PLAY(the_steward_of_a_cap_permits_nothing_before_it_has_synced),
        PLAY(a_limit_that_is_declared_twice_as_a_machine_returns_holds),
        PLAY(a_restarted_steward_keeps_its_old_limits),
        PLAY(members_that_are_dead_for_ten_minutes_leave_the_roster),
        PLAY(a_minority_takes_nobody_off_its_roster),
        PLAY(a_task_that_ends_while_its_job_is_in_the_archive_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
