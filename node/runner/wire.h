/* One end of a connection between the agent and its runner. It never blocks. */
#pragma once

#include "node/runner/protocol.h"

struct wire {
    int fd; /* -1 for none: messages can still be queued */
    struct buf in;
    size_t taken; /* of `in` */
    struct buf out;
    size_t sent;  /* of `out` */
    size_t begun; /* where the message being written starts */
};

enum wire_status {
    WIRE_EMPTY, /* all that was sent has been read */
    WIRE_MORE,
    WIRE_CLOSED,
};

/* Write the message's fields to the buffer, then call wire_end(). */
struct buf *wire_begin(struct wire *wire, enum runner_message type);
/* False, and the message is dropped, if it is over MAX_RUNNER_MESSAGE. */
bool wire_end(struct wire *wire);
/* Queues a message without fields. */
void wire_put(struct wire *wire, enum runner_message type);
/* Sends what the socket takes. Returns whether nothing is left. What a closed peer will never read
 * is dropped, but what it had sent can still be read. */
bool wire_flush(struct wire *wire);
/* Reads once. Take the messages after each call, whatever it returns. */
enum wire_status wire_fill(struct wire *wire);
/* The next whole message, which holds until the next fill. */
bool wire_take(struct wire *wire, uint64_t *type, struct reader *body);
void wire_close(struct wire *wire);
