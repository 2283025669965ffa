/* What users ask for: an attempt's outputs in a directory of their choice, or a job's script. */
#include "node/files/state.h"

struct retrieval {
    struct files *files;
    struct attempt_id attempt;
    struct delivery *delivery; /* NULL for a script, and to give outputs up */
    void (*done)(void *context);
    void *context;
    bool is_done;
    bool is_released;
    struct retrieved outcome;

    bool wants_script;
    struct chore chore;
    struct pack *pack; /* pinned, once it reads */
};

static struct retrieval *add(struct files *files, struct attempt_id attempt,
                             void (*done)(void *context), void *context)
{
    struct retrieval *retrieval = alloc_one(struct retrieval);
    *retrieval = (struct retrieval){files, attempt, .done = done, .context = context};
    vec_push(&files->retrievals, retrieval);
    files_wake(files);
    return retrieval;
}

struct retrieval *files_retrieve(struct files *files, const struct retrieval_order *order,
                                 void (*done)(void *context), void *context)
{
    struct retrieval *retrieval = add(files, order->attempt, done, context);
    if (!order->directory)
        return retrieval;
    retrieval->delivery =
        delivery_create(&(struct delivery_order){order->attempt, order->digest, order->holder,
                                                 .is_late = true, order->directory, order->user});
    return retrieval;
}

struct retrieval *files_read_script(struct files *files, job_id job, void (*done)(void *context),
                                    void *context)
{
    struct retrieval *retrieval = add(files, (struct attempt_id){job}, done, context);
    retrieval->wants_script = true;
    return retrieval;
}

const struct retrieved *retrieval_outcome(const struct retrieval *retrieval)
{
    return retrieval->is_done ? &retrieval->outcome : NULL;
}

void retrieval_release(struct retrieval *retrieval)
{
    if (retrieval)
        retrieval->is_released = true;
}

static void read_script(void *context)
{
    struct retrieval *retrieval = context;
    struct retrieved *outcome = &retrieval->outcome;
    outcome->ok = copy_read_single(retrieval->files->shelf.folder, &retrieval->pack->copy,
                                   &outcome->contents) ||
                  error_failed(&outcome->error, "the stored copy is damaged");
}

static enum progress step_script(struct files *files, struct retrieval *retrieval)
{
    if (retrieval->pack)
        return retrieval->chore.busy   ? PROGRESS_WORKING
               : retrieval->outcome.ok ? PROGRESS_DONE
                                       : PROGRESS_FAILED;
    const struct job *job = core_job(files->core, retrieval->attempt.job);
    struct want want = {.job = retrieval->attempt.job};
    if (!job || !job->spec->script_digest ||
        !digest_parse(job->spec->script_digest, &want.id.digest)) {
        error_failed(&retrieval->outcome.error, "the job has no script");
        return PROGRESS_FAILED;
    }
    want.id.owner = pack_owner(job->spec->owner);
    want.origin = job->submit->author;
    enum progress fetched = fetch_pack(files, &want, &retrieval->outcome.error);
    if (fetched != PROGRESS_DONE)
        return fetched;
    retrieval->pack = shelf_pin(shelf_find(&files->shelf, &want.id));
    crew_give(files->movers, &retrieval->chore, read_script, retrieval);
    return PROGRESS_WORKING;
}

static enum progress step_outputs(struct files *files, struct retrieval *retrieval)
{
    struct retrieved *outcome = &retrieval->outcome;
    enum progress progress = retrieval->delivery
                                 ? delivery_step(files, retrieval->delivery, &outcome->error)
                                 : PROGRESS_DONE;
    if (progress != PROGRESS_DONE)
        return progress;
    outcome->kept_aside = retrieval->delivery && delivery_kept_aside(retrieval->delivery);
    debt_settle(files, &retrieval->attempt,
                outcome->kept_aside && delivery_is_home(retrieval->delivery));
    debts_settle_task(files, &retrieval->attempt);
    return PROGRESS_DONE;
}

static void retrieval_destroy(struct files *files, struct retrieval *retrieval)
{
    delivery_destroy(files, retrieval->delivery);
    shelf_unpin(&files->shelf, retrieval->pack, files->now_ms);
    buf_free(&retrieval->outcome.contents);
    free(retrieval);
}

static void step_retrieval(struct files *files, struct retrieval *retrieval)
{
    enum progress progress =
        (retrieval->wants_script ? step_script : step_outputs)(files, retrieval);
    if (progress == PROGRESS_WORKING)
        return;
    retrieval->is_done = true;
    retrieval->outcome.ok = progress == PROGRESS_DONE;
    retrieval->done(retrieval->context);
}

void retrievals_step(struct files *files)
{
    for (size_t i = 0; i < files->retrievals.count; i++) {
        struct retrieval *retrieval = files->retrievals.items[i];
        if (!retrieval->is_done && !retrieval->is_released)
            step_retrieval(files, retrieval);
    }
    size_t kept = 0;
    vec_each (item, &files->retrievals) {
        struct retrieval *retrieval = *item;
        if (retrieval->is_released && !retrieval->chore.busy &&
            !delivery_is_busy(retrieval->delivery))
            retrieval_destroy(files, retrieval);
        else
            files->retrievals.items[kept++] = retrieval;
    }
    files->retrievals.count = kept;
}

void retrievals_free(struct files *files)
{
    vec_each (retrieval, &files->retrievals)
        retrieval_destroy(files, *retrieval);
    vec_free(&files->retrievals);
}
