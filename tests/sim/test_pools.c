/* Which machines a job waits for, which jobs a machine takes, and room for wide jobs. */
#include "node/core/ledger/caps.h"
#include "tests/sim/policy.h"

#define PREFERS_A .prefer = {ZONES(M(POOL_A))}, .prefer_wait_ms = 30 * SECOND

enum {
    POOL_A,
    POOL_B,
};

static void two_pools(void)
{
    add_slots(10, POOL_A);
    add_slots(10, POOL_B);
    begin();
}

IN_ALL_FORMS(jobs_take_their_pool_at_once_and_the_other_after_the_wait)
{
    two_pools();
    int64_t asked = now();
    struct work work = demand(16, PREFERS_A, .duration_ms = HOUR);
    within(SOON, running_in_zone(work, POOL_A) == 10);
    pass_until(asked + 30 * SECOND);
    expect(running_in_zone(work, POOL_B) == 0);
    within(SOON, running_in_zone(work, POOL_B) == 6);
}

IN_ALL_FORMS(a_waiting_job_takes_room_that_its_pool_gains_and_blocks_nobody)
{
    two_pools();
    demand(10, .require = {ZONES(M(POOL_A))}, .duration_ms = 20 * SECOND);
    within(SOON, all_running() == 10);
    struct work work = demand(5, PREFERS_A, .priority = 1, .duration_ms = HOUR);
    struct work plain = demand(5, .duration_ms = HOUR);
    within(SOON, running(plain) == 5);
    agree();
    expect(started(work) == 0 && reason_is(0, first_job(work), "prefer-wait"));
    pass(MINUTE);
    expect(running_in_zone(work, POOL_A) == 5);
}

IN_ALL_FORMS(without_its_pool_a_job_does_not_wait)
{
    add_slots(10, POOL_B);
    begin();
    struct work work = demand(8, PREFERS_A, .duration_ms = HOUR);
    within(2 * SECOND, running(work) == 8);
}

SCENARIO(a_job_does_not_wait_for_a_dead_pool)
{
    machines(3, 1);
    sim_power_off(node(POOL_A));
    agree();
    struct sim_job *job = submit(1, PREFERS_A);
    within(2 * SECOND, starts(job) == 1);
}

SCENARIO(the_wait_counts_from_when_the_job_can_run)
{
    machines(2, 1);
    submit(0, .require = {ZONES(M(POOL_A))}, .duration_ms = HOUR);
    struct sim_job *held = submit(1, PREFERS_A, .held = true);
    struct sim_job *first = submit(0, .require = {ZONES(M(POOL_B))}, .duration_ms = 2 * MINUTE);
    struct sim_job *second = submit(1, PREFERS_A, .after = {{first}});
    pass(4 * MINUTE);
    expect(run(second, 0)->started_us >= run(first, 0)->ended_us + 30 * SECOND * 1000);
    change(0, held, CONTROL_HELD, 0);
    pass(29 * SECOND);
    expect(starts(held) == 0);
    within(SOON, ran_on(held, 0, POOL_B));
}

SCENARIO(a_queue_adds_its_requirements_and_preferences_to_its_jobs)
{
    machines(4, 1);
    set_queue("site", "require=zone!='z3'");
    set_queue("site.fast", "prefer=zone=='z2' prefer-wait=1m");
    struct work work = work_of(submit(0, .array = 4, .queue = "site.fast", .duration_ms = HOUR));
    pass(50 * SECOND);
    expect(running(work) == 1 && running_on(work, 2) == 1);
    pass(MINUTE);
    expect(running(work) == 3 && running_on(work, 3) == 0);
    set_queue("site", "require");
    within(SOON, running(work) == 4);
}

SCENARIO(a_machine_takes_only_the_jobs_that_it_accepts)
{
    add_special(.cpus = 4, .accepts = "ann");
    machines(2, 1);
    struct work bob = work_of(submit(0, .array = 6, .owner = "bob", .duration_ms = HOUR));
    pass(MINUTE);
    struct work ann = work_of(submit(1, .array = 6, .owner = "ann", .duration_ms = HOUR));
    pass(SOON);
    expect(running(bob) == 2 && running_on(ann, 0) == 4);
}

SCENARIO(a_machine_looks_first_at_the_jobs_that_it_favors)
{
    add_special(.cpus = 2, .favors = "ann");
    machines(2, 1);
    int64_t instant = block_until_one_instant(4);
    struct work bob =
        work_of(submit(0, .array = 9, .owner = "bob", .priority = 5, .duration_ms = HOUR));
    struct work ann = work_of(submit(1, .array = 3, .owner = "ann", .duration_ms = MINUTE));
    pass_until(instant + SOON);
    expect(running_on(ann, 0) == 2 && running(ann) == 2 && running(bob) == 2);
    pass(3 * MINUTE);
    expect(running(bob) == 4);
}

SCENARIO(tasks_get_gpus_of_their_own_also_across_a_restart)
{
    add_special(.cpus = 16, .gpus = 5);
    machines(2, 4);
    submit(1, .array = 20, .gpus = 2, .duration_ms = 3 * SECOND, .spread_ms = 5 * SECOND);
    submit(2, .array = 20, .gpus = 1, .duration_ms = SECOND, .spread_ms = 9 * SECOND);
    within(SOON, sim_node_usage(node(0)).gpus >= 4);
    for (int i = 0; i < 3; i++, pass(LEASE))
        restart(0);
    finish((struct work){0, 2}, 5 * MINUTE);
}

SCENARIO(a_named_resource_is_counted)
{
    add_special(.cpus = 16, .dongles = 5);
    machines(2, 4);
    struct sim_job *job = submit(1, .array = 6, .dongles = 2, .duration_ms = MINUTE);
    struct sim_job *greedy = submit(2, .dongles = 6);
    pass(SOON);
    expect(live_runs(job) == 2 && reason_is(1, greedy, "too-large"));
    finish(work_of(job), 4 * MINUTE);
}

IN_ALL_FORMS(a_wide_job_starts_within_one_small_tasks_run_time)
{
    add_special(.cpus = 8);
    machines((int)(settings()->seed - 1) % 2 * 6 + 1, 0);
    demand(150, .duration_ms = 5 * SECOND, .spread_ms = 15 * SECOND);
    pass(MINUTE);
    struct sim_job *wide = submit(1, .cpus = 8, .priority = 1, .duration_ms = MINUTE);
    within(21 * SECOND, starts(wide) == 1);
    pass(MINUTE + SOON);
    expect(all_running() == 8);
}

SCENARIO(only_one_machine_empties_for_a_wide_job)
{
    machines(4, 8);
    struct work small =
        work_of(submit(0, .array = 500, .duration_ms = 30 * SECOND, .spread_ms = 30 * SECOND));
    pass(MINUTE);
    struct sim_job *wide = submit(1, .cpus = 8, .priority = 1, .duration_ms = HOUR);
    size_t fewest = running(small);
    for (int64_t deadline = now() + 61 * SECOND; starts(wide) == 0; pass(SECOND)) {
        expect(now() <= deadline);
        fewest = MIN(fewest, running(small));
    }
    expect(fewest >= 23);
}

SCENARIO(jobs_that_will_end_in_time_fill_in_behind_a_wide_one)
{
    add_special(.cpus = 8);
    machines(2, 0);
    struct sim_job *first =
        submit(0, .cpus = 4, .duration_ms = 59 * MINUTE, .timeout_ms = 60 * MINUTE);
    within(SOON, starts(first) == 1);
    struct sim_job *wide = submit(1, .cpus = 8, .priority = 1, .duration_ms = MINUTE);
    pass(SOON);
    struct sim_job *endless = submit(2, .duration_ms = MINUTE);
    struct sim_job *too_long = submit(2, .duration_ms = MINUTE, .timeout_ms = 2 * HOUR);
    struct sim_job *brief =
        submit(2, .array = 40, .duration_ms = 9 * MINUTE, .timeout_ms = 10 * MINUTE);
    within(SOON, live_runs(brief) == 4);
    pass_until(first_start(work_of(first)) + HOUR - 2 * MINUTE);
    expect(starts(endless) == 0 && starts(too_long) == 0 && starts(brief) == 24);
    pass(MINUTE + SOON);
    expect(live_runs(wide) == 1);
}

/* The first job in order is in a queue whose quota is under one cpu, so it overtakes nobody. */
SCENARIO_WITH_SEEDS(a_wide_job_yields_to_a_higher_priority_that_is_not_first_in_order, 2)
{
    machines(1, 2);
    set_queue("owed", "quota=75%");
    set_queue("small", "quota=25%");
    struct sim_job *first = submit(0, .duration_ms = MINUTE);
    within(SOON, starts(first) == 1);
    struct sim_job *wide = submit(0, .queue = "owed", .cpus = 2);
    pass(SOON);
    submit(0, .queue = "small", .priority = 9, .duration_ms = HOUR);
    struct sim_job *urgent = submit(0, .queue = "owed", .priority = 1);
    within(MINUTE + SOON, starts(urgent) == 1);
    expect(starts(wide) == 0);
}

SCENARIO_WITH_SEEDS(a_wide_job_yields_to_an_older_job_that_is_released, 2)
{
    machines(1, 2);
    set_queue("q", settings()->seed % 2 ? "order=fair" : "order=fifo");
    struct sim_job *first = submit(0, .queue = "q", .duration_ms = MINUTE);
    struct sim_job *older = submit(0, .queue = "q", .held = true);
    within(SOON, starts(first) == 1);
    struct sim_job *wide = submit(0, .queue = "q", .cpus = 2);
    pass(SOON);
    change(0, older, CONTROL_HELD, 0);
    within(SOON, starts(older) == 1);
    within(MINUTE, starts(wide) == 1);
}

SCENARIO(a_wide_job_that_is_capped_or_fits_nowhere_holds_no_machine)
{
    machines(2, 8);
    set_limit("none-left", 0);
    submit(0, .cpus = 9, .priority = 1);
    submit(0, .cpus = 8, .priority = 1, .limits = {{"none-left"}});
    struct work small = work_of(submit(1, .array = 64, .duration_ms = MINUTE, .spread_ms = SOON));
    finish(small, 5 * MINUTE);
}

static void expect_wide_job_to_pass(struct sim_plan small, struct sim_plan wide, const char *reason)
{
    small.array = 200;
    small.duration_ms = small.spread_ms = 30 * SECOND;
    struct sim_job *stream = submit_plan(0, small);
    pass(MINUTE);
    wide.priority = 1;
    struct sim_job *job = submit_plan(1, wide);
    within(MINUTE, live_runs(stream) == 7);
    agree();
    expect(reason_is(0, stream, reason));
    within(MINUTE, starts(job) == 1);
}

SCENARIO_WITH_SEEDS(a_wide_job_is_not_starved_under_a_queues_max, 2)
{
    machines(2, 8);
    set_queue("q", "max=cpus=8");
    expect_wide_job_to_pass((struct sim_plan){.queue = "q"},
                            (struct sim_plan){.queue = "q", .cpus = 8}, "quota");
}

SCENARIO_WITH_SEEDS(a_job_that_takes_many_units_of_a_limit_is_not_starved, 2)
{
    machines(2, 8);
    set_limit("maya", 8);
    expect_wide_job_to_pass((struct sim_plan){.limits = {{"maya"}}},
                            (struct sim_plan){.limits = {{"maya", 8}}}, "limit");
}

/* The stuck job is of the narrow stream's class, and ahead of the wide one. It has lost its
 * steward, or it fails again and again, and so is backing off for most of the time. */
SCENARIO_WITH_SEEDS(a_stuck_job_does_not_lead_its_class_past_a_wide_one, 2)
{
    machines(5, 8);
    set_queue("q", "max=cpus=8");
    bool loses_steward = settings()->seed % 2;
    int doomed = 2;
    while (ledger_cap_term(core_ledger(sim_core(node(0))), "queue:q").term.steward ==
           sim_node_id(node(doomed)))
        doomed++;
    struct sim_job *stuck =
        submit_under(doomed, .queue = "q", .priority = 2, .held = true, .at_most_once = true,
                     .retries = 1000, .failing_runs = 1000);
    if (loses_steward)
        sim_crash(node(doomed));
    pass(MINUTE);
    change(0, stuck, CONTROL_HELD, false);
    struct sim_job *stream =
        submit(0, .queue = "q", .array = 200, .duration_ms = 30 * SECOND, .spread_ms = 30 * SECOND);
    pass(MINUTE);
    struct sim_job *wide = submit(1, .queue = "q", .cpus = 8, .priority = 1);
    within(MINUTE + SOON, starts(wide) == 1);
    expect(starts(stream) < 40 && shows(0, stuck, STATE_PENDING));
}

/* Only the buffer puts the first job ahead of the wide one, and only on the machine that ran it. */
SCENARIO_WITH_SEEDS(a_buffer_does_not_keep_room_for_a_wide_job_that_is_not_first, 2)
{
    machines(1, 8);
    set_queue("q", "order=weighted max=cpus=2");
    struct sim_job *first =
        submit(0, .queue = "q", .array = 20, .duration_ms = MINUTE, .spread_ms = MINUTE);
    within(SOON, live_runs(first) == 2);
    submit(0, .queue = "q", .duration_ms = HOUR);
    pass(SECOND);
    submit(0, .queue = "q", .cpus = 2);
    within(3 * MINUTE, live_runs(first) == 1);
    within(SECOND, all_running() == 2);
}

SCENARIO_WITH_SEEDS(why_names_the_room_that_is_kept_for_a_job_that_its_buffer_puts_first, 2)
{
    machines(1, 8);
    set_queue("q", "order=weighted age-weight=0 max=cpus=4");
    struct sim_job *other = submit(0, .queue = "q", .duration_ms = HOUR);
    within(SOON, live_runs(other) == 1);
    struct sim_job *wide = submit(0, .queue = "q", .cpus = 2, .array = 20, .duration_ms = MINUTE);
    within(2 * MINUTE, starts(wide) == 2);
    struct sim_job *narrow = submit(0, .queue = "q");
    pass(10 * SECOND);
    expect(starts(narrow) == 0 && says(0, narrow, "quota", "is kept for job"));
}

/* Both jobs also share another cap that is as tight, of which they take the same. */
SCENARIO_WITH_SEEDS(a_wide_job_is_not_starved_under_one_of_two_shared_caps, 2)
{
    machines(2, 8);
    set_limit("maya", 8);
    set_queue("q", settings()->seed == 2 ? "max=cpus=8,memory=512M" : "max=cpus=8");
    struct sim_plan small = {.queue = "q", .limits = {{"maya"}}};
    struct sim_plan wide = {.queue = "q", .limits = {{"maya"}}, .cpus = 8};
    if (settings()->seed == 2) {
        small = (struct sim_plan){.queue = "q", .memory_mib = 64};
        wide = (struct sim_plan){.queue = "q", .memory_mib = 512};
    }
    small.array = 200;
    small.duration_ms = small.spread_ms = 30 * SECOND;
    submit_plan(0, small);
    pass(MINUTE);
    wide.priority = 1;
    struct sim_job *job = submit_plan(1, wide);
    within(MINUTE + SOON, starts(job) == 1);
}

/* A job leaves room under a cap only for a wider one. The wide job waits for a busy machine. */
SCENARIO_WITH_SEEDS(a_job_that_leaves_room_under_a_cap_is_passed_by_one_that_need_not, 2)
{
    machines(2, 2);
    set_queue("q", "max=cpus=2");
    struct sim_job *busy = submit(0, .cpus = 2, .require = {ZONES(M(0))}, .duration_ms = MINUTE);
    within(SOON, starts(busy) == 1);
    struct sim_job *wide =
        submit(0, .queue = "q", .cpus = 2, .priority = 2, .require = {ZONES(M(0))});
    struct sim_job *narrow = submit(0, .queue = "q", .priority = 1);
    pass(SOON);
    struct sim_job *as_wide = submit(0, .queue = "q", .cpus = 2);
    within(SOON, starts(as_wide) == 1);
    expect(starts(narrow) == 0);
    within(MINUTE, starts(wide) == 1 && starts(narrow) == 1);
}

/* With more than 16 peers, each job waits for its own best machine, so a lower priority may start
 * first. It must not take the room that the higher one needs under the cap. */
SCENARIO(a_cap_that_comes_free_in_a_large_cluster_serves_the_highest_priority)
{
    machines(25, 4);
    set_queue("q", "max=cpus=4");
    struct sim_job *first =
        submit(0, .queue = "q", .cpus = 4, .require = {ZONES(M(0))}, .duration_ms = MINUTE);
    within(SOON, starts(first) == 1);
    struct sim_plan later = {.queue = "q", .require = {ZONES(~M(0))}, .duration_ms = HOUR};
    for (int i = 0; i < 3; i++)
        submit_plan(0, later);
    later.priority = 1;
    struct sim_job *urgent = submit_plan(0, later);
    submit(0, .queue = "q", .priority = -1, .duration_ms = HOUR);
    within(MINUTE + SOON, starts(urgent) == 1 && all_running() == 4);
    pass(2 * SOON);
}

SCENARIO_WITH_SEEDS(no_room_under_a_cap_is_kept_for_a_job_that_cannot_start_anyway, 2)
{
    add_special(.cpus = 8, .zone = 7);
    machines(2, 8);
    drain(0, true);
    set_limit("maya", 4);
    set_limit("nuke", 0);
    set_queue("q", "max=cpus=1");
    submit(0, .priority = 1, .limits = {{"maya", 4}}, .require = {ZONES(M(7))});
    submit(0, .priority = 1, .limits = {{"maya", 4}, {"nuke"}});
    submit(0, .priority = 1, .limits = {{"maya", 4}}, .queue = "q", .cpus = 2);
    struct sim_job *small = submit(1, .array = 8, .limits = {{"maya"}}, .duration_ms = MINUTE);
    within(SOON, live_runs(small) == 4);
    within(MINUTE + SOON, starts(small) == 8);
}

SCENARIO(a_drained_machine_finishes_its_tasks_and_takes_no_more)
{
    machines(3, 2);
    struct work work = work_of(submit(0, .array = 100, .duration_ms = MINUTE));
    within(SOON, all_running() == 6);
    drain(1, true);
    pass(SOON);
    expect(running_on(work, 1) == 2);
    pass(MINUTE);
    restart(1);
    pass(30 * SECOND);
    expect(running_on(work, 1) == 0 && running(work) == 4 && succeeded(work) == 6);
    drain(1, false);
    within(SOON, running_on(work, 1) == 2);
}

SCENARIO(nobody_waits_for_a_machine_that_was_drained_while_it_was_away)
{
    machines(3, 1);
    sim_power_off(node(POOL_A));
    drain(POOL_A, true);
    sim_start(node(POOL_A));
    agree();
    struct work work = work_of(submit(1, .array = 3, PREFERS_A, .duration_ms = HOUR));
    within(SOON, running(work) == 2);
    pass(MINUTE);
    expect(running_on(work, POOL_A) == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PLAY(jobs_take_their_pool_at_once_and_the_other_after_the_wait),
        PLAY(a_waiting_job_takes_room_that_its_pool_gains_and_blocks_nobody),
        PLAY(without_its_pool_a_job_does_not_wait),
        PLAY(a_job_does_not_wait_for_a_dead_pool),
        PLAY(the_wait_counts_from_when_the_job_can_run),
        PLAY(a_queue_adds_its_requirements_and_preferences_to_its_jobs),
        PLAY(a_machine_takes_only_the_jobs_that_it_accepts),
        PLAY(a_machine_looks_first_at_the_jobs_that_it_favors),
        PLAY(tasks_get_gpus_of_their_own_also_across_a_restart),
        PLAY(a_named_resource_is_counted),
        PLAY(a_wide_job_starts_within_one_small_tasks_run_time),
        PLAY(only_one_machine_empties_for_a_wide_job),
        PLAY(jobs_that_will_end_in_time_fill_in_behind_a_wide_one),
        PLAY(a_wide_job_yields_to_a_higher_priority_that_is_not_first_in_order),
        PLAY(a_wide_job_yields_to_an_older_job_that_is_released),
        PLAY(a_wide_job_that_is_capped_or_fits_nowhere_holds_no_machine),
        PLAY(a_wide_job_is_not_starved_under_a_queues_max),
        PLAY(a_job_that_takes_many_units_of_a_limit_is_not_starved),
        PLAY(a_stuck_job_does_not_lead_its_class_past_a_wide_one),
        PLAY(a_buffer_does_not_keep_room_for_a_wide_job_that_is_not_first),
        PLAY(why_names_the_room_that_is_kept_for_a_job_that_its_buffer_puts_first),
        PLAY(a_wide_job_is_not_starved_under_one_of_two_shared_caps),
        PLAY(a_job_that_leaves_room_under_a_cap_is_passed_by_one_that_need_not),
        PLAY(a_cap_that_comes_free_in_a_large_cluster_serves_the_highest_priority),
        PLAY(no_room_under_a_cap_is_kept_for_a_job_that_cannot_start_anyway),
        PLAY(a_drained_machine_finishes_its_tasks_and_takes_no_more),
        PLAY(nobody_waits_for_a_machine_that_was_drained_while_it_was_away),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
