#include "gossip/wire/link.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    KEPT_DRAFT_BYTES = 8192
};

struct buf *link_begin(struct link *link, uint32_t type, node_id to)
{
    struct buf *out = &link->draft;
    if (out->capacity > KEPT_DRAFT_BYTES)
        buf_free(out);
    buf_truncate(out, 0);
    write_u64(out, type);
    write_u64(out, link->self);
    write_u64(out, to);
    write_address(out, &link->address);
    return out;
}

void link_send(struct link *link, const struct address *to)
{
    if (link->draft.size <= MAX_DATAGRAM_MESSAGE)
        link->send(link->host, to, CHANNEL_DATAGRAM, buf_slice(&link->draft));
    else
        link_send_stream(link, to);
}

void link_send_stream(struct link *link, const struct address *to)
{
    if (link->draft.size <= MAX_MESSAGE)
        link->send(link->host, to, CHANNEL_STREAM, buf_slice(&link->draft));
    else
        link_notice(link, NOTICE_WARNING, "dropped a message of %zu bytes: the limit is %d",
                    link->draft.size, MAX_MESSAGE);
}

void link_notice(struct link *link, enum notice_level level, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    link->notice(link->host, level, text);
}

void link_reach(struct link *link, const char *branch)
{
    if (link->reach)
        link->reach(link->host, branch);
}
