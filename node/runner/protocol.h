/* What the agent and its runner say to each other, on DATA_DIR/runner/socket. A message is its
 * length in four bytes, then msgpack values of which the first is its type. An upgraded agent meets
 * an older runner, so unknown types and trailing fields are ignored, and the version changes only
 * when that is not enough. */
#pragma once

#include "match/place/spec.h"
#include "node/job/attempt.h"
#include "node/runner/redirect.h"

#define RUNNER_SOCKET "socket"

enum {
    RUNNER_PROTOCOL_VERSION = 1,
    /* Grows with what a runner can do. A runner of revision 1, as in release 075e064, knows only
     * jobs whose own revision is 0. */
    RUNNER_REVISION = 2,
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

    /* Both ways. */
    RUNNER_RELAY = 64, /* bytes: see relay.h */
};

/* All that it takes to start a task, so that the runner keeps no settings. */
struct task_request {
    struct assignment assignment;
    char *user;
    string_vec command;
    /* NAME=VALUE, each name once. HOME, USER, LOGNAME and TMPDIR have defaults in the runner. */
    string_vec env;
    char *cwd; /* empty for a scratch directory */
    /* Always true. Without it, a runner of revision 1 would fall back to a scratch directory. */
    bool cwd_required;
    char *scratch_parent;
    uint32_t umask;
    uint64_t open_files;
    int64_t timeout_ms;
    int64_t grace_ms;
    int64_t lease_ms;
    bool lease_grows;
    bool at_most_once;
    char *cgroup_parent; /* empty for none */
    char *cwd_variable;  /* the name of one that gets the task's directory; empty for none */
    struct redirect redirects[REDIRECT_COUNT];
    uint64_t device; /* these four are as in struct task_setting */
    uint64_t inode;
    char *scratch; /* empty to let the runner choose */
    bool keeps_leftovers;
    /* It would run in its submit directory, but this machine does not share that. */
    bool is_away;
    char *program;       /* it runs only where this is executable; empty for none */
    int64_t stack_limit; /* these two are as in struct job_spec */
    int64_t core_limit;
    struct buf script;
    char *owner;   /* the job's, which differs from `user` under --run-as */
    bool attached; /* these two are as in struct job_spec */
    uint32_t feed;
};

void write_task_request(struct buf *out, const struct task_request *request);
/* The caller frees it, also if the reader has failed. */
struct task_request read_task_request(struct reader *in);
void task_request_free(struct task_request *request);
