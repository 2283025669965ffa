/* Applies records and drops to the jobs, keeps the totals over all jobs in step, and tells the
 * listener of each change. */
#include "node/core/ledger/private.h"

#include <assert.h>

struct ledger *ledger_create(struct pool *pool, struct link *link, struct log *log,
                             struct ledger_listener listener)
{
    struct ledger *ledger = alloc_one(struct ledger);
    *ledger = (struct ledger){pool, link, log, listener, .takes_history = true};
    return ledger;
}

void ledger_destroy(struct ledger *ledger)
{
    vec_each (view, &ledger->jobs)
        pool_release_state(ledger->pool, view->job);
    vec_free(&ledger->jobs);
    history_free(&ledger->history);
    recalls_free(ledger);
    archive_free(&ledger->archive);
    vec_free(&ledger->used);
    map_free_values(&ledger->extras_used);
    vec_free(&ledger->open_batches);
    map_free_values(&ledger->early_permits);
    cluster_settings_free(&ledger->settings, &ledger->pool->records);
    past_use_free(&ledger->past_use, &ledger->pool->records);
    map_each (entry, &ledger->by_idempotency_key)
        vec_free((job_id_vec *)entry->value);
    map_free_values(&ledger->by_idempotency_key);
    free(ledger);
}

static struct job_view *find_view(const struct ledger *ledger, job_id id)
{
    uint32_t slot = pool_job_slot(ledger->pool, id);
    return slot < ledger->jobs.count && ledger->jobs.items[slot].job ? &ledger->jobs.items[slot]
                                                                     : NULL;
}

static void renew_class(struct ledger *ledger, struct job_view *view)
{
    struct job_context *context = settings_context(&ledger->settings, spec_queue(view->job->spec));
    view->job = pool_set_context(ledger->pool, view->job, context);
}

const struct job_view *ledger_view(const struct ledger *ledger, job_id id)
{
    return find_view(ledger, id);
}

const struct job_view *ledger_next(const struct ledger *ledger, const struct job_view *after)
{
    for (size_t slot = after ? (size_t)(after - ledger->jobs.items) + 1 : 0;
         slot < ledger->jobs.count; slot++)
        if (ledger->jobs.items[slot].in_effect)
            return &ledger->jobs.items[slot];
    return NULL;
}

const struct job *ledger_job(const struct ledger *ledger, job_id id)
{
    const struct job_view *view = ledger_view(ledger, id);
    return view && view->in_effect ? view->job : NULL;
}

struct key idempotency_key_of(const struct job_spec *spec)
{
    struct buf both = {0};
    write_text(&both, spec->owner);
    write_text(&both, spec->idempotency_key);
    struct key key = key_of_bytes(buf_slice(&both));
    buf_free(&both);
    return key;
}

const job_id_vec *ledger_jobs_with_key(const struct ledger *ledger, const struct job_spec *spec)
{
    return spec->idempotency_key ? map_get(&ledger->by_idempotency_key, idempotency_key_of(spec))
                                 : NULL;
}

/* Adds the job to the index of idempotency keys, or with `sign` -1 takes it out. */
static void index_key(struct ledger *ledger, struct key key, job_id id, int sign)
{
    job_id_vec *same_key = map_get(&ledger->by_idempotency_key, key);
    if (!same_key) {
        same_key = alloc_one(job_id_vec);
        map_put(&ledger->by_idempotency_key, key, same_key);
    }
    if (sign > 0)
        vec_push(same_key, id);
    for (size_t i = same_key->count; sign < 0 && i-- > 0;)
        if (record_id_equal(same_key->items[i], id))
            vec_remove(same_key, i);
    if (same_key->count == 0) {
        vec_free(same_key);
        free(map_remove(&ledger->by_idempotency_key, key));
    }
}

static void account_extra_resources(struct ledger *ledger, uint32_t slot,
                                    const struct resources *demand, int sign)
{
    struct resources *used = map_get(&ledger->extras_used, key_of(slot));
    if (!used) {
        used = alloc_one(struct resources);
        map_put(&ledger->extras_used, key_of(slot), used);
    }
    resources_add(used, demand, sign);
    if (used->cpus == 0)
        free(map_remove(&ledger->extras_used, key_of(slot)));
}

/* Adds, or with `sign` -1 takes back, the demands of the live runs of tasks in the span. */
static void account_runs(struct ledger *ledger, const struct job *job, struct range span, int sign)
{
    struct slots *members = member_pool_slots(ledger->pool->members);
    for (size_t i = job_first_run_from(job, span.first);
         i < job->runs.count && job->runs.items[i].task <= span.last; i++) {
        if (!run_is_live(&job->runs.items[i]))
            continue;
        uint32_t slot = slots_intern(members, job->runs.items[i].holder);
        vec_cover(&ledger->used, (size_t)slot + 1);
        ledger->used.items[slot].cpus += (uint32_t)sign * job->spec->cpus;
        ledger->used.items[slot].memory_mib += (uint32_t)sign * job->spec->memory_mib;
        if (resources_have_extras(&job->class->demand))
            account_extra_resources(ledger, slot, &job->class->demand, sign);
    }
}

/* These two add a job to the ledger's totals and indexes, or with `sign` -1 take it out. */
static void account_job(struct ledger *ledger, const struct job *job, int sign)
{
    past_use_add(&ledger->past_use, usage_rate_of(job->spec), &job->use, 1, sign,
                 ledger->link->time.wall_us);
    account_runs(ledger, job, ALL_TASKS, sign);
    if (job->spec->idempotency_key)
        index_key(ledger, idempotency_key_of(job->spec), job->id, sign);
}

static void account_summary(struct ledger *ledger, const struct summary *summary, int sign)
{
    past_use_add(&ledger->past_use, summary_usage_rate(summary), &summary->use, 1, sign,
                 ledger->link->time.wall_us);
    ledger->finished_count += (size_t)sign;
    if (summary->has_key)
        index_key(ledger, summary_key(summary), summary->id, sign);
}

struct queued_job job_as_queued(const struct job *job)
{
    return (struct queued_job){job->submit,          job->spec,
                               job->class,           job_priority(job),
                               job_max_running(job), job_pending_count(job),
                               job->live_runs,       job->reserved,
                               job->errors};
}

static struct job_snapshot snapshot_of(const struct job *job)
{
    struct queued_job queued = job_as_queued(job);
    return (struct job_snapshot){queued, queued.pending > 0 || job_is_open(job), job->term};
}

static uint32_t now_s(const struct ledger *ledger)
{
    return (uint32_t)((ledger->link->time.now_ms + 999) / 1000) & CHANGED_S_MASK;
}

static void announce(struct ledger *ledger, struct job_view *view, const struct record *cause,
                     struct job_snapshot before)
{
    struct job_change change = {view->job->id, view->job, cause, before, snapshot_of(view->job)};
    bool finished = change.after.queued.pending == 0 && job_is_finished(view->job);
    int64_t now_ms = ledger->link->time.now_ms;
    if (term_compare(before.term, change.after.term) != 0 || (view->finished && !finished))
        view->term_seen_ds = (uint32_t)((now_ms + 99) / 100);
    if (before.queued.pending == 0)
        view->runnable_ms = now_ms;
    view->changed_s = now_s(ledger) & CHANGED_S_MASK;
    ledger->finished_count = ledger->finished_count + finished - view->finished;
    view->finished = finished;
    ledger->listener.job_changed(ledger->listener.context, &change);
}

static void take_effect(struct ledger *ledger, struct job_view *view, const struct record *cause)
{
    assert(view->job->submit && !view->in_effect);
    view->in_effect = true;
    free(map_remove(&ledger->early_permits, record_id_key(view->job->id)));
    view->is_old = ledger->takes_history;
    renew_class(ledger, view);
    account_job(ledger, view->job, 1);
    announce(ledger, view, cause, (struct job_snapshot){0});
}

static void note_submit(struct ledger *ledger, struct job_view *view, const struct record *record)
{
    struct range seqs = entry_of(record)->submit.batch;
    if (seqs.first == seqs.last) {
        take_effect(ledger, view, record);
        return;
    }
    for (size_t i = ledger->open_batches.count; i-- > 0;) {
        const struct open_batch *batch = &ledger->open_batches.items[i];
        if (batch->stream == record->id.stream && batch->seqs.first == seqs.first &&
            batch->seqs.last == seqs.last)
            return;
    }
    vec_push(&ledger->open_batches, (struct open_batch){record->id.stream, seqs});
}

void ledger_adopt_archive(struct ledger *ledger, struct archive archive, struct archive_host host)
{
    ledger->archive = archive;
    ledger->archive_host = host;
    vec_each (slot, &archive.slots) {
        if (!*slot)
            continue;
        (*slot)->changed_s = now_s(ledger);
        account_summary(ledger, *slot, 1);
    }
}

void ledger_restore(struct ledger *ledger, struct summary *summary, const struct job *job)
{
    vec_cover(&ledger->jobs, (size_t)pool_slot_of(job) + 1);
    struct job_view *view = &ledger->jobs.items[pool_slot_of(job)];
    assert(!view->job && record_id_equal(job->id, summary->id));
    *view = (struct job_view){.job = job,
                              .runnable_ms = (int64_t)summary->changed_s * 1000,
                              .term_seen_ds = summary->changed_s * 10,
                              .changed_s = summary->changed_s & CHANGED_S_MASK,
                              .in_effect = true,
                              .finished = true,
                              .is_old = true};
    renew_class(ledger, view);
    archive_remove(&ledger->archive, summary);
    struct job_snapshot same = snapshot_of(view->job);
    ledger->listener.job_changed(ledger->listener.context,
                                 &(struct job_change){view->job->id, view->job, NULL, same, same});
}

static void note_early_permit(struct ledger *ledger, job_id id, uint64_t cap)
{
    uint64_t *known = map_get(&ledger->early_permits, record_id_key(id));
    if (!known)
        map_put(&ledger->early_permits, record_id_key(id), alloc_copy(&cap, sizeof(cap)));
    else if (*known != cap)
        *known = 0;
}

static void apply_to_job(struct ledger *ledger, const struct record *record)
{
    const struct entry *entry = entry_of(record);
    struct job_view *view = find_view(ledger, record->subject);
    if (view && view->in_effect) {
        struct job_snapshot before = snapshot_of(view->job);
        class_retain(before.queued.class);
        account_runs(ledger, view->job, entry_span(entry), -1);
        view->job = pool_fold(ledger->pool, view->job, record);
        account_runs(ledger, view->job, entry_span(entry), 1);
        if (entry->kind == ENTRY_RESULT) {
            struct job_use more = {0};
            job_use_add(&more, record);
            past_use_add(&ledger->past_use, usage_rate_of(view->job->spec), &more, 0, 1,
                         ledger->link->time.wall_us);
        }
        announce(ledger, view, record, before);
        class_release(ledger->pool->classes, before.queued.class);
        return;
    }
    const struct job *job = pool_fold(ledger->pool, view ? view->job : NULL, record);
    vec_cover(&ledger->jobs, (size_t)pool_slot_of(job) + 1);
    view = &ledger->jobs.items[pool_slot_of(job)];
    view->job = job;
    if (entry->kind == ENTRY_SUBMIT)
        note_submit(ledger, view, record);
    else if (entry->kind == ENTRY_PERMIT)
        note_early_permit(ledger, record->subject, entry->permit.cap);
}

/* A drop retires the jobs that it names, and also the earlier drop whose totals it replaces. */
static void apply_drop(struct ledger *ledger, const struct record *drop)
{
    const struct drop_entry *entry = &entry_of(drop)->drop;
    struct record_id replaced = past_use_add_drop(&ledger->past_use, &ledger->pool->records, drop,
                                                  ledger->link->time.wall_us);
    log_retire(ledger->log, entry->stream, &entry->jobs);
    if (record_id_equal(replaced, drop->subject))
        link_reach(ledger->link, "drops: outdone");
    struct ranges series = ranges_of(1, replaced.seq);
    log_retire(ledger->log, replaced.stream, &series);
}

static void apply(struct ledger *ledger, const struct record *record)
{
    if (record->kind == ENTRY_SETTING)
        settings_apply(&ledger->settings, &ledger->pool->records, record,
                       ledger->link->time.now_ms);
    else
        apply_to_job(ledger, record);
    ledger->listener.record_applied(ledger->listener.context, record);
}

void ledger_apply(struct ledger *ledger, const struct record *record)
{
    if (record->kind == ENTRY_DROP)
        apply_drop(ledger, record);
    else if (archive_find(&ledger->archive, record->subject))
        recalls_keep_record(ledger, record);
    else if (!history_defer(ledger, record))
        apply(ledger, record);
}

void ledger_apply_late(struct ledger *ledger, const struct record *record)
{
    if (!log_is_retired(ledger->log, record->subject))
        apply(ledger, record);
    record_release(&ledger->pool->records, record);
}

bool ledger_has_waiting_records(const struct ledger *ledger)
{
    return ledger->recalls.waiting_records + ledger->history.deferred.count > 0;
}

static void complete_batches(struct ledger *ledger)
{
    size_t still_open = 0;
    vec_each (batch, &ledger->open_batches) {
        if (!log_has(ledger->log, batch->stream, batch->seqs)) {
            ledger->open_batches.items[still_open++] = *batch;
            continue;
        }
        struct ranges seqs = ranges_of(batch->seqs.first, batch->seqs.last);
        for (struct ranges_walk walk = {&seqs}; ranges_step(&walk);) {
            struct job_view *view = find_view(ledger, (job_id){batch->stream, walk.number});
            if (view && view->job->submit && !view->in_effect)
                take_effect(ledger, view, NULL);
        }
    }
    ledger->open_batches.count = still_open;
}

void ledger_finish_updates(struct ledger *ledger)
{
    complete_batches(ledger);
    if (!ledger->settings.classes_are_stale)
        return;
    ledger->settings.classes_are_stale = false;
    ledger->listener.classes_expire(ledger->listener.context);
    vec_each (view, &ledger->jobs)
        if (view->in_effect)
            renew_class(ledger, view);
}

void ledger_end_history(struct ledger *ledger)
{
    history_apply(ledger);
    ledger->takes_history = false;
}

void ledger_start(struct ledger *ledger)
{
    ledger->has_started = true;
    history_apply(ledger);
    ledger_finish_updates(ledger);
}

/* Does nothing for a job that is unknown here. */
static void drop(struct ledger *ledger, job_id id)
{
    struct job_change change = {id};
    struct summary *summary = archive_find(&ledger->archive, id);
    if (summary) {
        account_summary(ledger, summary, -1);
        archive_remove(&ledger->archive, summary);
        ledger->listener.job_changed(ledger->listener.context, &change);
    }
    struct job_view *view = find_view(ledger, id);
    if (!view)
        return;
    struct job_view gone = *view;
    *view = (struct job_view){0};
    free(map_remove(&ledger->early_permits, record_id_key(id)));
    if (gone.in_effect) {
        assert(ledger->finished_count >= gone.finished);
        account_job(ledger, gone.job, -1);
        ledger->finished_count -= gone.finished;
        change.before = snapshot_of(gone.job);
        ledger->listener.job_changed(ledger->listener.context, &change);
    }
    pool_release_state(ledger->pool, gone.job);
}

/* A few bytes can name billions of jobs, so this walks whichever is fewer: those, or the known. */
void ledger_drop(struct ledger *ledger, uint64_t stream, const struct ranges *seqs)
{
    if (ranges_size(seqs) <= ledger->jobs.count + ledger->archive.slots.count) {
        for (struct ranges_walk walk = {seqs}; ranges_step(&walk);)
            drop(ledger, (job_id){stream, walk.number});
        return;
    }
    vec_each (slot, &ledger->archive.slots)
        if (*slot && (*slot)->id.stream == stream && ranges_has(seqs, (*slot)->id.seq))
            drop(ledger, (*slot)->id);
    vec_each (view, &ledger->jobs)
        if (view->job && view->job->id.stream == stream && ranges_has(seqs, view->job->id.seq))
            drop(ledger, view->job->id);
}
