/* A socket that is closed with unread bytes sends a reset, and the client loses the answer. So when
 * a request is refused before its body, a copy of the socket stays open for a few seconds, and what
 * still comes is thrown away. */
#pragma once

#include "gossip/base/vec.h"

#include <uv.h>

struct lingerer;

struct lingerers {
    uv_loop_t *loop;
    VEC(struct lingerer *) all;
};

/* Does nothing if too many linger already. */
void lingerers_add(struct lingerers *lingerers, int fd, int64_t now_ms);
/* Closes those whose time is up. */
void lingerers_sweep(struct lingerers *lingerers, int64_t now_ms);
void lingerers_free(struct lingerers *lingerers);
