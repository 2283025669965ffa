/* The names of this machine's users. The caller frees each, unless noted. */
#pragma once

#include "gossip/base/alloc.h"

#include <sys/types.h>

enum {
    ACCOUNT_ENTRY_BYTES = 16 << 10 /* of memory for one entry of the password database */
};

/* NULL if the user has no account. */
char *user_account_name(uid_t uid);
/* The user's number, as text. */
NEVER_NULL char *user_number_of(uid_t uid);
/* The account name of the user that runs this process, or NULL if it has none. The name is cached,
 * so do not free it, and call this from one thread only. */
const char *user_own_account_name(void);
