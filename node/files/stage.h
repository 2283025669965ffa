/* One attempt here that has files. stage.c takes it through its phases on the loop, and the rest of
 * these functions block, and run on a thread with the stage as their context. */
#pragma once

#include "node/files/state.h"

enum stage_phase {
    PHASE_ASKING, /* for its late inputs */
    PHASE_FETCHING,
    PHASE_PREPARING,
    PHASE_RUNNING,
    PHASE_COLLECTING,
    PHASE_DELIVERING,
    PHASE_KEEPING, /* its outputs, for a submit machine that is away */
    PHASE_CLEARING,
    PHASE_REPORTED,
};

struct stage {
    const struct files *files; /* a thread reads only its texts */

    /* These are its record on disk, from before it has a scratch directory. */
    struct assignment assignment;
    struct job_spec spec;
    node_id author;
    char *user;
    char *scratch; /* NULL while it has none, and if it runs in the submit directory */
    int64_t prepared_s;
    uint64_t boot;
    bool is_collected;
    struct attempt_end end; /* with the parcel, if there are outputs */

    enum stage_phase phase;
    bool is_author;
    bool is_stopped; /* with `stop_ending` */
    enum ending stop_ending;
    bool is_forgotten;
    bool has_refetched;
    VEC(struct pack *) inputs; /* pinned; NULL for one that is not here yet */
    struct pack *outputs;      /* pinned */

    struct chore chore;
    bool is_prepared;
    struct pack *damaged; /* one of `inputs` */
    bool has_copy;
    struct copy copy;
    struct error error;
};

static inline bool stage_has_streams(const struct job_spec *spec)
{
    return spec->stdout_path || spec->stderr_path;
}

/* The plain path of a --stdout or --stderr that all tasks of an array write to, and that comes
 * back, or else NULL. The caller frees it. */
char *stage_shared_stream(const struct job_spec *spec, const char *pattern,
                          const struct attempt_id *id);

/* Keeps the figures of the run, if there was one. */
void stage_set_detail(struct attempt_end *end, const char *detail);

/* prepare.c: chooses its directory, and fills that. */
void stage_prepare(void *context);
/* Removes the scratch directory. */
void stage_clear(void *context);

/* collect.c: packs its outputs, amends and records its end, and clears. */
void stage_collect(void *context);

/* stage_record.c */
NEVER_NULL char *stage_record_path(const struct stage *stage);
bool stage_write_record(const struct stage *stage, struct error *error);
/* Into a zeroed stage, which the caller frees in any case. */
bool stage_parse_record(struct slice bytes, struct stage *stage);
