#include "node/core/state.h"

enum {
    FAILURES_TO_BACK_OFF = 3,
    FAILURES_TO_BAR_THE_PROVEN =
        10, /* a machine that has had successes may just have met bad tasks */
    FIRST_BACK_OFF_MS = 1000,
    MAX_BACK_OFF_MS = 60000,
    BAR_MS = 10 * 60 * 1000,
    MAX_FORGIVEN = 3, /* of one task, so that one which fails anywhere still ends */
    LEAVE_RETRY_MS = 5000,
    RECHECK_MS = 1000,
    SLOW_RECHECK_MS = 60000,
    MAX_STREAKS = 256,
    MAX_NOTED = 1024,
};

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

static bool is_of_family(const struct core *core, job_id id, const struct job *job)
{
    const struct job *other = ledger_job(&core->ledger, id);
    return other && key_equal(family_of(other), family_of(job));
}

static struct streak *find_streak(const struct core *core, const struct job *job)
{
    return core->health.streaks.count ? map_get(&core->health.streaks, family_of(job)) : NULL;
}

static struct streak *obtain_streak(struct core *core, const struct job *job)
{
    struct map *streaks = &core->health.streaks;
    struct streak *streak = find_streak(core, job);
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
    streak->touched_ms = core_now_ms(core);
    return streak;
}

/* A stamp from a clock that was far ahead bars nobody for longer than any other. */
static int64_t bar_left_ms(const struct core *core, const struct job *job, node_id machine)
{
    const struct failer *failer = job_failer(job, machine);
    uint64_t now_us = core->link.time.wall_us;
    uint64_t left_ms = failer && failer->barred_until_us > now_us
                           ? (failer->barred_until_us - now_us + 999) / 1000
                           : 0;
    return left_ms <= (uint64_t)2 * BAR_MS ? (int64_t)left_ms : 0;
}

bool health_is_barred(const struct core *core, const struct job *job, node_id machine)
{
    return bar_left_ms(core, job, machine) > 0;
}

/* A `shoal retry` starts afresh, but for machines that were barred. */
static struct ranges tasks_failed_on(const struct job *job, node_id machine)
{
    const struct failer *failer = job_failer(job, machine);
    struct ranges all = {0};
    for (size_t i = 0; failer && i < failer->attempts.count; i++) {
        const struct round *round = job_find_round(job, failer->attempts.items[i].round);
        struct ranges tasks = ranges_copy(&failer->attempts.items[i].tasks);
        if (round && !failer->barred_until_us)
            ranges_remove_all(&tasks, &round->forgiven);
        ranges_add_all(&all, &tasks);
        ranges_free(&tasks);
    }
    return all;
}

static bool has_failed_on(const struct job *job, uint32_t task, node_id machine)
{
    struct ranges failed = tasks_failed_on(job, machine);
    bool has_failed = ranges_has(&failed, task);
    ranges_free(&failed);
    return has_failed;
}

void health_exclude_repeats(const struct job *job, node_id machine, struct ranges *tasks)
{
    struct ranges failed = tasks_failed_on(job, machine);
    ranges_remove_all(tasks, &failed);
    ranges_free(&failed);
}

/* What other machines there are for a job, that are not barred from it. */
struct others {
    bool any;
    bool any_unfailed; /* that has failed nothing of the family */
    bool any_for_task;
    bool any_with_room; /* of those for the task */
};

static bool has_failed_family(const struct streak *streak, const struct job *job, node_id machine)
{
    if (streak)
        vec_each (other, &streak->others_failed)
            if (*other == machine)
                return true;
    return job_failer(job, machine) != NULL;
}

static struct others survey(const struct core *core, const struct job *job, uint32_t task)
{
    const struct streak *streak = find_streak(core, job);
    struct view view = hindrance_view(core, job);
    struct others others = {0};
    for (size_t slot = 0;
         slot < view.member_count && !(others.any_unfailed && others.any_with_room); slot++) {
        struct candidate candidate;
        if (!rank_could_take(&view, slot, job->class, &candidate))
            continue;
        node_id id = candidate.member->identity->id;
        if (id == core->link.self || health_is_barred(core, job, id))
            continue;
        others.any = true;
        others.any_unfailed |= !has_failed_family(streak, job, id);
        if (!has_failed_on(job, task, id)) {
            others.any_for_task = true;
            others.any_with_room |= candidate.room > 0;
        }
    }
    return others;
}

static struct health_verdict judge_repeats(const struct core *core, const struct job_view *view,
                                           uint32_t task, struct others others)
{
    const struct job *job = view->job;
    int64_t now_ms = core_now_ms(core);
    bool is_suspect = core->health.failures_in_a_row >= FAILURES_TO_BACK_OFF;
    int64_t ready_ms = view->runnable_ms + backoff_delay_ms(job_task_failures(job, task));
    if (others.any_for_task &&
        (is_suspect || (others.any_with_room && now_ms < ready_ms + LEAVE_RETRY_MS)))
        return (struct health_verdict){HEALTH_LEAVES_RETRIES,
                                       now_ms + (is_suspect ? SLOW_RECHECK_MS : RECHECK_MS)};
    return (struct health_verdict){HEALTH_CLEAR, 0, job_pending_count(job), true};
}

/* After a back-off it tries one task at a time. One that runs on has not failed at once. */
static bool is_trying(const struct core *core, const struct job *job)
{
    vec_each (open, &core->claimer.claims)
        if (is_of_family(core, open->claim.job, job))
            return true;
    vec_each (task, &core->holder.tasks)
        if (core_now_ms(core) - task->started_ms < LEAVE_RETRY_MS &&
            is_of_family(core, task->assignment.id.job, job))
            return true;
    return false;
}

struct health_verdict health_judge(const struct core *core, const struct job_view *view)
{
    const struct job *job = view->job;
    const struct streak *streak = find_streak(core, job);
    int64_t now_ms = core_now_ms(core);
    int64_t barred_until_ms =
        MAX(now_ms + bar_left_ms(core, job, core->link.self), streak ? streak->barred_until_ms : 0);
    bool backs_off = streak && streak->failures >= FAILURES_TO_BACK_OFF;
    struct health_verdict verdict = {HEALTH_CLEAR, 0, job_pending_count(job), true};
    if (!job_failer(job, core->link.self) && barred_until_ms == now_ms && !backs_off)
        return verdict;

    struct ranges pending = job_pending_tasks(job);
    uint32_t first = ranges_at(&pending, 0).first;
    health_exclude_repeats(job, core->link.self, &pending);
    uint64_t fresh = ranges_size(&pending);
    ranges_free(&pending);
    if (fresh == verdict.tasks && barred_until_ms == now_ms && !backs_off)
        return (struct health_verdict){HEALTH_CLEAR, 0, fresh};
    struct others others = survey(core, job, first);
    if (!others.any)
        return verdict;
    if (barred_until_ms > now_ms)
        return (struct health_verdict){HEALTH_BARRED, barred_until_ms};
    if (backs_off && others.any_unfailed) {
        if (streak->backs_off_until_ms > now_ms)
            return (struct health_verdict){HEALTH_BACKS_OFF, streak->backs_off_until_ms};
        if (is_trying(core, job))
            return (struct health_verdict){HEALTH_BACKS_OFF, now_ms + LEAVE_RETRY_MS};
        fresh = MIN(fresh, 1);
    }
    if (fresh > 0)
        return (struct health_verdict){HEALTH_CLEAR, 0, fresh};
    return judge_repeats(core, view, first, others);
}

static void note_failure(struct core *core, const struct job *job)
{
    struct streak *streak = obtain_streak(core, job);
    if (streak->failures++ == 0)
        streak->succeeded_elsewhere = false;
    job_id_vec *jobs = &streak->failed_jobs;
    if (jobs->count < MAX_NOTED && (jobs->count == 0 || !job->spec->is_array))
        vec_push(jobs, job->id);
    if (streak->failures < FAILURES_TO_BACK_OFF)
        return;
    link_reach(&core->link, "health: backs off");
    int64_t wait_ms = (int64_t)FIRST_BACK_OFF_MS
                      << MIN(streak->failures - FAILURES_TO_BACK_OFF, 16);
    streak->backs_off_until_ms = core_now_ms(core) + MIN(wait_ms, MAX_BACK_OFF_MS);
    core->health.must_bar = true;
}

/* A result says which failures no longer count. If a bar did, it could revive a finished job. */
static attempts_vec failures_to_forgive(const struct core *core, const struct job *job,
                                        const struct attempt_id *id)
{
    attempts_vec forgiven = {0};
    uint32_t failures = 1;
    vec_each (round, &job->rounds)
        failures += ranges_has(&round->failed, id->task);
    if (job->spec->retries == 0 || failures > job->spec->retries + MAX_FORGIVEN)
        return forgiven;
    struct ranges task = ranges_of_one(id->task);
    vec_each (failer, &job_extras(job)->failers)
        vec_each (attempts, &failer->attempts)
            if (failer->barred_until_us && ranges_has(&attempts->tasks, id->task))
                attempts_vec_add(&forgiven, attempts->round, &task);
    if (health_is_barred(core, job, core->link.self))
        attempts_vec_add(&forgiven, id->round, &task);
    return forgiven;
}

attempts_vec health_task_ended(struct core *core, const struct attempt_id *id,
                               const struct attempt_end *end)
{
    const struct job *job = ledger_job(&core->ledger, id->job);
    if (job && attempt_succeeded(end)) {
        core->health.failures_in_a_row = 0;
        if (has_family(job)) {
            struct streak *streak = obtain_streak(core, job);
            streak->succeeded_here = true;
            streak->failures = streak->failed_jobs.count = 0;
            streak->backs_off_until_ms = 0;
        }
    }
    if (!job || !attempt_failed(end))
        return (attempts_vec){0};
    core->health.failures_in_a_row++;
    if (has_family(job) && job_task_failures(job, id->task) == 0)
        note_failure(core, job);
    return failures_to_forgive(core, job, id);
}

void health_job_changed(struct core *core, const struct job_change *change)
{
    const struct entry *cause = change->cause ? entry_of(change->cause) : NULL;
    if (!cause || cause->kind != ENTRY_RESULT || change->cause->author == core->link.self)
        return;
    struct streak *streak = find_streak(core, change->job);
    if (!streak || streak->failures == 0)
        return;
    if (attempt_succeeded(&cause->result.end)) {
        streak->succeeded_elsewhere = core->health.must_bar = true;
    } else if (attempt_failed(&cause->result.end)) {
        if (!change->job->spec->is_array && streak->others_failed.count < MAX_NOTED) {
            bool is_known = false;
            vec_each (other, &streak->others_failed)
                is_known |= *other == change->cause->author;
            if (!is_known)
                vec_push(&streak->others_failed, change->cause->author);
        }
        claimer_stir(core);
    }
}

static void bar(struct core *core, struct streak *streak)
{
    link_reach(&core->link, "health: barred");
    if (streak->barred_until_ms <= core_now_ms(core))
        link_notice(&core->link, NOTICE_WARNING,
                    "this machine has failed %u tasks in a row of job %s, which succeeds "
                    "elsewhere: it takes no more of them for %d minutes",
                    streak->failures, job_id_format(streak->failed_jobs.items[0]).text,
                    BAR_MS / 60000);
    streak->barred_until_ms = core_now_ms(core) + BAR_MS;
    streak->succeeded_elsewhere = false;
    struct entry entry = {ENTRY_BAR,
                          .barred_until_us = core->link.time.wall_us + (uint64_t)BAR_MS * 1000};
    vec_each (id, &streak->failed_jobs)
        if (ledger_job(&core->ledger, *id))
            core_write(core, *id, &entry);
    streak->failed_jobs.count = 0;
}

int64_t health_step(struct core *core)
{
    if (!core->health.must_bar)
        return NEVER;
    core->health.must_bar = false;
    map_each (entry, &core->health.streaks) {
        struct streak *streak = entry->value;
        if (streak->succeeded_elsewhere && streak->failed_jobs.count > 0 &&
            streak->failures >=
                (streak->succeeded_here ? FAILURES_TO_BAR_THE_PROVEN : FAILURES_TO_BACK_OFF))
            bar(core, streak);
    }
    return NEVER;
}
