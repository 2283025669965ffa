/* What the parts of node/files share. Events only take note, and one step then looks at everything
 * that is under way. Whoever wants a pack, or something of a peer, asks at every step until it has
 * an outcome, and what nobody asked for in a step is given up. So nothing here calls back. */
#pragma once

#include "node/files/files.h"
#include "node/files/note.h"
#include "node/files/shelf.h"

enum {
    SILENCE_MS = 3000,      /* of a peer that was asked, before another way is tried */
    MIN_PATIENCE_MS = 5000, /* with a pack that nobody has; a job's lease if that is longer */
    STALLED_MS = 1000,      /* of work under a path, before a stop no longer waits for it */
    HUNG_MS = 5000,
    RANKED_KEEPERS = 8,
    KEEPER_SHARDS = 256,
};

struct outgoing {
    node_id to;
    struct buf bytes;
};

/* The members that should keep the packs whose digests start with one byte, best first. */
struct ranking {
    node_id members[RANKED_KEEPERS];
    size_t count;
    size_t peer_count; /* of the cluster, when it was made */
    int64_t until_ms;
};

struct stage_report {
    struct attempt_id id;
    struct attempt_end end;
};

/* A path on which the runner could not start a task. */
struct hang {
    int64_t until_ms;
    char detail[MAX_ENDING_DETAIL];
};

struct upkeep {
    bool needs_changed;
    int64_t round_at_ms;
    VEC(struct pack_id) round;
    size_t cursor;
};

struct files {
    struct files_config config; /* without its texts */
    char *run_as;
    char *stages_folder;
    char *receipts_folder;
    uint64_t boot; /* of the machine */
    struct core *core;
    struct runner_client *runner;

    uv_async_t wake;
    uv_timer_t timer;
    int open_handles;
    struct crew *movers;    /* a chunk at a time */
    struct crew *packers;   /* in users' directories */
    struct crew *receivers; /* a thread for each upload */
    uint64_t step;
    int64_t now_ms;
    VEC(struct outgoing) outbox;

    struct shelf shelf;
    struct upkeep upkeep;
    struct ranking rankings[KEEPER_SHARDS];
    struct map silent_peers; /* until when, by node id */
    struct map errands;      /* by files_note_key() */
    struct map duties;       /* likewise */
    struct map fetches;      /* by pack_key() */
    size_t long_fetches;     /* that are moving */
    struct map workdirs;     /* see workdir.c */
    struct map direct_tasks; /* by attempt_id_key() */
    struct map stages;       /* by attempt_id_key() */
    bool is_staging;         /* one of those waits for more than its task's end */
    struct map debts;        /* by job */
    struct map captures;     /* by job */
    struct map deliveries;   /* that are writing, by task */
    struct map tallies;      /* of what has been delivered here, by job */
    VEC(struct retrieval *) retrievals;
    VEC(struct hang) hangs;
    struct backup *backup; /* NULL until it is asked for */
    VEC(struct stage_report) reports;
    VEC(struct serving *) servings;
    VEC(struct upload *) uploads;
    VEC(struct parcel *) due_parcels;
    VEC(struct parcel *) moving_parcels;
    int64_t find_parcels_at_ms;
    int64_t parcels_rest_until_ms; /* not even a new one brings that forward any further */
};

/* files.c */

void files_wake(struct files *files);
void files_send(struct files *files, node_id to, const struct files_note *note);
node_id files_self(const struct files *files);
bool files_is_up(const struct files *files, node_id id);
const char *files_name_of(const struct files *files, node_id id);
/* As whom the job's tasks run here. */
const char *files_user_for(const struct files *files, const struct job_spec *spec);
/* Whether work under the path has been silent for HUNG_MS, which the error then says. */
bool files_path_hangs(const struct files *files, const char *path, struct error *error);
void files_describe_hang(const struct files *files, const char *path, struct error *error);

/* errand.c: asking a peer for something that takes a while. */

struct errand {
    enum progress progress;
    char *text; /* of the last answer */
    uint64_t size;
    int64_t heard_ms;
    int64_t ask_at_ms;
    uint64_t step;
};

const struct errand *errand_ask(struct files *files, node_id to, const struct files_note *request);
void errands_take_answer(struct files *files, node_id from, const struct files_note *answer);
/* With `all`, at the end. The same goes for the other sweeps. */
void errands_sweep(struct files *files, bool all);

/* duty.c: the other end of an errand. */

void duties_take_request(struct files *files, node_id from, const struct files_note *request);
void duties_step(struct files *files);
void duties_free(struct files *files);

/* fetch.c */

struct want {
    struct pack_id id;
    node_id origin;
    job_id job; /* whose other machines may have it too; may be zero */
    int64_t patience_ms;
    bool is_second_copy; /* so it must fit its owner's share of this disk */
};

/* When it is done, the pack is on the shelf. */
enum progress fetch_pack(struct files *files, const struct want *want, struct error *error);
void fetches_take_answer(struct files *files, node_id from, const struct files_note *answer);
void fetches_sweep(struct files *files, bool all);

/* serve.c: the other end of a fetch. */

void servings_take_request(struct files *files, node_id from, const struct files_note *request);
void servings_step(struct files *files);
void servings_free(struct files *files);

/* keep.c: two machines for each pack. */

const struct ranking *keepers_of(struct files *files, const struct pack_id *id);
/* Done when two machines keep it, or all that there are. */
enum progress keep_pack(struct files *files, struct pack *pack, node_id origin,
                        struct error *error);

/* upkeep.c: which packs jobs need, and what becomes of the rest. */

void upkeep_step(struct files *files);
/* Takes NULL. */
void upkeep_need(struct pack *pack, node_id origin);

/* upload.c */

void uploads_step(struct files *files);
/* Ends the threads' waiting. */
void uploads_hang_up(struct files *files);
void uploads_free(struct files *files);

/* delivery.c: an attempt's outputs, into a directory on this machine. */

struct delivery_order {
    struct attempt_id attempt;
    struct digest digest;
    node_id holder;
    uint64_t size; /* of the pack; 0 if unknown */
    bool is_late;  /* the attempt's result is in the log already */
    /* Both are NULL for the submit directory and its owner. They are copied. */
    const char *directory;
    const char *user;
};

struct delivery;

NEVER_NULL struct delivery *delivery_create(const struct delivery_order *order);
/* Unless a user asked for it, it fails if its directory hangs. It may then still be busy, and even
 * succeed. */
enum progress delivery_step(struct files *files, struct delivery *delivery, struct error *error);
/* Whether it has written to the submit directory. */
bool delivery_is_home(const struct delivery *delivery);
bool delivery_kept_aside(const struct delivery *delivery);
/* Takes NULL. */
bool delivery_is_busy(const struct delivery *delivery);
/* Not while it is busy, but at the end. Takes NULL. */
void delivery_destroy(struct files *files, struct delivery *delivery);
/* Where a --stdout or --stderr lies in a scratch directory and in a pack, with its % signs as they
 * are. NULL if it does not come back. The caller frees it. */
char *delivery_stream_route(const struct job_spec *spec, const char *pattern);
/* The plain path of a --stdout or --stderr that comes back to be appended, or else NULL. The caller
 * frees it. */
char *delivery_appended_stream(const struct job_spec *spec, const char *pattern,
                               const struct attempt_id *id);
void tallies_sweep(struct files *files, bool all);

/* retrieval.c */
void retrievals_step(struct files *files);
void retrievals_free(struct files *files);

/* backup.c */
void backup_step(struct files *files);
void backup_free(struct files *files);

/* debt.c: the outputs that results name, because they could not be delivered at once. */
void debts_step(struct files *files);
/* Records that the attempt's outputs have reached their owner, or were given up. */
void debt_settle(struct files *files, const struct attempt_id *id, bool kept_aside);
/* The same for every attempt of the task. */
void debts_settle_task(struct files *files, const struct attempt_id *id);
/* Whether this machine has yet to deliver some of the job's outputs: PROGRESS_DONE if not. */
enum progress debt_progress(const struct files *files, job_id id, struct error *error);
/* Whether another attempt of the task has the better claim to the submit directory. */
bool debt_is_outdone(const struct files *files, const struct job *job, const struct attempt_id *id);
void debts_mark_needs(struct files *files);
/* Reads the receipts, once the log has been loaded. */
void debts_load(struct files *files);
/* Blocks. Any thread may call it. */
void debt_write_receipt(const char *folder, const struct attempt_id *attempt);
void debts_free(struct files *files);

/* late.c: inputs that other jobs make. */

/* Whether the job's inputs must be asked of the machine that it was submitted on. */
bool late_inputs_exist(const struct files *files, const struct job *job);
/* There. Appends the job's digests, or why it failed. */
enum progress late_capture(struct files *files, job_id id, struct buf *text);
void captures_sweep(struct files *files, bool all);

/* stage.c: the tasks here that have files. */

void stages_load(struct files *files);
void stages_step(struct files *files);
void stages_free(struct files *files);
