#pragma once

#include "node/core/request/request.h"

/* The jobs of one submit. They have their ids, and wait for the probes that choose their stewards.
 */
struct submission {
    uint64_t ticket;
    job_id first; /* the id of the first new job */
    spec_vec given;
    VEC(struct job_spec *) specs; /* those of the new jobs */
    id_set repeats;               /* jobs that had been accepted under the same idempotency keys */
    struct probes *candidates;
    int64_t deadline_ms;
};

/* A request that waits for records to be read or fetched. */
struct refresh {
    uint64_t ticket;
    int64_t asked_ms;
    job_id job;        /* to recall, or zero */
    bool syncs;        /* it waits until this node has caught up, too */
    node_id steward;   /* whose log it is waiting to compare; 0 for none */
    node_id forgotten; /* whose jobs it recalls and then takes over; 0 for none */
};

struct leave {
    VEC(uint64_t) tickets;
    bool has_flushed;
    int64_t deadline_ms; /* 0 while tasks run */
};

struct requests {
    struct link *link;
    struct swim *swim;
    struct log *log;
    struct ledger *ledger;
    struct peer *peer;
    struct policy *policy;
    struct steward *steward;
    struct worker *worker;
    struct request_host host;

    VEC(struct submission) submissions; /* written in the order that they came */
    struct map keys_in_flight; /* idempotency keys of jobs that are not in the ledger yet */
    VEC(struct refresh) refreshes;
    struct leave leave;
};

enum {
    SECOND_DISK_PATIENCE_MS = 3000
};

static inline int64_t requests_now_ms(const struct requests *requests)
{
    return requests->link->time.now_ms;
}

/* request.c */
bool requests_can_write(const struct requests *requests, struct error *error);
/* Reports the ticket done once the records are on two disks, and frees the set. */
void requests_await(struct requests *requests, uint64_t ticket, id_set *records,
                    node_id first_choice);
/* Writes one record, about the job or with a zero id about none, and awaits that. */
void requests_write(struct requests *requests, job_id id, const struct entry *entry,
                    uint64_t ticket);

/* submit.c */
void submissions_free(struct requests *requests);
int64_t submissions_step(struct requests *requests);

/* refresh.c */
int64_t refreshes_step(struct requests *requests);

/* leave.c */
int64_t leave_step(struct requests *requests);
