/* Keeps a broken machine from failing every task in the queue. Each machine judges itself, by
 * families of tasks. A family is the tasks of one array, or the jobs of one batch that run the same
 * program.
 *
 * After three failures in a row the machine backs off from the family, for ever longer times,
 * unless every other machine fails it too. If the family then succeeds elsewhere, the machine
 * writes a record that bars it from those jobs. It also leaves the retry of a task that has failed
 * here to other machines. */
#include "node/core/worker/private.h"

#include <assert.h>

enum {
    FAILURES_TO_BACK_OFF = 3,
    /* A machine on which the family has succeeded may just have met bad tasks. */
    FAILURES_TO_BAR_AFTER_SUCCESS = 10,
    FIRST_BACK_OFF_MS = 1000,
    MAX_BACK_OFF_MS = 60000,

    MAX_FORGIVEN = 3, /* failures of one task, so that a task which fails anywhere still ends */
    LEAVE_RETRY_MS = 5000,
    RECHECK_MS = 1000,
    SLOW_RECHECK_MS = 60000,
    MAX_STREAKS = 256,
    MAX_NOTED = 1024, /* jobs or machines in one streak */
    SAMPLE_RANGES = 32,
};

/* How one family has fared on this machine. */
struct streak {
    uint32_t failures; /* in a row, of tasks that had not failed before */
    bool succeeded_here;
    bool succeeded_elsewhere; /* since the first of those failures */
    int64_t touched_ms;
    int64_t backs_off_until_ms;
    int64_t barred_until_ms;
    job_id_vec failed_jobs; /* whose logs do not show the bar yet */
    VEC(node_id) others_failed;
};

static void streak_destroy(struct streak *streak)
{
    vec_free(&streak->failed_jobs);
    vec_free(&streak->others_failed);
    free(streak);
}

void health_free(struct health *health)
{
    map_each (entry, &health->streaks)
        streak_destroy(entry->value);
    map_free(&health->streaks);
}

static struct key family_of(const struct job *job)
{
    if (job->spec->is_array)
        return record_id_key(job->id);
    uint32_t first = entry_of(job->submit)->submit.batch.first;
    return (struct key){hash_pair(job->id.stream, first), hash_text(job->spec->command.items[0])};
}

static bool has_family(const struct job *job)
{
    struct range batch = entry_of(job->submit)->submit.batch;
    return job->spec->is_array || batch.first != batch.last;
}

static bool is_of_family(const struct worker *worker, job_id id, const struct job *job)
{
    const struct job *other = ledger_job(worker->ledger, id);
    return other && key_equal(family_of(other), family_of(job));
}

static struct streak *find_streak(const struct worker *worker, const struct job *job)
{
    return worker->health.streaks.count ? map_get(&worker->health.streaks, family_of(job)) : NULL;
}

static struct streak *obtain_streak(struct worker *worker, const struct job *job)
{
    struct map *streaks = &worker->health.streaks;
    struct streak *streak = find_streak(worker, job);
    if (!streak && streaks->count >= MAX_STREAKS) {
        const struct map_entry *oldest = map_next(streaks, NULL);
        map_each (entry, streaks)
            if (((struct streak *)entry->value)->touched_ms <
                ((struct streak *)oldest->value)->touched_ms)
                oldest = entry;
        streak_destroy(map_remove(streaks, oldest->key));
    }
    if (!streak) {
        streak = alloc_one(struct streak);
        map_put(streaks, family_of(job), streak);
    }
    streak->touched_ms = worker_now_ms(worker);
    return streak;
}

/* Whether other machines could take a job. Those that are barred from it do not count, nor those
 * that could not start it: only such a machine itself knows when it will try again. */
struct others {
    bool any;
    bool any_unfailed;  /* that has failed nothing of the family */
    bool any_for_task;  /* on which the task in question has not failed */
    bool any_with_room; /* of those for the task */
};

static bool has_failed_on(const struct streak *streak, node_id machine)
{
    vec_each (other, &streak->others_failed)
        if (*other == machine)
            return true;
    return false;
}

static struct others find_others(const struct worker *worker, const struct job *job, uint32_t task)
{
    const struct streak *streak = find_streak(worker, job);
    struct cluster_view view = policy_willing_machines(worker->policy, job);
    struct others others = {0};
    for (size_t slot = 0;
         slot < view.member_count && !(others.any_unfailed && others.any_with_room); slot++) {
        struct candidate candidate;
        if (!rank_could_take(&view, slot, job->class, &candidate))
            continue;
        node_id id = candidate.member->identity->id;
        if (id == worker->link->self || ledger_is_barred(worker->ledger, job, id) ||
            policy_is_hindered(worker->policy, job, id))
            continue;
        others.any = true;
        others.any_unfailed |=
            !job_failed_machine(job, id) && !(streak && has_failed_on(streak, id));
        if (!job_task_failed_on(job, task, id)) {
            others.any_for_task = true;
            others.any_with_room |= candidate.room > 0;
        }
    }
    return others;
}

/* For a job all of whose pending tasks have failed on this machine. */
static struct health_verdict judge_repeats(const struct worker *worker, const struct job_view *view,
                                           uint32_t task, struct others others)
{
    const struct job *job = view->job;
    int64_t now_ms = worker_now_ms(worker);
    bool fails_everything = worker->health.failures_in_a_row >= FAILURES_TO_BACK_OFF;
    int64_t ready_ms = view->runnable_ms + retry_delay_ms(job_task_failures(job, task));
    if (others.any_for_task &&
        (fails_everything || (others.any_with_room && now_ms < ready_ms + LEAVE_RETRY_MS)))
        return (struct health_verdict){HEALTH_LEAVES_RETRIES,
                                       now_ms + (fails_everything ? SLOW_RECHECK_MS : RECHECK_MS)};
    return (struct health_verdict){HEALTH_CLEAR, 0, job_pending_count(job), true};
}

/* After a back-off the machine tries one task at a time. A task stops counting as that trial once
 * it has run for a while. */
static bool is_trying(const struct worker *worker, const struct job *job)
{
    vec_each (open, &worker->claims)
        if (is_of_family(worker, open->claim.job, job))
            return true;
    vec_each (task, &worker->tasks)
        if (worker_now_ms(worker) - task->started_ms < LEAVE_RETRY_MS &&
            is_of_family(worker, task->assignment.id.job, job))
            return true;
    return false;
}

/* How many of the tasks have not failed on this machine. It frees them. */
static uint64_t count_fresh(const struct worker *worker, const struct job *job, struct ranges tasks)
{
    job_remove_failed_on(job, worker->link->self, &tasks);
    uint64_t count = ranges_size(&tasks);
    ranges_free(&tasks);
    return count;
}

struct health_verdict worker_judge_health(const struct worker *worker, const struct job_view *view)
{
    const struct job *job = view->job;
    assert(job_pending_count(job) > 0);
    const struct streak *streak = find_streak(worker, job);
    int64_t now_ms = worker_now_ms(worker);
    int64_t barred_until_ms =
        MAX(now_ms + ledger_bar_left_ms(worker->ledger, job, worker->link->self),
            streak ? streak->barred_until_ms : 0);
    bool backs_off = streak && streak->failures >= FAILURES_TO_BACK_OFF;
    struct health_verdict verdict = {HEALTH_CLEAR, 0, job_pending_count(job), true};
    if (!job_failed_machine(job, worker->link->self) && barred_until_ms == now_ms && !backs_off)
        return verdict;

    /* Scattered retries can split the pending tasks into thousands of ranges. Those that have not
     * run yet come last, so a sample from there mostly finds enough for a claim. */
    struct ranges sample = job_last_pending_tasks(job, SAMPLE_RANGES);
    uint32_t first = ranges_at(&sample, 0).first;
    uint64_t fresh = count_fresh(worker, job, sample);
    if (fresh == verdict.tasks && barred_until_ms == now_ms && !backs_off)
        return (struct health_verdict){HEALTH_CLEAR, 0, fresh};
    struct others others = find_others(worker, job, first);
    if (!others.any)
        return verdict;
    if (barred_until_ms > now_ms)
        return (struct health_verdict){HEALTH_BARRED, barred_until_ms};
    if (fresh == 0)
        fresh = count_fresh(worker, job, job_pending_tasks(job));
    if (backs_off && others.any_unfailed) {
        if (streak->backs_off_until_ms > now_ms)
            return (struct health_verdict){HEALTH_BACKS_OFF, streak->backs_off_until_ms};
        if (is_trying(worker, job))
            return (struct health_verdict){HEALTH_BACKS_OFF, now_ms + LEAVE_RETRY_MS};
        fresh = MIN(fresh, 1);
    }
    if (fresh > 0)
        return (struct health_verdict){HEALTH_CLEAR, 0, fresh};
    return judge_repeats(worker, view, first, others);
}

static void note_failure(struct worker *worker, const struct job *job)
{
    struct streak *streak = obtain_streak(worker, job);
    if (streak->failures++ == 0)
        streak->succeeded_elsewhere = false;
    job_id_vec *jobs = &streak->failed_jobs;
    if (jobs->count < MAX_NOTED && (jobs->count == 0 || !job->spec->is_array))
        vec_push(jobs, job->id);
    if (streak->failures < FAILURES_TO_BACK_OFF)
        return;
    link_reach(worker->link, "health: backs off");
    int64_t wait_ms = (int64_t)FIRST_BACK_OFF_MS
                      << MIN(streak->failures - FAILURES_TO_BACK_OFF, 16);
    streak->backs_off_until_ms = worker_now_ms(worker) + MIN(wait_ms, MAX_BACK_OFF_MS);
    worker->health.must_bar = true;
}

/* Failures on barred machines do not use up a task's retries. Each failure of the task forgives one
 * of them. So the number of unforgiven failures never falls, and a task that has failed for good
 * stays so. A result also names those that were forgiven before, since it may overtake the earlier
 * results. */
static attempts_vec failures_to_forgive(const struct worker *worker, const struct job *job,
                                        const struct attempt_id *id)
{
    attempts_vec forgiven = {0};
    uint32_t failures = 1;
    vec_each (round, &job->rounds)
        failures += ranges_has(&round->failed, id->task);
    bool forgives_more = job->spec->retries > 0 && failures <= job->spec->retries + MAX_FORGIVEN;
    struct ranges task = ranges_of_one(id->task);
    if (forgives_more && ledger_is_barred(worker->ledger, job, worker->link->self)) {
        attempts_vec_add(&forgiven, id->round, &task);
        forgives_more = false;
    }
    vec_each (failed_machine, &job_extras(job)->failed_machines) {
        vec_each (attempts, &failed_machine->attempts) {
            if (!failed_machine->barred_until_us || !ranges_has(&attempts->tasks, id->task))
                continue;
            bool is_repeat = job_attempt_is_forgiven(job, id->task, attempts->round);
            if (is_repeat || forgives_more)
                attempts_vec_add(&forgiven, attempts->round, &task);
            forgives_more &= is_repeat;
        }
    }
    return forgiven;
}

attempts_vec health_task_ended(struct worker *worker, const struct attempt_id *id,
                               const struct attempt_end *end)
{
    const struct job *job = ledger_job(worker->ledger, id->job);
    if (job && attempt_succeeded(end)) {
        worker->health.failures_in_a_row = 0;
        if (has_family(job)) {
            struct streak *streak = obtain_streak(worker, job);
            streak->succeeded_here = true;
            streak->failures = streak->failed_jobs.count = 0;
            streak->backs_off_until_ms = 0;
        }
    }
    if (!job || !attempt_failed(end))
        return (attempts_vec){0};
    worker->health.failures_in_a_row++;
    if (has_family(job) && job_task_failures(job, id->task) == 0)
        note_failure(worker, job);
    return failures_to_forgive(worker, job, id);
}

void health_job_changed(struct worker *worker, const struct job_change *change)
{
    const struct entry *cause = job_change_cause(change, ENTRY_RESULT);
    if (!cause || change->record->author == worker->link->self)
        return;
    struct streak *streak = find_streak(worker, change->job);
    if (!streak || streak->failures == 0)
        return;
    if (attempt_succeeded(&cause->result.end)) {
        streak->succeeded_elsewhere = worker->health.must_bar = true;
    } else if (attempt_failed(&cause->result.end)) {
        if (!change->job->spec->is_array && streak->others_failed.count < MAX_NOTED &&
            !has_failed_on(streak, change->record->author))
            vec_push(&streak->others_failed, change->record->author);
        worker_wake(worker);
    }
}

static void bar(struct worker *worker, struct streak *streak)
{
    link_reach(worker->link, "health: barred");
    if (streak->barred_until_ms <= worker_now_ms(worker))
        link_notice(worker->link, NOTICE_WARNING,
                    "this machine has failed %u tasks in a row of job %s, which succeeds "
                    "elsewhere: it takes no more of them for %d minutes",
                    streak->failures, job_id_format(streak->failed_jobs.items[0]).text,
                    BAR_MS / 60000);
    streak->barred_until_ms = worker_now_ms(worker) + BAR_MS;
    streak->succeeded_elsewhere = false;
    struct entry entry = {ENTRY_BAR,
                          .barred_until_us = worker->link->time.wall_us + (uint64_t)BAR_MS * 1000};
    vec_each (id, &streak->failed_jobs)
        if (ledger_job(worker->ledger, *id))
            peer_append(worker->peer, *id, &entry);
    streak->failed_jobs.count = 0;
}

void health_step(struct worker *worker)
{
    if (!worker->health.must_bar)
        return;
    worker->health.must_bar = false;
    map_each (entry, &worker->health.streaks) {
        struct streak *streak = entry->value;
        if (streak->succeeded_elsewhere && streak->failed_jobs.count > 0 &&
            streak->failures >=
                (streak->succeeded_here ? FAILURES_TO_BAR_AFTER_SUCCESS : FAILURES_TO_BACK_OFF))
            bar(worker, streak);
    }
}
