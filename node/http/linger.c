#include "node/http/linger.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    MAX_LINGERERS = 32,
    LINGER_MS = 10000,
    DISCARD_BYTES = 64 << 10, /* in one turn of the loop */
};

struct lingerer {
    uv_poll_t poll;
    struct lingerers *lingerers;
    int fd;
    int64_t until_ms;
};

static void on_closed(uv_handle_t *handle)
{
    struct lingerer *lingerer = handle->data;
    close(lingerer->fd);
    free(lingerer);
}

static void let_go(struct lingerer *lingerer)
{
    struct lingerers *lingerers = lingerer->lingerers;
    for (size_t i = lingerers->all.count; i-- > 0;)
        if (lingerers->all.items[i] == lingerer)
            vec_remove(&lingerers->all, i);
    uv_close((uv_handle_t *)&lingerer->poll, on_closed);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)events;
    struct lingerer *lingerer = poll->data;
    uint8_t unwanted[DISCARD_BYTES];
    ssize_t size = recv(lingerer->fd, unwanted, sizeof(unwanted), MSG_DONTWAIT);
    if (status < 0 || size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR))
        let_go(lingerer);
}

void lingerers_add(struct lingerers *lingerers, int fd, int64_t now_ms)
{
    int copy = lingerers->all.count < MAX_LINGERERS ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
    if (copy < 0)
        return;
    struct lingerer *lingerer = alloc_one(struct lingerer);
    *lingerer =
        (struct lingerer){.lingerers = lingerers, .fd = copy, .until_ms = now_ms + LINGER_MS};
    if (uv_poll_init(lingerers->loop, &lingerer->poll, copy) != 0) {
        close(copy);
        free(lingerer);
        return;
    }
    lingerer->poll.data = lingerer;
    uv_poll_start(&lingerer->poll, UV_READABLE, on_readable);
    vec_push(&lingerers->all, lingerer);
}

void lingerers_sweep(struct lingerers *lingerers, int64_t now_ms)
{
    for (size_t i = lingerers->all.count; i-- > 0;)
        if (lingerers->all.items[i]->until_ms <= now_ms)
            let_go(lingerers->all.items[i]);
}

void lingerers_free(struct lingerers *lingerers)
{
    lingerers_sweep(lingerers, INT64_MAX);
    vec_free(&lingerers->all);
}
