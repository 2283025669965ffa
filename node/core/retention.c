#include "node/core/state.h"

enum {
    MIN_SWEEP_MS = 1000,
    MAX_SWEEP_MS = 10 * 60 * 1000,
    EXCESS_SWEEP_MS = 10000,
    MAX_DROPS_PER_SWEEP = 20000,
    MIN_WATCHED_MS = 3600 * 1000,
};

static int compare_stamps(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* Finished jobs with an earlier stamp are beyond the number that is kept. */
static uint64_t excess_cutoff_us(const struct core *core)
{
    if (core->ledger.finished_count <= core->retention.max_finished)
        return 0;
    VEC(uint64_t) stamps = {0};
    vec_each (view, &core->ledger.jobs)
        if (view->finished)
            vec_push(&stamps, view->job->updated_us);
    vec_sort(&stamps, compare_stamps);
    uint64_t cutoff_us = 0;
    if (stamps.count > core->retention.max_finished)
        cutoff_us = stamps.items[stamps.count - core->retention.max_finished - 1] + 1;
    vec_free(&stamps);
    return cutoff_us;
}

/* Only the wall clock spans restarts. It may be wrong, so it counts only for a job that this run
 * has itself seen finished for an hour. */
static bool has_expired(const struct core *core, const struct job_view *view)
{
    int64_t retention_ms = core->retention.retention_ms;
    int64_t watched_ms = core_now_ms(core) - (int64_t)view->changed_s * 1000;
    if (watched_ms >= retention_ms || watched_ms < MIN_WATCHED_MS)
        return watched_ms >= retention_ms;
    return view->job->updated_us + (uint64_t)retention_ms * 1000 <= core->link.time.wall_us;
}

static bool is_ours_to_drop(const struct core *core, const struct job *job)
{
    if (core_is_steward(core, job))
        return true;
    struct view members = core_view(core);
    return !member_is_up(swim_find(core->swim, job->term.steward)) &&
           rank_is_steward(&members, job_hash_of(job->id), swim_self(core->swim));
}

/* False if there is more to do. */
static bool drop_expired(struct core *core, const struct map *awaited)
{
    uint64_t cutoff_us = excess_cutoff_us(core);
    size_t dropped = 0;
    vec_each (view, &core->ledger.jobs) {
        if (!view->finished || !(has_expired(core, view) || view->job->updated_us < cutoff_us) ||
            map_get(awaited, record_id_key(view->job->id)) || !is_ours_to_drop(core, view->job))
            continue;
        /* The other side of a cut may have retried it. */
        if (dropped++ == MAX_DROPS_PER_SWEEP ||
            quorum_check(core, MAX(core->lease_ms, INT64_C(4) * MIN_SWEEP_MS)) != QUORUM_YES)
            return false;
        link_reach(&core->link, "retention: dropped a job");
        core_write(core, view->job->id, &(struct entry){ENTRY_DROP});
    }
    return true;
}

static bool sweep(struct core *core)
{
    struct map awaited = dependencies_in_use(core);
    bool is_done = drop_expired(core, &awaited);
    map_free(&awaited);
    return is_done;
}

int64_t retention_step(struct core *core)
{
    struct retention *retention = &core->retention;
    if (core->ledger.finished_count == 0 || core->catchup.is_behind || core->leave.is_leaving ||
        log_disk_failure(core->log))
        return NEVER;
    if (core->ledger.finished_count > retention->max_finished)
        retention->sweep_at_ms = MIN(retention->sweep_at_ms, retention->swept_ms + EXCESS_SWEEP_MS);
    if (retention->sweep_at_ms <= core_now_ms(core)) {
        int64_t period_ms = MIN(MAX(retention->retention_ms / 8, MIN_SWEEP_MS), MAX_SWEEP_MS);
        retention->swept_ms = core_now_ms(core);
        retention->sweep_at_ms = core_now_ms(core) + (sweep(core) ? period_ms : MIN_SWEEP_MS);
    }
    return retention->sweep_at_ms;
}
