#include "node/runner/protocol.h"

#include "match/place/spec.h"

#include <endian.h>
#include <errno.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum {
    LENGTH_BYTES = 4,
    READ_BYTES = 32 << 10,
    MAX_IDLE_BUFFER = 256 << 10,
};

static void write_strings(struct buf *out, const string_vec *strings)
{
    write_count(out, strings->count);
    vec_each (string, strings)
        write_text(out, *string);
}

static string_vec read_strings(struct reader *in)
{
    string_vec strings = {0};
    for (size_t left = read_count(in); left > 0 && !in->failed; left--)
        vec_push(&strings, read_text(in, MAX_RUNNER_MESSAGE));
    return strings;
}

void write_task_request(struct buf *out, const struct task_request *request)
{
    struct buf assignment = {0};
    write_assignment(&assignment, &request->assignment);
    write_bytes(out, buf_slice(&assignment));
    buf_free(&assignment);
    write_text(out, request->user);
    write_strings(out, &request->command);
    write_strings(out, &request->env);
    write_text(out, request->cwd);
    write_bool(out, request->cwd_required);
    write_text(out, request->scratch_parent);
    write_u64(out, request->umask);
    write_u64(out, request->open_files);
    write_u64(out, (uint64_t)request->timeout_ms);
    write_u64(out, (uint64_t)request->grace_ms);
    write_u64(out, (uint64_t)request->lease_ms);
    write_bool(out, request->at_most_once);
    write_text(out, request->cgroup_parent);
    write_text(out, request->cwd_variable);
    for (size_t i = 0; i < REDIRECT_COUNT; i++) {
        write_text(out, request->redirects[i].path);
        write_bool(out, request->redirects[i].shared);
    }
}

struct task_request read_task_request(struct reader *in)
{
    struct reader assignment = {read_bytes(in)};
    struct task_request request = {read_assignment(&assignment)};
    in->failed |= assignment.failed;
    request.user = read_text(in, MAX_RUNNER_MESSAGE);
    request.command = read_strings(in);
    request.env = read_strings(in);
    request.cwd = read_text(in, MAX_RUNNER_MESSAGE);
    request.cwd_required = read_bool(in);
    request.scratch_parent = read_text(in, MAX_RUNNER_MESSAGE);
    request.umask = read_u32(in);
    request.open_files = read_u64(in);
    request.timeout_ms = (int64_t)read_at_most(in, MAX_DURATION_MS);
    request.grace_ms = (int64_t)read_at_most(in, MAX_DURATION_MS);
    request.lease_ms = (int64_t)read_at_most(in, MAX_DURATION_MS);
    request.at_most_once = read_bool(in);
    /* An agent of revision 0 ends here, and a reader that has failed gives empty values. */
    struct reader absent = {.failed = true};
    struct reader *rest = reader_more(in) ? in : &absent;
    request.cgroup_parent = read_text(rest, MAX_RUNNER_MESSAGE);
    request.cwd_variable = read_text(rest, MAX_RUNNER_MESSAGE);
    for (size_t i = 0; i < REDIRECT_COUNT; i++) {
        request.redirects[i].path = read_text(rest, MAX_RUNNER_MESSAGE);
        request.redirects[i].shared = read_bool(rest);
    }
    return request;
}

void task_request_free(struct task_request *request)
{
    free(request->user);
    string_vec_free(&request->command);
    string_vec_free(&request->env);
    free(request->cwd);
    free(request->scratch_parent);
    free(request->cgroup_parent);
    free(request->cwd_variable);
    for (size_t i = 0; i < REDIRECT_COUNT; i++)
        free(request->redirects[i].path);
    *request = (struct task_request){0};
}

struct buf *wire_begin(struct wire *wire, enum runner_message type)
{
    wire->begun = wire->out.size;
    buf_extend(&wire->out, LENGTH_BYTES);
    write_u64(&wire->out, type);
    return &wire->out;
}

void wire_end(struct wire *wire)
{
    uint32_t length = htole32((uint32_t)(wire->out.size - wire->begun - LENGTH_BYTES));
    memcpy(wire->out.data + wire->begun, &length, LENGTH_BYTES);
}

void wire_put(struct wire *wire, enum runner_message type)
{
    wire_begin(wire, type);
    wire_end(wire);
}

/* Drops the used part of a buffer, and the memory that a burst left behind. */
static void drop_used(struct buf *buf, size_t *used)
{
    buf_drop_front(buf, *used);
    *used = 0;
    if (buf->size == 0 && buf->capacity > MAX_IDLE_BUFFER)
        buf_free(buf);
}

bool wire_flush(struct wire *wire)
{
    while (wire->sent < wire->out.size) {
        ssize_t sent = send(wire->fd, wire->out.data + wire->sent, wire->out.size - wire->sent,
                            MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent >= 0)
            wire->sent += (size_t)sent;
        else if (errno == EPIPE || errno == ECONNRESET || errno == EBADF)
            wire->sent = wire->out.size;
        else
            break;
    }
    if (wire->sent >= wire->out.size / 2)
        drop_used(&wire->out, &wire->sent);
    return wire->out.size == 0;
}

/* Of the message at the front, or 0 if not even that has arrived. */
static size_t next_length(const struct wire *wire)
{
    uint32_t length = 0;
    if (wire->in.size - wire->taken >= LENGTH_BYTES)
        memcpy(&length, wire->in.data + wire->taken, LENGTH_BYTES);
    return le32toh(length);
}

enum wire_status wire_fill(struct wire *wire)
{
    if (next_length(wire) > MAX_RUNNER_MESSAGE)
        return WIRE_CLOSED;
    drop_used(&wire->in, &wire->taken);
    uint8_t bytes[READ_BYTES];
    ssize_t size = recv(wire->fd, bytes, sizeof(bytes), MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN)
        return WIRE_EMPTY;
    if (size <= 0)
        return WIRE_CLOSED;
    buf_append(&wire->in, bytes, (size_t)size);
    return size == READ_BYTES ? WIRE_MORE : WIRE_EMPTY;
}

bool wire_take(struct wire *wire, uint64_t *type, struct reader *body)
{
    size_t length = next_length(wire);
    if (length > MAX_RUNNER_MESSAGE || wire->in.size - wire->taken < LENGTH_BYTES + length)
        return false;
    *body = (struct reader){{wire->in.data + wire->taken + LENGTH_BYTES, length}};
    wire->taken += LENGTH_BYTES + length;
    *type = read_u64(body);
    return true;
}

void wire_close(struct wire *wire)
{
    if (wire->fd >= 0)
        close(wire->fd);
    buf_free(&wire->in);
    buf_free(&wire->out);
    *wire = (struct wire){.fd = -1};
}

static int64_t read_clock_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t runner_thread_cpu_us(void)
{
    return read_clock_us(CLOCK_THREAD_CPUTIME_ID);
}

int64_t runner_now_us(void)
{
    return read_clock_us(CLOCK_BOOTTIME);
}

int64_t runner_now_ms(void)
{
    return runner_now_us() / 1000;
}
