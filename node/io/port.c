#include "node/io/port.h"

#include "node/io/endpoint.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_FREE_PORT_TRIES = 64
};

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof(value)) == 0;
}

/* These two return 0 or an errno. */

static int bind_socket(struct port *port, int type, int *fd)
{
    *fd = socket(port->family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (*fd < 0)
        return errno;
    if (port->family == AF_INET6)
        set_option(*fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    /* For UDP, this would let two agents share a port. */
    if (type == SOCK_STREAM)
        set_option(*fd, SOL_SOCKET, SO_REUSEADDR, 1);
    union socket_address name;
    socklen_t size = address_to_socket(&port->address, port->family, &name);
    if (bind(*fd, &name.any, size) != 0 || getsockname(*fd, &name.any, &size) != 0)
        return errno;
    port->address = address_from_socket(&name.any);
    return 0;
}

static int bind_both(struct port *port, const struct address *address)
{
    *port = (struct port){-1, -1, address_family(address), *address};
    int fault = bind_socket(port, SOCK_STREAM, &port->tcp_fd);
    if (!fault)
        fault = bind_socket(port, SOCK_DGRAM, &port->udp_fd);
    if (!fault && listen(port->tcp_fd, SOMAXCONN) != 0)
        fault = errno;
    if (fault)
        port_close(port);
    return fault;
}

static void enlarge_buffers(int fd)
{
    /* Root may exceed the system's limit. Others get as much as it allows. */
    if (!set_option(fd, SOL_SOCKET, SO_RCVBUFFORCE, UDP_BUFFER_BYTES))
        set_option(fd, SOL_SOCKET, SO_RCVBUF, UDP_BUFFER_BYTES);
    if (!set_option(fd, SOL_SOCKET, SO_SNDBUFFORCE, UDP_BUFFER_BYTES))
        set_option(fd, SOL_SOCKET, SO_SNDBUF, UDP_BUFFER_BYTES);
}

static const char *remedy_for(int fault)
{
    switch (fault) {
    case EADDRINUSE:
        return "the port is in use: stop what holds it, or choose another with --listen HOST:PORT";
    case EADDRNOTAVAIL:
        return "this machine has no such address: give --listen one that it has, and "
               "--advertise the one that others see";
    case EACCES:
        return "permission denied: choose a port above 1023 with --listen HOST:PORT";
    default:
        return strerror(fault);
    }
}

enum port_outcome port_open(struct port *port, const struct address *address, struct error *error)
{
    struct address wanted = *address;
    if (!wanted.ip_size)
        wanted.ip_size = 16;
    int fault = 0;
    for (int tries = 0; tries < MAX_FREE_PORT_TRIES; tries++) {
        fault = bind_both(port, &wanted);
        if (fault == EAFNOSUPPORT && !address->ip_size && wanted.ip_size == 16)
            wanted.ip_size = 4;
        else if (fault != EADDRINUSE || wanted.port != 0)
            break;
    }
    if (fault) {
        error_failed(error, "cannot listen on %s: %s", address_format(&wanted).text,
                     remedy_for(fault));
        return fault == EADDRINUSE ? PORT_IN_USE : PORT_FAILED;
    }
    enlarge_buffers(port->udp_fd);
    return PORT_OPEN;
}

void port_close(struct port *port)
{
    if (port->udp_fd >= 0)
        close(port->udp_fd);
    if (port->tcp_fd >= 0)
        close(port->tcp_fd);
    port->udp_fd = port->tcp_fd = -1;
}

bool port_can_reach(const struct port *port, const struct address *address)
{
    return address_family(address) == port->family ||
           (port->family == AF_INET6 && address_is_wildcard(&port->address));
}
