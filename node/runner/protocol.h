/* What the agent and its runner say to each other, on DATA_DIR/runner/socket. A message is its
 * length in four bytes, then msgpack values of which the first is its type. An upgraded agent meets
 * an older runner, so unknown types and trailing fields are ignored, and the version changes only
 * when that is not enough. */
#pragma once

#include "gossip/base/vec.h"
#include "node/core/attempt.h"
#include "node/runner/redirect.h"

#define RUNNER_FOLDER "runner"
#define RUNNER_SOCKET "socket"

enum {
    RUNNER_PROTOCOL_VERSION = 1,
    RUNNER_REVISION = 1, /* grows with what a runner can do; 0 had no limits and no redirection */
    RUNNER_FIRST_FD = 3, /* a new runner finds its agent here */
    MAX_RUNNER_MESSAGE = 8 << 20,
    RUNNER_HEARTBEAT_MS = 200, /* a fifth of the shortest lease */
};

enum runner_message {
    /* To the agent. A connection opens with a refusal, or with a greeting and the list. */
    RUNNER_REFUSAL = 1, /* whether another runner holds the lock, text */
    RUNNER_GREETING,    /* version, process id, whether the journal is damaged, revision */
    RUNNER_ENTRY,       /* assignment; RUNNER_ENDED follows if it has */
    RUNNER_LISTED,
    RUNNER_ENDED, /* attempt, end */

    /* To the runner. */
    RUNNER_START = 32, /* request */
    RUNNER_STOP,       /* attempt, ending */
    RUNNER_FORGET,     /* attempt */
    RUNNER_HEARTBEAT,
    RUNNER_DISCARD,
    RUNNER_SHUT_DOWN,
};

/* All that it takes to start a task, so that the runner keeps no settings. */
struct task_request {
    struct assignment assignment;
    char *user;
    string_vec command;
    string_vec env; /* NAME=VALUE, each name once; HOME, USER and LOGNAME default to the user's */
    char *cwd;      /* empty for none */
    bool cwd_required;
    char *scratch_parent;
    uint32_t umask;
    uint64_t open_files;
    int64_t timeout_ms;
    int64_t grace_ms;
    int64_t lease_ms;
    bool at_most_once;
    char *cgroup_parent; /* empty for none */
    char *cwd_variable;  /* the name of one that gets the task's directory; empty for none */
    struct redirect redirects[REDIRECT_COUNT];
};

void write_task_request(struct buf *out, const struct task_request *request);
/* The caller frees it, also if the reader has failed. */
struct task_request read_task_request(struct reader *in);
void task_request_free(struct task_request *request);

/* One end of a connection. It never blocks. */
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
void wire_end(struct wire *wire);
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

/* CLOCK_BOOTTIME, by which both sides keep time. */
int64_t runner_now_us(void);
int64_t runner_now_ms(void);
/* What the calling thread has used. */
int64_t runner_thread_cpu_us(void);
