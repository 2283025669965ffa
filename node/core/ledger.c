#include "node/core/ledger.h"

void ledger_free(struct ledger *ledger)
{
    vec_each (view, &ledger->jobs)
        pool_release_state(ledger->pool, view->job);
    vec_free(&ledger->jobs);
    vec_free(&ledger->used);
    map_free_values(&ledger->extras_used);
    vec_free(&ledger->open_batches);
    charter_free(&ledger->charter, &ledger->pool->records);
    past_use_free(&ledger->past_use);
    map_each (entry, &ledger->by_idempotency_key)
        vec_free((job_id_vec *)entry->value);
    map_free_values(&ledger->by_idempotency_key);
}

static struct job_view *find_view(const struct ledger *ledger, job_id id)
{
    uint32_t slot = pool_job_slot(ledger->pool, id);
    return slot < ledger->jobs.count && ledger->jobs.items[slot].job ? &ledger->jobs.items[slot]
                                                                     : NULL;
}

const struct job_view *ledger_view(const struct ledger *ledger, job_id id)
{
    return find_view(ledger, id);
}

const struct job *ledger_job(const struct ledger *ledger, job_id id)
{
    const struct job_view *view = find_view(ledger, id);
    return view && view->in_effect ? view->job : NULL;
}

int64_t job_view_term_seen_ms(const struct job_view *view)
{
    return (int64_t)view->term_seen_ds * 100;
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

const job_id_vec *ledger_twins(const struct ledger *ledger, const struct job_spec *spec)
{
    return spec->idempotency_key ? map_get(&ledger->by_idempotency_key, idempotency_key_of(spec))
                                 : NULL;
}

static void index_key(struct ledger *ledger, const struct job *job)
{
    struct key key = idempotency_key_of(job->spec);
    job_id_vec *twins = map_get(&ledger->by_idempotency_key, key);
    if (!twins) {
        twins = alloc_one(job_id_vec);
        map_put(&ledger->by_idempotency_key, key, twins);
    }
    vec_push(twins, job->id);
}

static void unindex_key(struct ledger *ledger, const struct job *job)
{
    struct key key = idempotency_key_of(job->spec);
    job_id_vec *twins = map_get(&ledger->by_idempotency_key, key);
    for (size_t i = twins->count; i-- > 0;)
        if (record_id_equal(twins->items[i], job->id))
            vec_remove(twins, i);
    if (twins->count == 0) {
        vec_free(twins);
        free(map_remove(&ledger->by_idempotency_key, key));
    }
}

static void account_extras(struct ledger *ledger, uint32_t slot, const struct resources *demand,
                           int sign)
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
static void account(struct ledger *ledger, const struct job *job, struct range span, int sign)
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
            account_extras(ledger, slot, &job->class->demand, sign);
    }
}

enum {
    MAX_USE_AHEAD_US = 60000000 /* a stamp from further ahead would never decay */
};

struct entrant job_entrant(const struct job *job)
{
    return (struct entrant){job->submit,          job->spec,
                            job->class,           job_priority(job),
                            job_max_running(job), job_pending_count(job),
                            job->live_runs,       job->reserved,
                            job->errors};
}

static struct standing standing_of(const struct job *job)
{
    struct entrant entrant = job_entrant(job);
    return (struct standing){entrant, entrant.pending > 0 || job_is_open(job), job->term};
}

static void add_use(struct ledger *ledger, const struct job *job, struct decayed use)
{
    use.amount *= job->spec->cpus;
    use.at_us = MIN(use.at_us, ledger->link->time.wall_us + MAX_USE_AHEAD_US);
    past_use_add(&ledger->past_use, spec_queue(job->spec), job->spec->owner, use);
}

static void renew_class(struct ledger *ledger, struct job_view *view)
{
    struct job_context *context = charter_context(&ledger->charter, spec_queue(view->job->spec));
    view->job = pool_set_context(ledger->pool, view->job, context);
}

void ledger_renew_classes(struct ledger *ledger)
{
    vec_each (view, &ledger->jobs)
        if (view->in_effect)
            renew_class(ledger, view);
}

static void announce(struct ledger *ledger, struct job_view *view, const struct record *cause,
                     struct standing before)
{
    struct job_change change = {view->job->id, view->job, cause, before, standing_of(view->job)};
    bool finished = change.after.entrant.pending == 0 && job_is_finished(view->job);
    int64_t now_ms = ledger->link->time.now_ms;
    if (term_compare(before.term, change.after.term) != 0 || (view->finished && !finished))
        view->term_seen_ds = (uint32_t)((now_ms + 99) / 100);
    if (before.entrant.pending == 0)
        view->runnable_ms = now_ms;
    view->changed_s = (uint32_t)((now_ms + 999) / 1000) & 0x1fffffff;
    ledger->finished_count = ledger->finished_count + finished - view->finished;
    view->finished = finished;
    ledger->changed(ledger->context, &change);
}

static void take_effect(struct ledger *ledger, struct job_view *view, const struct record *cause)
{
    view->in_effect = true;
    view->is_old = ledger->takes_history;
    renew_class(ledger, view);
    add_use(ledger, view->job, view->job->use);
    account(ledger, view->job, ALL_TASKS, 1);
    if (view->job->spec->idempotency_key)
        index_key(ledger, view->job);
    announce(ledger, view, cause, (struct standing){0});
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

void ledger_apply(struct ledger *ledger, const struct record *record)
{
    const struct entry *entry = entry_of(record);
    struct job_view *view = find_view(ledger, record->subject);
    if (view && view->in_effect) {
        struct standing before = standing_of(view->job);
        class_retain(before.entrant.class);
        account(ledger, view->job, entry_span(entry), -1);
        view->job = pool_fold(ledger->pool, view->job, record);
        account(ledger, view->job, entry_span(entry), 1);
        if (entry->kind == ENTRY_RESULT)
            add_use(ledger, view->job, use_of_run(entry->result.end.elapsed_us, record->time_us));
        announce(ledger, view, record, before);
        class_release(ledger->pool->classes, before.entrant.class);
        return;
    }
    const struct job *job = pool_fold(ledger->pool, view ? view->job : NULL, record);
    vec_cover(&ledger->jobs, (size_t)pool_slot_of(job) + 1);
    view = &ledger->jobs.items[pool_slot_of(job)];
    view->job = job;
    if (entry->kind == ENTRY_SUBMIT)
        note_submit(ledger, view, record);
}

void ledger_complete_batches(struct ledger *ledger, const struct log *log)
{
    size_t still_open = 0;
    vec_each (batch, &ledger->open_batches) {
        if (!log_holds(log, batch->stream, batch->seqs)) {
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

static void drop(struct ledger *ledger, struct job_view *view)
{
    struct job_view gone = *view;
    *view = (struct job_view){0};
    if (gone.in_effect) {
        account(ledger, gone.job, ALL_TASKS, -1);
        if (gone.job->spec->idempotency_key)
            unindex_key(ledger, gone.job);
        ledger->finished_count -= gone.finished;
        ledger->changed(ledger->context,
                        &(struct job_change){.id = gone.job->id, .before = standing_of(gone.job)});
    }
    pool_release_state(ledger->pool, gone.job);
}

void ledger_drop(struct ledger *ledger, uint64_t stream, const struct ranges *seqs)
{
    if (ranges_size(seqs) > ledger->jobs.count) {
        vec_each (view, &ledger->jobs)
            if (view->job && view->job->id.stream == stream && ranges_has(seqs, view->job->id.seq))
                drop(ledger, view);
        return;
    }
    for (struct ranges_walk walk = {seqs}; ranges_step(&walk);) {
        struct job_view *view = find_view(ledger, (job_id){stream, walk.number});
        if (view)
            drop(ledger, view);
    }
}
