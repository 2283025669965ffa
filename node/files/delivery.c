/* One delivery of a task writes at a time, and whether it still should is judged just before. */
#include "node/core/delivery.h"
#include "node/files/reach.h"
#include "node/files/route.h"
#include "node/files/state.h"
#include "node/files/unpack.h"
#include "node/runner/redirect.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

/* Of one job, that come back without being fetched. */
#define MAX_UNNAMED_BYTES (UINT64_C(1) << 30)

/* What has come back to a job's submit directory, while more may come. */
struct tally {
    job_id job;
    uint64_t unnamed_bytes;
    struct map arrivals; /* by attempt_id_key(): whether it kept files aside */
};

struct delivery {
    struct delivery_order order; /* it owns the texts */
    bool is_asked_for;           /* by `shoal fetch` */
    uint64_t counted_bytes;      /* in the tally */

    struct chore chore;
    const struct files *files; /* for its folders */
    struct pack *pack;         /* pinned, once it writes */
    struct unpacking unpacking;
    bool is_written;
    struct error error;
};

struct delivery *delivery_create(const struct delivery_order *order)
{
    struct delivery *delivery = alloc_one(struct delivery);
    *delivery = (struct delivery){*order, order->directory};
    if (delivery->is_asked_for) {
        delivery->order.directory = alloc_string(order->directory);
        delivery->order.user = alloc_string(order->user);
    }
    return delivery;
}

static struct tally *tally_of(struct files *files, job_id job)
{
    struct tally *tally = map_get(&files->tallies, record_id_key(job));
    if (!tally) {
        tally = alloc_one(struct tally);
        tally->job = job;
        map_put(&files->tallies, record_id_key(job), tally);
    }
    return tally;
}

static bool free_tally_if_over(void *value, void *context)
{
    struct tally *tally = value;
    const struct files *files = context;
    const struct job *job = files ? core_job(files->core, tally->job) : NULL;
    if (job && (!job_is_finished(job) || job_outputs(job).pending > 0))
        return false;
    map_free_values(&tally->arrivals);
    free(tally);
    return true;
}

void tallies_sweep(struct files *files, bool all)
{
    map_remove_if(&files->tallies, free_tally_if_over, all ? NULL : files);
    if (files->tallies.count == 0)
        map_free(&files->tallies);
}

char *delivery_stream_route(const struct job_spec *spec, const char *pattern)
{
    if (!spec->cwd || !pattern)
        return NULL;
    char *below = route_of_stream(pattern, spec->cwd);
    bool names_own_machine = *pattern == '/' && !spec->scratch && !spec->if_needed;
    return below || names_own_machine ? below : route_of_outside_stream(pattern, spec->cwd);
}

/* NULL unless it comes back. The caller frees it. */
static char *stream_path(const struct job_spec *spec, const char *pattern,
                         const struct attempt_id *id)
{
    char *below = delivery_stream_route(spec, pattern);
    char *path = below ? redirect_expand(below, id) : NULL;
    free(below);
    return path;
}

char *delivery_appended_stream(const struct job_spec *spec, const char *pattern,
                               const struct attempt_id *id)
{
    bool is_appended = pattern && (spec->append ||
                                   (ranges_size(&spec->tasks) > 1 && !redirect_has_index(pattern)));
    return is_appended ? stream_path(spec, pattern, id) : NULL;
}

static bool unpack_there(struct delivery *delivery, FILE *pack)
{
    const char *path = delivery->order.directory;
    struct unpacking *unpacking = &delivery->unpacking;
    unpacking->directory = reach_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, REACH_AS_GUEST);
    if (unpacking->directory < 0)
        return error_failed(&delivery->error, "cannot enter %.100s: %s", path,
                            reach_failure(errno));
    bool ok = unpack(unpacking, pack, &delivery->order.digest, &delivery->error);
    close(unpacking->directory);
    if (!ok && unpacking->cause == EXDEV) {
        struct error cause = delivery->error;
        error_failed(&delivery->error, "use 'shoal fetch %s DIR' with another directory: %s",
                     job_id_format(delivery->order.attempt.job).text, cause.text);
    }
    return ok;
}

static void write_outputs(void *context)
{
    struct delivery *delivery = context;
    FILE *pack = copy_open(delivery->files->shelf.folder, &delivery->pack->copy);
    if (!pack) {
        delivery->unpacking.damaged = errno == ENOENT;
        error_failed(&delivery->error, "cannot read the stored copy: %s", strerror(errno));
        return;
    }
    if (reach_as_user(delivery->order.user, &delivery->error)) {
        delivery->is_written = unpack_there(delivery, pack);
        reach_as_agent();
    }
    fclose(pack);
    if (delivery->is_written && delivery->order.is_late && !delivery->is_asked_for)
        debt_write_receipt(delivery->files->receipts_folder, &delivery->order.attempt);
}

/* A fetch into another directory need not wait for the submit directory. */
static struct key writing_key(const struct delivery *delivery)
{
    const struct attempt_id *attempt = &delivery->order.attempt;
    struct key key = attempt_id_key(&(struct attempt_id){attempt->job, attempt->task});
    key.high ^= hash_text(delivery->order.directory);
    return key;
}

static void stop_writing(struct files *files, struct delivery *delivery)
{
    const struct delivery_order *order = &delivery->order;
    if (!delivery->pack)
        return;
    if (!delivery->is_asked_for) {
        struct tally *tally = tally_of(files, order->attempt.job);
        if (delivery->is_written)
            map_put(&tally->arrivals, attempt_id_key(&order->attempt),
                    alloc_copy(&delivery->unpacking.kept_aside, sizeof(bool)));
        else
            tally->unnamed_bytes -= MIN(tally->unnamed_bytes, delivery->counted_bytes);
    }
    /* The machine that ran the task keeps its copy a while. */
    if (delivery->unpacking.damaged ||
        (delivery->is_written && !delivery->is_asked_for && order->holder != files_self(files)))
        shelf_discard(&files->shelf, delivery->pack);
    map_remove(&files->deliveries, writing_key(delivery));
    shelf_unpin(&files->shelf, delivery->pack, files->now_ms);
    delivery->pack = NULL;
    files_wake(files);
}

static char *aside_folder(const struct job_spec *spec, const struct attempt_id *id)
{
    struct buf path = {0};
    buf_printf(&path, KEPT_ASIDE_PREFIX "%s", job_id_format(id->job).text);
    if (spec->is_array)
        buf_printf(&path, "/%" PRIu32, id->task);
    return buf_take_text(&path);
}

/* Whether several tasks of the job may bring a file of one name. */
static bool shares_outputs(const struct job_spec *spec)
{
    bool shares = false;
    vec_each (output, &spec->outputs) {
        const char *arrow = strstr(*output, "=>");
        shares |= !redirect_has_index(arrow ? arrow : *output);
    }
    return shares && spec->revision > 0 && ranges_size(&spec->tasks) > 1;
}

static void start_writing(struct files *files, struct delivery *delivery, const struct job *job,
                          struct pack *pack)
{
    const struct job_spec *spec = job->spec;
    const struct attempt_id *id = &delivery->order.attempt;
    struct key attempt = attempt_id_key(id);
    bool is_home = job->submit->author == files_self(files) && spec->cwd &&
                   strcmp(spec->cwd, delivery->order.directory) == 0;
    bool shares = shares_outputs(spec);
    /* Another machine, or another path, may lead to the same folder at the same time. */
    uint64_t writer = hash_pair(files_self(files), hash_text(delivery->order.directory));
    map_put(&files->deliveries, writing_key(delivery), delivery);
    delivery->files = files;
    delivery->pack = shelf_pin(pack);
    delivery->unpacking = (struct unpacking){
        .draft_number = hash_pair(hash_pair(attempt.high, attempt.low), writer),
        .is_durable = true,
        .cancelled = &delivery->chore.cancelled,
        .shared = {delivery_appended_stream(spec, spec->stdout_path, id),
                   delivery_appended_stream(spec, spec->stderr_path, id)},
        .has_appended = is_home && delivery->is_asked_for &&
                        job_delivery_of(job, id->task, id->round) == DELIVERY_DONE,
        .is_home = is_home,
        .aside = spec_returns_leftovers(spec) || shares ? aside_folder(spec, id) : NULL,
        .aside_since_us = shares ? (int64_t)job->submit->time_us : 0,
        .named = {stream_path(spec, spec->stdout_path, id),
                  stream_path(spec, spec->stderr_path, id)},
        .umask = spec->umask == NOT_GIVEN ? 0 : (uint32_t)spec->umask,
    };
    crew_give_at(files->packers, delivery->order.directory, &delivery->chore, write_outputs,
                 delivery);
}

/* Whether it should go to the submit directory at all. PROGRESS_WORKING if so. */
static enum progress admit(struct files *files, struct delivery *delivery, const struct job *job,
                           struct error *error)
{
    struct delivery_order *order = &delivery->order;
    if (job->submit->author != files_self(files) || !job->spec->cwd) {
        error_failed(error, "the job has no submit directory there");
        return PROGRESS_FAILED;
    }
    if (!order->directory) {
        order->directory = alloc_string(job->spec->cwd);
        order->user = alloc_string(job->spec->owner);
    }
    const struct tally *tally = tally_of(files, job->id);
    const bool *arrival = map_get(&tally->arrivals, attempt_id_key(&order->attempt));
    if (arrival) {
        delivery->unpacking.kept_aside = *arrival;
        return PROGRESS_DONE;
    }
    if (debt_is_outdone(files, job, &order->attempt))
        return PROGRESS_OUTDONE;
    delivery->counted_bytes = spec_returns_leftovers(job->spec) ? order->size : 0;
    if (tally->unnamed_bytes + delivery->counted_bytes <= MAX_UNNAMED_BYTES)
        return PROGRESS_WORKING;
    error_failed(error,
                 "the job has left more than %" PRIu64 " GiB: bring the rest with 'shoal fetch %s'",
                 MAX_UNNAMED_BYTES >> 30, job_id_format(job->id).text);
    return PROGRESS_WITHHELD;
}

/* The sync of a large file looks like a hang, and whoever fetches can give up by themselves. */
static bool gives_up(const struct files *files, const struct delivery *delivery,
                     struct error *error)
{
    return !delivery->is_asked_for && files_path_hangs(files, delivery->order.directory, error);
}

static enum progress begin(struct files *files, struct delivery *delivery, struct error *error)
{
    struct delivery_order *order = &delivery->order;
    const struct job *job = core_job(files->core, order->attempt.job);
    if (!job) {
        error_failed(error, "the job is unknown there");
        return PROGRESS_FAILED;
    }
    struct want want = {{pack_owner(job->spec->owner), order->digest}, order->holder};
    struct pack *pack = shelf_find(&files->shelf, &want.id);
    order->size = pack ? pack->copy.size : order->size;
    enum progress progress =
        delivery->is_asked_for ? PROGRESS_WORKING : admit(files, delivery, job, error);
    if (progress != PROGRESS_WORKING)
        return progress;
    if (gives_up(files, delivery, error))
        return PROGRESS_FAILED;
    if (!pack) {
        progress = fetch_pack(files, &want, error);
        return progress == PROGRESS_DONE ? begin(files, delivery, error) : progress;
    }
    pack->is_spare &= delivery->is_asked_for;
    if (map_get(&files->deliveries, writing_key(delivery)))
        return PROGRESS_WORKING;
    if (!delivery->is_asked_for)
        tally_of(files, job->id)->unnamed_bytes += delivery->counted_bytes;
    start_writing(files, delivery, job, pack);
    return PROGRESS_WORKING;
}

enum progress delivery_step(struct files *files, struct delivery *delivery, struct error *error)
{
    if (!delivery->pack)
        return begin(files, delivery, error);
    if (delivery->chore.busy)
        return gives_up(files, delivery, error) ? PROGRESS_FAILED : PROGRESS_WORKING;
    stop_writing(files, delivery);
    *error = delivery->error;
    return delivery->is_written ? PROGRESS_DONE : PROGRESS_FAILED;
}

bool delivery_is_home(const struct delivery *delivery)
{
    return delivery->unpacking.is_home;
}

bool delivery_kept_aside(const struct delivery *delivery)
{
    return delivery->unpacking.kept_aside;
}

bool delivery_is_busy(const struct delivery *delivery)
{
    return delivery && delivery->chore.busy;
}

void delivery_destroy(struct files *files, struct delivery *delivery)
{
    if (!delivery)
        return;
    stop_writing(files, delivery);
    free((char *)delivery->order.directory);
    free((char *)delivery->order.user);
    free((char *)delivery->unpacking.aside);
    for (size_t i = 0; i < MAX_SHARED_FILES; i++) {
        free(delivery->unpacking.shared[i]);
        free(delivery->unpacking.named[i]);
    }
    free(delivery);
}
