/* A job's submit directory as this machine sees it. The answer is kept for the job's other tasks,
 * and for other jobs from that directory. */
#pragma once

#include "node/files/directory_id.h"
#include "node/files/state.h"

enum workdir_kind {
    WORKDIR_UNKNOWN, /* as yet */
    WORKDIR_SHARED,  /* the very directory that the job was submitted from */
    WORKDIR_NAMESAKE,
    WORKDIR_ABSENT, /* or closed to the user */
};

struct workdir_view {
    struct key key;
    enum workdir_kind kind;
    struct directory_id id;
    const char *blocker; /* if it cannot even be looked at: another path, which hangs */
};

/* Of a job with a `cwd`. Ask again at each step while it is unknown. */
struct workdir_view workdir_of(struct files *files, const struct job_spec *spec, job_id job,
                               node_id author);
/* After a task has found another directory there. */
void workdir_doubt(struct files *files, struct key key);
void workdirs_step(struct files *files);
void workdirs_free(struct files *files);

/* The other end: the submit machine looks for the marker that a worker has made. */
struct marker_search;
NEVER_NULL struct marker_search *marker_search_create(const struct files_note *request);
enum progress marker_search_step(struct files *files, struct marker_search *search);
bool marker_search_is_busy(const struct marker_search *search);
/* Not while it is busy, but at the end. Takes NULL. */
void marker_search_destroy(struct marker_search *search);
