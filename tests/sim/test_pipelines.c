/* Jobs that wait for jobs, retries, and machines that fail everything. */
#include "tests/sim/policy.h"

static bool is_cancelled_by(const struct sim_job *job, const struct sim_job *cause)
{
    return all_show(job, STATE_CANCELLED) && starts(job) == 0 &&
           record_id_equal(job_failed_dependency(view(0, job)), cause->id);
}

SCENARIO(a_job_starts_as_soon_as_all_that_it_waits_for_have_succeeded)
{
    machines(4, 2);
    struct sim_job *frames = submit(0, .array = 20, .duration_ms = MINUTE, .spread_ms = MINUTE);
    struct sim_job *sound = submit(1, .failing_runs = 1, .retries = 1, .duration_ms = SECOND);
    agree();
    struct sim_job *film = submit(2, .priority = 9, .after = {{frames}, {sound}});
    agree();
    expect(reason_is(3, film, "dependency"));
    while (succeeded(work_of(frames)) < 20 || succeeded(work_of(sound)) < 1) {
        expect(now() < 10 * MINUTE);
        pass(SECOND);
    }
    within(SECOND, starts(film) == 1);
}

SCENARIO(a_failure_cancels_the_chain_behind_it_but_not_what_takes_any_end)
{
    machines(4, 1);
    const struct sim_plan plans[] = {
        {.failing_runs = 1, .duration_ms = SECOND},
        {.after = {{.sibling = 1}}},
        {.after = {{.sibling = 2}}},
        {.after = {{.sibling = 1, .any_end = true}}},
        {.after = {{.sibling = 3, .any_end = true}, {.sibling = 4}}},
    };
    struct sim_job *const *jobs = sim_submit(node(0), plans, COUNT_OF(plans))->jobs.items;
    within(SOON, all_show(jobs[4], STATE_SUCCEEDED));
    settle();
    expect(is_cancelled_by(jobs[1], jobs[0]) && is_cancelled_by(jobs[2], jobs[1]));
    expect(all_show(jobs[3], STATE_SUCCEEDED));
}

SCENARIO(a_dependency_that_has_ended_already_counts_at_once)
{
    machines(3, 1);
    struct sim_job *good = submit(0, .duration_ms = 1);
    struct sim_job *cancelled = submit(0, .held = true);
    cancel(1, cancelled);
    settle();
    struct sim_job *next = submit(1, .after = {{good}});
    struct sim_job *doomed = submit(2, .after = {{good}, {cancelled}});
    within(SECOND, starts(next) == 1 && is_cancelled_by(doomed, cancelled));
}

SCENARIO(a_pipeline_goes_on_after_a_retry_of_each_step)
{
    machines(3, 1);
    struct sim_job *first = submit(0, .failing_runs = 1, .duration_ms = SECOND);
    struct sim_job *second = submit(0, .after = {{first}});
    within(SOON, is_cancelled_by(second, first));
    retry(1, first);
    retry(1, second);
    settle();
    expect(all_show(first, STATE_SUCCEEDED) && all_show(second, STATE_SUCCEEDED));
}

SCENARIO(a_retry_that_overtakes_that_of_its_dependency_is_not_cancelled_again)
{
    machines(3, 1);
    struct sim_job *first = submit(0, .failing_runs = 1, .duration_ms = SECOND);
    struct sim_job *second = submit_under(1, .after = {{first}});
    within(SOON, is_cancelled_by(second, first));
    sim_set_slowness(node(1), SECOND, 0);
    sim_retry(node(0), first);
    pass(SECOND / 2);
    sim_retry(node(1), second);
    pass(SECOND);
    sim_set_slowness(node(1), 0, 0);
    settle();
    expect(all_show(second, STATE_SUCCEEDED));
}

SCENARIO(a_job_that_is_retried_without_its_dependency_is_cancelled_again)
{
    machines(3, 1);
    struct sim_job *first = submit(0, .failing_runs = 1, .duration_ms = SECOND);
    struct sim_job *second = submit(0, .after = {{first}});
    for (uint32_t retries = 1; retries <= 2; retries++) {
        within(SOON, is_cancelled_by(second, first));
        retry(1, second);
        within(SOON, view(0, second)->retry_epoch == retries);
    }
    within(SOON, is_cancelled_by(second, first));
}

SCENARIO(a_waiting_job_outlives_its_steward_and_keeps_its_dependency_from_being_dropped)
{
    settings()->retention_ms = SECOND;
    machines(5, 1);
    struct sim_job *quick = submit(0, .duration_ms = 20 * SECOND, .require = {ZONES(M(0))});
    struct sim_job *slow = submit(0, .duration_ms = 5 * MINUTE, .require = {ZONES(M(2))});
    agree();
    struct sim_job *last = submit_under(1, .after = {{quick}, {slow}});
    sim_scrap(node(1));
    pass(4 * MINUTE);
    expect(knows(0, quick));
    pass(MINUTE + SOON);
    expect(starts(last) == 1);
    within(EVENTUALLY, core_job_was_dropped(sim_core(node(0)), quick->id));
}

/* Machine 1 hears of the drop late, and machine 2 never hears of the job itself. */
SCENARIO_WITH_SEEDS(a_job_ends_if_its_steward_learns_only_that_its_dependency_was_dropped, 10)
{
    struct sim_plan plans[12];
    settings()->retention_ms = SECOND / 10;
    cluster(3, 1);
    struct sim_job *earlier = submit(0, .require = {ZONES(M(0))});
    within(SOON, core_job_was_dropped(sim_core(node(0)), earlier->id));
    pass(SECOND / 2); /* until shortly before the next sweep, so that the cut goes unnoticed */
    cut_off(M(2));
    struct sim_job *first = sim_submit(node(0), &earlier->plan, 1)->jobs.items[0];
    within(SOON, starts(first) == 1 && shows(1, first, STATE_SUCCEEDED));
    sim_set_slowness(node(1), SECOND / 10, 0);
    within(SOON, core_job_was_dropped(sim_core(node(0)), first->id));
    pass(SECOND / 50);
    sim_set_slowness(node(1), 0, 0);
    heal();
    for (size_t i = 0; i < COUNT_OF(plans); i++)
        plans[i] = (struct sim_plan){.after = {{first}}};
    expect(outcome_of(sim_submit(node(1), plans, COUNT_OF(plans))) == REQUEST_DONE);
    settle();
}

SCENARIO(a_retry_goes_to_another_machine_if_there_is_one)
{
    machines(3, 1);
    struct sim_job *job = submit(0, .failing_runs = 2, .retries = 2, .duration_ms = SECOND);
    struct sim_job *tied = submit(0, .failing_runs = 2, .retries = 2, .require = {ZONES(M(1))});
    finish((struct work){0, 2}, MINUTE);
    expect(run(job, 0)->node != run(job, 1)->node && run(job, 1)->node != run(job, 2)->node);
    expect(starts(tied) == 3);
}

/* Machine 0 is the sick one. */
static void ten_machines(void)
{
    uint32_t cpus = (settings()->seed - 1) % 2 ? 1 : 8;
    add_special(.cpus = cpus, .is_broken = true);
    machines(9, cpus);
}

static size_t count_bars(int at, const struct sim_job *job, int machine)
{
    bar_vec bars = query_bars(core_query(sim_core(node(at))), view(at, job));
    size_t count = 0;
    vec_each (bar, &bars)
        count += machine < 0 || bar->machine == sim_node_id(node(machine));
    vec_free(&bars);
    return count;
}

IN_ALL_FORMS(a_machine_that_fails_everything_does_not_eat_the_queue)
{
    ten_machines();
    struct work work = demand(1000, .retries = 2, .duration_ms = SECOND, .spread_ms = SECOND);
    finish(work, 10 * MINUTE);
    expect(work.count > 1 || started(work) < 1100);
}

IN_BOTH_SHAPES(nor_does_it_when_tasks_are_slow_and_then_it_is_barred_for_a_time)
{
    ten_machines();
    struct work work = demand(1000, .retries = 2, .duration_ms = HOUR);
    pass(HOUR - MINUTE);
    expect(count_bars(1, first_job(work), -1) == 0);
    size_t failures = started(work) - running(work);
    expect(failures >= 3 && failures < 200);
    for (int64_t deadline = now() + HOUR; count_bars(2, first_job(work), 0) == 0; pass(MINUTE))
        expect(now() < deadline);
    expect(count_bars(2, first_job(work), -1) == 1);
    finish(work, 120 * HOUR);
}

SCENARIO(the_failures_of_a_barred_machine_use_no_retries)
{
    add_special(.cpus = 1, .is_broken = true);
    machines(2, 1);
    struct sim_job *job = submit(1, .array = 30, .retries = 1, .duration_ms = 10 * MINUTE);
    finish(work_of(job), 4 * HOUR);
}

struct forgiveness {
    size_t rounds[30]; /* by task: how many its latest failure forgave */
    size_t repeats;    /* failures that forgave several, but no more than the one before */
    size_t leaps;      /* failures that forgave at least two more than the one before */
};

static void note_forgiveness(void *context, const struct record *record, uint32_t disks)
{
    struct forgiveness *seen = context;
    if (disks > 1 || record->kind != ENTRY_RESULT || !attempt_failed(&entry_of(record)->result.end))
        return;
    const struct result_entry *result = &entry_of(record)->result;
    size_t *rounds = &seen->rounds[ranges_span(&result->attempts.tasks).first];
    seen->repeats += *rounds > 1 && result->forgiven.count == *rounds;
    seen->leaps += result->forgiven.count > *rounds + 1;
    *rounds = result->forgiven.count;
}

/* Otherwise a node that got a late failure first would count too many, and show the task failed.
 * And if a failure forgave two, a task that a node has seen fail for good could wait again there.
 * With the healthy machines gone, the barred one fails each task past what can be forgiven. */
SCENARIO(a_failure_repeats_what_was_forgiven_and_forgives_at_most_one_more)
{
    struct forgiveness seen = {0};
    settings()->on_store = note_forgiveness;
    settings()->context = &seen;
    add_special(.cpus = 1, .is_broken = true);
    machines(1, 1);
    struct sim_job *job = submit(1, .array = 30, .retries = 2, .duration_ms = MINUTE);
    within(HOUR, knows(0, job) && count_bars(0, job, 0) == 1);
    leave(1);
    within(HOUR, shows(0, job, STATE_FAILED));
    expect(seen.repeats > 0 && seen.leaps == 0);
}

IN_BOTH_SHAPES(a_job_that_fails_everywhere_bars_nobody_and_ends)
{
    slots(10);
    struct work work = demand(200, .retries = 2, .failing_runs = 1000);
    for (int64_t deadline = now() + HOUR; !all_show(first_job(work), STATE_FAILED); pass(SOON))
        expect(now() < deadline && count_bars(0, first_job(work), -1) == 0);
    expect(started(work) == 600);
}

/* The disk is slow, so each seed's submit is in progress during another part of the retention's
 * end.
 */
SCENARIO_WITH_SEEDS(a_job_is_not_dropped_while_a_submit_that_waits_for_it_is_in_progress, 8)
{
    settings()->retention_ms = 10 * SECOND;
    settings()->sync_us = 2 * SECOND * 1000;
    cluster(1, 1);
    struct sim_job *first = submit(0, .duration_ms = 1);
    within(MINUTE, shows(0, first, STATE_SUCCEEDED));
    pass((6 + (int64_t)settings()->seed) * SECOND);
    struct sim_request *request = sim_submit(node(0), &(struct sim_plan){.after = {{first}}}, 1);
    if (!request) {
        expect(!knows(0, first));
        return;
    }
    expect(outcome_of(request) == REQUEST_DONE);
    within(MINUTE, shows(0, sim_job_at(world(), 1), STATE_SUCCEEDED));
    within(MINUTE, !knows(0, first));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PLAY(a_job_starts_as_soon_as_all_that_it_waits_for_have_succeeded),
        PLAY(a_failure_cancels_the_chain_behind_it_but_not_what_takes_any_end),
        PLAY(a_dependency_that_has_ended_already_counts_at_once),
        PLAY(a_pipeline_goes_on_after_a_retry_of_each_step),
        PLAY(a_retry_that_overtakes_that_of_its_dependency_is_not_cancelled_again),
        PLAY(a_job_that_is_retried_without_its_dependency_is_cancelled_again),
        PLAY(a_waiting_job_outlives_its_steward_and_keeps_its_dependency_from_being_dropped),
        PLAY(a_job_ends_if_its_steward_learns_only_that_its_dependency_was_dropped),
        PLAY(a_retry_goes_to_another_machine_if_there_is_one),
        PLAY(a_machine_that_fails_everything_does_not_eat_the_queue),
        PLAY(nor_does_it_when_tasks_are_slow_and_then_it_is_barred_for_a_time),
        PLAY(the_failures_of_a_barred_machine_use_no_retries),
        PLAY(a_failure_repeats_what_was_forgiven_and_forgives_at_most_one_more),
        PLAY(a_job_that_fails_everywhere_bars_nobody_and_ends),
        PLAY(a_job_is_not_dropped_while_a_submit_that_waits_for_it_is_in_progress),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
