/* Why a job is where it is, with the figures behind the sentence. See docs/why.md. Pointers hold
 * until the core's next event, request or step. */
#pragma once

#include "match/place/survey.h"
#include "node/core/policy.h"

enum {
    MAX_NAMED_JOBS = 5,
    MAX_COUNTED_AHEAD = 10000,
};

struct named_jobs {
    uint64_t count;
    bool are_more; /* the count stopped early */
    size_t named;  /* the first few */
    job_id ids[MAX_NAMED_JOBS];
};

/* Where a task runs, and how that machine stands now among those that match. */
struct why_there {
    const struct member *member; /* NULL if nothing runs, or its machine no longer matches */
    double score;
    double best_score;
    size_t rank; /* from 1, by score: equals share one */
    size_t matching;
};

struct why {
    const char *reason;
    struct buf detail;        /* one line that says all that matters */
    struct survey survey;     /* of the machines that are up; zero unless it has pending tasks */
    struct named_jobs ahead;  /* waiting jobs that go first on the machines that it could use */
    struct named_jobs awaits; /* the jobs that it waits for, or whose failure cancelled it */
    struct cap cap;           /* that holds it; CAP_NONE for none */
    int64_t wait_left_ms;     /* of a wait that ends by itself; 0 for none, or if it is not known */
    struct why_there there;
};

struct why core_explain(const struct core *core, const struct job *job);
void why_free(struct why *why);
/* One of max-running, limit, max-cpus, max-gpus, max-memory, user-max and no-surplus. */
const char *cap_option_name(enum cap_kind kind);
