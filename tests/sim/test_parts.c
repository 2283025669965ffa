/* The simulator's own parts. */
#include "match/place/class.h"
#include "tests/check.h"
#include "tools/sim/events.h"
#include "tools/sim/hunt/story.h"

TEST(events_come_in_order_of_time_and_then_of_asking)
{
    struct event_queue queue = {0};
    struct rng rng = {1};
    struct event last = {0};
    struct event event;
    uint64_t popped = 0;
    for (int64_t now_us = 0; now_us < 2000; now_us++) {
        for (uint64_t left = now_us < 1000 ? rng_below(&rng, 8) : 0; left > 0; left--)
            events_push(&queue, (struct event){.time_us = now_us + rng_between(&rng, 1, 300)});
        for (; events_pop(&queue, now_us, &event); popped++) {
            assert_int_equal(event.time_us, now_us);
            assert_true(event.time_us > last.time_us || event.order > last.order);
            last = event;
        }
    }
    assert_int_equal(popped, queue.pushed);
    events_free(&queue);
}

static void compare_verdicts(struct class_pool *pool, const struct sim_plan *plan,
                             const struct sim_machine *machine)
{
    struct job_spec spec;
    sim_plan_to_spec(plan, &spec);
    assert_true(spec_check(&spec, NULL));
    struct buf profile = {0};
    sim_machine_encode(&profile, machine, "n0");
    struct machine *real = machine_decode(buf_slice(&profile), class_pool_next_serial(pool));
    const struct job_class *class = class_intern(pool, &spec, 0);

    struct verdict verdict = class_judge(class, real, 0);
    bool fits = sim_plan_fits(plan, machine, (struct resources){0});
    assert_int_equal(verdict.kind == VERDICT_MATCH, fits);
    assert_true(!fits || verdict.score == sim_plan_score(plan, machine));

    class_release(pool, class);
    machine_destroy(real);
    buf_free(&profile);
    spec_free(&spec);
}

TEST(the_checker_and_the_matcher_read_a_plan_alike)
{
    struct class_pool *pool = class_pool_create();
    struct rng rng = {2};
    for (int i = 0; i < 3000; i++) {
        struct sim_machine machine = workload_draw_machine(&rng);
        struct sim_plan plan = {.cpus = (uint32_t)rng_between(&rng, 1, 3)};
        plan.memory_mib = (uint32_t)rng_below(&rng, 5000);
        plan.require[0] = workload_draw_condition(&rng);
        plan.prefer[0] = workload_draw_condition(&rng);
        plan.prefer[1] = workload_draw_condition(&rng);
        compare_verdicts(pool, &plan, &machine);
    }
    class_pool_destroy(pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_come_in_order_of_time_and_then_of_asking),
        cmocka_unit_test(the_checker_and_the_matcher_read_a_plan_alike),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
