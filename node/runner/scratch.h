/* The directory of a task that does not run in its job's own. */
#pragma once

#include "gossip/base/alloc.h"

/* A path in `parent` that nobody can guess. The caller frees it. */
NEVER_NULL char *scratch_choose(const char *parent);
/* Where it goes if the user cannot make it there. The caller frees it. */
NEVER_NULL char *scratch_fallback(const char *path);
/* From both places, with no more rights than the user has. It blocks. */
void scratch_remove(const char *path, const char *user);
