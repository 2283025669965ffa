/* Whether the `shoal run` of a job is still there. Tasks wait for it only while it is, so the
 * runner asks each second, and gives up after a silence as long as the job's lease. */
#pragma once

#include "gossip/base/map.h"
#include "node/runner/protocol.h"
#include "node/runner/relay.h"

enum {
    AUDIENCE_TICK_MS = 200,
    AUDIENCE_ASK_MS = 1000,
};

struct audience {
    job_id job;
    size_t references;
    int64_t patience_ms;
    int64_t silent_ms; /* counted in ticks, so that time in which the runner stood still is not */
    int64_t asked_ms;
    bool has_blocked;
    struct attempt_id blocked; /* the lowest task that has waited for it since the last tick */
};

/* For how long a `shoal run` may be silent. */
int64_t audience_patience_ms(const struct task_request *request);
/* A reference to the audience of the task's job. The map is by job. */
struct audience *audience_obtain(struct map *audiences, const struct task_request *request);
/* Takes NULL. */
void audience_release(struct audience *audience);
/* False for NULL. */
bool audience_is_present(const struct audience *audience);
void audience_note_blocked(struct audience *audience, const struct attempt_id *id);

void audiences_hear(struct map *audiences, job_id job);
/* Sends the questions that are due. Returns whether some reader has just been given up. */
bool audiences_tick(struct map *audiences, int64_t now_ms,
                    void (*send)(void *context, const struct relay *relay), void *context);
