#include "node/files/pack/draft.h"

#include "node/io/disk_space.h"
#include "node/io/file.h"
#include "node/io/thread_pool.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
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
    uint64_t owner_bytes;
    int fd;
    bool lacks_space;
    bool is_limited_to_share;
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

char *pack_file_path(const char *folder, const struct pack_file *file)
{
    struct buf path = {0};
    buf_printf(&path, "%s/%016" PRIx64 "-%016" PRIx64 "-%s", folder, file->id.owner, file->number,
               digest_format(&file->id.digest).text);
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

bool pack_file_parse_name(const char *name, struct pack_file *file)
{
    return take_number(&name, &file->id.owner) && take_number(&name, &file->number) &&
           digest_parse(name, &file->id.digest) && !name[2 * sizeof(struct digest)];
}

FILE *pack_file_open(const char *folder, const struct pack_file *file)
{
    char *path = pack_file_path(folder, file);
    FILE *stream = fopen(path, "rbe");
    free(path);
    return stream;
}

bool pack_file_read_single(const char *folder, const struct pack_file *file, struct buf *contents)
{
    FILE *stream = pack_file_open(folder, file);
    bool ok = stream && pack_read_single(stream, &file->id.digest, contents);
    if (stream)
        fclose(stream);
    return ok;
}

string_vec own_folder_list(const char *folder)
{
    string_vec names = {0};
    DIR *listing = opendir(folder);
    if (!listing)
        return names;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (entry->d_name[0] != '.')
            vec_push(&names, alloc_string(entry->d_name));
    closedir(listing);
    return names;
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

void draft_limit_to_share(struct draft *draft, uint64_t owner_bytes)
{
    draft->is_limited_to_share = true;
    draft->owner_bytes = owner_bytes;
}

bool draft_has_space(struct draft *draft, uint64_t size, struct error *error)
{
    if (size > MAX_PACK_BYTES - draft->size)
        return error_input(error, "the files go past the limit of %" PRIu64 " GiB",
                           MAX_PACK_BYTES >> 30);
    struct disk_space disk = disk_space_of(draft->folder);
    if (draft->size + size > disk.total_bytes)
        return error_input(error, "the files are larger than the whole disk of %s", draft->folder);
    draft->lacks_space = true;
    if (disk.spare_bytes < size)
        return error_failed(error, "no space left for files in %s: make room on that disk",
                            draft->folder);
    /* Small packs are let through, so that the user can still submit scripts. */
    if (draft->is_limited_to_share && draft->size + size > MAX_SINGLE_BYTES &&
        draft->owner_bytes + draft->size + size > disk.spare_bytes - size)
        return error_failed(error,
                            "no space left for your files in %s, since one user may take only half "
                            "of the room there: let other jobs finish, or make room on that disk",
                            draft->folder);
    draft->lacks_space = false;
    return true;
}

bool draft_lacked_space(const struct draft *draft)
{
    return draft->lacks_space;
}

bool draft_write(void *context, struct slice bytes, struct error *error)
{
    struct draft *draft = context;
    work_pulse();
    if (draft->cancelled && *draft->cancelled)
        return error_failed(error, "it was stopped");
    if (!draft_has_space(draft, bytes.size, error))
        return false;
    if (!file_write_all(draft->fd, bytes))
        return cannot_store(draft->folder, error);
    crypto_generichash_update(&draft->hash, bytes.data, bytes.size);
    draft->size += bytes.size;
    /* Write back as it goes. Otherwise the last sync could have gigabytes to write, and the log's
     * syncs would wait behind it. */
    if (draft->size - draft->written_back >= WRITEBACK_BYTES) {
        draft->written_back = draft->size;
        if (sync_file_range(draft->fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE) &&
            (errno == EIO || errno == ENOSPC))
            return cannot_store(draft->folder, error);
    }
    return true;
}

bool draft_commit(struct draft *draft, uint64_t owner, struct pack_file *file, struct error *error)
{
    *file = (struct pack_file){{owner}, draft->number, draft->size};
    crypto_generichash_final(&draft->hash, file->id.digest.bytes, DIGEST_BYTES);
    char *path = pack_file_path(draft->folder, file);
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
