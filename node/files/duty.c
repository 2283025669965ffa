/* A duty lasts while its asker keeps asking. Each request is answered, so that the asker knows that
 * it was heard, and the outcome is sent as soon as there is one. */
#include "node/files/workdir.h"

enum {
    MAX_DUTIES = 16384,
    ABANDONED_MS = 10000,
    REMEMBER_OUTCOME_MS = 1000, /* for a repeat that crosses the answer */
};

struct duty {
    node_id asker;
    struct files_note note; /* the request, and then its answer */
    struct buf text;
    bool owes_answer;
    int64_t until_ms;
    struct delivery *delivery;
    struct marker_search *search;
};

void duties_take_request(struct files *files, node_id from, const struct files_note *request)
{
    struct key key = files_note_key(request, from);
    struct duty *duty = map_get(&files->duties, key);
    struct files_note answer = {request->type, request->pack, request->attempt, .is_answer = true};
    if (!duty && files->duties.count == MAX_DUTIES) {
        files_send(files, from, &answer);
        return;
    }
    if (!duty) {
        duty = alloc_one(struct duty);
        *duty = (struct duty){from, answer};
        if (request->type == NOTE_DELIVER)
            duty->delivery = delivery_create(&(struct delivery_order){
                request->attempt, request->pack.digest, from, request->size});
        else if (request->type == NOTE_LOOK)
            duty->search = marker_search_create(request);
        map_put(&files->duties, key, duty);
    }
    duty->owes_answer = true;
    if (duty->note.progress == PROGRESS_WORKING)
        duty->until_ms = files->now_ms + ABANDONED_MS;
}

static enum progress keep(struct files *files, const struct duty *duty, struct error *error)
{
    struct want want = {duty->note.pack, duty->asker, .patience_ms = MIN_PATIENCE_MS,
                        .is_second_copy = true};
    enum progress progress = fetch_pack(files, &want, error);
    if (progress == PROGRESS_DONE) {
        struct pack *pack = shelf_find(&files->shelf, &want.id);
        pack->is_spare = false;
        pack->used_ms = files->now_ms;
    }
    return progress;
}

static enum progress work(struct files *files, struct duty *duty)
{
    if (duty->note.type == NOTE_CAPTURE)
        return late_capture(files, duty->note.attempt.job, &duty->text);
    if (duty->search)
        return marker_search_step(files, duty->search);
    struct error error;
    enum progress progress =
        duty->delivery ? delivery_step(files, duty->delivery, &error) : keep(files, duty, &error);
    if (progress == PROGRESS_FAILED || progress == PROGRESS_WITHHELD)
        buf_append_string(&duty->text, error.text);
    if (progress == PROGRESS_DONE && duty->delivery)
        duty->note.size = delivery_kept_aside(duty->delivery);
    return progress;
}

static void duty_destroy(struct files *files, struct duty *duty)
{
    delivery_destroy(files, duty->delivery);
    marker_search_destroy(duty->search);
    buf_free(&duty->text);
    free(duty);
}

/* Returns whether it is over, and freed. */
static bool step_duty(void *value, void *context)
{
    struct duty *duty = value;
    struct files *files = context;
    if (duty->note.progress == PROGRESS_WORKING) {
        duty->note.progress = work(files, duty);
        if (duty->note.progress != PROGRESS_WORKING) {
            duty->owes_answer = true;
            /* Only a delivery does harm if it is done again. */
            duty->until_ms = duty->delivery ? files->now_ms + REMEMBER_OUTCOME_MS : 0;
        }
    }
    if (duty->owes_answer) {
        duty->note.bytes = buf_slice(&duty->text);
        files_send(files, duty->asker, &duty->note);
        duty->owes_answer = false;
    }
    if (files->now_ms < duty->until_ms || delivery_is_busy(duty->delivery) ||
        marker_search_is_busy(duty->search))
        return false;
    duty_destroy(files, duty);
    return true;
}

void duties_step(struct files *files)
{
    map_remove_if(&files->duties, step_duty, files);
    if (files->duties.count == 0)
        map_free(&files->duties);
}

void duties_free(struct files *files)
{
    map_each (entry, &files->duties)
        duty_destroy(files, entry->value);
    map_free(&files->duties);
}
