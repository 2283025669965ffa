/* Addresses as people type them, and as the kernel takes them. */
#pragma once

#include "gossip/base/error.h"
#include "gossip/wire/address.h"

#include <netinet/in.h>

enum {
    DEFAULT_PORT = 7462,
    MAX_HOST_BYTES = 253,
    MAX_HOST_ADDRESSES = 16,
};

struct endpoint {
    char host[MAX_HOST_BYTES + 1]; /* empty for :PORT */
    struct address address;        /* has the port; has an IP address if the host is one */
    bool has_port;                 /* if not, the port is DEFAULT_PORT */
};

/* HOST, HOST:PORT, :PORT, IPV6, [IPV6] or [IPV6]:PORT. */
bool endpoint_parse(const char *text, struct endpoint *endpoint, struct error *error);

struct resolution {
    struct address addresses[MAX_HOST_ADDRESSES]; /* IPv4 first */
    size_t count;
    char failure[128]; /* why there are none */
};

/* For a name, it blocks while the name service works. */
void endpoint_resolve(const struct endpoint *endpoint, struct resolution *resolution);

/* 0.0.0.0, ::, or no IP address at all. */
bool address_is_wildcard(const struct address *address);
bool address_is_loopback(const struct address *address);

union socket_address {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
};

/* For a socket of `family`: AF_INET6 takes IPv4 addresses too. Returns the size, or 0 if that
 * family cannot hold the address. */
socklen_t address_to_socket(const struct address *address, int family, union socket_address *out);
/* An IPv4 address that is mapped into IPv6 comes out as IPv4. */
struct address address_from_socket(const struct sockaddr *from);
int address_family(const struct address *address);
