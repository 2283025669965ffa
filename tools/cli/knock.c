#include "tools/cli/knock.h"

#include "gossip/wire/tunnel.h"
#include "node/io/clock.h"
#include "node/io/endpoint.h"

#include <errno.h>
#include <poll.h>
#include <sodium.h>
#include <unistd.h>

/* Each of these three returns whether the knock goes on. */

static bool fail(struct knock *knock, int fault)
{
    knock->outcome = fault == ECONNREFUSED ? KNOCK_REFUSED
                     : fault == ETIMEDOUT  ? KNOCK_SILENT
                                           : KNOCK_FAILED;
    knock->fault = fault;
    return false;
}

static bool greet(struct knock *knock, struct pollfd *socket, struct tunnel *tunnel,
                  const struct keyring *keys)
{
    int fault = 0;
    getsockopt(socket->fd, SOL_SOCKET, SO_ERROR, &fault, &(socklen_t){sizeof(fault)});
    if (fault)
        return fail(knock, fault);
    knock->outcome = keys->count ? KNOCK_STRANGER : KNOCK_CONNECTED;
    if (keys->count == 0)
        return false;
    uint8_t secret[KEY_SIZE];
    randombytes_buf(secret, sizeof(secret));
    struct buf greeting = {0};
    tunnel_call(tunnel, keys, secret, &greeting);
    bool is_sent = send(socket->fd, greeting.data, greeting.size, MSG_NOSIGNAL) > 0;
    buf_free(&greeting);
    socket->events = POLLIN;
    return is_sent;
}

static bool hear(struct knock *knock, int fd, struct tunnel *tunnel, const struct keyring *keys)
{
    uint8_t bytes[TUNNEL_HANDSHAKE_SIZE];
    ssize_t size = read(fd, bytes, sizeof(bytes));
    if (size <= 0)
        return false;
    struct buf reply = {0};
    struct slice message;
    enum tunnel_event event =
        tunnel_read(tunnel, keys, &(struct slice){bytes, (size_t)size}, &reply, &message);
    buf_free(&reply);
    if (event == TUNNEL_OPENED)
        knock->outcome = KNOCK_WELCOME;
    else if (event == TUNNEL_WRONG_KEY)
        knock->outcome = KNOCK_WRONG_KEY;
    else if (event == TUNNEL_WRONG_VERSION)
        knock->outcome = KNOCK_WRONG_VERSION;
    return event == TUNNEL_MORE;
}

/* -1 if it is over already. */
static int dial(struct knock *knock)
{
    int family = address_family(&knock->address);
    union socket_address name;
    socklen_t size = address_to_socket(&knock->address, family, &name);
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    /* Else the port that the kernel lends us could keep an agent here from listening on it. */
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        (connect(fd, &name.any, size) == 0 || errno == EINPROGRESS))
        return fd;
    fail(knock, errno);
    if (fd >= 0)
        close(fd);
    return -1;
}

void knock_on(knock_vec *doors, const struct keyring *keys, int64_t timeout_ms)
{
    struct pollfd *sockets = alloc_zeroed(doors->count, sizeof(*sockets));
    struct tunnel *tunnels = alloc_zeroed(doors->count, sizeof(*tunnels));
    size_t open = 0;
    for (size_t i = 0; i < doors->count; i++) {
        sockets[i] = (struct pollfd){dial(&doors->items[i]), POLLOUT};
        open += sockets[i].fd >= 0;
    }
    int64_t until_ms = clock_now_ms() + timeout_ms;
    while (open > 0 && poll(sockets, doors->count, (int)MAX(until_ms - clock_now_ms(), 0)) > 0) {
        for (size_t i = 0; i < doors->count; i++) {
            struct knock *knock = &doors->items[i];
            struct pollfd *socket = &sockets[i];
            if (!socket->revents ||
                (socket->events == POLLOUT ? greet(knock, socket, &tunnels[i], keys)
                                           : hear(knock, socket->fd, &tunnels[i], keys)))
                continue;
            close(socket->fd);
            socket->fd = -1;
            open--;
        }
    }
    for (size_t i = 0; i < doors->count; i++) {
        if (sockets[i].fd >= 0)
            close(sockets[i].fd);
        tunnel_free(&tunnels[i]);
    }
    free(tunnels);
    free(sockets);
}
