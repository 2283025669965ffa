#include "node/files/draft.h"

#include "node/files/crew.h"
#include "node/io/disk_space.h"
#include "node/io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

enum {
    WRITEBACK_BYTES = 8 << 20,
    NUMBER_DIGITS = 16,
};

struct draft {
    crypto_generichash_state hash;
    const char *folder;
    const atomic_bool *cancelled;
    char *path; /* NULL once committed */
    uint64_t number;
    uint64_t size;
    uint64_t written_back;
    uint64_t held_bytes;
    int fd;
    bool lacks_room;
    bool keeps_to_share;
};

uint64_t pack_owner(const char *user)
{
    return key_of_bytes(slice_of_string(user ? user : "")).low;
}

struct key pack_key(const struct pack_id *id)
{
    struct key key;
    memcpy(&key, id->digest.bytes, sizeof(key));
    key.high ^= id->owner;
    return key;
}

char *copy_path(const char *folder, const struct copy *copy)
{
    struct buf path = {0};
    buf_printf(&path, "%s/%016" PRIx64 "-%016" PRIx64 "-%s", folder, copy->id.owner, copy->number,
               digest_format(&copy->id.digest).text);
    return buf_take_text(&path);
}

static bool take_number(const char **text, uint64_t *number)
{
    if (strspn(*text, "0123456789abcdef") != NUMBER_DIGITS || (*text)[NUMBER_DIGITS] != '-')
        return false;
    *number = strtoull(*text, NULL, 16);
    *text += NUMBER_DIGITS + 1;
    return true;
}

bool copy_parse_name(const char *name, struct copy *copy)
{
    return take_number(&name, &copy->id.owner) && take_number(&name, &copy->number) &&
           digest_parse(name, &copy->id.digest) && !name[2 * sizeof(struct digest)];
}

FILE *copy_open(const char *folder, const struct copy *copy)
{
    char *path = copy_path(folder, copy);
    FILE *file = fopen(path, "rbe");
    free(path);
    return file;
}

bool copy_read_single(const char *folder, const struct copy *copy, struct buf *contents)
{
    FILE *file = copy_open(folder, copy);
    bool ok = file && pack_read_single(file, &copy->id.digest, contents);
    if (file)
        fclose(file);
    return ok;
}

static bool cannot_store(const char *folder, struct error *error)
{
    return error_failed(error, "cannot store files in %s: %s", folder, strerror(errno));
}

struct draft *draft_create(const char *folder, const atomic_bool *cancelled, struct error *error)
{
    uint64_t number;
    randombytes_buf(&number, sizeof(number));
    struct buf path = {0};
    buf_printf(&path, "%s/draft-%016" PRIx64, folder, number);
    int fd = open(buf_text(&path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0) {
        cannot_store(folder, error);
        buf_free(&path);
        return NULL;
    }
    /* The state of the hash asks for more alignment than malloc() gives. */
    struct draft *draft = aligned_alloc(_Alignof(struct draft), sizeof(*draft));
    if (!draft)
        abort();
    *draft = (struct draft){.folder = folder,
                            .cancelled = cancelled,
                            .path = buf_take_text(&path),
                            .fd = fd,
                            .number = number};
    crypto_generichash_init(&draft->hash, NULL, 0, DIGEST_BYTES);
    return draft;
}

void draft_destroy(struct draft *draft)
{
    if (!draft)
        return;
    if (draft->path)
        unlink(draft->path);
    close(draft->fd);
    free(draft->path);
    free(draft);
}

void draft_keep_to_share(struct draft *draft, uint64_t held_bytes)
{
    draft->keeps_to_share = true;
    draft->held_bytes = held_bytes;
}

bool draft_has_room(struct draft *draft, uint64_t size, struct error *error)
{
    if (size > MAX_PACK_BYTES - draft->size)
        return error_input(error, "the files go past the limit of %" PRIu64 " GiB",
                           MAX_PACK_BYTES >> 30);
    struct disk_space disk = disk_space_of(draft->folder);
    if (draft->size + size > disk.total_bytes)
        return error_input(error, "the files are larger than the whole disk of %s", draft->folder);
    draft->lacks_room = true;
    if (disk.spare_bytes < size)
        return error_failed(error, "no space left for files in %s: make room on that disk",
                            draft->folder);
    /* Small packs are let through, so that the user can still submit scripts. */
    if (draft->keeps_to_share && draft->size + size > MAX_SINGLE_BYTES &&
        draft->held_bytes + draft->size + size > disk.spare_bytes - size)
        return error_failed(error,
                            "no space left for your files in %s, since one user may take only half "
                            "of the room there: let other jobs finish, or make room on that disk",
                            draft->folder);
    draft->lacks_room = false;
    return true;
}

bool draft_lacked_room(const struct draft *draft)
{
    return draft->lacks_room;
}

bool draft_write(void *context, struct slice bytes, struct error *error)
{
    struct draft *draft = context;
    chore_pulse();
    if (draft->cancelled && *draft->cancelled)
        return error_failed(error, "it was stopped");
    if (!draft_has_room(draft, bytes.size, error))
        return false;
    if (!file_write_all(draft->fd, bytes))
        return cannot_store(draft->folder, error);
    crypto_generichash_update(&draft->hash, bytes.data, bytes.size);
    draft->size += bytes.size;
    /* Or gigabytes would wait for the last sync, and the log's syncs would wait behind them. */
    if (draft->size - draft->written_back >= WRITEBACK_BYTES) {
        draft->written_back = draft->size;
        if (sync_file_range(draft->fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE) &&
            (errno == EIO || errno == ENOSPC))
            return cannot_store(draft->folder, error);
    }
    return true;
}

bool draft_commit(struct draft *draft, uint64_t owner, struct copy *copy, struct error *error)
{
    *copy = (struct copy){{owner}, draft->number, draft->size};
    crypto_generichash_final(&draft->hash, copy->id.digest.bytes, DIGEST_BYTES);
    char *path = copy_path(draft->folder, copy);
    bool ok = (fsync(draft->fd) == 0 && rename(draft->path, path) == 0) ||
              cannot_store(draft->folder, error);
    if (ok) {
        file_sync_directory_of(path);
        free(draft->path);
        draft->path = NULL;
    }
    free(path);
    return ok;
}
