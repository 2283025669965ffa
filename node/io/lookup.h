/* Resolves a name on a thread of its own, which shares nothing but a pipe. So a name service that
 * hangs holds up neither the loop nor the agent's exit, as it would in libuv's thread pool. */
#pragma once

#include "node/io/endpoint.h"

/* A descriptor that becomes readable when the answer is there, or -1. To give up, close it; the
 * process must ignore SIGPIPE. */
int lookup_start(const struct endpoint *endpoint);
/* Waits at most `timeout_ms` for the answer, and closes the descriptor. Takes -1. */
void lookup_finish(int fd, int timeout_ms, struct resolution *resolution);
