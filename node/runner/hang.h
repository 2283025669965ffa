/* A launch or a cleaning that hangs, as on a dead file server. Its task ends in good time, whether
 * or not the worker ever returns. */
#pragma once

#include "node/runner/task.h"

/* Call it as the task's launch or its cleaning begins. */
void hang_watch(struct task *task, int64_t now_ms);
/* Ends a task whose launch is under way as `end` says. False, and nothing changes, if its command
 * has been executed meanwhile. */
bool hang_call_off(struct task *task, const struct attempt_end *end, int64_t now_ms);
/* Acts if `overdue_ms` has come. Returns whether the task's end must be reported without waiting
 * for its worker any longer. */
bool hang_step(struct task *task, int64_t now_ms);
