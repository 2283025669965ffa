/* The outer steps of a pick: reserved room first, and then the jobs by the machine's --favor. */
#include "match/pick/private.h"

enum {
    PASSES_PER_MS_OF_REST = 20, /* bounds the time spent on jobs that are passed again and again */
    MAX_WIDE_TIERS = 16,        /* in which it looks for a wide job */
    MAX_CAP_RESERVATIONS = 64,
    CAP_RECHECK_MS = 5000, /* no event on this machine tells that a wide job has gone */
};

/* Picks again without each class that must leave all of a cap's room to a wider job. */
static struct pick pick_beside_reservations(struct search *search, bool with_wide_job)
{
    reservations_sum(search, with_wide_job);
    while (search->cap_reservations < MAX_CAP_RESERVATIONS) {
        search->tallies.count = search->rankings = search->left_to_invited = 0;
        struct pick pick = plan_pick(search);
        if (pick.tasks == 0)
            return pick;
        struct queued_job job = find_job(search->view, pick.job);
        struct cap_reservation kept = pick_cap_reservation(search->view, &job);
        pick.tasks = (uint32_t)MIN(pick.tasks, kept.tasks);
        if (pick.tasks > 0)
            return pick;
        /* The contention window may have passed over a job of the class that need not wait. */
        if (kept.spares_a_classmate && !search->has_no_window) {
            search->has_no_window = true;
            continue;
        }
        vec_push(search->reservations,
                 (struct reservation){RESERVED_UNDER_CAP, 1, kept.job, .ready_ms = NEVER,
                                      .excludes = job.class});
        search->cap_reservations++;
        search_again_at(search, search->view->time.now_ms + CAP_RECHECK_MS);
    }
    return (struct pick){0};
}

/* A tier is the jobs that the machine favors alike. Without --favor, all jobs are in one. */
static struct pick pick_in_tier(struct search *search)
{
    struct queued_job wide = reservations_wide_job(search);
    if (wide.submit && search_favor(search, &wide) < search->favor)
        return pick_beside_reservations(search, false);
    if (wide.submit && search_favor(search, &wide) == search->favor)
        reservations_yield(search, &wide);
    struct pick pick = reservations_pick(search, RESERVED_FOR_WIDE_JOB);
    if (pick.tasks > 0)
        return pick;
    search->met_wide_job = false;
    pick = pick_beside_reservations(search, true);
    if (search->met_wide_job && !reservations_wide_job(search).submit &&
        reservations_add_wide_job(search))
        return pick_beside_reservations(search, true);
    return pick;
}

/* The next lower favor at which the pick could do something. Jobs that do not fit matter only if
 * room may be reserved for one of them. */
static double next_favor(struct search *search, bool may_reserve)
{
    struct tree *tree = search->view->tree;
    struct queued_job wide = reservations_wide_job(search);
    if (!wide.submit && may_reserve)
        return tree_favor_below(tree, search->favor, NULL);
    double wide_favor = wide.submit ? search_favor(search, &wide) : INFINITY;
    bool is_above_wide = wide_favor < search->favor;
    reservations_sum(search, !is_above_wide);
    struct resources room = search_free_room(search);
    double favor = tree_favor_below(tree, search->favor, &room);
    return is_above_wide ? MAX(favor, wide_favor) : favor;
}

static struct pick pick_by_favor(struct search *search)
{
    search_by_favor(search);
    struct pick pick = {0};
    for (size_t tiers = 0; pick.tasks == 0 && !search->awaits_log; tiers++) {
        search->favor = next_favor(search, tiers < MAX_WIDE_TIERS);
        if (search->favor == -INFINITY)
            break;
        pick = pick_in_tier(search);
    }
    return pick;
}

/* A steward that counts running tasks would refuse the claim, since it still counts those that have
 * just ended here. */
static void await_own_results(struct search *search, struct pick *pick)
{
    const struct unlogged *result = overlay_find(&search->view->unlogged, UNLOGGED_RESULT, NULL);
    if (!result || pick->tasks == 0)
        return;
    struct queued_job job = find_job(search->view, pick->job);
    if (!pick->ceiling && !facts_of(search->view, &job).is_capped)
        return;
    *pick = (struct pick){0};
    search->awaits_log = true;
    search_again_at(search, result->until_ms);
}

struct pick pick_next(const struct pick_view *view, reservation_vec *reservations)
{
    const struct machine *machine = machine_of(view->self);
    if (view->used.cpus >= machine->capacity.cpus)
        return (struct pick){.again_at_ms = NEVER};
    struct search search = search_begin(view);
    search.reservations = reservations;
    reservations_review(&search);
    struct pick pick = reservations_pick(&search, RESERVED_BY_PREEMPTION);
    if (pick.tasks == 0)
        pick = machine->favor ? pick_by_favor(&search) : pick_in_tier(&search);
    if (pick.tasks == 0)
        pick.rest_ms = (int64_t)(search.passes / PASSES_PER_MS_OF_REST);
    await_own_results(&search, &pick);
    pick.awaits_log = search.awaits_log;
    pick.again_at_ms = search.again_at_ms;
    vec_free(&search.tallies);
    assert(pick.tasks == 0 ||
           pick.tasks <= room_beside(view, &view->used, find_job(view, pick.job).class));
    return pick;
}
