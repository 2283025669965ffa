/* Caps that span jobs: each named limit is one, and so is each top-level queue, with all the caps
 * under it. Each has a steward, who is named in the settings. */
#pragma once

#include "node/core/ledger/ledger.h"

/* queue:NAME or limit:NAME. */
struct cap_name {
    char text[MAX_QUEUE_NAME_BYTES + 8];
};

typedef VEC(struct cap_name) cap_name_vec;

struct cap_name cap_of_queue(const char *queue);
struct cap_name cap_of_limit(const char *limit);
/* The name of the limit, or NULL if the cap is a queue's. */
const char *cap_limit_name(const char *cap);
/* How a permit names the cap. Never 0. */
uint64_t cap_id(const char *cap);
bool job_counts_against(const struct job *job, const char *cap);

/* The caps whose permits the job needs, in the order in which it asks. The caller frees them. */
cap_name_vec ledger_caps_of(const struct ledger *ledger, const struct job_spec *spec);
/* Whether there are any. */
bool ledger_needs_permits(const struct ledger *ledger, const struct job_spec *spec);
/* The highest revision of the open jobs that count against the cap. It reads every job. */
uint32_t ledger_cap_revision(const struct ledger *ledger, const char *cap);
/* Whether the cap may have permitted a job that is not in effect here, and so is not counted. */
bool ledger_lacks_permitted_job(const struct ledger *ledger, const char *cap);

/* Zero if no steward has been named. */
struct cap_term {
    struct term term;
    const struct record *record; /* that began it */
    int64_t seen_ms;
    bool is_seized; /* from a live steward, which may go on permitting until it hears of this */
};

struct cap_term ledger_cap_term(const struct ledger *ledger, const char *cap);
/* Adds the change that begins the cap's next term. */
void ledger_draft_cap_term(const struct ledger *ledger, setting_change_vec *draft, const char *cap,
                           node_id steward, bool is_seized);
