/* The state of one pick, and what the pick's files call in each other. */
#pragma once

#include "match/pick/pick.h"

#include <assert.h>
#include <math.h>

/* How many tasks of a class this pick has left to machines that the class prefers. */
struct class_tally {
    const struct job_class *class;
    uint64_t tasks;
};

/* The working state of one pick. */
struct search {
    const struct pick_view *view;
    reservation_vec *reservations; /* NULL if it does not reserve */
    struct resources used_or_reserved;
    /* A task with a timeout this short ends before reserved room could be ready. */
    int64_t backfill_ms;
    bool by_favor; /* it looks only at the jobs with this --favor */
    double favor;
    bool met_wide_job;  /* one that would fit only if tasks here ended */
    bool has_no_window; /* it takes the very first job that it can claim */
    bool awaits_log;
    size_t passes;
    size_t cap_reservations;
    size_t rankings;
    size_t left_to_invited;
    VEC(struct class_tally) tallies;
    int64_t again_at_ms;
};

static inline struct search search_begin(const struct pick_view *view)
{
    return (struct search){view, .again_at_ms = NEVER};
}

static inline void search_again_at(struct search *search, int64_t time_ms)
{
    search->again_at_ms = MIN(search->again_at_ms, time_ms);
}

static inline struct queued_job find_job(const struct pick_view *view, struct record_id job)
{
    return view->cluster.find(view->cluster.context, job);
}

static inline struct job_facts facts_of(const struct pick_view *view, const struct queued_job *job)
{
    return view->cluster.describe(view->cluster.context, job->submit->id);
}

static inline uint32_t room_beside(const struct pick_view *view, const struct resources *used,
                                   const struct job_class *class)
{
    return resources_room(&machine_of(view->self)->capacity, used, &class->demand);
}

/* search.c */

/* How many more tasks of the job are running or about to run than the log shows, by this entry. */
uint32_t search_unlogged_tasks(const struct pick_view *view, const struct unlogged *entry,
                               struct queued_job *job);
/* A walk in policy order, which supposes that those tasks are running. It shows only the jobs that
 * fit in `room`, unless that is NULL. */
struct walk *search_begin_walk(struct search *search,
                               bool (*admits)(void *search, const struct job_class *class),
                               const struct resources *room);
/* For such a walk: the classes that the machine would take if it were empty. */
bool search_admits(void *context, const struct job_class *class);
/* What is left for the jobs that have no reservation. */
struct resources search_free_room(const struct search *search);
/* How many of the job's tasks may start here now. */
uint32_t search_room(const struct search *search, const struct queued_job *job);
/* If the machine may claim none of the job, the search notes when that may change. */
struct eligibility search_judge(struct search *search, const struct queued_job *job,
                                bool after_preemption);
/* Skips the walk's job. After too many single jobs, it skips the job's whole class. */
void search_pass(struct search *search, struct walk *walk);
/* What the machine's --favor makes of the job; 0 without one. */
double search_favor(const struct search *search, const struct queued_job *job);
/* Makes its walks show only the jobs with its `favor`, and starts that above every job's. */
void search_by_favor(struct search *search);

/* reservation.c */

/* Drops the reservations that are of no more use, and adds those for successors. */
void reservations_review(struct search *search);
/* Works out `used_or_reserved` and `backfill_ms`. */
void reservations_sum(struct search *search, bool with_wide_job);
/* A job for which room was reserved for that cause, and which fits now. */
struct pick reservations_pick(struct search *search, enum reservation_cause cause);
/* Zero if no room is reserved for a wide job. */
struct queued_job reservations_wide_job(const struct search *search);
/* Ends that reservation if a more urgent job has come. */
void reservations_yield(struct search *search, const struct queued_job *wide);
/* Reserves room for the first job in order if it is wide, and this machine is the one to do so. */
bool reservations_add_wide_job(struct search *search);

/* plan.c */

struct pick plan_pick(struct search *search);

/* rivals.c */

enum claimability {
    LEFT_TO_INVITED,   /* its steward has had no time to invite the best machine */
    LEFT_TO_PREFERRED, /* a machine that the job prefers has room */
    LEFT_TO_EQUAL,     /* an equally good one has, and the hash ranks it higher */
    CAN_CLAIM,
    INVITED,
};

/* For a job that could start `tasks` more, and to which this machine is not invited. */
enum claimability rivals_weigh(struct search *search, const struct queued_job *job,
                               const struct job_facts *facts, uint64_t tasks);
