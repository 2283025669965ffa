/* Reserving room under a shared cap, for a wide job that is ahead. */
#include "match/pick/private.h"

enum {
    MAX_CLASSES_AHEAD = 16,
    MAX_JOBS_AHEAD = 4096, /* of its own class */
};

/* What one of the job's tasks takes of a cap that it counts against. */
static uint64_t takes_of(const struct tree *tree, const struct queued_job *job,
                         const struct cap *cap)
{
    const struct resources *demand = &job->class->demand;
    if (cap->kind == CAP_LIMIT)
        return tree_limit_cap(tree, job, cap->name).each;
    if (cap->kind == CAP_MAX_GPUS)
        return demand->gpus;
    return cap->kind == CAP_MAX_MEMORY ? demand->memory_mib : demand->cpus;
}

/* The job's shared caps, as they would be if a task of the other job ran. */
static cap_vec caps_beside(const struct tree *tree, struct walk *walk, const struct queued_job *job,
                           const struct queued_job *other)
{
    walk_suppose(walk, other->submit, 1);
    cap_vec caps = tree_shared_caps(tree, job);
    walk_suppose(walk, other->submit, -1);
    return caps;
}

/* Whether the wide job's cap `own` has room, or will once tasks under `shared` have ended. */
static bool is_no_obstacle(struct cap own, const struct cap *shared)
{
    return own.room > 0 ||
           (own.kind == shared->kind && strcmp(own.name, shared->name) == 0 && own.used > 0);
}

/* False if another cap blocks the wide job, or if its tasks are too large for this cap. */
static bool could_use_room(const struct tree *tree, const struct queued_job *wide,
                           const struct cap *cap)
{
    uint64_t each = takes_of(tree, wide, cap);
    bool leaves = each > cap->each && each <= cap->max && tree_own_cap(tree, wide).room > 0 &&
                  is_no_obstacle(tree_queue_cap(tree, wide), cap);
    vec_each (text, &wide->spec->limits) {
        struct limit_use use;
        leaves = leaves && limit_use_parse(*text, &use, NULL) &&
                 is_no_obstacle(tree_limit_cap(tree, wide, use.name), cap);
    }
    return leaves;
}

struct cap_reservation pick_cap_reservation(const struct pick_view *view,
                                            const struct queued_job *job)
{
    struct cap_reservation kept = {NO_CAP};
    if (job->spec->limits.count == 0 && tree_queue_cap(view->tree, job).kind == CAP_NONE)
        return kept;
    struct walk *walk = walk_begin(view->tree, &(struct walk_rules){.last_job = view->last_job,
                                                                    .now_us = view->time.wall_us,
                                                                    .shows_capped = true});
    vec_each (entry, &view->unlogged) {
        struct queued_job claimed;
        if (entry->kind == UNLOGGED_CLAIM && search_unlogged_tasks(view, entry, &claimed) > 0)
            walk_suppose(walk, claimed.submit, entry->tasks);
    }
    uint64_t room = tree_cap(view->tree, job).room;
    size_t classes = 0;
    size_t classmates = 0;
    while (classes < MAX_CLASSES_AHEAD && classmates < MAX_JOBS_AHEAD && room > 0) {
        const struct queued_job *next = walk_peek(walk);
        if (!next || next->submit == job->submit)
            break;
        if (next->class == job->class) {
            walk_pass(walk);
            classmates++;
            continue;
        }
        classes++;
        struct queued_job ahead = *next;
        walk_pass_class(walk);
        /* The job ahead may be wider under one cap, while another is the tightest. */
        cap_vec caps = caps_beside(view->tree, walk, job, &ahead);
        vec_each (cap, &caps) {
            if (cap->room < room && could_use_room(view->tree, &ahead, cap) &&
                view->cluster.could_start(view->cluster.context, ahead.submit->id)) {
                kept = (struct cap_reservation){cap->room, ahead.submit->id, *cap, classmates > 0};
                room = cap->room;
            }
        }
        vec_free(&caps);
    }
    walk_end(walk);
    return kept;
}
