#include "tools/cli/stream.h"

#include "gossip/base/text.h"
#include "node/api/index_list.h"
#include "node/runner/redirect.h"
#include "tools/cli/print.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

enum {
    MAX_NAMED_CUTS = 10,
    MAX_NAMED_RANGES = 50,
};

bool stream_write(struct stream *stream, enum output_stream which, struct slice bytes,
                  struct error *error)
{
    const volatile sig_atomic_t *interrupted = stream->client->interrupted;
    int fd = stream->fds[which];
    while (bytes.size > 0) {
        if (interrupted && *interrupted)
            return error_failed(error, "interrupted");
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

static void give_up(struct copy *copy, json_t *cause)
{
    copy->unavailable = json_incref(cause);
    copy->done = true;
}

bool stream_fetch(struct stream *stream, const json_t *attempt, struct copy *copy,
                  int64_t timeout_ms, struct error *error)
{
    const char *node = field_text(attempt, "node");
    if (json_object_get(stream->away, node)) {
        give_up(copy, json_object_get(stream->away, node));
        return true;
    }
    json_t *request = task_request(stream->job, "read", attempt);
    field_set_text(request, "locator", field_text(attempt, "locator"));
    field_set_flag(request, "follow", stream->follow && !attempt_has_result(attempt));
    field_set_flag(request, "consume", stream->consume);
    if (timeout_ms >= 0)
        field_set_integer(request, "timeout_ms", timeout_ms);
    for (size_t i = 0; i < OUTPUT_STREAM_COUNT; i++)
        if (stream->fds[i] >= 0)
            field_set_integer(request, output_stream_names[i], copy->cursors[i].offset);
    json_t *result = client_ask(stream->client, request, ASK_WAIT, error);
    bool ok = result;
    copy->done = field_flag(result, "done");
    if (field_is_set(result, "unavailable")) {
        print_note("%s", field_text(result, "unavailable"));
        give_up(copy, json_object_get(result, "unavailable"));
        if (field_flag(result, "away"))
            json_object_set(stream->away, node, copy->unavailable);
    }
    for (enum output_stream which = 0; ok && which < OUTPUT_STREAM_COUNT; which++)
        ok = output_cursor_advance(&copy->cursors[which], result, which, &copy->pending[which]) ||
             error_failed(error, "the agent sent output that cannot be decoded");
    json_decref(result);
    return ok;
}

static void name_redirects(struct stream *stream, const json_t *attempt)
{
    struct attempt_id id = {stream->job, (uint32_t)field_integer(attempt, "index")};
    for (size_t i = 0; i < OUTPUT_STREAM_COUNT; i++) {
        if (!stream->redirects[i])
            continue;
        char *path = redirect_expand(stream->redirects[i], &id);
        print_note("standard %s goes to the file %s, on %s",
                   i == OUTPUT_STDOUT ? "output" : "error", path, field_text(attempt, "node"));
        free(path);
        stream->redirects[i] = NULL;
    }
}

bool stream_rest(struct stream *stream, const json_t *attempt, struct copy *copy,
                 struct error *error)
{
    name_redirects(stream, attempt);
    for (;;) {
        /* For JSON, all the bytes gather. */
        for (enum output_stream which = 0; !stream->as_json && which < OUTPUT_STREAM_COUNT;
             which++) {
            if (!stream_write(stream, which, buf_slice(&copy->pending[which]), error))
                return false;
            buf_truncate(&copy->pending[which], 0);
        }
        if (copy->done)
            return true;
        if (!stream_fetch(stream, attempt, copy, -1, error))
            return false;
    }
}

void stream_check_cuts(struct stream *stream, const json_t *attempt, struct copy *copy)
{
    uint32_t index = (uint32_t)field_integer(attempt, "index");
    for (enum output_stream which = 0; which < OUTPUT_STREAM_COUNT; which++) {
        if (stream->fds[which] < 0)
            continue;
        output_cursor_finish(&copy->cursors[which], attempt, which);
        json_t *item = output_item(attempt, &copy->cursors[which], which, NULL);
        if (field_is_set(item, "cut")) {
            ranges_add(&stream->missing, index, index);
            if (!copy->unavailable && stream->cuts++ < MAX_NAMED_CUTS)
                print_note("task %s:%" PRIu32 ": %s", job_id_format(stream->job).text, index,
                           field_text(item, "cut"));
        }
        json_decref(item);
    }
}

void copy_free(struct copy *copy)
{
    json_decref(copy->unavailable);
    for (size_t i = 0; i < OUTPUT_STREAM_COUNT; i++)
        buf_free(&copy->pending[i]);
}

static void print_as_json(struct stream *stream, const json_t *attempt, const struct copy *copy)
{
    enum output_stream which = stream->fds[OUTPUT_STDOUT] >= 0 ? OUTPUT_STDOUT : OUTPUT_STDERR;
    json_t *item = output_item(attempt, &copy->cursors[which], which, copy->unavailable);
    struct slice bytes = buf_slice(&copy->pending[which]);
    if (!copy->unavailable && text_is_utf8(bytes))
        field_set(item, "text",
                  json_stringn(bytes.size ? (const char *)bytes.data : "", bytes.size));
    else if (!copy->unavailable)
        field_set(item, "base64", field_of_bytes(bytes));
    print_json_item(item, &stream->json_items);
    json_decref(item);
}

bool stream_attempt(struct stream *stream, const json_t *attempt, struct error *error)
{
    struct copy copy = {0};
    bool ok = stream_rest(stream, attempt, &copy, error);
    uint32_t index = (uint32_t)field_integer(attempt, "index");
    if (copy.unavailable)
        ranges_add(&stream->missing, index, index);
    if (ok)
        stream_check_cuts(stream, attempt, &copy);
    if (ok && stream->as_json)
        print_as_json(stream, attempt, &copy);
    copy_free(&copy);
    return ok;
}

void stream_announce(const json_t *attempt, int64_t last_number)
{
    if (last_number > 0 && field_integer(attempt, "attempt") > last_number)
        print_note("attempt %" PRId64 ", on %s", field_integer(attempt, "attempt"),
                   field_text(attempt, "node"));
}

void stream_report_missing(const struct stream *stream)
{
    if (stream->missing.count == 0)
        return;
    struct buf indexes = {0};
    index_list_format(&indexes, &stream->missing, false, MAX_NAMED_RANGES);
    print_note("output is missing for index %s", buf_text(&indexes));
    buf_free(&indexes);
}
