/* Jobs that wait for others. A job's steward watches them, and writes the outcome as a record, so
 * that a job's state still follows from its own records alone. */
#include "node/core/ledger/dependencies.h"
#include "node/core/steward/private.h"
#include "node/job/outputs.h"

#include <assert.h>

enum {
    RETRY_NEWS_MS = 3000 /* a job's retry may arrive before the retry of its dependency */
};

void dependencies_free(struct dependencies *dependencies)
{
    map_each (entry, &dependencies->waiting)
        vec_free((awaited_vec *)entry->value);
    map_each (entry, &dependencies->watchers)
        vec_free((job_id_vec *)entry->value);
    map_free_values(&dependencies->waiting);
    map_free_values(&dependencies->watchers);
    vec_free(&dependencies->changed);
    vec_free(&dependencies->second_looks);
}

static bool is_ours_to_watch(const struct steward *steward, const struct job *job)
{
    return job && peer_is_steward(steward->peer, job) && job_awaits_others(job) &&
           peer_understands(steward->peer, job) && !job_is_finished(job);
}

/* Of the many deliveries of an array, only the last ones can let a dependent start. */
static bool may_settle_dependents(const struct job_change *change)
{
    bool is_delivery = job_change_cause(change, ENTRY_DELIVERY) != NULL;
    return !change->job ||
           (job_is_finished(change->job) && !(is_delivery && job_has_pending_results(change->job)));
}

static void note_change(struct steward *steward, job_id id)
{
    vec_push(&steward->dependencies.changed, id);
    peer_step_again(steward->peer);
}

void dependencies_job_changed(struct steward *steward, const struct job_change *change)
{
    struct dependencies *dependencies = &steward->dependencies;
    struct key key = record_id_key(change->id);
    bool is_watched = map_get(&dependencies->waiting, key) != NULL;
    if (is_watched != is_ours_to_watch(steward, change->job) ||
        (map_get(&dependencies->watchers, key) && may_settle_dependents(change)))
        note_change(steward, change->id);
}

void steward_jobs_dropped(struct steward *steward, uint64_t stream, const struct ranges *seqs)
{
    const struct map *watchers = &steward->dependencies.watchers;
    if (ranges_size(seqs) <= watchers->count) {
        for (struct ranges_walk walk = {seqs}; ranges_step(&walk);)
            if (map_get(watchers, record_id_key((job_id){stream, walk.number})))
                note_change(steward, (job_id){stream, walk.number});
        return;
    }
    map_each (entry, watchers)
        if (entry->key.high == stream && ranges_has(seqs, (uint32_t)entry->key.low))
            note_change(steward, (job_id){stream, (uint32_t)entry->key.low});
}

static void stop_watching(struct dependencies *dependencies, job_id id)
{
    awaited_vec *open = map_remove(&dependencies->waiting, record_id_key(id));
    if (open)
        vec_free(open);
    free(open);
}

static void add_watcher(struct dependencies *dependencies, job_id awaited, job_id watcher)
{
    job_id_vec *watchers = map_get(&dependencies->watchers, record_id_key(awaited));
    if (!watchers) {
        watchers = alloc_one(job_id_vec);
        map_put(&dependencies->watchers, record_id_key(awaited), watchers);
    }
    /* A job may name another twice, and its entries must not double with each review. */
    if (watchers->count == 0 || !record_id_equal(watchers->items[watchers->count - 1], watcher))
        vec_push(watchers, watcher);
}

/* A run shows that another steward has opened the gate, even if that record has not come. */
static enum dependency_state judge(const struct steward *steward, const struct job *job,
                                   struct awaited awaited)
{
    if (job->running.count == 0 && job->succeeded.count == 0)
        return ledger_dependency_state(steward->ledger, awaited);
    link_reach(steward->link, "dependency: a run has come before its gate");
    return DEPENDENCY_MET;
}

/* Checks one of the job's dependencies, or all for NULL. A failed one cancels the job, but if the
 * job was retried after `settled_epoch`, only after a second look. */
static void review(struct steward *steward, job_id id, const job_id *only, uint32_t settled_epoch)
{
    struct dependencies *dependencies = &steward->dependencies;
    awaited_vec *open = map_get(&dependencies->waiting, record_id_key(id));
    const struct job *job = ledger_job(steward->ledger, id);
    if (!open || !is_ours_to_watch(steward, job))
        return;
    struct gate_entry gate = {job->retry_epoch};
    for (size_t i = open->count; i-- > 0 && !gate.failed.stream;) {
        struct awaited awaited = open->items[i];
        if (only && !record_id_equal(*only, awaited.id))
            continue;
        enum dependency_state state = judge(steward, job, awaited);
        if (state == DEPENDENCY_WAITS)
            add_watcher(dependencies, awaited.id, id);
        else if (state == DEPENDENCY_FAILED)
            gate.failed = awaited.id;
        else
            open->items[i] = open->items[--open->count];
    }
    if (open->count > 0 && !gate.failed.stream)
        return;
    if (gate.failed.stream && gate.epoch > settled_epoch) {
        link_reach(steward->link, "dependency: waits for news of a retry");
        vec_push(&dependencies->second_looks,
                 (struct second_look){id, gate.epoch, steward_now_ms(steward) + RETRY_NEWS_MS});
        peer_ask_to_sync(steward->peer);
        return;
    }
    link_reach(steward->link, gate.failed.stream ? "dependency: failed" : "dependency: met");
    stop_watching(dependencies, id);
    peer_append(steward->peer, id, &(struct entry){ENTRY_GATE, .gate = gate});
    assert(!is_ours_to_watch(steward, ledger_job(steward->ledger, id)));
}

static void look_again(struct steward *steward, job_id id)
{
    struct dependencies *dependencies = &steward->dependencies;
    const struct job *job = ledger_job(steward->ledger, id);
    if (!is_ours_to_watch(steward, job)) {
        stop_watching(dependencies, id);
    } else if (!map_get(&dependencies->waiting, record_id_key(id))) {
        awaited_vec open = dependencies_of(job->spec);
        map_put(&dependencies->waiting, record_id_key(id), alloc_copy(&open, sizeof(open)));
        review(steward, id, NULL, 0);
    }
    job_id_vec *watchers = map_remove(&dependencies->watchers, record_id_key(id));
    if (!watchers)
        return;
    vec_each (watcher, watchers)
        review(steward, *watcher, &id, 0);
    vec_free(watchers);
    free(watchers);
}

/* Returns when the next second look is due. */
static int64_t take_second_looks(struct steward *steward)
{
    __auto_type looks = &steward->dependencies.second_looks;
    size_t done = 0;
    for (; done < looks->count && looks->items[done].due_ms <= steward_now_ms(steward); done++)
        review(steward, looks->items[done].job, NULL, looks->items[done].epoch);
    if (done > 0) {
        looks->count -= done;
        memmove(looks->items, looks->items + done, looks->count * sizeof(*looks->items));
    }
    return looks->count > 0 ? looks->items[0].due_ms : NEVER;
}

int64_t dependencies_step(struct steward *steward)
{
    struct dependencies *dependencies = &steward->dependencies;
    /* A record that is not applied yet may be the retry of a job that seems to have failed. */
    if (ledger_has_waiting_records(steward->ledger))
        return NEVER;
    for (size_t i = 0; i < dependencies->changed.count; i++)
        look_again(steward, dependencies->changed.items[i]);
    vec_free(&dependencies->changed);
    return take_second_looks(steward);
}
