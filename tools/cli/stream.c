#include "tools/cli/stream.h"

#include "gossip/base/text.h"
#include "node/runner/redirect.h"
#include "tools/cli/print.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

json_t *stream_request(const struct stream *stream, const char *operation, uint32_t index)
{
    json_t *id = json_sprintf("%s:%" PRIu32, job_id_format(stream->job).text, index);
    return json_pack("{s:s,s:[o]}", "op", operation, "ids", id);
}

static bool write_all(struct stream *stream, int fd, struct slice bytes, struct error *error)
{
    const volatile sig_atomic_t *interrupted = stream->client->interrupted;
    while (bytes.size > 0 && !(interrupted && *interrupted)) {
        ssize_t written = write(fd, bytes.data, bytes.size);
        if (written >= 0) {
            bytes = (struct slice){bytes.data + written, bytes.size - (size_t)written};
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){fd, POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            stream->write_failure = errno;
            return error_failed(error, "cannot write the output: %s", strerror(errno));
        }
    }
    return true;
}

/* One attempt's output, on its way. */
struct copy {
    size_t offsets[OUTPUT_STREAM_COUNT];
    struct buf pending;  /* for JSON, all the bytes gather here */
    json_t *unavailable; /* the cause, or NULL */
    bool done;
};

static void print_as_json(struct stream *stream, const json_t *task, const struct copy *copy)
{
    json_t *item = json_object();
    static const char *const kept[] = {"index", "node", "attempt"};
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        json_object_set(item, kept[i], json_object_get(task, kept[i]));
    struct slice bytes = buf_slice(&copy->pending);
    if (copy->unavailable)
        json_object_update_new(item,
                               json_pack("{s:n,s:O}", "text", "unavailable", copy->unavailable));
    else if (text_is_utf8(bytes))
        field_set(item, "text",
                  json_stringn(bytes.size ? (const char *)bytes.data : "", bytes.size));
    else
        field_set(item, "base64", field_of_bytes(bytes));
    print_json_item(item, &stream->json_items);
    json_decref(item);
}

static bool copy_chunk(struct stream *stream, const json_t *task, struct copy *copy,
                       struct error *error)
{
    json_t *request = stream_request(stream, "read", (uint32_t)field_integer(task, "index"));
    field_set_text(request, "locator", field_text(task, "locator"));
    field_set_flag(request, "follow", stream->follow);
    for (size_t i = 0; i < OUTPUT_STREAM_COUNT; i++)
        if (stream->fds[i] >= 0)
            field_set_integer(request, output_stream_names[i], (int64_t)copy->offsets[i]);
    json_t *result = client_ask(stream->client, request, ASK_WAIT, error);
    bool ok = result;
    copy->done = field_flag(result, "done");
    if (field_is_set(result, "unavailable")) {
        print_note("%s", field_text(result, "unavailable"));
        copy->unavailable = json_incref(json_object_get(result, "unavailable"));
        if (stream->away && field_flag(result, "away"))
            json_object_set(stream->away, field_text(task, "node"), copy->unavailable);
    }
    struct buf *pending = &copy->pending;
    for (size_t i = 0; ok && i < OUTPUT_STREAM_COUNT; i++) {
        size_t before = pending->size;
        ok = field_append_bytes(pending, result, output_stream_names[i]) ||
             error_failed(error, "the agent sent output that cannot be decoded");
        copy->offsets[i] += pending->size - before;
        if (!stream->as_json) {
            ok = ok && write_all(stream, stream->fds[i], buf_slice(pending), error);
            buf_truncate(pending, 0);
        }
    }
    json_decref(result);
    return ok;
}

static void name_redirects(struct stream *stream, const json_t *task)
{
    struct attempt_id id = {stream->job, (uint32_t)field_integer(task, "index")};
    for (size_t i = 0; i < OUTPUT_STREAM_COUNT; i++) {
        if (!stream->redirects[i])
            continue;
        char *path = redirect_expand(stream->redirects[i], &id);
        print_note("standard %s goes to the file %s, on %s",
                   i == OUTPUT_STDOUT ? "output" : "error", path, field_text(task, "node"));
        free(path);
        stream->redirects[i] = NULL;
    }
}

bool stream_attempt(struct stream *stream, const json_t *task, struct error *error)
{
    name_redirects(stream, task);
    struct copy copy = {.unavailable =
                            json_incref(json_object_get(stream->away, field_text(task, "node")))};
    bool ok = true;
    while (ok && !copy.done && !copy.unavailable)
        ok = copy_chunk(stream, task, &copy, error);
    uint32_t index = (uint32_t)field_integer(task, "index");
    if (copy.unavailable)
        ranges_add(&stream->missing, index, index);
    if (ok && stream->as_json)
        print_as_json(stream, task, &copy);
    json_decref(copy.unavailable);
    buf_free(&copy.pending);
    return ok;
}

bool stream_later_attempts(struct stream *stream, uint32_t index, json_t *seen, struct error *error)
{
    json_incref(seen);
    for (;;) {
        json_t *request = stream_request(stream, "follow", index);
        json_object_set(request, "locator", json_object_get(seen, "locator"));
        json_t *task = client_ask(stream->client, request, ASK_WAIT, error);
        int64_t last_attempt = field_integer(seen, "attempt");
        json_decref(seen);
        if (!task || json_is_null(task))
            return task;
        if (last_attempt > 0 && field_integer(task, "attempt") > last_attempt)
            print_note("attempt %" PRId64 ", on %s", field_integer(task, "attempt"),
                       field_text(task, "node"));
        seen = task;
        if (!stream_attempt(stream, task, error)) {
            json_decref(task);
            return false;
        }
    }
}
