/* Accepting jobs. A job's steward is the rendezvous choice among the members that answer a probe
 * there and then. One that has just died or been cut off would hold the job up for a lease, or for
 * as long as the cut lasts. */
#pragma once

#include "node/core/ledger.h"

struct nominee {
    node_id id;
    bool has_answered;
    bool is_settled;
};

struct submission {
    uint64_t ticket;
    uint64_t token;
    job_id first;               /* of the new jobs */
    VEC(struct job_spec) specs; /* theirs */
    holdings repeats;           /* jobs that had been accepted under the same idempotency keys */
    VEC(struct nominee) nominees;
    int64_t deadline_ms;
};

struct submits {
    VEC(struct submission) waiting; /* for the probes; written in the order that they came */
    struct map keys_in_flight;      /* idempotency keys of jobs that are not in the ledger yet */
};

void submits_free(struct submits *submits);
void submits_probed(struct core *core, node_id id, uint64_t token, bool answered);
void submits_request_done(struct core *core, uint64_t ticket);
int64_t submits_step(struct core *core);
