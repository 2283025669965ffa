/* The pick: which job a machine with room claims next. It is a function of a view. It sends and
 * stores nothing, so any node can ask it about any machine, as `why` does. It takes these steps:
 *
 *   1. A job that the machine has reserved room for goes first (reservation.c).
 *   2. The jobs that the machine favors most are tried before the others (pick.c).
 *   3. Among those, it follows policy order (plan.c), but leaves a job to a better machine that has
 *      room for it (rivals.c).
 *   4. It reserves room for a wide job: one that is ahead, and needs more than is free
 *      (reservation.c). */
#pragma once

#include "match/pick/overlay.h"
#include "match/place/rank.h"
#include "match/queue/walk.h"

enum reservation_cause {
    RESERVED_BY_PREEMPTION, /* tasks here were stopped for the job */
    RESERVED_FOR_WIDE_JOB, /* it is first in order, and needs more than is free; at most one such */
    /* Each pick works these two out anew. */
    RESERVED_FOR_SUCCESSOR, /* a task like it has just ended here, and may still be counted */
    RESERVED_UNDER_CAP,     /* it is ahead, and needs more of a shared cap than is free */
};

/* Room that is kept for one job. Other jobs start only beside it, or if their timeouts end before
 * the room could be ready. */
struct reservation {
    enum reservation_cause cause;
    uint32_t tasks;
    struct record_id job;
    struct resources demand; /* on this machine, for each task */
    int64_t ready_ms; /* no later than the room could be ready; NEVER if that is no concern */
    int64_t until_ms; /* NEVER while tasks are still being stopped for it */
    const struct job_class *excludes; /* under a cap: the class that it leaves no room for */
};

typedef VEC(struct reservation) reservation_vec;

/* What any node can tell about a job that has pending tasks. */
struct job_facts {
    struct cluster_view machines; /* without those that stay away from the job */
    struct absence
        failed_machines;  /* machines on which it has failed, and that may leave it to others */
    double least_score;   /* that a machine needs now; -INFINITY unless --prefer-wait lasts */
    int64_t runnable_ms;  /* when it came to have pending tasks */
    int64_t claimable_ms; /* the same, or when a wait or a setting last let more machines take it */
    bool is_capped;
};

struct cluster_source {
    void *context;
    /* Zero if the job is not known. */
    struct queued_job (*find)(void *context, struct record_id job);
    struct job_facts (*describe)(void *context, struct record_id job);
    /* Whether the job could use room that was kept for it. This may look at every machine. */
    bool (*could_start)(void *context, struct record_id job);
    struct supply (*supply)(void *context, const struct job_class *class);
};

/* What one machine may do about a job that it matches, apart from room, caps and order. */
struct eligibility {
    uint64_t tasks;     /* that it may claim */
    int64_t until_ms;   /* if none: when to look again, or NEVER if an event will tell */
    bool takes_repeats; /* tasks that have failed on it */
    bool is_invited;
    bool is_steward;
    bool may_prefetch;
};

struct machine_source {
    void *context;
    /* With `after_preemption`, a back-off after failures is ignored: whoever ordered the preemption
     * could not know of it. */
    struct eligibility (*judge)(void *context, struct record_id job, bool after_preemption);
    /* Until when the machine leaves all jobs of the class alone, or 0. */
    int64_t (*avoids_until_ms)(void *context, const struct job_class *class);
    /* Fills in the demand and `ready_ms` of a wide job's reservation, from the tasks that run. */
    void (*forecast)(void *context, const struct job_class *class, const struct resources *used,
                     struct reservation *reservation);
};

struct pick_view {
    struct instant time;
    struct tree *tree; /* the pick changes it, but undoes that before it returns */
    struct cluster_view machines;
    size_t peer_count;
    int64_t lag_ms; /* roughly how long a record takes to reach every node */
    struct cluster_source cluster;

    const struct member *self; /* the machine that picks, whose profile is known */
    bool is_local;             /* `self` is this node, so the tree's marks of local jobs apply */
    struct machine_source machine;
    struct resources running;  /* what its tasks take */
    struct resources used;     /* the same, with all that it has claimed */
    overlay unlogged;          /* borrowed; nothing in it has expired */
    struct record_id last_job; /* of the task that ended here last */
    int64_t gained_room_ms;    /* when that was, or when the machine started or changed */
    int64_t cap_freed_ms;      /* when any cap last gained room */
    uint64_t window;           /* how many of the first tasks in order it chooses among */
    uint32_t refusals_in_a_row;
};

struct pick {
    struct record_id job;
    uint32_t tasks; /* 0 if there is nothing to claim */
    /* The steward is to grant none beyond this many running tasks; 0 for no bound. */
    uint32_t ceiling;
    bool takes_repeats;
    bool awaits_log;     /* any new record may let it claim */
    int64_t again_at_ms; /* when a job that was passed over may be taken */
    int64_t rest_ms;     /* after a long search that found nothing, the pause before the next */
};

/* `reservations` has those that the last pick left, and gets those that this one leaves. */
struct pick pick_next(const struct pick_view *view, reservation_vec *reservations);

/* How many tasks of the class the member could take beside `used`; 0 if it does not match. */
uint32_t pick_room(const struct member *member, const struct job_class *class,
                   const struct resources *used);
/* In a large cluster, only invited machines look at a new job at once, since ranking costs by the
 * number of machines. The others wait this long. */
int64_t pick_delay_for_news_ms(size_t peer_count);

/* Steps of the pick that `why` asks about. */

/* The wide job that the machine would reserve room for, or zero. */
struct record_id pick_wide_job(const struct pick_view *view);
/* Whether the machine would reserve room for the job, if that were first in order. */
bool pick_would_reserve(const struct pick_view *view, const struct queued_job *job);

struct cap_reservation {
    uint64_t tasks;       /* that the job may start beside it; NO_CAP if there is none */
    struct record_id job; /* that it is for */
    struct cap cap;
    bool spares_a_classmate; /* another job of the class is ahead of the one that it is for */
};

/* Narrow tasks would take each unit of a shared cap as it comes free, and starve a wide job. So a
 * job leaves enough of the cap for one task of a wider job that is ahead of it. */
struct cap_reservation pick_cap_reservation(const struct pick_view *view,
                                            const struct queued_job *job);

/* Prefetching: claiming tasks before there is room for them. `reservations` is as for pick_next(),
 * but NULL if none is for a wide job or a preemption. */

typedef VEC(struct pick) pick_vec;

/* At most that many tasks, in the order of the pick. The view's `used` is as it will be when the
 * next task has ended. The caller frees them. */
pick_vec pick_prefetch(const struct pick_view *view, reservation_vec *reservations, uint32_t tasks);
/* How many prefetched tasks of the job may start now, beside a `used` that leaves them out. It is 0
 * if another job should go first. */
uint32_t pick_prefetched_room(const struct pick_view *view, reservation_vec *reservations,
                              const struct queued_job *job);
