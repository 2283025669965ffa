#include "node/runner/capture.h"

#include "node/io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    READ_BYTES = 64 << 10,
    /* Empties the largest pipe, yet ends if a process that cannot be killed keeps writing. */
    MAX_CLOSING_READS = 1024,
};

void capture_init(struct capture *capture, const char *data_dir, const struct attempt_id *id,
                  enum output_stream stream)
{
    *capture = (struct capture){data_dir, id, stream, .epoll = -1, .pipe = -1, .file = -1};
}

int capture_open(struct capture *capture, int epoll)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    struct epoll_event event = {EPOLLIN, {.ptr = capture}};
    if (fcntl(ends[0], F_SETFL, O_NONBLOCK) < 0 ||
        epoll_ctl(epoll, EPOLL_CTL_ADD, ends[0], &event) < 0) {
        file_close_keeping_errno(ends[0]);
        file_close_keeping_errno(ends[1]);
        return -1;
    }
    capture->epoll = epoll;
    capture->pipe = ends[0];
    return ends[1];
}

/* Returns how many bytes the file took. */
static size_t append(struct capture *capture, const uint8_t *data, size_t size)
{
    if (capture->file < 0)
        capture->file = output_create(capture->data_dir, capture->id, capture->stream);
    size_t done = 0;
    while (capture->file >= 0 && done < size) {
        ssize_t written = write(capture->file, data + done, size - done);
        if (written <= 0)
            break;
        done += (size_t)written;
    }
    if (done > 0)
        capture->mid_line = data[done - 1] != '\n';
    if (done < size)
        capture->failure = errno;
    return done;
}

/* Returns whether the file now accounts for all that came before. */
static bool note_loss(struct capture *capture)
{
    if (capture->unnoted_bytes == 0)
        return true;
    struct buf note = {0};
    buf_printf(&note, "\n[shoal: %" PRIu64 " bytes of output were lost here: %s]\n",
               capture->unnoted_bytes, strerror(capture->failure));
    if (append(capture, note.data, note.size) == note.size)
        capture->unnoted_bytes = 0;
    buf_free(&note);
    return capture->unnoted_bytes == 0;
}

static void keep(struct capture *capture, const uint8_t *data, size_t size)
{
    if (capture->cut)
        return;
    size_t allowed = (size_t)MIN(size, MAX_OUTPUT_BYTES - capture->kept_bytes);
    size_t kept = note_loss(capture) ? append(capture, data, allowed) : 0;
    capture->kept_bytes += kept;
    if (kept < allowed) {
        capture->unnoted_bytes += size - kept;
    } else if (allowed < size) {
        capture->cut = true;
        struct buf note = {0};
        buf_printf(&note, "\n[shoal: output cut at %d MiB; write large results to a file]\n",
                   MAX_OUTPUT_BYTES >> 20);
        append(capture, note.data, note.size);
        buf_free(&note);
    }
}

static void close_pipe(struct capture *capture)
{
    if (capture->pipe < 0)
        return;
    /* A task being launched may hold a copy, which would keep it in the set. */
    epoll_ctl(capture->epoll, EPOLL_CTL_DEL, capture->pipe, NULL);
    close(capture->pipe);
    capture->pipe = -1;
}

bool capture_pump(struct capture *capture)
{
    if (capture->pipe < 0)
        return false;
    uint8_t data[READ_BYTES];
    ssize_t size = read(capture->pipe, data, sizeof(data));
    if (size > 0)
        keep(capture, data, (size_t)size);
    else if (size == 0 || errno != EAGAIN)
        close_pipe(capture);
    return size > 0;
}

void capture_drain(struct capture *capture)
{
    for (int reads = 0; reads < MAX_CLOSING_READS && capture_pump(capture); reads++)
        continue;
}

void capture_note(struct capture *capture, const char *text)
{
    struct buf line = {0};
    buf_printf(&line, "%sshoal: %s\n", capture->mid_line ? "\n" : "", text);
    if (capture->cut)
        append(capture, line.data, line.size);
    else
        keep(capture, line.data, line.size);
    buf_free(&line);
}

void capture_close(struct capture *capture)
{
    capture_drain(capture);
    close_pipe(capture);
    note_loss(capture);
    if (capture->file >= 0)
        close(capture->file);
    capture->file = -1;
}
