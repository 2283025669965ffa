/* A request to the agent: one JSON object, named by its "op". Parsing is pure, and takes any bytes.
 * docs/formats.md describes the fields. */
#pragma once

#include "node/api/event_query.h"
#include "node/api/job_filter.h"
#include "node/api/queue_json.h"
#include "node/runner/output.h"

#include <jansson.h>

enum {
    MAX_REQUEST_BYTES = 4 << 20,
    MAX_REQUEST_JOBS = 1000, /* so that a large file leaves the loop time for other work */
    MAX_DIRECTORY_BYTES = 4096,
};

enum operation {
    OP_SUBMIT,
    OP_MATCH,
    OP_JOBS,
    OP_SHOW,
    OP_TASKS, /* as OP_SHOW, for one who is about to read their output */
    OP_WHY,
    OP_WAIT,
    OP_FOLLOW,
    OP_READ,
    OP_ATTACH,
    OP_TURN,
    OP_FEED,
    OP_FETCH,
    OP_SCRIPT,
    OP_CANCEL,
    OP_HOLD,
    OP_RELEASE,
    OP_RETRY,
    OP_SET,
    OP_NODES,
    OP_STATUS,
    OP_FORGET,
    OP_LEAVE,
    OP_RESTART,
    OP_DRAIN,
    OP_RESUME,
    OP_SET_NODE,
    OP_QUEUES,
    OP_SET_QUEUE,
    OP_REMOVE_QUEUE,
    OP_LIMITS,
    OP_SET_LIMIT,
    OP_REMOVE_LIMIT,
    OP_TOKEN,
    OP_REVOKE,
    OP_EVENTS,
    OP_USAGE,
    OP_DOCTOR,
    OP_COUNT,
};

/* ID or ID:INDEX. */
struct target {
    job_id job;
    bool has_index;
    uint32_t index;
};

typedef VEC(struct target) target_vec;

/* Which attempt of a task, and where it ran. Clients get it as text, and hand it back. */
struct locator {
    struct round_id round;
    node_id holder; /* 0 for no attempt */
};

/* A place in the list of jobs, which is by age. Clients hand this back too. */
struct job_cursor {
    uint64_t time_us;
    job_id id;
};

typedef VEC(struct job_spec) spec_vec;

struct request {
    enum operation operation;
    target_vec targets;
    spec_vec jobs; /* checked, and without owners */
    bool more;     /* the next request goes on with the same submission */
    bool follow;
    bool tasks_only; /* a wait ends with the tasks, and not with their outputs */
    bool newest;     /* jobs are listed from the youngest */
    bool count;      /* and all that pass the filter are counted */
    bool brief;      /* and their nulls and zero counts are left out */
    bool consume;    /* what is read of the output need not be kept */
    bool ends;       /* the input, after `data` */
    bool owed_only;  /* a fetch leaves out what has been delivered */
    bool read_only;
    bool by_user; /* these two say what usage is not summed over */
    bool by_queue;
    bool has_priority;
    bool has_max_running;
    int32_t priority;
    int32_t max_running;
    int64_t max;        /* of a limit */
    int64_t timeout_ms; /* -1 for none */
    int64_t from;       /* the lowest index wanted */
    int64_t limit;      /* of tasks or jobs; 0 for a full page */
    int64_t life_ms;    /* of a token; 0 for the default */
    int64_t offset;     /* of `data` in the input */
    int64_t source;     /* the number that a `shoal run` has drawn for its input; 0 for none */
    struct buf data;
    struct job_cursor after;
    struct locator locator;
    int64_t offsets[OUTPUT_STREAM_COUNT]; /* -1 for a stream that is not wanted */
    char *node;
    char *directory; /* to fetch into; NULL to discard */
    char *name;      /* of a queue or a limit, in lower case */
    char *token;     /* to revoke, or NULL */
    char *user;      /* whose tokens to revoke, or NULL */
    string_vec attributes;
    queue_change_vec settings;
    struct job_filter filter;
    string_vec nodes; /* to examine, or whose events are wanted */
    struct event_query events;
};

extern const char *const output_stream_names[OUTPUT_STREAM_COUNT];

/* On failure there is nothing to free. */
bool request_parse(struct slice bytes, struct request *request, struct error *error);
void request_free(struct request *request);
void spec_vec_free(spec_vec *specs);

bool target_parse(const char *text, struct target *target, struct error *error);
json_t *target_to_json(const struct target *target);
json_t *locator_to_json(struct locator locator);
json_t *job_cursor_to_json(struct job_cursor cursor);
