/* A socket's address holds 108 bytes. A longer path is reached through a descriptor of its
 * directory, under /proc. */
#include "node/api/socket_path.h"

#include "gossip/base/alloc.h"
#include "node/io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* The caller closes `*directory`, once it has used the address. */
static bool make_address(const char *path, struct sockaddr_un *address, int *directory)
{
    const size_t room = sizeof(address->sun_path);
    if ((size_t)snprintf(address->sun_path, room, "%s", path) < room)
        return true;
    const char *slash = strrchr(path, '/');
    if (slash) {
        char *parent = alloc_text(path, (size_t)(slash - path) + 1);
        *directory = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
        free(parent);
        if (*directory < 0)
            return false;
        if ((size_t)snprintf(address->sun_path, room, "/proc/self/fd/%d%s", *directory, slash) <
            room)
            return true;
    }
    errno = ENAMETOOLONG;
    return false;
}

static bool connect_patiently(int fd, const struct sockaddr_un *address, int patience_ms)
{
    struct timeval patience = {patience_ms / 1000, patience_ms % 1000 * 1000L};
    return setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) == 0 &&
           connect(fd, (const struct sockaddr *)address, sizeof(*address)) == 0;
}

static int open_socket(const char *path, bool binds, int patience_ms)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int directory = -1;
    bool ok = make_address(path, &address, &directory) &&
              (binds ? bind(fd, (const struct sockaddr *)&address, sizeof(address)) == 0
                     : connect_patiently(fd, &address, patience_ms));
    file_close_keeping_errno(directory);
    if (ok)
        return fd;
    file_close_keeping_errno(fd);
    return -1;
}

int socket_path_connect(const char *path, int patience_ms)
{
    return open_socket(path, false, patience_ms);
}

int socket_path_bind(const char *path)
{
    return open_socket(path, true, 0);
}
