/* Which of a job's tasks a claim gets, once this node may grant them. */
#include "node/core/ledger/listing.h"
#include "node/core/steward/private.h"
#include "node/job/failures.h"

enum {
    MIN_WINDOW_RANGES = 64
};

/* One grant covers one round, so of the first tasks it takes those that are at the same attempt. */
static struct attempts choose_tasks(const struct job *job, const struct ranges *pending,
                                    uint64_t most)
{
    struct ranges lead = job_first_tasks(job, pending, 1);
    struct attempt_numbers numbers = job_next_attempt(job, ranges_at(&lead, 0).first);
    struct attempts chosen = {{job->term, numbers.n}};
    struct ranges first = job_first_tasks(job, pending, MIN(most, MAX_GRANT_TASKS));
    for (struct ranges_walk walk = {&first}; ranges_step(&walk);) {
        struct attempt_numbers next = job_next_attempt(job, walk.number);
        if (next.n == numbers.n && next.number == numbers.number)
            ranges_add(&chosen.tasks, walk.number, walk.number);
    }
    ranges_free(&first);
    return chosen;
}

/* The tasks that other claims are asking permits for. */
static struct ranges promised_tasks(const struct steward *steward, job_id id)
{
    struct ranges tasks = {0};
    vec_each (other, &steward->pending)
        if (record_id_equal(other->claim.job, id))
            ranges_add_all(&tasks, &other->attempts.tasks);
    return tasks;
}

/* Two nodes may accept one idempotency key at once, and the two jobs are then twins. The first to
 * be granted runs. A job is cancelled only for a twin that has been granted, since any other twin
 * may itself be cancelled elsewhere. While a twin's claim waits for permits here, the job waits
 * too. */
static bool gives_way_to_twin(struct steward *steward, const struct job *job)
{
    const job_id_vec *twins = ledger_jobs_with_key(steward->ledger, job->spec);
    if (!twins || job_was_granted(job) || job->retry_epoch > 0)
        return false;
    bool must_wait = false;
    vec_each (id, twins) {
        if (record_id_equal(*id, job->id))
            continue;
        if (listed_was_granted(ledger_listed(steward->ledger, *id))) {
            link_reach(steward->link, "steward: cancels a duplicate");
            peer_append(steward->peer, job->id,
                        &(struct entry){ENTRY_CANCEL, .cancel.tasks = ranges_of(0, INT32_MAX)});
            return true;
        }
        struct ranges promised = promised_tasks(steward, *id);
        must_wait |= promised.count > 0;
        ranges_free(&promised);
    }
    return must_wait;
}

/* Some ranges of the job's waiting tasks, counted in the order that the job runs them. */
static struct ranges waiting_window(const struct job *job, uint32_t passed, uint32_t count)
{
    uint32_t total = job->waiting.count;
    count = MIN(count, total - passed);
    uint32_t start = job->spec->descending ? total - passed - count : passed;
    struct ranges tasks = {0};
    for (uint32_t i = start; i < start + count; i++) {
        struct range range = ranges_at(&job->waiting, i);
        ranges_add(&tasks, range.first, range.last);
    }
    return tasks;
}

/* What keeps waiting tasks from one claim, besides their backoffs. */
struct exclusions {
    struct ranges promised;
    struct ranges doomed;      /* these have crashed too often, and are about to fail */
    struct ranges last_chance; /* one more crash would fail these */
};

static void exclude(const struct job *job, const struct pending_claim *claim,
                    const struct exclusions *exclusions, struct ranges *tasks)
{
    ranges_remove_all(tasks, &job->cancelled);
    ranges_remove_all(tasks, &exclusions->promised);
    ranges_remove_all(tasks, &exclusions->doomed);
    if (!claim->claim.takes_repeats)
        job_remove_failed_on(job, claim->claimant, tasks);
    /* A task that takes its machine down takes its neighbours with it. So a machine gets only one
     * task at a time that is on its last chance, and only if it asks for one. */
    struct ranges risky = ranges_common(tasks, &exclusions->last_chance);
    struct ranges allowed = job_first_tasks(job, &risky, claim->claim.takes_last_chance);
    ranges_remove_all(tasks, &risky);
    ranges_add_all(tasks, &allowed);
    ranges_free(&allowed);
    ranges_free(&risky);
}

/* Scattered failures leave thousands of ranges that wait for a retry or for another machine, ahead
 * of those that can be granted. So the search looks at one window of ranges at a time, and goes on
 * where the last one ended. It begins at the front again after as many searches as there are
 * windows, so a grant costs about two windows. The result is empty only if no window has a task. */
static struct ranges find_grantable(struct steward *steward, const struct job *job,
                                    const struct pending_claim *claim,
                                    const struct exclusions *exclusions)
{
    uint32_t total = job->waiting.count;
    uint32_t width = MAX(MIN(claim->claim.tasks, MAX_GRANT_TASKS), MIN_WINDOW_RANGES);
    struct search_cursor *cursor = &steward->cursors[job_hash_of(job->id) % SEARCH_CURSORS];
    if (!record_id_equal(cursor->job, job->id) || ++cursor->searches > total / width)
        *cursor = (struct search_cursor){job->id};
    struct ranges tasks = {0};
    for (uint32_t seen = 0; seen < total;) {
        if (cursor->ranges_passed >= total)
            cursor->ranges_passed = 0;
        tasks = waiting_window(job, cursor->ranges_passed, width);
        uint32_t count = tasks.count;
        backoffs_exclude(&steward->backoffs, job->id, &tasks);
        exclude(job, claim, exclusions, &tasks);
        if (tasks.count > 0)
            break;
        seen += count;
        cursor->ranges_passed += count;
    }
    return tasks;
}

void choose_for_claim(struct steward *steward, const struct job *job, struct pending_claim *claim,
                      struct answer *refusal)
{
    if (gives_way_to_twin(steward, job)) {
        *refusal = (struct answer){0, ANSWER_TAKEN, TAKEN_WAIT_MS};
        return;
    }
    struct exclusions exclusions = {promised_tasks(steward, job->id),
                                    job_tasks_near_crash_limit(job, 0),
                                    job_tasks_near_crash_limit(job, 1)};
    struct ranges pending = find_grantable(steward, job, claim, &exclusions);
    uint32_t promised = (uint32_t)ranges_size(&exclusions.promised);
    uint32_t running = job->live_runs + promised;
    uint32_t ceiling = claim->claim.ceiling;
    uint64_t cap_room = policy_own_cap(steward->policy, job).room;
    uint64_t share_room = ceiling ? ceiling - MIN(ceiling, running) : NO_CAP;
    if (pending.count == 0 && promised == 0) {
        int64_t ready_ms = backoffs_exclude(&steward->backoffs, job->id, &pending);
        if (ready_ms)
            refusal->wait_ms = (uint32_t)MAX(ready_ms - steward_now_ms(steward), 1);
    } else if (pending.count == 0 || cap_room <= promised) {
        *refusal = (struct answer){0, ANSWER_TAKEN, CAPPED_WAIT_MS, .running = running};
    } else if (share_room == 0) {
        link_reach(steward->link, "steward: the job has its share");
        *refusal = (struct answer){0, ANSWER_HAS_SHARE, .running = running};
    } else {
        claim->attempts = choose_tasks(
            job, &pending, MIN(claim->claim.tasks, MIN(cap_room - promised, share_room)));
    }
    ranges_free(&pending);
    ranges_free(&exclusions.promised);
    ranges_free(&exclusions.doomed);
    ranges_free(&exclusions.last_chance);
}

void choose_again(struct steward *steward, const struct job *job, struct attempts *attempts)
{
    struct ranges pending = ranges_common(&attempts->tasks, &job->waiting);
    ranges_remove_all(&pending, &job->cancelled);
    struct attempts chosen = {0};
    if (pending.count > 0 && job_pending_count(job) > 0 && !gives_way_to_twin(steward, job))
        chosen = choose_tasks(job, &pending, policy_own_cap(steward->policy, job).room);
    if (round_id_compare(chosen.round, attempts->round) != 0)
        ranges_free(&chosen.tasks);
    ranges_free(&pending);
    ranges_free(&attempts->tasks);
    attempts->tasks = chosen.tasks;
}
