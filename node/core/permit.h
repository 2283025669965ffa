/* A job's steward gathers the permits that a grant needs, one cap after another, and releases those
 * that it turns out not to use. See cap.h. */
#pragma once

#include "node/core/cap.h"
#include "node/core/steward.h"

/* A claim that will be granted if the caps allow. */
struct application {
    struct claim claim;
    struct claimant from;
    struct attempts attempts;
    uint64_t nonce; /* of the petition under way */
    uint64_t cap;   /* that it is for */
    uint32_t tries;
    uint32_t refusal; /* an answer's kind, or ANSWER_GRANTED for none */
    int64_t ask_at_ms;
    int64_t expires_ms;
};

struct permits {
    VEC(struct application) applications;
    bool must_sweep;
};

void permits_free(struct permits *permits);
/* Takes the attempts over. False if too many are under way. */
bool permits_apply(struct core *core, const struct claim *claim, struct claimant from,
                   struct attempts attempts);
bool permits_are_sought_for(const struct core *core, uint64_t nonce, node_id claimant);
/* Takes out of `tasks` those that applications are under way for. Returns how many there are. */
uint64_t permits_exclude(const struct core *core, job_id id, struct ranges *tasks);
void permits_job_changed(struct core *core, const struct job_change *change);
void permits_receive_verdict(struct core *core, struct message *message, node_id via);
int64_t permits_step(struct core *core);
