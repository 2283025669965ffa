/* Caps (P7): a job's own, and those that jobs share, which have a steward of their own. */
#include "tests/sim/policy.h"

#define FIVE_HOURS (5 * HOUR)

enum {
    CAP = 6,
    MACHINES = 7,
    SHARERS = 6,
    TASKS_EACH = 20,
};

IN_BOTH_SHAPES(a_cap_leaves_room_for_another_user_and_its_owner_moves_it)
{
    slots(80);
    struct work a = demand(200, .owner = "a", .max_running = 60, .duration_ms = FIVE_HOURS);
    within(4 * SOON, running(a) == 60);
    pass(HOUR);
    expect(reason_is(1, first_job(a), "max-running"));
    struct work b = demand(2, .owner = "b", .duration_ms = FIVE_HOURS);
    within(SECOND, running(b) == 2);
    change(2, first_job(a), CONTROL_MAX_RUNNING, 78);
    within(SOON, running(a) == 78);
    change(3, first_job(a), CONTROL_MAX_RUNNING, 20);
    pass(HOUR);
    expect(running(a) == 78 && started(a) == 78);
    pass(3 * HOUR + MINUTE);
    expect(running(a) == 20 && started(a) == 80 && succeeded(a) == 60);
}

SCENARIO(a_percentage_counts_the_slots_that_match_and_follows_them)
{
    machines(4, 10);
    struct work job = work_of(submit(0, .array = 100, .cpus = 2, .max_running = -5000,
                                     .require = {ZONES(M(0) | M(1))}, .duration_ms = HOUR));
    struct work tiny = work_of(submit(0, .array = 5, .max_running = -100, .duration_ms = HOUR));
    pass(MINUTE);
    expect(running(job) == 5 && running(tiny) == 1);
    sim_start(node(add_machine((struct sim_machine){.cpus = 20, .zone = 1})));
    pass(MINUTE);
    expect(running(job) == 10);
}

SCENARIO(a_jobs_own_cap_holds_when_its_steward_dies)
{
    machines(5, 4);
    struct work job = work_of(submit_under(1, .array = 60, .max_running = CAP,
                                           .duration_ms = 5 * SECOND, .spread_ms = 20 * SECOND));
    pass(LEASE);
    sim_power_off(node(1));
    finish(job, 20 * MINUTE);
    expect(take_peak() == CAP);
}

/* The seed picks one of the four kinds of shared cap. */
#define FOR_EACH_KIND(name) SCENARIO_WITH_SEEDS(name, 4)

static const char *queue_setting(void)
{
    static const char *const fields[] = {NULL, "max=cpus=", "user-max=", "surplus=false quota="};
    return fields[(settings()->seed - 1) % COUNT_OF(fields)];
}

static void set_cap(uint32_t cap)
{
    if (!queue_setting()) {
        set_limit("shared", cap);
        return;
    }
    char words[64];
    snprintf(words, sizeof(words), "%s%u", queue_setting(), cap);
    set_queue("shared", words);
}

static struct sim_plan sharing_plan(struct sim_plan plan)
{
    if (queue_setting())
        plan.queue = "shared";
    else
        plan.limits[0].name = "shared";
    return plan;
}

static struct work share_the_cap(int64_t duration)
{
    machines(MACHINES, 4);
    set_cap(CAP);
    struct sim_plan plan = sharing_plan(
        (struct sim_plan){.array = TASKS_EACH, .duration_ms = duration, .spread_ms = duration});
    for (int i = 0; i < SHARERS; i++)
        sim_submit(node(i), &plan, 1);
    within(2 * SOON, all_running() == CAP);
    return (struct work){0, SHARERS};
}

FOR_EACH_KIND(short_tasks_at_a_cap_do_not_lose_their_slots_to_long_ones)
{
    machines(5, 4);
    set_cap(10);
    struct sim_plan plan =
        sharing_plan((struct sim_plan){.array = 200, .priority = 1, .duration_ms = 5 * SECOND});
    struct work brief = work_of(submit_plan(0, plan));
    within(SOON, running(brief) == 10);
    struct work lengthy = work_of(submit(1, .array = 40, .duration_ms = HOUR));
    pass(MINUTE);
    expect(started(lengthy) == 10);
}

IN_BOTH_SHAPES(short_tasks_at_their_own_cap_cause_no_second_eviction)
{
    slots(20);
    struct work lengthy = demand(40, .preemptible = true, .duration_ms = HOUR);
    within(SOON, running(lengthy) == 20);
    demand(200, .priority = 1, .max_running = 10, .duration_ms = 5 * SECOND);
    pass(MINUTE);
    expect(preempted(lengthy) == 10);
}

static int machine_with(node_id id)
{
    int index = 0;
    while (sim_node_id(node(index)) != id)
        expect(++index < MACHINES);
    return index;
}

static int steward_of_the_cap(void)
{
    return machine_with(
        query_cap_steward(core_query(sim_core(node(0))), "shared", !queue_setting()));
}

/* No units may have leaked on the way. */
static void expect_a_full_cap_to_the_end(struct work work)
{
    expect(take_peak() <= CAP);
    within(EVENTUALLY, take_peak() >= CAP);
    expect(all_running() <= CAP);
    finish(work, 30 * MINUTE);
    expect(take_peak() <= CAP);
}

FOR_EACH_KIND(a_shared_cap_holds_under_loss)
{
    settings()->network = (struct sim_network){
        200, 300, .loss = 0.1, .duplication = 0.1, .reordering = 0.1, .holdback_us = 300000};
    expect_a_full_cap_to_the_end(share_the_cap(SECOND));
    settle();
}

FOR_EACH_KIND(a_shared_cap_holds_while_its_steward_restarts)
{
    struct work work = share_the_cap(2 * SECOND);
    for (int64_t i = 0; i < 5; i++) {
        restart(steward_of_the_cap());
        pass(2 * SECOND + 317 * i);
    }
    expect_a_full_cap_to_the_end(work);
}

FOR_EACH_KIND(a_shared_cap_holds_while_its_steward_is_down_for_longer_than_a_lease)
{
    struct work work = share_the_cap(4 * SECOND);
    int steward = steward_of_the_cap();
    sim_crash(node(steward));
    pass(3 * LEASE);
    sim_start(node(steward));
    expect_a_full_cap_to_the_end(work);
}

FOR_EACH_KIND(a_shared_cap_holds_when_its_steward_wakes_from_a_long_pause)
{
    struct work work = share_the_cap(4 * SECOND);
    int steward = steward_of_the_cap();
    sim_pause(node(steward));
    pass(3 * LEASE);
    sim_wake(node(steward));
    expect_a_full_cap_to_the_end(work);
}

FOR_EACH_KIND(a_shared_cap_holds_when_its_steward_dies)
{
    struct work work = share_the_cap(4 * SECOND);
    pass(SOON);
    sim_scrap(node(steward_of_the_cap()));
    expect_a_full_cap_to_the_end(work);
}

FOR_EACH_KIND(a_shared_cap_holds_when_its_steward_leaves_and_no_lease_is_waited_for)
{
    struct work work = share_the_cap(2 * SECOND);
    leave(steward_of_the_cap());
    expect(take_peak() <= CAP);
    within(LEASE / 2, take_peak() == CAP);
    expect_a_full_cap_to_the_end(work);
}

/* The heir gets the leaving steward's own records, and then syncs with a machine that lacks the
 * job too. */
SCENARIO_WITH_SEEDS(a_shared_cap_holds_when_its_heir_gets_a_permit_before_the_job, 8)
{
    machines(MACHINES, 4);
    set_cap(1);
    agree();
    int steward = steward_of_the_cap();
    int apart = (steward + 1) % MACHINES;
    uint32_t cuts = 0;
    for (int i = 2; i < MACHINES; i++)
        cuts |= sim_sever(node(apart), node((steward + i) % MACHINES));
    sim_lose_messages(world(), TYPE_BIT(MESSAGE_RECORDS) | TYPE_BIT(MESSAGE_FLOOD));
    struct sim_plan plan =
        sharing_plan((struct sim_plan){.duration_ms = HOUR, .require = {ZONES(M(apart))}});
    struct sim_job *first = submit_plan(apart, plan);
    within(SOON, starts(first) == 1);
    leave(steward);
    sim_lose_messages(world(), 0);
    plan.require[0] = ZONES(~M(apart));
    struct sim_job *second = submit_plan((steward + 2) % MACHINES, plan);
    pass(LEASE / 4);
    sim_mend(world(), cuts);
    pass(2 * LEASE);
    expect(starts(second) == 0);
    cancel(apart, first);
    within(SOON, starts(second) == 1);
}

/* The job's steward dies while its permit is on the way. */
FOR_EACH_KIND(why_names_the_at_most_once_job_whose_absent_steward_holds_a_cap)
{
    machines(MACHINES, 4);
    set_cap(1);
    agree();
    int gone = (steward_of_the_cap() + 1) % MACHINES;
    int other = (gone + 1) % MACHINES;
    struct sim_plan plan = sharing_plan((struct sim_plan){.at_most_once = true, .held = true});
    struct sim_job *holder = submit_plan_under(gone, plan);
    agree();
    sim_set_slowness(node(gone), 100, 0);
    change(other, holder, CONTROL_HELD, false);
    within(SOON, view(steward_of_the_cap(), holder)->reserved == 1);
    node_id gone_id = sim_node_id(node(gone));
    sim_scrap(node(gone));
    cancel(other, holder);
    struct sim_job *job = submit_plan(other, sharing_plan((struct sim_plan){0}));
    pass(3 * LEASE);
    expect(starts(job) == 0 &&
           says(other, job, queue_setting() ? "quota" : "limit", "shoal node forget"));
    expect(outcome_of(sim_forget(node(other), gone_id)) == REQUEST_DONE);
    within(EVENTUALLY, starts(job) == 1);
}

FOR_EACH_KIND(the_units_of_a_job_whose_steward_dies_come_back)
{
    struct work work = share_the_cap(4 * SECOND);
    pass(SOON);
    sim_scrap(node(machine_with(view(0, first_job(work))->term.steward)));
    expect_a_full_cap_to_the_end(work);
}

FOR_EACH_KIND(a_shared_cap_holds_through_a_partition_shorter_than_a_lease)
{
    struct work work = share_the_cap(SECOND);
    int steward = steward_of_the_cap();
    cut_off(M(steward) | M((steward + 1) % MACHINES));
    pass(LEASE * 8 / 10);
    heal();
    expect_a_full_cap_to_the_end(work);
}

FOR_EACH_KIND(after_a_long_partition_nothing_starts_until_usage_is_under_the_cap)
{
    struct work work = share_the_cap(10 * MINUTE);
    int steward = steward_of_the_cap();
    uint32_t side = M(steward);
    for (int i = 0; i < MACHINES && __builtin_popcount(side) < MACHINES / 2; i++)
        side |= running_on(work, i) > 0 ? M(i) : 0;
    cut_off(side);
    pass(6 * LEASE);
    expect(all_running() > CAP); /* the others have run the cut-off tasks again */
    heal();
    take_peak();
    pass(HOUR);
    expect(take_peak() == CAP);
}

FOR_EACH_KIND(lowering_a_shared_cap_kills_nothing_and_raising_it_starts_more)
{
    struct work work = share_the_cap(10 * MINUTE);
    set_cap(2);
    pass(MINUTE);
    expect(running(work) == CAP && started(work) == CAP);
    take_peak();
    pass(30 * MINUTE);
    expect(take_peak() == 2);
    set_cap(20);
    within(SOON, running(work) == 20);
}

FOR_EACH_KIND(capped_jobs_block_nobody)
{
    share_the_cap(HOUR);
    struct sim_job *other = submit(0, .array = 4 * MACHINES, .priority = -1, .duration_ms = HOUR);
    within(SOON, live_runs(other) == 4 * MACHINES - CAP);
}

SCENARIO(jobs_that_need_two_limits_neither_exceed_them_nor_wait_for_each_other)
{
    machines(5, 4);
    set_limit("maya", 4);
    set_limit("nuke", 3);
    const struct sim_plan plans[] = {
        {.array = 15, .limits = {{"maya", 2}, {"nuke"}}, .spread_ms = SECOND},
        {.array = 15, .limits = {{"nuke", 2}, {"maya"}}, .spread_ms = SECOND},
        {.array = 15, .limits = {{"maya", 4}}, .spread_ms = SECOND},
        {.array = 15, .limits = {{"nuke"}}, .spread_ms = SECOND},
    };
    for (int i = 0; i < 4; i++)
        sim_submit(node(i), &plans[i], 1);
    struct sim_job *greedy = submit(4, .priority = 9, .limits = {{"maya", 5}});
    finish((struct work){0, 4}, 3 * MINUTE);
    expect(starts(greedy) == 0 && reason_is(0, greedy, "limit"));
}

SCENARIO(a_parents_max_caps_its_children_together_and_user_max_each_user)
{
    add_special(.cpus = 40, .gpus = 8);
    machines(3, 10);
    set_queue("lab", "max=gpus=3,memory=4G user-max=10");
    set_queue("lab.x", "");
    set_queue("lab.y", "");
    struct sim_plan plans[] = {
        {.gpus = 1, .owner = "g"}, {.memory_mib = 1024, .owner = "m"}, {.cpus = 2, .owner = "c"}};
    for (size_t i = 0; i < 2 * COUNT_OF(plans); i++) {
        struct sim_plan plan = plans[i / 2];
        plan.queue = i % 2 ? "lab.x" : "lab.y";
        plan.array = 10;
        plan.duration_ms = HOUR;
        submit_plan((int)i % 4, plan);
    }
    pass(MINUTE);
    expect(running((struct work){0, 2}) == 3 && running((struct work){2, 2}) == 4);
    expect(running((struct work){4, 2}) == 5);
}

IN_ALL_FORMS(a_limit_holds_when_all_slots_come_free_in_one_instant)
{
    slots(30);
    set_limit("maya", 10);
    int64_t instant = block_until_one_instant(30);
    struct work first = demand(20, .limits = {{"maya"}}, .duration_ms = HOUR);
    struct work second = demand(20, .limits = {{"maya"}}, .duration_ms = HOUR);
    pass_until(instant + SOON);
    expect(running(first) + running(second) == 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PLAY(a_cap_leaves_room_for_another_user_and_its_owner_moves_it),
        PLAY(a_percentage_counts_the_slots_that_match_and_follows_them),
        PLAY(a_jobs_own_cap_holds_when_its_steward_dies),
        PLAY(short_tasks_at_a_cap_do_not_lose_their_slots_to_long_ones),
        PLAY(short_tasks_at_their_own_cap_cause_no_second_eviction),
        PLAY(a_shared_cap_holds_under_loss),
        PLAY(a_shared_cap_holds_while_its_steward_restarts),
        PLAY(a_shared_cap_holds_while_its_steward_is_down_for_longer_than_a_lease),
        PLAY(a_shared_cap_holds_when_its_steward_wakes_from_a_long_pause),
        PLAY(a_shared_cap_holds_when_its_steward_dies),
        PLAY(a_shared_cap_holds_when_its_steward_leaves_and_no_lease_is_waited_for),
        PLAY(a_shared_cap_holds_when_its_heir_gets_a_permit_before_the_job),
        PLAY(why_names_the_at_most_once_job_whose_absent_steward_holds_a_cap),
        PLAY(the_units_of_a_job_whose_steward_dies_come_back),
        PLAY(a_shared_cap_holds_through_a_partition_shorter_than_a_lease),
        PLAY(after_a_long_partition_nothing_starts_until_usage_is_under_the_cap),
        PLAY(lowering_a_shared_cap_kills_nothing_and_raising_it_starts_more),
        PLAY(capped_jobs_block_nobody),
        PLAY(jobs_that_need_two_limits_neither_exceed_them_nor_wait_for_each_other),
        PLAY(a_parents_max_caps_its_children_together_and_user_max_each_user),
        PLAY(a_limit_holds_when_all_slots_come_free_in_one_instant),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
