/* One delivery of a task writes at a time, and whether it still should is judged just before. */
#include "node/files/reach.h"
#include "node/files/stage.h"
#include "node/files/unpack.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

struct delivery {
    struct attempt_id attempt;
    struct digest digest;
    node_id holder;
    bool is_late;

    struct chore chore;
    const struct files *files; /* for its folders */
    struct pack *pack;         /* pinned, once it writes */
    char *owner;
    char *directory;
    char *shared[MAX_SHARED_FILES];
    bool is_written;
    bool is_damaged;
    struct error error;
};

struct delivery *delivery_create(const struct attempt_id *attempt, const struct digest *digest,
                                 node_id holder, bool is_late)
{
    struct delivery *delivery = alloc_one(struct delivery);
    *delivery = (struct delivery){*attempt, *digest, holder, is_late};
    return delivery;
}

static bool unpack_at_home(struct delivery *delivery, FILE *pack)
{
    struct key attempt = attempt_id_key(&delivery->attempt);
    struct unpacking unpacking = {
        reach_open(AT_FDCWD, delivery->directory, O_PATH | O_DIRECTORY, REACH_AS_GUEST),
        .draft_number = hash_pair(attempt.high, attempt.low),
        .is_durable = true,
        .cancelled = &delivery->chore.cancelled,
        .shared = {delivery->shared[0], delivery->shared[1]},
    };
    if (unpacking.directory < 0)
        return error_failed(&delivery->error, "cannot enter %.100s: %s", delivery->directory,
                            reach_failure(errno));
    bool ok = unpack(&unpacking, pack, &delivery->digest, &delivery->error);
    delivery->is_damaged = unpacking.damaged;
    close(unpacking.directory);
    return ok;
}

static void write_outputs(void *context)
{
    struct delivery *delivery = context;
    FILE *pack = copy_open(delivery->files->shelf.folder, &delivery->pack->copy);
    if (!pack) {
        delivery->is_damaged = errno == ENOENT;
        error_failed(&delivery->error, "cannot read the stored copy: %s", strerror(errno));
        return;
    }
    if (reach_as_user(delivery->owner, &delivery->error)) {
        delivery->is_written = unpack_at_home(delivery, pack);
        reach_as_agent();
    }
    fclose(pack);
    if (delivery->is_written && delivery->is_late)
        debt_write_receipt(delivery->files->receipts_folder, &delivery->attempt);
}

static struct key task_key(const struct attempt_id *attempt)
{
    return attempt_id_key(&(struct attempt_id){attempt->job, attempt->task});
}

static void stop_writing(struct files *files, struct delivery *delivery)
{
    if (!delivery->pack)
        return;
    map_remove(&files->deliveries, task_key(&delivery->attempt));
    shelf_unpin(&files->shelf, delivery->pack, files->now_ms);
    delivery->pack = NULL;
    files_wake(files);
}

static enum progress finish(struct files *files, struct delivery *delivery, struct error *error)
{
    /* A task on this machine holds on to its own until its result is stored. */
    bool is_own = delivery->holder == files_self(files) && !delivery->is_late;
    if (delivery->is_damaged || (delivery->is_written && !is_own))
        shelf_discard(&files->shelf, delivery->pack);
    stop_writing(files, delivery);
    *error = delivery->error;
    return delivery->is_written ? PROGRESS_DONE : PROGRESS_FAILED;
}

enum progress delivery_step(struct files *files, struct delivery *delivery, struct error *error)
{
    if (delivery->pack)
        return delivery->chore.busy ? PROGRESS_WORKING : finish(files, delivery, error);
    const struct job *job = core_job(files->core, delivery->attempt.job);
    if (!job || job->submit->author != files_self(files) || !job->spec->cwd || !job->spec->owner) {
        error_failed(error, "the job has no submit directory there");
        return PROGRESS_FAILED;
    }
    if (debt_is_outdone(files, job, &delivery->attempt))
        return PROGRESS_OUTDONE;
    struct want want = {{pack_owner(job->spec->owner), delivery->digest}, delivery->holder};
    enum progress fetched = fetch_pack(files, &want, error);
    if (fetched != PROGRESS_DONE)
        return fetched;
    struct pack *pack = shelf_find(&files->shelf, &want.id);
    pack->is_spare = false;
    if (map_get(&files->deliveries, task_key(&delivery->attempt)))
        return PROGRESS_WORKING;
    map_put(&files->deliveries, task_key(&delivery->attempt), delivery);
    delivery->files = files;
    delivery->pack = shelf_pin(pack);
    delivery->owner = alloc_string(job->spec->owner);
    delivery->directory = alloc_string(job->spec->cwd);
    delivery->shared[0] =
        stage_shared_stream(job->spec, job->spec->stdout_path, &delivery->attempt);
    delivery->shared[1] =
        stage_shared_stream(job->spec, job->spec->stderr_path, &delivery->attempt);
    crew_give(files->packers, &delivery->chore, write_outputs, delivery);
    return PROGRESS_WORKING;
}

bool delivery_is_busy(const struct delivery *delivery)
{
    return delivery->chore.busy;
}

void delivery_destroy(struct files *files, struct delivery *delivery)
{
    if (!delivery)
        return;
    stop_writing(files, delivery);
    free(delivery->owner);
    free(delivery->directory);
    for (size_t i = 0; i < MAX_SHARED_FILES; i++)
        free(delivery->shared[i]);
    free(delivery);
}
