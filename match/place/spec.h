/* A job as its owner described it. */
#pragma once

#include "gossip/base/error.h"
#include "gossip/base/vec.h"
#include "match/place/resources.h"

enum {
    MAX_SPEC_BYTES = 1 << 20, /* encoded */
    MAX_JOB_NAME_BYTES = 256,
    MAX_JOB_TASKS = 10000000,
    MAX_INDEX_RANGES = 1000000, /* separate ones, of an array's indexes and of its tasks */
    MAX_JOB_EXPRESSIONS = 64,   /* of each kind */
    MAX_JOB_LABELS = 256,
    MAX_JOB_CPUS = 65536,
    MAX_JOB_RETRIES = 1000,
    MAX_JOB_LIMITS = 16,
    MAX_JOB_DEPENDENCIES = 10000,
    WHOLE_PERCENTAGE = 10000, /* in the hundredths of `max_running` */
    MIN_LEASE_MS = 1000,
    DEFAULT_LEASE_MS = 30000,
    DEFAULT_GRACE_MS = 10000,
    DEFAULT_MAX_CRASHES = 5,
    /* Grows with each release that adds a field, or changes what a job means. An agent neither runs
     * nor stewards a job of a higher revision, and takes one with an unknown field for such a job.
     */
    JOB_REVISION = 1,
    NOT_GIVEN = -1, /* as a umask or a limit: the task gets its agent's */
};
#define NO_LIMIT INT64_MAX
/* In the command of a job with a script, this whole word stands for the script's path. */
#define SCRIPT_WORD "{script}"
#define DEFAULT_QUEUE "default"
#define MAX_DURATION_MS (3650LL * 24 * 3600 * 1000)

/* What the `shoal run` that submitted a job has for its standard input. The numbers are stored. */
enum job_feed {
    FEED_NONE,
    FEED_FILE,
    FEED_PIPE,
};

struct spec_origin;

/* It owns all that it points to. Absent texts are NULL. */
struct job_spec {
    /* If this is set, it owns `owner`, `cwd`, `directory_id`, `architecture` and `program_env`.
     * Other specs share those, so they must not be changed. */
    struct spec_origin *origin;
    char *name;
    char *owner;
    char *queue; /* NULL for the default one */
    char *idempotency_key;
    string_vec labels; /* NAME=VALUE */

    string_vec command;
    string_vec env; /* NAME=VALUE */
    /* The submitter's variables that choose programs, for machines of its architecture. */
    string_vec program_env;
    char *architecture;
    char *program;       /* where the submitter's environment has the command; no other will do */
    char *script;        /* only in a client, which turns it into a pack */
    string_vec copy_env; /* likewise: patterns of the names of variables to take along */
    /* These name packs of one file each, which only the owner's tasks are given. */
    char *script_digest;
    char *environment_digest; /* of NAME=VALUE, each ended by a zero byte */
    int64_t stack_limit;      /* soft limits, in bytes */
    int64_t core_limit;
    char *cwd;
    char *directory_id; /* tells the submitter's `cwd` from others of its name */
    char *stdin_path;
    char *stdout_path; /* these two take %j and %a */
    char *stderr_path;
    string_vec inputs;
    string_vec outputs;
    char *input_digest; /* names what was captured of the inputs */

    string_vec require;
    string_vec prefer;
    string_vec resources; /* NAME=N */
    string_vec limits;    /* NAME or NAME:N */
    uint32_t cpus;
    uint32_t memory_mib;
    uint32_t disk_mib;
    uint32_t gpus;
    /* Job ids. Until request_submit() has replaced it, #N stands for job N of the batch, from 0. */
    string_vec after;
    string_vec after_any;

    struct ranges tasks;   /* their indexes; only 0 unless it is an array */
    struct ranges indexes; /* with a chunk, all that the array names */
    uint32_t chunk;        /* indexes for each task, which is named by its first; 0 for one */
    int32_t priority;
    int32_t max_running; /* a count, or negative for hundredths of a percent; 0 for no cap */
    int32_t umask;
    uint32_t retries;
    uint32_t max_crashes; /* how often a task may go down with its machine; 0 for no limit */
    uint32_t revision;    /* the JOB_REVISION of the agent that accepted it */
    uint32_t feed;        /* an enum job_feed */
    int64_t timeout_ms;   /* 0 for none */
    int64_t grace_ms;
    int64_t lease_ms; /* 0 until the agent that accepts the job puts its own */
    int64_t prefer_wait_ms;

    bool lease_grows;  /* nobody gave --lease, so old runs get longer: see lease_of_run_ms() */
    bool cwd_required; /* named by --cwd, so a scratch directory will not do */
    bool is_array;
    bool descending; /* the highest index goes first */
    bool held;
    bool at_most_once;
    bool preemptible;
    bool slurm_variables;
    bool scratch;   /* runs in a throw-away directory */
    bool if_needed; /* runs in the submit directory where that is shared, despite its inputs */
    bool append;    /* to its --stdout and --stderr */
    bool clean_env;
    bool all_env;
    bool attached; /* a `shoal run` reads its output as it comes */
};

/* A blip should not cost a task days of work. So a lease that grows is a tenth of the age that the
 * run had when its machine fell silent, and between one and ten plain leases. */
static inline int64_t lease_of_run_ms(int64_t lease_ms, bool grows, int64_t age_ms)
{
    return grows ? MIN(MAX(age_ms / 10, lease_ms), 10 * lease_ms) : lease_ms;
}

/* With the defaults, and neither a command nor an owner. */
void spec_init(struct job_spec *spec);
void spec_free(struct job_spec *spec);
typedef VEC(struct job_spec) spec_vec;
void spec_vec_free(spec_vec *specs);
void spec_copy(struct job_spec *copy, const struct job_spec *spec);
/* Has the spec share `*latest` if that has the same texts, and otherwise makes the spec's texts the
 * latest. `*latest` starts as NULL, and the caller releases it in the end. */
void spec_share_origin(struct job_spec *spec, struct spec_origin **latest);
/* These three are for an origin that may be NULL. Attaching takes a new reference. Detaching clears
 * the shared fields, and returns the spec's reference. */
void spec_attach_origin(struct job_spec *spec, struct spec_origin *origin);
struct spec_origin *spec_detach_origin(struct job_spec *spec);
void spec_origin_release(struct spec_origin *origin);
/* Its own name, or else its program's. The caller frees it. */
NEVER_NULL char *spec_name(const struct job_spec *spec);
static inline const char *spec_queue(const struct job_spec *spec)
{
    return spec->queue ? spec->queue : DEFAULT_QUEUE;
}
/* Whether each task has a directory of its own, even where the submit directory is shared. */
bool spec_needs_scratch(const struct job_spec *spec);
/* Whether all that a task leaves in a scratch directory is its output. */
bool spec_returns_leftovers(const struct job_spec *spec);
/* Whether its tasks need inputs, a script or an environment, which travel apart from the log. */
static inline bool spec_has_packs(const struct job_spec *spec)
{
    return spec->input_digest || spec->script_digest || spec->environment_digest;
}
/* Of each task. */
struct resources spec_demand(const struct job_spec *spec);
/* The last index of the task's chunk; without chunks, the task's own. */
uint32_t spec_chunk_last(const struct job_spec *spec, uint32_t task);
/* The indexes that the task stands for. The caller frees them. */
struct ranges spec_chunk_indexes(const struct job_spec *spec, uint32_t task);
/* With a chunk, moves the array from `tasks` to `indexes`, and derives the tasks. It does nothing
 * the second time. */
bool spec_cut_chunks(struct job_spec *spec, struct error *error);
/* Only the limits on numbers and sizes. */
bool spec_check_limits(const struct job_spec *spec, struct error *error);
/* Checks the limits above, the labels and the variables, and that the expressions compile. It does
 * not ask for a command or an owner. */
bool spec_check(const struct job_spec *spec, struct error *error);
/* Tagged fields, without those at their defaults. Equal specs give equal bytes. */
void spec_encode(struct buf *out, const struct job_spec *spec);
/* Skips unknown tags, and enforces the limits on numbers and sizes, but compiles nothing. On
 * failure there is nothing to free. */
bool spec_decode(struct slice bytes, struct job_spec *spec);
