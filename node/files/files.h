/* Inputs and outputs that travel between machines, as the agent sees them (docs/files.md). This
 * stands between the core and the runner: a task without files passes straight through.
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
/* Waits for its threads. The loop must run once more. Takes NULL. */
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

enum homecoming {
    OUTPUTS_HOME,   /* or they are not bound for this machine */
    OUTPUTS_COMING, /* ask again in a moment */
    OUTPUTS_STUCK,  /* see the error; they are tried again later */
};

/* Of the tasks that ended while this machine, from which the job was submitted, was away. */
enum homecoming files_homecoming(const struct files *files, job_id id, struct error *error);
