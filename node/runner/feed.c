#include "node/runner/feed.h"

#include "node/io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    WIDE_PIPE_BYTES = 2 * MAX_INPUT_CHUNK_BYTES
};

void feed_open(struct feed *feed, struct streams *streams, const struct task_request *request)
{
    *feed = (struct feed){streams, &request->assignment.id,
                          audience_obtain(&streams->audiences, request), -1, -1};
    map_put(&streams->feeds, attempt_id_key(feed->id), feed);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        feed->open_failure = errno;
        return;
    }
    feed->read_end = ends[0];
    feed->write_end = ends[1];
    fcntl(feed->write_end, F_SETFL, O_NONBLOCK);
    int capacity = fcntl(feed->write_end, F_GETPIPE_SZ);
    feed->capacity = (uint64_t)MAX(capacity, 1);
}

uint64_t feed_consumed(const struct feed *feed)
{
    int waiting = 0;
    if (feed->received > 0)
        ioctl(feed->read_end, FIONREAD, &waiting);
    return feed->received - MIN((uint64_t)waiting, feed->received);
}

static void end_input(struct feed *feed)
{
    file_close_keeping_errno(feed->write_end);
    feed->write_end = -1;
}

/* Only for a task that reads much, since the kernel limits the pipes of each user in total. */
static void widen(struct feed *feed)
{
    if (feed->capacity >= WIDE_PIPE_BYTES || feed_consumed(feed) < feed->capacity)
        return;
    if (fcntl(feed->write_end, F_SETPIPE_SZ, WIDE_PIPE_BYTES) > 0)
        feed->capacity = WIDE_PIPE_BYTES;
}

void feed_take(struct feed *feed, const struct relay *input, struct relay *intake)
{
    feed->is_offered = true;
    uint64_t end = input->offset + input->data.size;
    if (feed->write_end >= 0 && input->offset <= feed->received && feed->received < end) {
        widen(feed);
        ssize_t written =
            write(feed->write_end, input->data.data + (feed->received - input->offset),
                  (size_t)(end - feed->received));
        feed->received += (uint64_t)MAX(written, 0);
    }
    if (input->ends && feed->received == end)
        end_input(feed);
    intake->offset = feed->received;
    intake->ends = feed->write_end < 0;
    intake->consumed = feed_consumed(feed);
    intake->capacity = feed->capacity;
}

/* A task must not take a part of its input for the whole, so one that has read all that came is
 * stopped. One that has been offered nothing cannot be told from one that never reads. */
void feed_check(struct feed *feed)
{
    if (audience_is_present(feed->audience) || feed->write_end < 0)
        return;
    if (!feed->is_offered) {
        feed->failure = "its standard input was that of a 'shoal run' that has gone: run it anew";
    } else if (feed->received == 0) {
        feed->was_cut_off = true;
        end_input(feed);
    } else if (feed_consumed(feed) == feed->received) {
        feed->failure = "its 'shoal run' went away before the end of its standard input";
    }
}

void feed_close(struct feed *feed)
{
    if (!feed->streams)
        return;
    map_remove(&feed->streams->feeds, attempt_id_key(feed->id));
    audience_release(feed->audience);
    end_input(feed);
    file_close_keeping_errno(feed->read_end);
    *feed = (struct feed){0};
}
