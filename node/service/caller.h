/* Who is asking, and what that user may do. */
#pragma once

#include "gossip/base/error.h"
#include "gossip/base/vec.h"

#include <sys/types.h>

struct access_policy {
    uid_t agent_uid;
    /* So that its commands need no look-up. NULL if it had no account when the agent started. */
    const char *agent_name;
    bool has_task_uid;
    uid_t task_uid;        /* the account that runs every task */
    string_vec submitters; /* system accounts that may submit */
};

enum submit_right {
    SUBMIT_ALLOWED,
    SUBMIT_SYSTEM_ACCOUNT,
    SUBMIT_NAMELESS,
};

struct caller {
    uid_t uid;
    char *name; /* owned */
    bool is_administrator;
    enum submit_right submit_right;
};

/* False if that user may not use the agent at all. The caller has no name yet, unless that is
 * the policy's `agent_name`. */
bool caller_admit(const struct access_policy *policy, uid_t uid, struct caller *caller,
                  struct error *error);
/* Completes the caller once its account has been looked up: sets its name, and its right to submit.
 * `name` is NULL for a user without an account. */
void caller_set_name(const struct access_policy *policy, struct caller *caller, const char *name);
bool caller_may_submit(const struct caller *caller, struct error *error);
/* Whether it may change that owner's jobs, and read their environment and output. */
bool caller_acts_for(const struct caller *caller, const char *owner);
