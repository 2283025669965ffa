/* The last stage of a task: a worker removes its cgroup and its workspace. */
#pragma once

#include "node/runner/task.h"

/* Once it has been wound up. It is STAGE_DONE when that is over. */
void cleaning_begin(struct task *task, struct workers *workers);
/* The same for a task of a runner that died, of which only the journal's entry is known. */
void cleaning_recover(struct task *task, struct workers *workers);
