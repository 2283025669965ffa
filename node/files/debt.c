/* Outputs that could not be delivered before their attempt's result was written are a parcel, which
 * that result names. Every node notes it, to keep the pack. The machine that the job was submitted
 * on fetches it, and lists it in the job's receipt, since the log will name it at every start. */
#include "node/files/state.h"

#include "node/io/file.h"
#include "node/io/paths.h"
#include "node/io/report.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

enum {
    PARCELS_AT_ONCE = 16,
    FIND_PARCELS_MS = 1000,
    ASK_FOR_RELEASE_MS = 10000,
    RELEASES_AT_ONCE = 200,
    FIRST_RETRY_MS = 2000,
    SLOWEST_RETRY_MS = 60000,
};

struct debt {
    job_id job;
    struct map parcels; /* by attempt_id_key() */
    size_t owed;
    size_t untried;
    char *trouble; /* of the last that failed */
};

struct parcel {
    struct debt *debt;
    struct attempt_id attempt;
    struct digest digest;
    node_id holder;
    uint64_t stamp_us;
    bool is_settled;
    int64_t retry_ms; /* 0 until it has failed */
    int64_t retry_at_ms;
    struct delivery *delivery;
};

static bool is_ours(const struct files *files, job_id id)
{
    const struct job *job = files->core ? core_job(files->core, id) : NULL;
    return job && job->submit->author == files_self(files);
}

static char *receipt_path(const char *folder, job_id job)
{
    return paths_join(folder, job_id_format(job).text);
}

void debt_write_receipt(const char *folder, const struct attempt_id *attempt)
{
    char *path = receipt_path(folder, attempt->job);
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    struct key key = attempt_id_key(attempt);
    if (fd >= 0 && file_write_all(fd, (struct slice){(uint8_t *)&key, sizeof(key)}) &&
        fsync(fd) == 0)
        file_sync_directory_of(path);
    if (fd >= 0)
        close(fd);
    free(path);
}

static void settle(struct parcel *parcel)
{
    parcel->is_settled = true;
    parcel->debt->owed--;
    parcel->debt->untried -= parcel->retry_ms == 0;
}

static void read_receipt(const char *path, const struct debt *debt)
{
    struct buf keys = {0};
    file_read(path, SIZE_MAX, &keys);
    for (size_t at = 0; at + sizeof(struct key) <= keys.size; at += sizeof(struct key)) {
        struct key key;
        memcpy(&key, keys.data + at, sizeof(key));
        struct parcel *parcel = map_get(&debt->parcels, key);
        if (parcel && !parcel->is_settled)
            settle(parcel);
    }
    buf_free(&keys);
}

void debts_load(struct files *files)
{
    string_vec names = shelf_list_folder(files->receipts_folder);
    vec_each (name, &names) {
        char *path = paths_join(files->receipts_folder, *name);
        job_id job;
        const struct debt *debt =
            job_id_parse(*name, &job) ? map_get(&files->debts, record_id_key(job)) : NULL;
        if (debt)
            read_receipt(path, debt);
        else
            unlink(path);
        free(path);
    }
    string_vec_free(&names);
}

void files_parcel_left(struct files *files, const struct record *result)
{
    const struct result_entry *entry = &entry_of(result)->result;
    if (entry->attempts.tasks.count == 0)
        return;
    struct attempt_id attempt = {result->subject, ranges_items(&entry->attempts.tasks)[0].first,
                                 entry->attempts.round};
    struct debt *debt = map_get(&files->debts, record_id_key(attempt.job));
    if (!debt) {
        debt = alloc_one(struct debt);
        debt->job = attempt.job;
        map_put(&files->debts, record_id_key(attempt.job), debt);
    }
    if (map_get(&debt->parcels, attempt_id_key(&attempt)))
        return;
    struct parcel parcel = {debt, attempt, entry->end.parcel, result->author, result->time_us};
    map_put(&debt->parcels, attempt_id_key(&attempt), alloc_copy(&parcel, sizeof(parcel)));
    debt->owed++;
    debt->untried++;
    files->upkeep.needs_changed = true;
    if (is_ours(files, attempt.job))
        files->find_parcels_at_ms = 0;
    files_wake(files);
}

static struct parcel *find_parcel(const struct files *files, const struct attempt_id *id)
{
    const struct debt *debt = map_get(&files->debts, record_id_key(id->job));
    return debt ? map_get(&debt->parcels, attempt_id_key(id)) : NULL;
}

static bool succeeded_in(const struct round *round, uint32_t task)
{
    return round && ranges_has(&round->ended, task) && !ranges_has(&round->failed, task) &&
           !ranges_has(&round->interrupted, task) && !ranges_has(&round->unstarted, task) &&
           !ranges_has(&round->cancelled, task);
}

/* Of two successes the first counts. One that is no parcel was delivered before it was written. */
static bool has_earlier_success(const struct files *files, const struct job *job,
                                const struct parcel *own)
{
    vec_each (round, &job->rounds) {
        struct attempt_id id = {job->id, own->attempt.task, round->id};
        const struct parcel *other = find_parcel(files, &id);
        if (other != own && succeeded_in(round, id.task) &&
            (!other || other->stamp_us < own->stamp_us))
            return true;
    }
    return false;
}

static bool has_later_attempt(const struct job *job, const struct attempt_id *id)
{
    vec_each (round, &job->rounds)
        if (round_id_compare(round->id, id->round) > 0 && ranges_has(&round->failed, id->task))
            return true;
    size_t count;
    const struct run *runs = job_task_runs(job, id->task, &count);
    for (size_t i = 0; i < count; i++)
        if (round_id_compare(runs[i].round, id->round) > 0 && run_is_live(&runs[i]))
            return true;
    return false;
}

bool debt_is_outdone(const struct files *files, const struct job *job, const struct attempt_id *id)
{
    const struct parcel *own = find_parcel(files, id);
    if (own && succeeded_in(job_find_round(job, id->round), id->task))
        return has_earlier_success(files, job, own);
    return ranges_has(&job->succeeded, id->task) || (own && has_later_attempt(job, id));
}

enum homecoming files_homecoming(const struct files *files, job_id id, struct error *error)
{
    const struct debt *debt = map_get(&files->debts, record_id_key(id));
    if (!debt || debt->owed == 0 || !is_ours(files, id))
        return OUTPUTS_HOME;
    if (debt->untried > 0)
        return OUTPUTS_COMING;
    error_failed(error, "the outputs of %zu task%s of job %s have not come back: %s", debt->owed,
                 debt->owed == 1 ? "" : "s", job_id_format(id).text, debt->trouble);
    return OUTPUTS_STUCK;
}

static void release(struct files *files, const struct parcel *parcel, const struct job *job)
{
    struct files_note note = {NOTE_RELEASE,
                              {pack_owner(job->spec->owner), parcel->digest},
                              parcel->attempt,
                              .is_answer = true};
    const struct ranking *ranking = keepers_of(files, &note.pack);
    for (size_t i = 0; i < ranking->count; i++)
        files_send(files, ranking->members[i], &note);
    files_send(files, parcel->holder, &note);
}

void debts_take_release(struct files *files, node_id from, const struct files_note *note)
{
    struct parcel *parcel = find_parcel(files, &note->attempt);
    bool is_own = is_ours(files, note->attempt.job);
    if (note->is_answer) {
        shelf_discard(&files->shelf, shelf_find(&files->shelf, &note->pack));
        if (parcel && !parcel->is_settled && !is_own)
            settle(parcel);
    } else if (parcel && parcel->is_settled && is_own) {
        files_send(
            files, from,
            &(struct files_note){NOTE_RELEASE, note->pack, note->attempt, .is_answer = true});
    }
}

/* For a keeper that was away when they were released, or has been handed one since. */
static void ask_for_releases(struct files *files, const struct debt *debt, size_t *budget)
{
    const struct job *job = core_job(files->core, debt->job);
    if (!job || !files_is_up(files, job->submit->author))
        return;
    uint64_t owner = pack_owner(job->spec->owner);
    map_each (entry, &debt->parcels) {
        struct parcel *parcel = entry->value;
        struct files_note note = {NOTE_RELEASE, {owner, parcel->digest}, parcel->attempt};
        if (*budget == 0 || parcel->retry_at_ms > files->now_ms ||
            !shelf_find(&files->shelf, &note.pack))
            continue;
        --*budget;
        parcel->retry_at_ms = files->now_ms + ASK_FOR_RELEASE_MS;
        files_send(files, job->submit->author, &note);
    }
}

static void put_off(const struct files *files, struct parcel *parcel, const struct error *error)
{
    struct debt *debt = parcel->debt;
    if (!debt->trouble || strcmp(debt->trouble, error->text) != 0)
        report_warning("cannot bring back the outputs of %s:%" PRIu32 ", and will try again: %s",
                       job_id_format(debt->job).text, parcel->attempt.task, error->text);
    free(debt->trouble);
    debt->trouble = alloc_string(error->text);
    debt->untried -= parcel->retry_ms == 0;
    parcel->retry_ms = MIN(MAX(2 * parcel->retry_ms, FIRST_RETRY_MS), SLOWEST_RETRY_MS);
    parcel->retry_at_ms = files->now_ms + parcel->retry_ms;
}

/* Returns whether it is still on the move. */
static bool move(struct files *files, struct parcel *parcel)
{
    if (!parcel->delivery)
        parcel->delivery = delivery_create(&parcel->attempt, &parcel->digest, parcel->holder, true);
    struct error error;
    enum progress progress = delivery_step(files, parcel->delivery, &error);
    if (progress == PROGRESS_WORKING)
        return true;
    delivery_destroy(files, parcel->delivery);
    parcel->delivery = NULL;
    const struct job *job = core_job(files->core, parcel->attempt.job);
    if (job && progress == PROGRESS_FAILED) {
        put_off(files, parcel, &error);
    } else if (job) {
        settle(parcel);
        release(files, parcel, job);
        files->upkeep.needs_changed = true;
    }
    return false;
}

static void debt_destroy(struct files *files, struct debt *debt)
{
    map_each (entry, &debt->parcels)
        delivery_destroy(files, ((struct parcel *)entry->value)->delivery);
    map_free_values(&debt->parcels);
    free(debt->trouble);
    free(debt);
}

static bool free_if_dropped(void *value, void *context)
{
    struct debt *debt = value;
    struct files *files = context;
    if (!core_job_was_dropped(files->core, debt->job))
        return false;
    vec_each (parcel, &files->moving_parcels)
        if ((*parcel)->debt == debt)
            return false;
    vec_push(&files->shelf.trash, receipt_path(files->receipts_folder, debt->job));
    debt_destroy(files, debt);
    return true;
}

static void find_due_parcels(struct files *files)
{
    files->find_parcels_at_ms = files->now_ms + FIND_PARCELS_MS;
    map_remove_if(&files->debts, free_if_dropped, files);
    size_t budget = RELEASES_AT_ONCE;
    map_each (item, &files->debts) {
        const struct debt *debt = item->value;
        bool is_own = is_ours(files, debt->job);
        if (!is_own && files->shelf.packs.count > 0)
            ask_for_releases(files, debt, &budget);
        if (!is_own || debt->owed == 0)
            continue;
        map_each (entry, &debt->parcels) {
            struct parcel *parcel = entry->value;
            if (!parcel->is_settled && !parcel->delivery && parcel->retry_at_ms <= files->now_ms)
                vec_push(&files->due_parcels, parcel);
        }
    }
}

void debts_step(struct files *files)
{
    /* A node that is behind could take a failed attempt for the last. */
    if (files->due_parcels.count == 0 && files->now_ms >= files->find_parcels_at_ms &&
        core_is_synced(files->core))
        find_due_parcels(files);
    for (size_t i = files->moving_parcels.count; i-- > 0;)
        if (!move(files, files->moving_parcels.items[i]))
            vec_remove(&files->moving_parcels, i);
    while (files->due_parcels.count > 0 && files->moving_parcels.count < PARCELS_AT_ONCE) {
        struct parcel *parcel = files->due_parcels.items[--files->due_parcels.count];
        if (move(files, parcel))
            vec_push(&files->moving_parcels, parcel);
    }
}

void debts_mark_needs(struct files *files)
{
    map_each (item, &files->debts) {
        const struct debt *debt = item->value;
        const struct job *job = core_job(files->core, debt->job);
        if (!job)
            continue;
        uint64_t owner = pack_owner(job->spec->owner);
        map_each (entry, &debt->parcels) {
            const struct parcel *parcel = entry->value;
            if (!parcel->is_settled)
                upkeep_need(files, &(struct pack_id){owner, parcel->digest}, parcel->holder);
        }
    }
}

void debts_free(struct files *files)
{
    map_each (entry, &files->debts)
        debt_destroy(files, entry->value);
    map_free(&files->debts);
    vec_free(&files->due_parcels);
    vec_free(&files->moving_parcels);
}
