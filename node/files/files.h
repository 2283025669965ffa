/* Inputs and outputs that travel between machines, as the agent sees them (docs/files.md). This
 * stands between the core and the runner: it chooses each task's directory.
 *
 * Everything here runs on the agent's loop. A call only notes the work, and never hands the core
 * an event, so `struct host` may make it. */
#pragma once

#include "node/core/core.h"
#include "node/runner/client.h"

/* The texts are copied. */
struct files_config {
    uv_loop_t *loop;
    const char *data_dir;
    const char *run_as;   /* NULL to run each task as its owner */
    int64_t retention_ms; /* of finished jobs; what no job needs stays no longer */

    void *context;
    /* The core was handed something: call core_step() before the loop next sleeps. */
    void (*step)(void *context);
    /* In place of the runner's: once for each task, when its outputs are safe. */
    void (*ended)(void *context, const struct attempt_id *id, const struct attempt_end *end);
};

struct files;

/* Before the core loads its records. */
struct files *files_create(const struct files_config *config);
/* After the core has loaded, and before core_start(). Both outlive it. */
void files_start(struct files *files, struct core *core, struct runner_client *runner);
/* Waits for its threads, unless they hang. The loop must run once more. Takes NULL. */
void files_destroy(struct files *files);

/* For `struct host`, in place of the runner's. */
void files_start_task(struct files *files, const struct assignment *assignment,
                      const struct job_spec *spec);
void files_stop_task(struct files *files, const struct attempt_id *id, enum ending ending);
void files_forget_task(struct files *files, const struct attempt_id *id);
/* For the runner's `ended`. */
void files_task_ended(struct files *files, const struct attempt_id *id,
                      const struct attempt_end *end);

/* For `struct host` too. */
void files_jobs_changed(struct files *files);
void files_parcel_left(struct files *files, const struct record *result);
/* False if the note is for somebody else. */
bool files_note(struct files *files, node_id from, struct slice note);

/* The line by which a client turns its connection to the control socket into an upload. */
#define UPLOAD_REQUEST "{\"op\": \"upload\"}"

/* Takes over the descriptor of such a connection, whose user may submit jobs. */
void files_take_upload(struct files *files, int fd, const char *owner);

/* Appends what a running attempt here is doing with files, if anything, and where it runs, once
 * that is known. On the submit machine, of an attempt that has ended: what hinders the delivery.
 * False for one that it knows nothing of, such as most after a restart of the agent.
 */
bool files_activity(const struct files *files, const struct attempt_id *id, struct buf *doing,
                    struct buf *directory);
/* A sentence for each path that hangs here, or has held up a task in the last minutes. The caller
 * frees them. */
string_vec files_hung_paths(const struct files *files);

/* Whether some outputs that have yet to be delivered are on no other machine. */
bool files_holds_only_outputs(const struct files *files);

/* With the job's id, the folder in which outputs that were not named keep the files they replace.
 */
#define KEPT_ASIDE_PREFIX ".shoal-replaced-"

/* Something that a user asks to have on this machine. The caller has checked the user's rights. */
struct retrieval;

struct retrieval_order {
    struct attempt_id attempt;
    struct digest digest; /* the `parcel` of its end */
    node_id holder;
    const char *user;      /* with whose rights it is written; it is copied */
    const char *directory; /* likewise; absolute, or NULL to give the outputs up */
};

struct retrieved {
    bool ok;
    bool kept_aside;
    struct buf contents; /* of a script */
    struct error error;
};

/* Brings one attempt's outputs, and records that the task owes none. `done` is called once. */
NEVER_NULL struct retrieval *files_retrieve(struct files *files,
                                            const struct retrieval_order *order,
                                            void (*done)(void *context), void *context);
NEVER_NULL struct retrieval *files_read_script(struct files *files, job_id job,
                                               void (*done)(void *context), void *context);
/* NULL until it is done. */
const struct retrieved *retrieval_outcome(const struct retrieval *retrieval);
/* At any time before files_destroy(). Takes NULL. */
void retrieval_release(struct retrieval *retrieval);

/* Fetches the scripts and environments of the jobs that may yet run, so that this disk can serve as
 * a backup. Ask again, at `step`, until it returns true. `*missing` counts those out of reach. */
bool files_complete_backup(struct files *files, size_t *missing);

enum homecoming {
    OUTPUTS_HOME,   /* or they are not bound for this machine */
    OUTPUTS_COMING, /* ask again in a moment */
    OUTPUTS_STUCK,  /* see the error; they are tried again later */
};

/* Of the tasks that ended while this machine, from which the job was submitted, was away. */
enum homecoming files_homecoming(const struct files *files, job_id id, struct error *error);
