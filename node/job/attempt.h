/* Names for jobs and for the attempts to run their tasks, and how an attempt ends. */
#pragma once

#include "gossip/log/record.h"
#include "gossip/wire/schema.h"
#include "match/place/machine.h"

/* A job is named by its submit record. */
typedef struct record_id job_id;
typedef VEC(job_id) job_id_vec;

struct job_id_text {
    char text[24];
};

/* k3f9x2m1q7-12: the stream in Crockford's base 32, and the sequence number. */
struct job_id_text job_id_format(job_id id);
/* Takes any letter case. */
bool job_id_parse(const char *text, job_id *id);

/* One node's time as a job's steward. Terms are ordered by number, and then by node. */
struct term {
    uint32_t number;
    node_id steward;
};

/* A steward grants each task at most once in each round, so a task and a round name an attempt. */
struct round_id {
    struct term term;
    uint32_t n;
};

struct attempt_id {
    job_id job;
    uint32_t task;
    struct round_id round;
};

int term_compare(struct term a, struct term b);
int round_id_compare(struct round_id a, struct round_id b);

static inline bool attempt_id_equal(const struct attempt_id *a, const struct attempt_id *b)
{
    return a->task == b->task && record_id_equal(a->job, b->job) &&
           round_id_compare(a->round, b->round) == 0;
}

struct key attempt_id_key(const struct attempt_id *id);
extern const struct schema_field JOB_ID_SCHEMA[];
extern const struct schema_field ROUND_ID_SCHEMA[];
void write_attempt_id(struct buf *out, const struct attempt_id *id);
struct attempt_id read_attempt_id(struct reader *in);

/* How an attempt ended. The numbers are stored. */
enum ending {
    ENDING_EXITED,       /* by itself: see the exit code and the signal */
    ENDING_TIMED_OUT,    /* a failure */
    ENDING_CANNOT_START, /* a failure: no such command, user or directory */
    ENDING_CANCELLED,
    ENDING_SUPERSEDED,    /* another run of the task won */
    ENDING_AGENT_LEFT,    /* requeued, without using up a retry */
    ENDING_VANISHED,      /* likewise: the machine restarted, or the runner or the agent was gone */
    ENDING_UNSTARTED,     /* handed back to the steward without being started */
    ENDING_PREEMPTED,     /* requeued, without using up a retry */
    ENDING_OUT_OF_MEMORY, /* a failure */
    ENDING_FILES,         /* a failure: its inputs or outputs could not be moved */
    ENDING_COUNT,
};

/* Why a machine handed a task back unstarted. The detail has the cause. The numbers are stored. */
enum hindrance {
    HINDRANCE_NONE,
    HINDRANCE_PASSING, /* such as a full disk, or inputs that are out of reach: the task waits */
    HINDRANCE_HUNG,    /* the same, for a path that does not answer */
    HINDRANCE_UNFIT,   /* the task cannot run here, and fails if that is so on every machine */
    HINDRANCE_COUNT,
};

/* What became of the pack of an attempt's outputs. The numbers are stored. */
enum delivery_state {
    DELIVERY_NONE,     /* there is no pack */
    DELIVERY_DONE,     /* delivered, fetched or given up */
    DELIVERY_PENDING,  /* on its way to the submit directory */
    DELIVERY_WITHHELD, /* too large to be sent automatically: it waits for `shoal fetch` */
    DELIVERY_STATE_COUNT,
};

enum {
    MAX_ENDING_DETAIL = 256,
    MAX_SCRATCH_PATH = 256,
    DIGEST_BYTES = 32,
};

/* The BLAKE2b hash of a pack of files. */
struct digest {
    uint8_t bytes[DIGEST_BYTES];
};

struct attempt_end {
    enum ending ending;
    int32_t exit_code;   /* 128 + the signal if killed; 126 or 127 if it cannot start; else -1 */
    uint32_t signal;     /* 0 for none */
    uint64_t started_us; /* by the holder's wall clock; 0 if unknown */
    uint64_t elapsed_us;
    uint64_t cpu_us;
    uint64_t peak_memory_kib;
    char detail[MAX_ENDING_DETAIL]; /* for people; often empty */
    enum hindrance hindrance;       /* with ENDING_UNSTARTED */
    char scratch[MAX_SCRATCH_PATH]; /* where it ran; empty for the job's own directory */
    bool has_leftovers;             /* the runner did not remove `scratch`, so the agent must */
    enum delivery_state delivery;
    struct digest output_pack;
    bool kept_aside; /* its outputs replaced files, and backups of those were kept */
    /* By descriptor: what it read of the input that `shoal run` fed it, and what it wrote to the
     * captured streams. */
    uint64_t stream_bytes[3];
};

bool attempt_succeeded(const struct attempt_end *end);
/* Whether the attempt uses up one of the task's retries. */
bool attempt_failed(const struct attempt_end *end);
const char *ending_name(enum ending ending);
/* Whether it has outputs that have yet to reach their owner. */
static inline bool attempt_has_pending_output(const struct attempt_end *end)
{
    return end->delivery >= DELIVERY_PENDING;
}
void write_attempt_end(struct buf *out, const struct attempt_end *end);
void read_attempt_end(struct reader *in, struct attempt_end *end);
/* The same form in two parts, for a result record, which has fields of its own between them. */
extern const struct schema_field END_HEAD_SCHEMA[];
extern const struct schema_field END_TAIL_SCHEMA[];

/* What a holder must remember of an attempt across a restart. The runner's journal keeps it. */
struct assignment {
    struct attempt_id id;
    uint32_t number; /* SHOAL_ATTEMPT: counts from 1, without the attempts that were handed back */
    struct resources demand;
    uint64_t gpus; /* a bit for each of the machine's GPUs that is assigned to this attempt */
};

void write_assignment(struct buf *out, const struct assignment *assignment);
struct assignment read_assignment(struct reader *in);
