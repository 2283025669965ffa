/* Reads chunks for peers. Whoever has the cluster's key may have any pack. */
#include "node/files/state.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    MAX_SERVINGS = 128 /* more requests are dropped, and asked again of whoever answers first */
};

struct serving {
    struct chore chore;
    node_id asker;
    struct files_note answer;
    struct pack *pack;
    char *path;
    struct buf chunk;
    bool is_lost; /* the file is missing, short or unreadable */
};

static void read_chunk(void *context)
{
    struct serving *serving = context;
    int fd = open(serving->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        serving->is_lost = errno == ENOENT;
        return;
    }
    struct buf *chunk = &serving->chunk;
    serving->is_lost =
        pread(fd, chunk->data, chunk->size, (off_t)serving->answer.offset) != (ssize_t)chunk->size;
    serving->answer.bytes = buf_slice(chunk);
    close(fd);
}

void servings_take_request(struct files *files, node_id from, const struct files_note *request)
{
    struct pack *pack = shelf_find(&files->shelf, &request->pack);
    if (!pack || request->offset >= pack->copy.size || files->servings.count == MAX_SERVINGS)
        return;
    struct files_note answer = {NOTE_READ, request->pack, .offset = request->offset,
                                .size = pack->copy.size, .is_answer = true};
    if (request->size == 0) {
        files_send(files, from, &answer);
        return;
    }
    struct serving *serving = alloc_one(struct serving);
    serving->asker = from;
    serving->answer = answer;
    serving->pack = shelf_pin(pack);
    serving->path = copy_path(files->shelf.folder, &pack->copy);
    buf_extend(&serving->chunk, MIN(pack->copy.size - request->offset, PACK_BLOCK_BYTES));
    vec_push(&files->servings, serving);
    crew_give(files->movers, &serving->chore, read_chunk, serving);
}

static void serving_destroy(struct files *files, struct serving *serving)
{
    shelf_unpin(&files->shelf, serving->pack, files->now_ms);
    buf_free(&serving->chunk);
    free(serving->path);
    free(serving);
}

void servings_step(struct files *files)
{
    size_t kept = 0;
    vec_each (item, &files->servings) {
        struct serving *serving = *item;
        if (serving->chore.busy) {
            files->servings.items[kept++] = serving;
            continue;
        }
        if (serving->is_lost)
            shelf_discard(&files->shelf, serving->pack);
        else if (serving->answer.bytes.size > 0)
            files_send(files, serving->asker, &serving->answer);
        serving_destroy(files, serving);
    }
    files->servings.count = kept;
}

void servings_free(struct files *files)
{
    vec_each (serving, &files->servings)
        serving_destroy(files, *serving);
    vec_free(&files->servings);
}
