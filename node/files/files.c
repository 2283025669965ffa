/* Wires the modules of node/files together, and passes each call to the one that it is for. */
#include "node/files/files.h"

#include "node/files/incoming/incoming.h"
#include "node/files/stage/stage.h"
#include "node/files/upkeep/upkeep.h"
#include "node/files/upload/upload.h"
#include "node/io/data_dir.h"
#include "node/io/paths.h"

struct files {
    struct background *background;
    struct workdirs *workdirs;

    /* Lowest first. */
    struct peers *peers;
    struct cache *cache;
    struct transfer *transfer;
    struct uploads *uploads;
    struct deliveries *deliveries;
    struct upkeep *upkeep;
    struct late_inputs *late;
    struct stages *stages;
    struct incoming *incoming;
};

struct files *files_create(const struct files_config *config)
{
    struct background *background = config->background;
    struct peers *peers = peers_create(background);
    struct cache *cache = cache_create(paths_join(config->data_dir, PACKS_FOLDER));
    struct transfer *transfer = transfer_create(background, peers, cache);
    struct deliveries *deliveries = deliveries_create(
        background, cache, transfer, paths_join(config->data_dir, RECEIPTS_FOLDER));
    struct late_inputs *late = late_inputs_create(background, cache, deliveries);
    struct stages_config stages = {background, config->workdirs, peers,        cache, transfer,
                                   late,       config->context,  config->ended};
    struct files files = {
        .background = background,
        .workdirs = config->workdirs,
        .peers = peers,
        .cache = cache,
        .transfer = transfer,
        .uploads = uploads_create(background, cache, transfer),
        .deliveries = deliveries,
        .upkeep = upkeep_create(background, cache, transfer, deliveries, config->retention_ms),
        .late = late,
        .stages = stages_create(stages, paths_join(config->data_dir, STAGES_FOLDER)),
        .incoming = incoming_create(
            (struct incoming_config){background, peers, cache, transfer, deliveries, late}),
    };
    return alloc_copy(&files, sizeof(files));
}

void files_start(struct files *files, const struct runner_client *runner)
{
    deliveries_start(files->deliveries);
    stages_start(files->stages, runner);
}

void files_hang_up(struct files *files)
{
    if (files)
        uploads_hang_up(files->uploads);
}

void files_destroy(struct files *files)
{
    if (!files)
        return;
    incoming_destroy(files->incoming);
    stages_destroy(files->stages);
    late_inputs_destroy(files->late);
    upkeep_destroy(files->upkeep);
    deliveries_destroy(files->deliveries);
    uploads_destroy(files->uploads);
    transfer_destroy(files->transfer);
    cache_destroy(files->cache);
    peers_destroy(files->peers);
    free(files);
}

void files_step(struct files *files)
{
    uploads_step(files->uploads);
    incoming_step(files->incoming);
    deliveries_step(files->deliveries);
    stages_step(files->stages);
    upkeep_step(files->upkeep);
    /* These drop whatever the modules above them have not asked for. */
    late_inputs_end_step(files->late);
    transfer_end_step(files->transfer);
    peers_end_step(files->peers);
    upkeep_empty_trash(files->upkeep);
}

bool files_take_task(struct files *files, const struct assignment *assignment,
                     const struct job *job, struct location location)
{
    bool needs_stage = task_needs_stage(job, location.place);
    if (needs_stage)
        stages_add(files->stages, assignment, job, location);
    return needs_stage;
}

bool files_take_end(struct files *files, const struct attempt_id *id, const struct attempt_end *end)
{
    return stages_take_end(files->stages, id, end);
}

bool files_stop_task(struct files *files, const struct attempt_id *id, enum ending ending)
{
    return stages_stop(files->stages, id, ending);
}

void files_forget_task(struct files *files, const struct attempt_id *id)
{
    stages_forget(files->stages, id);
}

void files_jobs_changed(struct files *files)
{
    cache_note_needs_changed(files->cache);
}

void files_output_pending(struct files *files, const struct record *result)
{
    deliveries_add_pending(files->deliveries, result);
}

bool files_note(struct files *files, node_id from, struct slice note)
{
    struct files_note parsed;
    if (!files_note_read(note, &parsed))
        return false;
    if (parsed.type == NOTE_READ)
        transfer_take_note(files->transfer, from, &parsed);
    else if (parsed.is_answer)
        peers_take_answer(files->peers, from, &parsed);
    else
        incoming_take_request(files->incoming, from, &parsed);
    background_wake(files->background);
    return true;
}

enum marker_answer files_ask_for_marker(struct files *files, node_id submitter, job_id job,
                                        const struct digest *marker)
{
    struct files_note request = {NOTE_LOOK, {.digest = *marker}, {job}};
    switch (peers_ask(files->peers, submitter, &request)->progress) {
    case PROGRESS_WORKING:
        return MARKER_PENDING;
    case PROGRESS_DONE:
        return MARKER_FOUND;
    case PROGRESS_FAILED:
        return MARKER_MISSING;
    default:
        return MARKER_UNKNOWN;
    }
}

void files_take_upload(struct files *files, int fd, const char *owner)
{
    uploads_add(files->uploads, fd, owner);
}

bool files_activity(const struct files *files, const struct attempt_id *id, struct buf *doing,
                    struct buf *directory)
{
    if (stages_activity(files->stages, id, doing, directory) ||
        workdirs_activity(files->workdirs, id, doing, directory))
        return true;
    struct error trouble;
    if (deliveries_progress(files->deliveries, id->job, &trouble) != PROGRESS_HINDERED)
        return false;
    buf_append_string(doing, trouble.text);
    return true;
}

string_vec files_hung_paths(const struct files *files)
{
    return workdirs_hung_paths(files->workdirs);
}

bool files_has_only_copy_of_outputs(const struct files *files)
{
    return upkeep_has_only_copy_of_outputs(files->upkeep);
}

struct retrieval *files_retrieve(struct files *files, const struct retrieval_order *order,
                                 void (*done)(void *context), void *context)
{
    return deliveries_retrieve(files->deliveries, order, done, context);
}

struct retrieval *files_read_script(struct files *files, job_id job, void (*done)(void *context),
                                    void *context)
{
    return deliveries_read_script(files->deliveries, job, done, context);
}

bool files_complete_backup(struct files *files, size_t *missing)
{
    return upkeep_complete_backup(files->upkeep, missing);
}

enum delivery_status files_delivery_status(const struct files *files, job_id id,
                                           struct error *error)
{
    enum progress progress = deliveries_progress(files->deliveries, id, error);
    return progress == PROGRESS_DONE      ? OUTPUTS_ARRIVED
           : progress == PROGRESS_WORKING ? OUTPUTS_COMING
                                          : OUTPUTS_STUCK;
}
