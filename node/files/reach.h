/* Reaching the paths that jobs name: with whose rights, and how far links may lead. */
#pragma once

#include "gossip/base/error.h"

enum reach {
    REACH_ANYWHERE,  /* for the user's own process */
    REACH_AS_GUEST,  /* for the agent in a user's name: not through its own links under /proc */
    REACH_ONLY_BELOW /* the folder, whatever links and ".." there are */
};

/* As openat(), with "" for the folder itself. It fails with EXDEV on a way out of reach. */
int reach_open(int folder, const char *path, int flags, enum reach reach);
/* For an errno of that. */
const char *reach_failure(int cause);

/* Gives the calling thread, and no other, the rights of the user in place of root's. It may block.
 * On success, call reach_as_agent() when done. */
bool reach_as_user(const char *user, struct error *error);
void reach_as_agent(void);
