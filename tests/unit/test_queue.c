/* The queue against a search of all the jobs for the next one. */
#include "match/queue/queue.h"
#include "tests/check.h"
#include "tests/unit/draw.h"

enum {
    SEEDS = 100,
    STEPS = 300,
    JOBS = 40,
    CLASSES = 6,
};

struct waiter {
    struct record submit;
    struct ticket ticket;
    const struct job_class *class;
    bool is_queued;
};

/* The context has a bit for each number of cpus. */
static bool admits(const struct job_class *class, void *context)
{
    return *(const uint64_t *)context >> class->demand.cpus & 1;
}

/* Lowest first. Each field is below 1,000. */
static int64_t place_of(const struct waiter *job)
{
    int64_t place = 100 - job->ticket.priority;
    place = 1000 * place + (int64_t)job->submit.time_us;
    place = 1000 * place + (int64_t)job->submit.id.stream;
    return 1000 * place + job->submit.id.seq;
}

static struct waiter *next_after(struct waiter *jobs, uint64_t filter, const struct waiter *last)
{
    struct waiter *next = NULL;
    for (struct waiter *job = jobs; job < jobs + JOBS; job++)
        if (job->is_queued && admits(job->class, &filter) &&
            (!last || place_of(job) > place_of(last)) && (!next || place_of(job) < place_of(next)))
            next = job;
    return next;
}

static void check_walk(uint64_t seed, const struct queue *queue, struct waiter *jobs,
                       uint64_t filter)
{
    struct queue_walk walk = queue_walk_begin(queue, admits, &filter);
    for (const struct waiter *job = NULL; (job = next_after(jobs, filter, job));) {
        const struct lane_cursor *lane = queue_walk_next(&walk);
        assert_for_seed(seed,
                        lane && lane->ticket->submit == &job->submit && lane->class == job->class);
    }
    assert_for_seed(seed, !queue_walk_next(&walk));
    queue_walk_end(&walk);
}

static void run_seed(uint64_t seed, struct class_pool *pool, const struct job_class **classes)
{
    struct rng rng = {seed};
    struct queue queue = {pool};
    struct waiter jobs[JOBS];
    for (uint32_t i = 0; i < JOBS; i++) {
        jobs[i] =
            (struct waiter){{{1 + i % 3, i}, .time_us = rng_below(&rng, 5)}, {&jobs[i].submit}};
        jobs[i].class = classes[rng_below(&rng, 1 + seed % CLASSES)];
    }
    for (size_t step = 0; step < STEPS; step++) {
        struct waiter *first = next_after(jobs, UINT64_MAX, NULL);
        struct waiter *job = first && rng_chance(&rng, 0.2) ? first : &jobs[rng_below(&rng, JOBS)];
        assert_for_seed(seed, queue_remove(&queue, job->class->key, job->ticket) == job->is_queued);
        job->is_queued = rng_chance(&rng, 0.6);
        job->ticket.priority = (int32_t)rng_between(&rng, -2, 2);
        if (job->is_queued)
            queue_add(&queue, job->class, job->ticket);
        check_walk(seed, &queue, jobs, step % 2 ? UINT64_MAX : rng_next(&rng));
    }
    queue_free(&queue);
}

TEST(jobs_go_by_priority_then_age_then_id_across_lanes)
{
    struct class_pool *pool = class_pool_create();
    const struct job_class *classes[CLASSES];
    for (uint32_t i = 0; i < CLASSES; i++)
        classes[i] = class_intern(pool, &(struct job_spec){.owner = "ann", .cpus = i + 1}, 0);
    for (uint64_t seed = 1; seed <= SEEDS; seed++)
        run_seed(seed, pool, classes);
    for (size_t i = 0; i < CLASSES; i++)
        class_release(pool, classes[i]);
    class_pool_destroy(pool);
}

TEST(the_extreme_priorities_are_in_order)
{
    struct record submit = {{1, 1}};
    struct ticket highest = {&submit, INT32_MAX};
    struct ticket lowest = {&submit, INT32_MIN};
    assert_true(ticket_compare(&highest, &lowest) < 0 && ticket_compare(&lowest, &highest) > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jobs_go_by_priority_then_age_then_id_across_lanes),
        cmocka_unit_test(the_extreme_priorities_are_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
