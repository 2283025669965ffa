/* The ledger's records: what each kind says. A record's subject is its job. */
#pragma once

#include "match/place/spec.h"
#include "node/core/attempt.h"

/* The numbers are stored. A record of an unknown kind is kept and passed on. */
enum entry_kind {
    ENTRY_SUBMIT = 1,
    ENTRY_CONTROL, /* a new value of one field */
    ENTRY_CANCEL,
    ENTRY_GRANT,   /* by the steward */
    ENTRY_RESULT,  /* by the holder; also a hand-back */
    ENTRY_LAPSE,   /* by the steward: the holder's lease ran out */
    ENTRY_RESUME,  /* by the holder: it is still running, despite a lapse */
    ENTRY_EVICT,   /* by the holder of an older run of the same task */
    ENTRY_STEWARD, /* a new term */
    ENTRY_RETRY,
    ENTRY_DROP, /* by the steward: the job is over for good */
    ENTRY_KIND_END,
};

enum {
    MAX_BATCH_JOBS = 1000000,
    MAX_GRANT_TASKS = 65536,
    FIRST_TERM = 1, /* the one that a submit record begins */
};

enum control_field {
    CONTROL_PRIORITY,
    CONTROL_HELD,
    CONTROL_MAX_RUNNING, /* as in struct job_spec */

    CONTROL_FIELD_COUNT,
};

/* Some tasks' attempts in one round. */
struct attempts {
    struct round_id round;
    struct ranges tasks;
};

typedef VEC(struct attempts) attempts_vec;

struct submit_entry {
    node_id steward;
    struct range batch; /* the jobs of this stream that take effect together */
    struct job_spec spec;
};

struct control_entry {
    uint32_t field;   /* an unknown one is ignored */
    uint32_t version; /* the highest that the author had seen, plus one */
    int32_t value;
};

struct cancel_entry {
    uint32_t epoch; /* how many retries the author had seen: a later one undoes it */
    struct ranges tasks;
};

struct grant_entry {
    struct attempts attempts;
    uint32_t number; /* as in struct assignment */
    node_id holder;
    uint64_t nonce; /* of the claim that it answers */
};

struct result_entry {
    struct attempts attempts;
    uint32_t number;
    char *node_name; /* the member may be long gone when somebody asks */
    struct attempt_end end;
};

/* For a lapse, a resume or an eviction. An attempt has lapsed while the highest generation of its
 * lapses exceeds that of its resumes. */
struct lease_entry {
    struct attempts attempts;
    uint32_t generation;
};

struct steward_entry {
    struct term term;
    attempts_vec granted; /* in a hand-over: the heir grants nothing until it has seen these */
    struct ranges lost;   /* tasks of an at-most-once job that the old steward may have granted */
};

struct retry_entry {
    uint32_t epoch;
    attempts_vec forgiven; /* their failures and losses no longer count */
};

/* It owns all that it points to. */
struct entry {
    enum entry_kind kind;
    union {
        struct submit_entry submit;
        struct control_entry control;
        struct cancel_entry cancel;
        struct grant_entry grant;
        struct result_entry result;
        struct lease_entry lease;
        struct steward_entry steward;
        struct retry_entry retry;
    };
};

void entry_encode(struct buf *out, const struct entry *entry);
/* NULL for an unknown kind or a malformed body. */
struct entry *entry_decode(uint32_t kind, struct slice body);
/* Frees what it points to. */
void entry_free(struct entry *entry);
/* Frees the struct too. Takes NULL. */
void entry_destroy(struct entry *entry);
void attempts_vec_add(attempts_vec *list, struct round_id round, const struct ranges *tasks);
void attempts_vec_free(attempts_vec *list);
/* The attempts that a grant, result, lapse, resume or eviction is about; otherwise NULL. */
const struct attempts *entry_attempts(const struct entry *entry);

/* NULL for an unknown kind or a malformed body. */
static inline const struct entry *entry_of(const struct record *record)
{
    return record->decoded;
}
