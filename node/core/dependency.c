#include "node/core/state.h"

enum {
    RETRY_NEWS_MS = 3000 /* for the retry of a dependency, which that of its job may overtake */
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

static size_t count_of(const struct job_spec *spec)
{
    return spec->after.count + spec->after_any.count;
}

static char **text_at(const struct job_spec *spec, size_t index)
{
    return index < spec->after.count ? &spec->after.items[index]
                                     : &spec->after_any.items[index - spec->after.count];
}

awaited_vec dependencies_of(const struct job_spec *spec)
{
    awaited_vec all = {0};
    for (size_t i = 0; i < count_of(spec); i++) {
        struct awaited awaited = {.any_end = i >= spec->after.count};
        if (job_id_parse(*text_at(spec, i), &awaited.id))
            vec_push(&all, awaited);
    }
    return all;
}

enum dependency_state dependency_state(const struct core *core, struct awaited awaited)
{
    const struct job_view *view = ledger_view(&core->ledger, awaited.id);
    /* Nothing says how a dropped job ended. */
    if (!(view && view->finished) && !log_is_retired(core->log, awaited.id))
        return DEPENDENCY_WAITS;
    bool succeeded = view && view->finished && job_state(view->job) == STATE_SUCCEEDED;
    if (!succeeded && !awaited.any_end)
        return DEPENDENCY_FAILED;
    bool owes = view && view->finished &&
                (awaited.any_end ? job_owes_outputs(view->job) : job_owes_results(view->job));
    return owes ? DEPENDENCY_WAITS : DEPENDENCY_MET;
}

bool dependencies_check(const struct core *core, const struct job_spec *spec, struct error *error)
{
    for (size_t i = 0; i < count_of(spec); i++) {
        const char *text = *text_at(spec, i);
        job_id id;
        if (text[0] == '#')
            continue;
        if (!job_id_parse(text, &id))
            return error_input(error, "cannot wait for '%.64s': it is not a job id", text);
        if (log_is_retired(core->log, id))
            return error_input(
                error, "cannot wait for job %s: it finished long ago, and has been dropped", text);
        if (!ledger_job(&core->ledger, id))
            return error_input(
                error,
                "cannot wait for job %s, which is unknown: 'shoal jobs --all' lists the jobs",
                text);
    }
    return true;
}

bool dependencies_check_batch(const struct job_spec *specs, size_t count, struct error *error)
{
    for (size_t job = 0; job < count; job++) {
        for (size_t i = 0; i < count_of(&specs[job]); i++) {
            const char *text = *text_at(&specs[job], i);
            uint64_t place = text[0] == '#' ? strtoull(text + 1, NULL, 10) : 0;
            if (text[0] == '#' && (place >= count || place == job))
                return error_input(error,
                                   "job %zu waits for '%.32s', which is no other job of the batch",
                                   job + 1, text);
        }
    }
    return true;
}

job_id_vec core_failed_dependencies(const struct core *core, job_id id)
{
    const struct job *job = ledger_job(&core->ledger, id);
    job_id_vec failed = {0};
    if (!job || !job_awaits_others(job))
        return failed;
    awaited_vec all = dependencies_of(job->spec);
    vec_each (awaited, &all)
        if (dependency_state(core, *awaited) == DEPENDENCY_FAILED)
            vec_push(&failed, awaited->id);
    vec_free(&all);
    return failed;
}

void dependencies_resolve(struct job_spec *spec, const job_id *ids)
{
    for (size_t i = 0; i < count_of(spec); i++) {
        char **text = text_at(spec, i);
        if (**text != '#')
            continue;
        job_id id = ids[strtoull(*text + 1, NULL, 10)];
        free(*text);
        *text = alloc_string(job_id_format(id).text);
    }
}

struct map dependencies_in_use(const struct core *core)
{
    struct map ids = {0};
    vec_each (view, &core->ledger.jobs) {
        if (!view->in_effect || view->finished)
            continue;
        awaited_vec all = dependencies_of(view->job->spec);
        vec_each (awaited, &all)
            map_put(&ids, record_id_key(awaited->id), (void *)view->job);
        vec_free(&all);
    }
    return ids;
}

static bool is_ours_to_watch(const struct core *core, const struct job *job)
{
    return job && core_is_steward(core, job) && job_awaits_others(job) &&
           core_understands(core, job) && !job_is_finished(job);
}

/* Of the many deliveries of an array, only the last ones can let a dependent start. */
static bool may_settle_dependents(const struct job_change *change)
{
    bool is_delivery = change->cause && entry_of(change->cause)->kind == ENTRY_DELIVERY;
    return !change->job ||
           (job_is_finished(change->job) && !(is_delivery && job_owes_results(change->job)));
}

void dependencies_job_changed(struct core *core, const struct job_change *change)
{
    struct dependencies *dependencies = &core->dependencies;
    struct key key = record_id_key(change->id);
    bool is_watched = map_get(&dependencies->waiting, key) != NULL;
    if (is_watched != is_ours_to_watch(core, change->job) ||
        (map_get(&dependencies->watchers, key) && may_settle_dependents(change))) {
        vec_push(&dependencies->changed, change->id);
        core->stirred = true;
    }
}

static void note_if_watched(struct core *core, job_id id)
{
    if (map_get(&core->dependencies.watchers, record_id_key(id))) {
        vec_push(&core->dependencies.changed, id);
        core->stirred = true;
    }
}

void dependencies_jobs_dropped(struct core *core, uint64_t stream, const struct ranges *seqs)
{
    if (ranges_size(seqs) <= core->dependencies.watchers.count) {
        for (struct ranges_walk walk = {seqs}; ranges_step(&walk);)
            note_if_watched(core, (job_id){stream, walk.number});
        return;
    }
    map_each (entry, &core->dependencies.watchers)
        if (ranges_has(seqs, (uint32_t)entry->key.low))
            note_if_watched(core, (job_id){stream, (uint32_t)entry->key.low});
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

/* Looks at one of the jobs that it waits for, or at all for NULL. A failure cancels it only if it
 * was not retried after `settled_epoch`. */
static void review(struct core *core, job_id id, const job_id *only, uint32_t settled_epoch)
{
    struct dependencies *dependencies = &core->dependencies;
    awaited_vec *open = map_get(&dependencies->waiting, record_id_key(id));
    const struct job *job = ledger_job(&core->ledger, id);
    if (!open || !is_ours_to_watch(core, job))
        return;
    struct gate_entry gate = {job->retry_epoch};
    for (size_t i = open->count; i-- > 0 && !gate.failed.stream;) {
        struct awaited awaited = open->items[i];
        if (only && !record_id_equal(*only, awaited.id))
            continue;
        enum dependency_state state = dependency_state(core, awaited);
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
        link_reach(&core->link, "dependency: waits for news of a retry");
        vec_push(&dependencies->second_looks,
                 (struct second_look){id, gate.epoch, core_now_ms(core) + RETRY_NEWS_MS});
        catchup_ask(core);
        return;
    }
    link_reach(&core->link, gate.failed.stream ? "dependency: failed" : "dependency: met");
    stop_watching(dependencies, id);
    core_write(core, id, &(struct entry){ENTRY_GATE, .gate = gate});
}

static void look_again(struct core *core, job_id id)
{
    struct dependencies *dependencies = &core->dependencies;
    const struct job *job = ledger_job(&core->ledger, id);
    if (!is_ours_to_watch(core, job)) {
        stop_watching(dependencies, id);
    } else if (!map_get(&dependencies->waiting, record_id_key(id))) {
        awaited_vec open = dependencies_of(job->spec);
        map_put(&dependencies->waiting, record_id_key(id), alloc_copy(&open, sizeof(open)));
        review(core, id, NULL, 0);
    }
    job_id_vec *watchers = map_remove(&dependencies->watchers, record_id_key(id));
    if (!watchers)
        return;
    vec_each (watcher, watchers)
        review(core, *watcher, &id, 0);
    vec_free(watchers);
    free(watchers);
}

/* Returns when the next is due. */
static int64_t take_second_looks(struct core *core)
{
    second_look_vec *looks = &core->dependencies.second_looks;
    size_t done = 0;
    for (; done < looks->count && looks->items[done].due_ms <= core_now_ms(core); done++)
        review(core, looks->items[done].job, NULL, looks->items[done].epoch);
    if (done > 0) {
        looks->count -= done;
        memmove(looks->items, looks->items + done, looks->count * sizeof(*looks->items));
    }
    return looks->count > 0 ? looks->items[0].due_ms : NEVER;
}

int64_t dependencies_step(struct core *core)
{
    struct dependencies *dependencies = &core->dependencies;
    /* A node that is behind may not know that a failed job was retried. */
    if (core->catchup.is_behind || log_disk_failure(core->log))
        return NEVER;
    for (size_t i = 0; i < dependencies->changed.count; i++)
        look_again(core, dependencies->changed.items[i]);
    vec_free(&dependencies->changed);
    return take_second_looks(core);
}
