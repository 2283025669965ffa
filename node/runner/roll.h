/* The agent's copy of the runner's journal, with the starts that are on their way there. After each
 * attachment it is checked against the runner's list, so that every task ends exactly once. */
#pragma once

#include "gossip/base/map.h"
#include "gossip/base/vec.h"
#include "node/runner/protocol.h"

struct roll_entry {
    struct assignment assignment;
    bool sent;   /* to some runner; otherwise its start still waits for one */
    bool listed; /* by the runner that is being attached */
    bool ended;
    bool stopping;
    enum ending stop_ending;
};

struct roll_report {
    struct attempt_id id;
    struct attempt_end end;
};

/* Zero is an empty roll. */
struct roll {
    struct map entries;
    size_t running;
    VEC(struct roll_report) reports; /* ends that the agent has not been told yet */
};

void roll_free(struct roll *roll);
struct roll_entry *roll_find(const struct roll *roll, const struct attempt_id *id);
struct roll_entry *roll_add(struct roll *roll, const struct assignment *assignment);
/* Returns whether it was there. */
bool roll_remove(struct roll *roll, const struct attempt_id *id);
/* Queues the report, unless the attempt is unknown or has ended. */
void roll_end(struct roll *roll, const struct attempt_id *id, const struct attempt_end *end);
/* Ends the attempts that were sent and that the runner did not list. */
void roll_settle_unlisted(struct roll *roll, bool journal_damaged);
/* Hands back the attempts that no runner was asked to start. */
void roll_hand_back_unsent(struct roll *roll, const char *why);
/* Ends all as vanished, once their processes are known to be gone. */
void roll_abandon_running(struct roll *roll);
