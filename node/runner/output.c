#include "node/runner/output.h"

#include "node/runner/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void append_top(struct buf *path, const char *data_dir)
{
    buf_printf(path, "%s/output", data_dir);
}

static void append_job(struct buf *path, job_id job)
{
    buf_printf(path, "/%s", job_id_format(job).text);
}

static void append_file(struct buf *path, const struct attempt_id *id, enum output_stream stream)
{
    buf_printf(path, "/%" PRIu32 "-%" PRIu32 "-%" PRIx64 "-%" PRIu32 ".%s", id->task,
               id->round.term.number, id->round.term.steward, id->round.n,
               stream == OUTPUT_STDOUT ? "out" : "err");
}

static int open_file(const char *data_dir, const struct attempt_id *id, enum output_stream stream,
                     int flags)
{
    struct buf path = {0};
    append_top(&path, data_dir);
    append_job(&path, id->job);
    append_file(&path, id, stream);
    int fd = open(buf_text(&path), flags | O_NOFOLLOW | O_CLOEXEC, 0600);
    int cause = errno;
    buf_free(&path);
    errno = cause;
    return fd;
}

int output_create(const char *data_dir, const struct attempt_id *id, enum output_stream stream)
{
    const int flags = O_WRONLY | O_CREAT | O_APPEND;
    int fd = open_file(data_dir, id, stream, flags);
    if (fd >= 0 || errno != ENOENT)
        return fd;
    struct buf path = {0};
    append_top(&path, data_dir);
    bool made = mkdir(buf_text(&path), 0700) == 0 || errno == EEXIST;
    append_job(&path, id->job);
    made = made && (mkdir(buf_text(&path), 0700) == 0 || errno == EEXIST);
    int cause = errno;
    buf_free(&path);
    errno = cause;
    return made ? open_file(data_dir, id, stream, flags) : -1;
}

static bool read_chunk(int fd, uint64_t offset, size_t most, struct buf *out, uint64_t *size)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return false;
    uint64_t length = (uint64_t)status.st_size;
    if (size)
        *size = length;
    if (offset >= length)
        return true;
    size_t before = out->size;
    size_t wanted = (size_t)MIN(most, length - offset);
    ssize_t got = pread(fd, buf_extend(out, wanted), wanted, (off_t)offset);
    buf_truncate(out, before + (got > 0 ? (size_t)got : 0));
    return got >= 0;
}

enum output_result output_read(const char *data_dir, const struct attempt_id *id,
                               enum output_stream stream, uint64_t offset, size_t most,
                               struct buf *out, uint64_t *size, struct error *error)
{
    if (size)
        *size = 0;
    int fd = open_file(data_dir, id, stream, O_RDONLY);
    if (fd < 0 && errno == ENOENT)
        return OUTPUT_NONE;
    bool done = fd >= 0 && read_chunk(fd, offset, most, out, size);
    if (!done)
        error_failed(error, "cannot read the output of %s:%" PRIu32 " in %s/output: %s",
                     job_id_format(id->job).text, id->task, data_dir, strerror(errno));
    if (fd >= 0)
        close(fd);
    return done ? OUTPUT_READ : OUTPUT_FAILED;
}

void output_remove_job(const char *data_dir, job_id job)
{
    struct buf path = {0};
    append_top(&path, data_dir);
    append_job(&path, job);
    folder_remove(buf_text(&path));
    buf_free(&path);
}

void output_sweep(const char *data_dir, bool (*dropped)(void *context, job_id job), void *context)
{
    struct buf path = {0};
    append_top(&path, data_dir);
    DIR *listing = opendir(buf_text(&path));
    buf_free(&path);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        job_id job;
        if (job_id_parse(entry->d_name, &job) && dropped(context, job))
            output_remove_job(data_dir, job);
    }
    closedir(listing);
}
