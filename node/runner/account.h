/* The Unix account that a task runs as. */
#pragma once

#include "gossip/base/error.h"

#include <sys/syscall.h>
#include <sys/types.h>

/* The raw calls act on one thread, where the C library's would change the ids of all. */
#ifdef SYS_setresuid32
#define ID_CALL(name) SYS_##name##32
#else
#define ID_CALL(name) SYS_##name
#endif

struct account {
    bool adopt; /* we are root, and must take on these ids; otherwise they are ours already */
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    size_t group_count;
    char *home;
};

/* Fails with CAUSE_MISSING for an unknown user, and for another user than ours unless we are root.
 * It may block, and any thread may call it. Answers are remembered for a few seconds. */
bool account_find(const char *user, struct account *account, struct error *error);
void account_free(struct account *account);
/* Between these two, the calling thread alone has the user's rights over files, and not root's. */
void account_take_file_rights(const struct account *account);
void account_return_file_rights(const struct account *account);
