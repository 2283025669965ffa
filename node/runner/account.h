/* The Unix account that a task runs as. */
#pragma once

#include "gossip/base/error.h"

#include <sys/types.h>

struct account {
    bool adopt; /* we are root, and must take on these ids; otherwise they are ours already */
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    size_t group_count;
    char *home;
};

/* Fails for an unknown user, and for another user than ours unless we are root. It may block, and
 * any thread may call it. Answers are remembered for a few seconds. */
bool account_find(const char *user, struct account *account, struct error *error);
void account_free(struct account *account);
