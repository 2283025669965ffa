/* The kernel finds each folder below the directory. Within that folder only single names are used,
 * and never followed: a link in a file's place is replaced. */
#include "node/files/unpack.h"

#include "node/files/reach.h"
#include "node/files/route.h"
#include "node/io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

enum {
    NS_PER_S = 1000000000
};

struct position {
    struct pack_reader reader;
    struct unpacking *unpacking;
    char *folder_path; /* of the last file, since the next is likely to be there too */
    int folder;
    uint8_t *block;
    int additions[MAX_SHARED_FILES]; /* nameless drafts, or -1 */
};

uint64_t unpack_modified_ns(const struct stat *status)
{
    return (uint64_t)status->st_mtim.tv_sec * NS_PER_S + (uint64_t)status->st_mtim.tv_nsec;
}

/* It depends on the path, so that an input which is renamed counts as new. */
static struct timespec mark_of(const char *path, int64_t mark_s)
{
    return (struct timespec){mark_s, (long)(key_of_bytes(slice_of_string(path)).low % NS_PER_S)};
}

bool unpack_left_it_so(const char *path, const struct stat *status, int64_t mark_s)
{
    return status->st_mtim.tv_sec == mark_s &&
           status->st_mtim.tv_nsec == mark_of(path, mark_s).tv_nsec;
}

/* Makes it if need be. `mode` is 0 for the usual one. -1 sets errno. */
static int open_folder(const struct unpacking *unpacking, const char *path, uint32_t mode)
{
    int fd = reach_open(unpacking->directory, path, O_RDONLY | O_DIRECTORY, REACH_ONLY_BELOW);
    if (fd >= 0 || errno != ENOENT || !*path)
        return fd;
    char *parent_path = path_parent(path);
    int parent = open_folder(unpacking, parent_path, 0);
    free(parent_path);
    if (parent < 0)
        return -1;
    bool made = mkdirat(parent, basename(path), mode ? mode : ACCESSPERMS) == 0;
    if (made && unpacking->is_durable)
        fsync(parent);
    file_close_keeping_errno(parent);
    if (!made && errno != EEXIST)
        return -1;
    fd = reach_open(unpacking->directory, path, O_RDONLY | O_DIRECTORY, REACH_ONLY_BELOW);
    struct stat status;
    if (fd >= 0 && made && mode && fstat(fd, &status) == 0)
        fchmod(fd, mode | (status.st_mode & S_ISGID));
    return fd;
}

static bool cannot_write(const char *path, struct error *error)
{
    return error_failed(error, "cannot write %.100s: %s", path, reach_failure(errno));
}

bool unpack_make_parents(int directory, const char *path, struct error *error)
{
    char *parent = path_parent(path);
    int fd = open_folder(&(struct unpacking){directory}, parent, 0);
    bool ok = fd >= 0 ? close(fd) == 0 : cannot_write(path, error);
    free(parent);
    return ok;
}

static void leave_folder(struct position *at)
{
    if (at->folder >= 0) {
        if (at->unpacking->is_durable)
            fsync(at->folder);
        close(at->folder);
    }
    free(at->folder_path);
}

static bool enter_folder(struct position *at, const char *path, uint32_t mode)
{
    if (at->folder >= 0 && strcmp(at->folder_path, path) == 0)
        return true;
    leave_folder(at);
    at->folder_path = alloc_string(path);
    at->folder = open_folder(at->unpacking, path, mode);
    return at->folder >= 0;
}

static bool is_damaged(struct unpacking *unpacking, struct error *error)
{
    unpacking->damaged = true;
    return error_failed(error, "the stored copy is damaged");
}

/* `fd` is -1 to pass over them. */
static bool copy_contents(struct position *at, const struct pack_entry *entry, int fd,
                          struct error *error)
{
    for (uint64_t left = entry->size;;) {
        if (at->unpacking->cancelled && *at->unpacking->cancelled)
            return error_failed(error, "it was stopped");
        if (left == 0)
            return true;
        size_t size = MIN(left, PACK_BLOCK_BYTES);
        if (!pack_read_contents(&at->reader, at->block, size))
            return is_damaged(at->unpacking, error);
        if (fd >= 0 && !file_write_all(fd, (struct slice){at->block, size}))
            return cannot_write(entry->path, error);
        left -= size;
    }
}

/* On a shared file system the task wrote this very file, and others may have gone on with it. */
static bool is_there_already(const struct pack_entry *entry, const struct stat *there)
{
    return entry->inode && there->st_ino == entry->inode &&
           unpack_modified_ns(there) >= entry->modified_ns;
}

static bool finish_file(const struct unpacking *unpacking, const struct pack_entry *entry, int fd)
{
    /* Some file systems have no modes, and the file is worth having without. */
    fchmod(fd, entry->mode);
    if (unpacking->mark_s) {
        struct timespec mark = mark_of(entry->path, unpacking->mark_s);
        futimens(fd, (struct timespec[]){mark, mark});
    }
    return !unpacking->is_durable || fsync(fd) == 0;
}

/* NULL if the file is to be replaced. One with an inode was written in place, so it holds what
 * other tasks wrote too. */
static int *addition_for(struct position *at, const struct pack_entry *entry)
{
    for (size_t i = 0; i < MAX_SHARED_FILES && !entry->inode; i++)
        if (at->unpacking->shared[i] && strcmp(at->unpacking->shared[i], entry->path) == 0)
            return &at->additions[i];
    return NULL;
}

static bool append_contents(const struct position *at, int from, int to)
{
    for (off_t offset = 0;;) {
        ssize_t size = pread(from, at->block, PACK_BLOCK_BYTES, offset);
        if (size <= 0)
            return size == 0 && fsync(to) == 0;
        if (!file_write_all(to, (struct slice){at->block, (size_t)size}))
            return false;
        offset += size;
    }
}

static bool append_file(struct position *at, const char *path, int addition, struct error *error)
{
    const int flags = O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    char *parent = path_parent(path);
    int fd = enter_folder(at, parent, 0) ? openat(at->folder, basename(path), flags, 0666) : -1;
    bool ok = (fd >= 0 && append_contents(at, addition, fd)) || cannot_write(path, error);
    if (fd >= 0)
        close(fd);
    free(parent);
    return ok;
}

static bool write_file(struct position *at, const struct pack_entry *entry, struct error *error)
{
    char *parent = path_parent(entry->path);
    bool ok = enter_folder(at, parent, 0) || cannot_write(entry->path, error);
    free(parent);
    if (!ok)
        return false;
    int *addition = addition_for(at, entry);
    if (addition && *addition >= 0) /* an output names it too */
        return copy_contents(at, entry, -1, error);
    struct stat there;
    if (fstatat(at->folder, basename(entry->path), &there, AT_SYMLINK_NOFOLLOW) == 0) {
        if (!S_ISREG(there.st_mode) && !S_ISLNK(there.st_mode))
            return error_failed(error, "cannot write %.100s: a folder or a special file is there",
                                entry->path);
        if (is_there_already(entry, &there))
            return copy_contents(at, entry, -1, error);
        if (S_ISLNK(there.st_mode))
            addition = NULL;
    }
    char draft[sizeof(UNPACK_DRAFT_PREFIX) + 16];
    snprintf(draft, sizeof(draft), UNPACK_DRAFT_PREFIX "%" PRIx64, at->unpacking->draft_number);
    unlinkat(at->folder, draft, 0);
    int fd = openat(at->folder, draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return cannot_write(entry->path, error);
    if (addition) {
        *addition = fd;
        unlinkat(at->folder, draft, 0);
        return copy_contents(at, entry, fd, error);
    }
    ok = copy_contents(at, entry, fd, error) &&
         ((finish_file(at->unpacking, entry, fd) &&
           renameat(at->folder, draft, at->folder, basename(entry->path)) == 0) ||
          cannot_write(entry->path, error));
    close(fd);
    if (!ok)
        unlinkat(at->folder, draft, 0);
    return ok;
}

bool unpack(struct unpacking *unpacking, FILE *pack, const struct digest *digest,
            struct error *error)
{
    struct position at = {.unpacking = unpacking,
                          .folder = -1,
                          .additions = {-1, -1},
                          .block = alloc_resize(NULL, PACK_BLOCK_BYTES, 1)};
    pack_reader_init(&at.reader, pack, digest);
    struct pack_entry entry;
    bool ok;
    do {
        ok = pack_read(&at.reader, &entry) || is_damaged(unpacking, error);
        if (ok && entry.kind == PACK_FILE)
            ok = write_file(&at, &entry, error);
        else if (ok && entry.kind == PACK_FOLDER)
            ok = enter_folder(&at, entry.path, entry.mode | S_IRWXU) ||
                 cannot_write(entry.path, error);
    } while (ok && entry.kind != PACK_END);
    for (size_t i = 0; i < MAX_SHARED_FILES; i++) {
        if (at.additions[i] < 0)
            continue;
        ok = ok && append_file(&at, unpacking->shared[i], at.additions[i], error);
        close(at.additions[i]);
    }
    leave_folder(&at);
    pack_reader_free(&at.reader);
    free(at.block);
    return ok;
}
