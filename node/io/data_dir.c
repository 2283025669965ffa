#include "node/io/data_dir.h"

#include "gossip/base/hash.h"
#include "gossip/wire/codec.h"
#include "node/io/file.h"
#include "node/io/paths.h"
#include "node/io/report.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PEERS_VERSION = 1,
    MAX_PEERS_BYTES = 64 << 20,
    MAX_MACHINE_ID_BYTES = 128,
    /* An agent that was killed a moment ago may not have let go yet. */
    LOCK_TRIES = 50,
    LOCK_PAUSE_US = 10 * 1000,
};

/* Other users must get through to a root agent's socket, whatever the umask. */
static bool make_directory(const char *path)
{
    mode_t mode = geteuid() == 0 ? 0755 : 0700;
    if (mkdir(path, mode) == 0) {
        file_sync_directory_of(path);
        return chmod(path, mode) == 0;
    }
    return errno == EEXIST;
}

static bool make_directories(const char *path)
{
    char *copy = alloc_string(path);
    bool made = true;
    for (char *slash = strchr(copy, '/'); slash && made; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        made = slash == copy || make_directory(copy);
        *slash = '/';
    }
    made = made && make_directory(copy);
    int fault = errno;
    free(copy);
    errno = fault;
    return made;
}

/* Together, so that they need one sync. A folder that cannot be made is reported by its user. */
static bool make_folders(const struct data_dir *dir, struct error *error)
{
    const char *names[] = {PACKS_FOLDER, RECEIPTS_FOLDER, STAGES_FOLDER, RUNNER_FOLDER};
    bool has_made_any = false;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        has_made_any |= mkdirat(dir->lock_fd, names[i], 0700) == 0;
    if (has_made_any && fsync(dir->lock_fd) < 0)
        return error_failed(error, "cannot sync the data directory %s: %s", dir->path,
                            strerror(errno));
    return true;
}

static bool take_lock(const struct data_dir *dir, struct error *error)
{
    for (int tries = 0; tries < LOCK_TRIES; tries++) {
        if (flock(dir->lock_fd, LOCK_EX | LOCK_NB) == 0)
            return true;
        if (errno != EWOULDBLOCK)
            return error_failed(error,
                                "cannot lock the data directory %s: %s; choose one on a local disk "
                                "with --data-dir",
                                dir->path, strerror(errno));
        usleep(LOCK_PAUSE_US);
    }
    return error_failed(error,
                        "the data directory %s is in use by another agent: stop that one, or give "
                        "this one its own with --data-dir",
                        dir->path);
}

struct data_dir *data_dir_open(const char *path, struct error *error)
{
    struct data_dir *dir = alloc_one(struct data_dir);
    dir->lock_fd = -1;
    if (make_directories(path))
        dir->path = realpath(path, NULL);
    if (dir->path)
        dir->lock_fd = open(dir->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir->lock_fd < 0)
        error_failed(error,
                     "cannot use %s as the data directory: %s; choose another with --data-dir",
                     path, strerror(errno));
    if (dir->lock_fd < 0 || !take_lock(dir, error) || !make_folders(dir, error)) {
        data_dir_close(dir);
        return NULL;
    }
    struct stat status;
    if (fstat(dir->lock_fd, &status) == 0 && (status.st_mode & S_IWOTH))
        report_warning("any user can change the data directory %s: run 'chmod o-w' on it",
                       dir->path);
    dir->store_path = paths_join(dir->path, "store.db");
    dir->peers_path = paths_join(dir->path, "peers");
    dir->disk_offer_path = paths_join(dir->path, "disk-offer");
    dir->key_path = paths_join(dir->path, KEY_FILE_NAME);
    return dir;
}

void data_dir_close(struct data_dir *dir)
{
    if (!dir)
        return;
    if (dir->lock_fd >= 0)
        close(dir->lock_fd);
    free(dir->path);
    free(dir->store_path);
    free(dir->peers_path);
    free(dir->disk_offer_path);
    free(dir->key_path);
    free(dir);
}

uint64_t data_dir_fingerprint(const struct data_dir *dir)
{
    struct buf facts = {0};
    file_read("/etc/machine-id", MAX_MACHINE_ID_BYTES, &facts);
    /* Only this tells apart virtual machines that were cloned whole. Only root can read it. */
    file_read("/sys/class/dmi/id/product_uuid", MAX_MACHINE_ID_BYTES, &facts);
    /* Not the device's number, which may change with a reboot. */
    struct statx status;
    if (statx(AT_FDCWD, dir->store_path, 0, STATX_INO | STATX_BTIME, &status) == 0) {
        write_u64(&facts, status.stx_ino);
        if (status.stx_mask & STATX_BTIME) {
            write_i64(&facts, status.stx_btime.tv_sec);
            write_u64(&facts, status.stx_btime.tv_nsec);
        }
    }
    uint64_t fingerprint = key_of_bytes(buf_slice(&facts)).low;
    buf_free(&facts);
    return fingerprint;
}

void data_dir_encode_peers(struct buf *file, struct slice peers)
{
    write_u64(file, PEERS_VERSION);
    write_bytes(file, peers);
    write_u64(file, key_of_bytes(peers).low);
}

bool data_dir_read_peers(const struct data_dir *dir, struct buf *peers)
{
    struct buf file = {0};
    bool missing = !file_read(dir->peers_path, MAX_PEERS_BYTES, &file) && errno == ENOENT;
    struct reader in = {buf_slice(&file)};
    uint64_t version = read_u64(&in);
    struct slice bytes = read_bytes(&in);
    uint64_t sum = read_u64(&in);
    bool sound = !in.failed && version == PEERS_VERSION && sum == key_of_bytes(bytes).low;
    if (sound)
        buf_append(peers, bytes.data, bytes.size);
    buf_free(&file);
    return sound || missing;
}
