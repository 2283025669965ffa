/* Leaving gracefully. The node says that it has left, so that nobody gives it more, and then stays
 * until its tasks have stopped, its jobs have heirs, all that it wrote is on other disks, and all
 * that it had received is on its own. */
#pragma once

#include "node/core/nominee.h"

struct leave {
    bool is_leaving;
    bool must_hand_over;
    bool has_flushed;
    VEC(uint64_t) tickets;
    struct nominees nominees;
    uint32_t nominations;
    VEC(node_id) heirs;     /* that have not been asked to keep their records yet */
    uint64_t records_asked; /* how many of its own records it has asked peers to keep */
    size_t open_keeps;
    int64_t deadline_ms; /* 0 while tasks run */
};

void leave_free(struct leave *leave);
void leave_job_changed(struct core *core, const struct job_change *change);
void leave_kept(struct core *core);
int64_t leave_step(struct core *core);
