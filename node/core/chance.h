/* What keeps a job with pending tasks from starting, besides caps, room and policy order. The
 * claimer, preemption and `why` all ask here. */
#pragma once

#include "node/core/health.h"

/* On any machine: its steward and those of its caps are there, and its settings have arrived. */
bool chance_can_be_granted(const struct core *core, const struct job_view *view);
/* Of the matching machines that take tasks, and do not stay away from the job. -INFINITY for none.
 */
double chance_best_score(const struct core *core, const struct job *job);
/* The score that a machine needs now: the best of any while --prefer-wait lasts, else -INFINITY. */
double chance_least_score(const struct core *core, const struct job_view *view);

struct chance {
    bool is_open;
    int64_t until_ms; /* if not: when to look again, or NEVER if a change will tell */
    uint64_t tasks;   /* if so: these two as in struct health_verdict */
    bool takes_repeats;
};

/* For this machine, which matches the job. */
struct chance chance_here(const struct core *core, const struct job_view *view);
/* The same where tasks were evicted for it: the planner cannot know of a back-off. */
struct chance chance_after_eviction(const struct core *core, const struct job_view *view);
double chance_own_score(const struct core *core, const struct job_class *class);
