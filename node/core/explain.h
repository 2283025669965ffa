/* The parts of `why`. They ask the functions that decide, and put the answers into words. Those
 * that return a text return the reason, or NULL if the cause that they look for is not there. */
#pragma once

#include "node/core/state.h"
#include "node/core/why.h"

/* The matching machines that are up, by what they would do with one job. */
struct field {
    candidate_vec open;     /* would take it, given room; as from rank_all() */
    size_t with_room;       /* of those: they come first */
    candidate_vec lesser;   /* these wait for --prefer-wait to pass */
    candidate_vec outdated; /* these would match after an upgrade */
    candidate_vec drained;
    candidate_vec ailing;
    candidate_vec faulty; /* these stand aside by themselves */
    candidate_vec hindered;
    candidate_vec barred;
    candidate_vec backing_off;
};

struct inquest {
    const struct core *core;
    const struct job_view *view;
    const struct job *job;
    struct field field;
    struct why *why;
    struct buf *detail; /* the why's */
};

static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* explain.c */

void explain_add_job(struct named_jobs *jobs, job_id id);
/* "A, B and 3 more" */
void explain_list_jobs(const struct named_jobs *jobs, struct buf *out);
void explain_name(const struct core *core, node_id id, struct buf *out);
/* Rounded up to a second. */
void explain_time(int64_t duration_ms, struct buf *out);

/* explain_machines.c */

/* Fills the survey and the field. The reason is no-match, too-large, upgrade, drained, fault or
 * hindered. */
const char *explain_machines(struct inquest *inquest);
void explain_free_field(struct field *field);
/* "a, b and 3 more" */
void explain_list_machines(const candidate_vec *machines, struct buf *out);
/* Those that match but stay out of it, if there are any. */
void explain_left_out(const struct field *field, struct buf *out);

/* explain_cap.c */

const char *explain_cap(struct inquest *inquest);
/* For a job that has no room, once the jobs ahead are known. */
const char *explain_quota(struct inquest *inquest);

/* explain_order.c */

/* Fills `ahead`, and appends it if there are any. */
void explain_ahead(struct inquest *inquest);
/* For a job that has room: whether all of it is held for others. */
const char *explain_reserved(struct inquest *inquest);
/* For a job that has none: the machine that is being emptied for it, if there is one. */
void explain_own_hold(struct inquest *inquest);

/* explain_running.c and explain_wait.c: these always give a reason. */

const char *explain_running(struct inquest *inquest);
const char *explain_absent_steward(struct inquest *inquest);
const char *explain_wait(struct inquest *inquest);
