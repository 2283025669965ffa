/* Which jobs held the pool's cpus over the last hour, for the dashboard's chart. It is sampled by a
 * timer and kept in memory, so it starts anew with the agent. */
#pragma once

#include "node/core/core.h"

#include <uv.h>

struct shares;

struct shares *shares_create(uv_loop_t *loop, const struct core *core);
void shares_destroy(struct shares *shares);
