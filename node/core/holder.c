#include "node/core/state.h"

enum {
    RESULT_COMPANY_MS = 20, /* how long a result waits for others, while more are sure to come */
};

void holder_free(struct core *core)
{
    struct holder *holder = &core->holder;
    vec_each (grant, &holder->grants)
        record_release(&core->pool->records, *grant);
    vec_free(&holder->grants);
    vec_free(&holder->tasks);
    vec_free(&holder->settled);
    map_free_values(&holder->journaled);
}

static struct held_task *find_task(struct core *core, const struct attempt_id *id)
{
    vec_each (task, &core->holder.tasks)
        if (attempt_id_equal(&task->assignment.id, id))
            return task;
    return NULL;
}

void holder_adopt(struct core *core, const struct assignment *assignment, int64_t deadline_ms)
{
    struct holder *holder = &core->holder;
    vec_push(&holder->tasks, (struct held_task){*assignment, core_now_ms(core), deadline_ms});
    resources_add(&holder->used, &assignment->demand, 1);
    holder->must_review = true;
}

void holder_take_grant(struct core *core, const struct record *grant)
{
    vec_push(&core->holder.grants, record_retain(grant));
    core->stirred = true;
}

void holder_job_changed(struct core *core, job_id id)
{
    struct holder *holder = &core->holder;
    for (size_t i = 0; i < holder->tasks.count && !holder->must_review; i++)
        holder->must_review = record_id_equal(holder->tasks.items[i].assignment.id.job, id);
}

static void write_result(struct core *core, job_id id, struct result_entry result, int64_t wait_ms)
{
    result.node_name = (char *)swim_self(core->swim)->identity->name;
    core_write_within(core, id, &(struct entry){ENTRY_RESULT, .result = result}, wait_ms);
}

/* False also once the job has been dropped. */
static bool lacks_result(const struct core *core, const struct attempt_id *id)
{
    const struct job_view *view = ledger_view(&core->ledger, id->job);
    if (!view)
        return !log_is_retired(core->log, id->job);
    return !job_attempt_has_ended(view->job, id->task, id->round);
}

void holder_task_ended(struct core *core, const struct attempt_id *id,
                       const struct attempt_end *reported)
{
    struct holder *holder = &core->holder;
    const struct held_task *task = find_task(core, id);
    if (!task)
        return;
    struct assignment ended = task->assignment;
    struct attempt_end end = *reported;
    const struct job *job = ledger_job(&core->ledger, id->job);
    if (job)
        hindrance_settle(core, job, &end);
    stock_task_ended(core, task, &end);
    int64_t wait_ms = task->is_from_stock && core->stock.lots.count > 0 ? RESULT_COMPANY_MS : 0;
    size_t index = (size_t)(task - holder->tasks.items);
    vec_remove(&holder->tasks, index);
    resources_add(&holder->used, &ended.demand, -1);
    claimer_gained_room(core, ended.id.job, &end);
    if (!lacks_result(core, &ended.id)) {
        vec_push(&holder->settled, ended.id);
        return;
    }
    map_put(&holder->journaled, attempt_id_key(&ended.id), alloc_copy(&ended.id, sizeof(ended.id)));
    struct attempts attempts = {ended.id.round, ranges_of_one(ended.id.task)};
    attempts_vec forgiven = health_task_ended(core, &ended.id, &end);
    job = forgiven.count > 0 ? ledger_job(&core->ledger, ended.id.job) : NULL;
    struct result_entry result = {attempts, ended.number, NULL, end, forgiven};
    result.epoch = job ? job->retry_epoch : 0;
    write_result(core, ended.id.job, result, wait_ms);
    attempts_vec_free(&forgiven);
}

void holder_result_is_durable(struct core *core, const struct record *result)
{
    claimer_result_is_durable(core, result);
    const struct attempts *attempts = &entry_of(result)->result.attempts;
    for (struct ranges_walk walk = {&attempts->tasks}; ranges_step(&walk);) {
        struct attempt_id id = {result->subject, walk.number, attempts->round};
        struct attempt_id *journaled = map_remove(&core->holder.journaled, attempt_id_key(&id));
        if (journaled)
            core->host.forget_task(core->host.context, journaled);
        free(journaled);
    }
}

/* The drop or the old result that settles an attempt may not be on this disk yet. Without it and
 * without the journal's entry, a later run would take the attempt for unstarted. */
static void flush_settled(struct core *core)
{
    struct holder *holder = &core->holder;
    if (holder->settled.count == 0 || holder->settled_flushing > 0 || log_disk_failure(core->log))
        return;
    holder->settled_flushing = holder->settled.count;
    log_keep(core->log, &(struct keep_request){core_new_token(core, TOKEN_HOLDER)});
}

void holder_flushed(struct core *core, bool on_disk)
{
    struct holder *holder = &core->holder;
    for (; on_disk && holder->settled_flushing > 0; holder->settled_flushing--) {
        core->host.forget_task(core->host.context, &holder->settled.items[0]);
        vec_remove(&holder->settled, 0);
    }
    holder->settled_flushing = 0;
    core->stirred |= on_disk;
}

/* A steward that lacks a result may grant such a task, which then shows as running. */
static bool is_over(const struct job *job, uint32_t task)
{
    return job_task_is_cancelled(job, task) || job_task_was_killed(job, task) ||
           job_task_has_crashed(job, task) || job_task_failures(job, task) > job->spec->retries;
}

/* Things may have changed since the claim. */
static bool may_start(const struct core *core, const struct job *job, const struct attempt_id *id)
{
    const struct run *run = job_find_run(job, id->task, id->round);
    struct resources used = core->holder.used;
    vec_each (open, &core->claimer.claims)
        if (!open->claim.is_ahead)
            resources_add(&used, &open->demand, open->claim.tasks);
    return !core->leave.is_leaving && term_compare(id->round.term, job->term) >= 0 && run &&
           run_is_live(run) && !run->evicted && ranges_has(&job->running, id->task) &&
           !job_is_held(job) && !is_over(job, id->task) &&
           claimer_room(core, job->class, &used) > 0;
}

/* An earlier run's journal is certain of what it started only for at-most-once jobs, whose entries
 * are synced. Any other task may have run just before the power failed. */
static enum ending ending_of_unheld(const struct core *core, const struct job *job,
                                    const struct grant_entry *grant)
{
    bool is_of_this_run = grant->nonce >> 32 == core->run;
    return is_of_this_run || !job || job->spec->at_most_once ? ENDING_UNSTARTED : ENDING_VANISHED;
}

static uint64_t free_gpus(const struct core *core, uint32_t count)
{
    uint64_t taken = 0;
    vec_each (task, &core->holder.tasks)
        taken |= task->assignment.gpus;
    uint64_t chosen = 0;
    for (uint64_t gpu = 1; gpu && count > 0; gpu <<= 1) {
        if (!(taken & gpu)) {
            chosen |= gpu;
            count--;
        }
    }
    return chosen;
}

static bool is_unheld(struct core *core, const struct attempt_id *id)
{
    return lacks_result(core, id) && !find_task(core, id);
}

static bool start(struct core *core, const struct record *record, uint32_t task)
{
    const struct grant_entry *grant = &entry_of(record)->grant;
    const struct job *job = ledger_job(&core->ledger, record->subject);
    struct attempt_id id = {record->subject, task, grant->attempts.round};
    if (!job || !is_unheld(core, &id) || !may_start(core, job, &id))
        return false;
    struct assignment assignment = {id, grant->number, job->class->demand,
                                    free_gpus(core, job->spec->gpus)};
    holder_adopt(core, &assignment,
                 job->spec->timeout_ms ? core_now_ms(core) + job->spec->timeout_ms : 0);
    core->host.start_task(core->host.context, &assignment, job->spec);
    return true;
}

bool holder_start_from_stock(struct core *core, const struct record *grant, uint32_t task)
{
    if (!start(core, grant, task))
        return false;
    core->holder.tasks.items[core->holder.tasks.count - 1].is_from_stock = true;
    core->stirred = true; /* for its review */
    return true;
}

bool holder_hand_back(struct core *core, const struct record *record, const struct ranges *tasks)
{
    const struct grant_entry *grant = &entry_of(record)->grant;
    struct attempts unheld = {grant->attempts.round};
    for (struct ranges_walk walk = {tasks}; ranges_step(&walk);)
        if (is_unheld(core, &(struct attempt_id){record->subject, walk.number, unheld.round}))
            ranges_add(&unheld.tasks, walk.number, walk.number);
    if (unheld.tasks.count == 0)
        return false;
    const struct job *job = ledger_job(&core->ledger, record->subject);
    struct attempt_end end = {ending_of_unheld(core, job, grant), .exit_code = -1};
    struct result_entry result = {unheld, grant->number, NULL, end, .was_ahead = grant->is_ahead};
    write_result(core, record->subject, result, 0);
    ranges_free(&unheld.tasks);
    return true;
}

static void act_on_grant(struct core *core, const struct record *record)
{
    const struct grant_entry *grant = &entry_of(record)->grant;
    const struct job *job = ledger_job(&core->ledger, record->subject);
    enum redemption redemption = claimer_redeem(core, record->subject, grant);
    if (redemption == CLAIMED_AHEAD && job) {
        stock_add(core, record, job);
        return;
    }
    bool was_claimed = redemption != NOT_CLAIMED;
    for (struct ranges_walk walk = {&grant->attempts.tasks}; was_claimed && ranges_step(&walk);)
        start(core, record, walk.number);
    if (!holder_hand_back(core, record, &grant->attempts.tasks))
        return;
    link_reach(&core->link, was_claimed ? "holder: hands back a stale grant"
                                        : "holder: hands back an unclaimed grant");
    /* The steward may know of a retry or a release, and would grant the same task again. */
    if (was_claimed && record->author != core->link.self)
        log_sync_with(core->log, record->author);
}

/* ENDING_COUNT if it should go on. */
static enum ending reason_to_stop(const struct core *core, const struct attempt_id *id)
{
    const struct job *job = ledger_job(&core->ledger, id->job);
    const struct run *run = job ? job_find_run(job, id->task, id->round) : NULL;
    if (log_is_retired(core->log, id->job) || (job && job_task_is_cancelled(job, id->task)))
        return ENDING_CANCELLED;
    if (job && (ranges_has(&job->succeeded, id->task) || (run && run->evicted)))
        return ENDING_SUPERSEDED;
    if (run && run->preempted_for.stream && !job->spec->at_most_once)
        return ENDING_PREEMPTED;
    return core->leave.is_leaving ? ENDING_AGENT_LEFT : ENDING_COUNT;
}

static bool is_older(const struct run *a, const struct run *b)
{
    if (a->granted_us != b->granted_us)
        return a->granted_us < b->granted_us;
    return round_id_compare(a->round, b->round) < 0;
}

/* Writes one record that the task's going on calls for, if there is one. Only a run that is really
 * alive evicts another, so the loser never gives way to one that has ended unnoticed. */
static bool uphold_run(struct core *core, const struct attempt_id *id)
{
    const struct job *job = ledger_job(&core->ledger, id->job);
    const struct run *own = job ? job_find_run(job, id->task, id->round) : NULL;
    if (!own)
        return false;
    struct entry entry = {ENTRY_RESUME,
                          .lease = {{id->round, ranges_of_one(id->task)}, own->lapsed}};
    if (own->lapsed > own->resumed) {
        link_reach(&core->link, "holder: resumes a lapsed run");
        core_write(core, id->job, &entry);
        return true;
    }
    size_t count;
    const struct run *runs = job_task_runs(job, id->task, &count);
    for (size_t i = 0; i < count; i++) {
        const struct run *other = &runs[i];
        if (run_is_live(other) && !other->evicted && own->granted_us && other->granted_us &&
            is_older(own, other)) {
            link_reach(&core->link, "holder: evicts a younger run");
            entry.kind = ENTRY_EVICT;
            entry.lease.attempts.round = other->round;
            core_write(core, id->job, &entry);
            return true;
        }
    }
    return false;
}

static void review(struct core *core, struct held_task *task)
{
    const struct attempt_id *id = &task->assignment.id;
    enum ending ending = reason_to_stop(core, id);
    if (ending == ENDING_PREEMPTED) {
        task->stops_for =
            job_find_run(ledger_job(&core->ledger, id->job), id->task, id->round)->preempted_for;
        holds_add_evicted(core, task->stops_for, &task->assignment.demand);
    }
    if (ending != ENDING_COUNT) {
        task->is_stopping = true;
        core->host.stop_task(core->host.context, id, ending);
        return;
    }
    while (uphold_run(core, id))
        continue;
}

int64_t holder_step(struct core *core)
{
    struct holder *holder = &core->holder;
    for (size_t i = 0; i < holder->grants.count; i++) {
        act_on_grant(core, holder->grants.items[i]);
        record_release(&core->pool->records, holder->grants.items[i]);
    }
    vec_free(&holder->grants);
    if (holder->must_review)
        vec_each (task, &holder->tasks)
            if (!task->is_stopping)
                review(core, task);
    holder->must_review = false;
    flush_settled(core);
    return NEVER;
}
