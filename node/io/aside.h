/* Makes a call that may never return, such as one to a file server or a name server, on a thread
 * that shares nothing but a pipe. So it holds up neither the loop nor the program's exit, as it
 * would in libuv's thread pool. */
#pragma once

#include "gossip/base/buf.h"

/* The answer is zeroed, and has at most PIPE_BUF bytes, so that it arrives in one piece. */
typedef void aside_fn(const void *question, void *answer);

/* Copies the question. Returns a descriptor that becomes readable when the answer is there, or -1.
 * To give up, close it. */
int aside_start(aside_fn *work, struct slice question, size_t answer_size);
/* Waits for so long at most, and leaves the descriptor open. Takes -1. */
bool aside_await(int fd, int timeout_ms, void *answer, size_t answer_size);
/* Both in one. The answer is left as it was if none comes. */
bool aside_call(aside_fn *work, struct slice question, int timeout_ms, void *answer,
                size_t answer_size);
