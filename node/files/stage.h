/* One attempt here that waits for its directory or has files. stage.c takes it through its phases
 * on the loop, and prepare.c and collect.c block, and run on a thread with the stage as their
 * context. */
#pragma once

#include "node/files/workdir.h"

enum stage_phase {
    PHASE_LOCATING,
    PHASE_ASKING, /* for its late inputs */
    PHASE_FETCHING,
    PHASE_PREPARING,
    PHASE_RUNNING,
    PHASE_COLLECTING,
    PHASE_AWAITING_ROOM, /* for the pack of its outputs */
    PHASE_DELIVERING,
    PHASE_KEEPING, /* its outputs, on two machines, until they can be delivered */
    PHASE_CLEARING,
    PHASE_OVER,
    PHASE_PASSED_ON, /* to the runner, with nothing to do afterwards */
};

enum stage_place {
    PLACE_SCRATCH,
    PLACE_SHARED, /* the submit directory itself, so that nothing need travel */
    PLACE_NAMED,  /* this machine's directory of that name, which the job asked for */
};

/* Besides its inputs. */
enum private_pack {
    PRIVATE_SCRIPT,
    PRIVATE_ENVIRONMENT,
    PRIVATE_COUNT,
};

struct stage {
    const struct files *files; /* a thread reads only its texts */

    /* These are its record on disk, from before it has a scratch directory. */
    struct assignment assignment;
    struct job_spec spec;
    node_id author;
    char *user;
    char *scratch;       /* NULL while it has none, and if it runs in the job's directory */
    int64_t prepared_s;  /* for the marks on its inputs */
    int64_t launched_ns; /* by its directory's clock: what changed before is not the task's work */
    uint64_t boot;
    bool is_collected;
    struct attempt_end end;
    enum stage_place place;
    bool keeps_scratch; /* while the task has no other success, since it could not be packed */

    enum stage_phase phase;
    struct workdir_view workdir;
    bool must_hurry; /* the core wants its room back */
    bool is_stopped; /* with `stop_ending` */
    enum ending stop_ending;
    bool is_reported;
    bool is_forgotten;
    bool has_refetched;
    bool has_run;
    struct attempt_end run_end; /* as the runner told it */
    int64_t cramped_since_ms;   /* 0 unless its outputs have lacked room */
    int64_t collect_at_ms;
    int64_t waiting_since_ms; /* for its directory or its latest chore */
    VEC(struct pack *) packs; /* pinned: the private ones, then the inputs; NULL if not here */
    struct pack *outputs;     /* pinned */

    struct chore chore;
    bool is_prepared;
    enum hindrance hindrance; /* if it is not; none for a failure of the task's own */
    struct pack *damaged;     /* one of `packs` */
    struct buf private_files[PRIVATE_COUNT];
    bool may_await_room;
    bool lacks_room;
    bool has_copy;
    struct copy copy;
    struct error error;
};

static inline int64_t ns_of(struct timespec time)
{
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static inline bool stage_has_streams(const struct job_spec *spec)
{
    return spec->stdout_path || spec->stderr_path;
}

/* The submit directory, or for a job without one, a path that no other lies below. */
static inline const char *stage_directory(const struct stage *stage)
{
    return stage->spec.cwd ? stage->spec.cwd : "/proc/none";
}

static inline size_t stage_input_count(const struct stage *stage)
{
    return stage->place == PLACE_SCRATCH ? stage->spec.inputs.count : 0;
}

/* Keeps the figures of the run, if there was one. */
void stage_set_detail(struct attempt_end *end, const char *detail);

/* stage.c */
/* A stage of the attempt, in PHASE_LOCATING. */
NEVER_NULL struct stage *stage_add(struct files *files, const struct assignment *assignment,
                                   const struct job *job);
struct stage *stage_find(const struct files *files, const struct attempt_id *id);
void stage_take_end(struct files *files, struct stage *stage, const struct attempt_end *end);
/* Whether it waits for work that may hang, and under which path. */
bool stage_is_on_disk(const struct stage *stage);
const char *stage_path(const struct stage *stage);

/* dispatch.c */
/* Whether one more task of the job could fill this disk with outputs that cannot leave it. */
bool dispatch_is_congested(const struct files *files, const struct job *job);
/* Whether it matters what this machine has of the job's directory. */
bool dispatch_needs_workdir(const struct job_spec *spec);
/* Where the job's tasks run, given what this machine has of its directory. */
enum stage_place dispatch_place(const struct job_spec *spec, enum workdir_kind workdir);
/* Whether the agent must prepare a directory there, and collect from it. */
bool dispatch_moves_files(const struct job_spec *spec, enum stage_place place);
/* Hands the runner a task that needs neither. `setting` has only its script and environment. */
void dispatch_directly(struct files *files, const struct assignment *assignment,
                       const struct job_spec *spec, const struct workdir_view *workdir,
                       struct task_setting setting);

/* prepare.c: reads its private packs, and makes and fills its directory. */
void stage_prepare(void *context);
/* Removes the scratch directory. */
void stage_clear(void *context);

/* stage_launch.c */
void stage_launch(struct files *files, struct stage *stage);
/* The program, as a task in a scratch directory names it. The caller frees it. */
NEVER_NULL char *stage_command(const struct job_spec *spec);
/* A --stdout or --stderr as a plain path in the task's directory, or NULL. The caller frees it. */
char *stage_stream_route(const struct stage *stage, const char *pattern);

/* collect.c: packs its outputs, amends and records its end, and clears. */
void stage_collect(void *context);

/* stage_record.c */
NEVER_NULL char *stage_record_path(const struct stage *stage);
bool stage_write_record(const struct stage *stage, struct error *error);
/* Into a zeroed stage, which the caller frees in any case. */
bool stage_parse_record(struct slice bytes, struct stage *stage);
