/* What this node has asked of a peer. It asks again until it has the outcome, and forgets an errand
 * that no step wants any more. */
#include "node/files/state.h"

enum {
    ASK_AGAIN_MS = 500
};

const struct errand *errand_ask(struct files *files, node_id to, const struct files_note *request)
{
    struct key key = files_note_key(request, to);
    struct errand *errand = map_get(&files->errands, key);
    if (!errand) {
        errand = alloc_one(struct errand);
        errand->heard_ms = files->now_ms;
        map_put(&files->errands, key, errand);
    }
    errand->step = files->step;
    if (errand->progress == PROGRESS_WORKING && files->now_ms >= errand->ask_at_ms) {
        files_send(files, to, request);
        errand->ask_at_ms = files->now_ms + ASK_AGAIN_MS;
    }
    return errand;
}

void errands_take_answer(struct files *files, node_id from, const struct files_note *answer)
{
    free(map_remove(&files->silent_peers, key_of(from)));
    struct errand *errand = map_get(&files->errands, files_note_key(answer, from));
    if (!errand || errand->progress != PROGRESS_WORKING)
        return;
    errand->progress = answer->progress;
    errand->heard_ms = files->now_ms;
    errand->size = answer->size;
    free(errand->text);
    errand->text = alloc_text(answer->bytes.data, answer->bytes.size);
}

static bool free_unless_of_step(void *value, void *step)
{
    struct errand *errand = value;
    if (step && errand->step == *(uint64_t *)step)
        return false;
    free(errand->text);
    free(errand);
    return true;
}

void errands_sweep(struct files *files, bool all)
{
    map_remove_if(&files->errands, free_unless_of_step, all ? NULL : &files->step);
    if (files->errands.count == 0)
        map_free(&files->errands);
}
