/* A thread receives the packs, and the loop then has a peer keep them. The agent only stores what
 * it is sent: a pack is first parsed when it is unpacked, with its owner's rights. */
#include "node/files/upload.h"

#include "node/api/fields.h"
#include "node/files/state.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    MAX_UPLOADS = 512,
    MAX_USER_UPLOADS = 128,
    SILENT_CLIENT_S = 600,
    COPIES_AT_ONCE = 32,
};

enum upload_phase {
    UPLOAD_RECEIVING,
    UPLOAD_COPYING,
    UPLOAD_HOLDING,
    UPLOAD_OVER,
};

struct upload {
    struct chore chore;
    enum upload_phase phase;
    int fd;
    const char *folder;
    uint64_t owner;
    uint64_t held_bytes; /* by that user, with this upload so far */
    VEC(struct copy) copies;
    bool is_whole;
    VEC(struct pack *) packs; /* pinned */
    size_t copied;            /* the first so many are seen to */
    bool is_on_one_disk;
    struct error warning;
};

/* Takes over the value. A reply is short, so it waits only for a client that does not read. */
static bool reply(int fd, json_t *value)
{
    struct buf line = {0};
    field_append_json(&line, value);
    buf_append_string(&line, "\n");
    bool ok = send(fd, line.data, line.size, MSG_NOSIGNAL | MSG_DONTWAIT) == (ssize_t)line.size;
    buf_free(&line);
    json_decref(value);
    return ok;
}

static void refuse(int fd, const struct error *error)
{
    reply(fd, json_pack("{s:o,s:i}", "error", field_of_text(error->text), "status", error->kind));
}

static bool receive(int fd, void *bytes, size_t size, struct error *error)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = read(fd, (uint8_t *)bytes + done, size - done);
        if (got == 0 || (got < 0 && errno != EINTR))
            return error_failed(error, "the upload broke off, or was silent for %d s",
                                SILENT_CLIENT_S);
        done += (size_t)MAX(got, 0);
    }
    return true;
}

static bool receive_size(int fd, uint32_t *size, struct error *error)
{
    *size = 0;
    bool ok = receive(fd, size, sizeof(*size), error);
    *size = ntohl(*size);
    return ok;
}

static bool receive_frames(int fd, uint32_t size, struct draft *draft, struct error *error)
{
    uint8_t *block = alloc_resize(NULL, PACK_BLOCK_BYTES, 1);
    bool ok = true;
    while (ok && size != UPLOAD_END_OF_PACK) {
        uint32_t part = MIN(size, PACK_BLOCK_BYTES);
        size -= part;
        ok = receive(fd, block, part, error) &&
             draft_write(draft, (struct slice){block, part}, error) &&
             (size > 0 || receive_size(fd, &size, error));
    }
    free(block);
    return ok;
}

static bool receive_pack(struct upload *upload, uint32_t size, struct error *error)
{
    if (size == UPLOAD_END_OF_PACK)
        return error_input(error, "a pack cannot be empty");
    if (upload->copies.count == MAX_UPLOAD_PACKS)
        return error_input(error, "one submission takes at most %d different inputs: split it",
                           MAX_UPLOAD_PACKS);
    struct draft *draft = draft_create(upload->folder, NULL, error);
    if (draft)
        draft_keep_to_share(draft, upload->held_bytes);
    struct copy copy;
    bool ok = draft && receive_frames(upload->fd, size, draft, error) &&
              draft_commit(draft, upload->owner, &copy, error);
    draft_destroy(draft);
    if (!ok)
        return false;
    vec_push(&upload->copies, copy);
    upload->held_bytes += copy.size;
    return reply(upload->fd, json_pack("{s:s}", "result", digest_format(&copy.id.digest).text)) ||
           error_failed(error, "the client does not read its replies");
}

static void receive_packs(void *context)
{
    struct upload *upload = context;
    struct error error;
    uint32_t size;
    while (receive_size(upload->fd, &size, &error)) {
        upload->is_whole = size == UPLOAD_END_OF_ALL;
        if (upload->is_whole)
            return;
        if (!receive_pack(upload, size, &error))
            break;
    }
    refuse(upload->fd, &error);
    vec_each (copy, &upload->copies) {
        char *path = copy_path(upload->folder, copy);
        unlink(path);
        free(path);
    }
}

static void await_hang_up(void *context)
{
    const struct upload *upload = context;
    char byte;
    receive(upload->fd, &byte, 1, NULL);
}

void files_take_upload(struct files *files, int fd, const char *owner)
{
    uint64_t owner_key = pack_owner(owner);
    size_t own = 0;
    vec_each (other, &files->uploads)
        own += (*other)->owner == owner_key;
    if (own >= MAX_USER_UPLOADS || files->uploads.count >= MAX_UPLOADS) {
        struct error error;
        error_failed(&error,
                     "the agent is taking in %zu other uploads, %zu of them yours: try again soon, "
                     "or put many jobs in one file",
                     files->uploads.count, own);
        refuse(fd, &error);
        close(fd);
        return;
    }
    fcntl(fd, F_SETFL, 0);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){SILENT_CLIENT_S},
               sizeof(struct timeval));
    reply(fd, json_pack("{s:{}}", "result"));
    struct upload *upload = alloc_one(struct upload);
    upload->fd = fd;
    upload->folder = files->shelf.folder;
    upload->owner = owner_key;
    upload->held_bytes = shelf_bytes_of(&files->shelf, owner_key);
    vec_push(&files->uploads, upload);
    crew_give(files->receivers, &upload->chore, receive_packs, upload);
}

static void shelve(struct files *files, struct upload *upload)
{
    vec_each (copy, &upload->copies) {
        /* The old copy may have rotted, and submitting again should mend that. */
        struct pack *old = shelf_find(&files->shelf, &copy->id);
        if (old && old->pins == 0)
            shelf_discard(&files->shelf, old);
        struct pack *pack = shelf_pin(shelf_adopt(&files->shelf, copy, files->now_ms));
        vec_free(&pack->promises);
        vec_push(&upload->packs, pack);
    }
    vec_free(&upload->copies);
    files->upkeep.needs_changed = true;
}

/* Returns whether all are seen to. */
static bool copy_to_peers(struct files *files, struct upload *upload)
{
    struct pack **packs = upload->packs.items;
    for (size_t i = upload->copied; i < MIN(upload->packs.count, upload->copied + COPIES_AT_ONCE);
         i++) {
        struct pack *pack = packs[i];
        struct error error;
        enum progress progress = keep_pack(files, pack, files_self(files), &error);
        if (progress == PROGRESS_WORKING)
            continue;
        if (progress == PROGRESS_FAILED && !upload->is_on_one_disk) {
            upload->is_on_one_disk = true;
            error_failed(&upload->warning,
                         "the inputs are only on this machine's disk for now (%s)", error.text);
        }
        packs[i] = packs[upload->copied];
        packs[upload->copied++] = pack;
    }
    return upload->copied == upload->packs.count;
}

static void step_upload(struct files *files, struct upload *upload)
{
    if (upload->phase == UPLOAD_HOLDING) {
        upload->phase = UPLOAD_OVER;
    } else if (upload->phase == UPLOAD_RECEIVING) {
        upload->phase = upload->is_whole ? UPLOAD_COPYING : UPLOAD_OVER;
        if (upload->is_whole)
            shelve(files, upload);
    }
    if (upload->phase != UPLOAD_COPYING || !copy_to_peers(files, upload))
        return;
    json_t *warnings = json_array();
    if (upload->is_on_one_disk)
        json_array_append_new(warnings, field_of_text(upload->warning.text));
    reply(upload->fd, json_pack("{s:{},s:o}", "result", "warnings", warnings));
    upload->phase = UPLOAD_HOLDING;
    crew_give(files->receivers, &upload->chore, await_hang_up, upload);
}

static void upload_destroy(struct files *files, struct upload *upload)
{
    vec_each (pack, &upload->packs) {
        /* A peer may have let it go before the jobs came, so it is asked again. */
        vec_free(&(*pack)->promises);
        shelf_unpin(&files->shelf, *pack, files->now_ms);
    }
    vec_free(&upload->packs);
    vec_free(&upload->copies);
    close(upload->fd);
    free(upload);
}

void uploads_step(struct files *files)
{
    size_t kept = 0;
    vec_each (item, &files->uploads) {
        struct upload *upload = *item;
        if (!upload->chore.busy)
            step_upload(files, upload);
        if (upload->phase == UPLOAD_OVER)
            upload_destroy(files, upload);
        else
            files->uploads.items[kept++] = upload;
    }
    files->uploads.count = kept;
}

void uploads_hang_up(struct files *files)
{
    vec_each (upload, &files->uploads)
        shutdown((*upload)->fd, SHUT_RDWR);
}

void uploads_free(struct files *files)
{
    vec_each (upload, &files->uploads)
        upload_destroy(files, *upload);
    vec_free(&files->uploads);
}
