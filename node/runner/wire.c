#include "node/runner/wire.h"

#include <endian.h>
#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    LENGTH_BYTES = 4,
    READ_BYTES = 32 << 10,
    MAX_IDLE_BUFFER = 256 << 10,
};

struct buf *wire_begin(struct wire *wire, enum runner_message type)
{
    wire->begun = wire->out.size;
    buf_extend(&wire->out, LENGTH_BYTES);
    write_u64(&wire->out, type);
    return &wire->out;
}

bool wire_end(struct wire *wire)
{
    size_t size = wire->out.size - wire->begun - LENGTH_BYTES;
    if (size > MAX_RUNNER_MESSAGE) {
        buf_truncate(&wire->out, wire->begun);
        return false;
    }
    uint32_t length = htole32((uint32_t)size);
    memcpy(wire->out.data + wire->begun, &length, LENGTH_BYTES);
    return true;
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
