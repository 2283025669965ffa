/* Copying tasks' output from the agent to this process's own. */
#pragma once

#include "node/api/request.h"
#include "tools/cli/client.h"

struct stream {
    struct client *client;
    job_id job;
    int fds[OUTPUT_STREAM_COUNT]; /* where each goes; -1 if it is not wanted */
    bool follow;
    bool as_json;          /* an array's item for each attempt, in place of the bytes */
    size_t json_items;     /* printed so far */
    int write_failure;     /* an errno, or 0 */
    struct ranges missing; /* the tasks of which some output could not be had */
    json_t *away; /* causes by node, so that each is awaited once; NULL to ask every time */
    /* The job's --stdout and --stderr, or NULL. Borrowed, until the first attempt has named them.
     */
    const char *redirects[OUTPUT_STREAM_COUNT];
};

/* One attempt's output. `task` is as `show` describes it, and has a locator. */
bool stream_attempt(struct stream *stream, const json_t *task, struct error *error);
/* Each attempt of the task that comes after `seen`, which may be NULL, until the task is over. */
bool stream_later_attempts(struct stream *stream, uint32_t index, json_t *seen,
                           struct error *error);
/* A request about one task. */
json_t *stream_request(const struct stream *stream, const char *operation, uint32_t index);
