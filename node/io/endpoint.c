#include "node/io/endpoint.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

enum {
    MAPPED_PREFIX_SIZE = 12
};

static const uint8_t mapped_prefix[MAPPED_PREFIX_SIZE] = {[10] = 0xff, [11] = 0xff};
static const char digits[] = "0123456789";

int address_family(const struct address *address)
{
    return address->ip_size == 4 ? AF_INET : AF_INET6;
}

bool address_is_wildcard(const struct address *address)
{
    return memcmp(address->ip, &in6addr_any, address->ip_size) == 0;
}

bool address_is_loopback(const struct address *address)
{
    if (address->ip_size == 4)
        return address->ip[0] == 127;
    return memcmp(address->ip, &in6addr_loopback, sizeof(address->ip)) == 0;
}

socklen_t address_to_socket(const struct address *address, int family, union socket_address *out)
{
    memset(out, 0, sizeof(*out));
    if (family == AF_INET) {
        out->four.sin_family = AF_INET;
        out->four.sin_port = htons(address->port);
        memcpy(&out->four.sin_addr, address->ip, 4);
        return address->ip_size == 16 ? 0 : sizeof(out->four);
    }
    out->six.sin6_family = AF_INET6;
    out->six.sin6_port = htons(address->port);
    uint8_t *ip = out->six.sin6_addr.s6_addr;
    if (address->ip_size == 4) {
        memcpy(ip, mapped_prefix, MAPPED_PREFIX_SIZE);
        ip += MAPPED_PREFIX_SIZE;
    }
    memcpy(ip, address->ip, address->ip_size);
    return sizeof(out->six);
}

static void set_ip(struct address *address, const uint8_t *ip, size_t size)
{
    if (size == 16 && memcmp(ip, mapped_prefix, MAPPED_PREFIX_SIZE) == 0) {
        ip += MAPPED_PREFIX_SIZE;
        size = 4;
    }
    memcpy(address->ip, ip, size);
    address->ip_size = (uint8_t)size;
}

struct address address_from_socket(const struct sockaddr *from)
{
    struct address address = {0};
    if (from->sa_family == AF_INET) {
        const struct sockaddr_in *four = (const struct sockaddr_in *)from;
        set_ip(&address, (const uint8_t *)&four->sin_addr, 4);
        address.port = ntohs(four->sin_port);
    } else if (from->sa_family == AF_INET6) {
        const struct sockaddr_in6 *six = (const struct sockaddr_in6 *)from;
        set_ip(&address, six->sin6_addr.s6_addr, 16);
        address.port = ntohs(six->sin6_port);
    }
    return address;
}

/* The functions that parse return NULL, or what is wrong. */

static const char *parse_port(const char *text, struct endpoint *endpoint)
{
    size_t size = strspn(text, digits);
    unsigned long port = strtoul(text, NULL, 10);
    if (size == 0 || text[size] != '\0' || port > UINT16_MAX)
        return "the port is not a number up to 65535";
    endpoint->address.port = (uint16_t)port;
    endpoint->has_port = true;
    return NULL;
}

static const char *check_name(const char *name)
{
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("-._", *at))
            return "a host's name has only letters, digits, dots, hyphens and underscores";
    if (name[0] == '.' || name[0] == '-' || strstr(name, ".."))
        return "the host's name is malformed";
    if (name[strspn(name, digits)] == '\0')
        return "a number alone is no host (a port goes after a colon)";
    if (name[strspn(name, "0123456789.")] == '\0')
        return "an IPv4 address is four numbers up to 255";
    return NULL;
}

static const char *parse_host(struct endpoint *endpoint, bool bracketed)
{
    const char *host = endpoint->host;
    uint8_t ip[16];
    if (bracketed || strchr(host, ':')) {
        if (strchr(host, '%'))
            return "an IPv6 address with a zone means nothing to other machines";
        if (inet_pton(AF_INET6, host, ip) != 1)
            return "the host is not an IPv6 address";
        set_ip(&endpoint->address, ip, 16);
    } else if (inet_pton(AF_INET, host, ip) == 1) {
        set_ip(&endpoint->address, ip, 4);
    } else if (host[0]) {
        return check_name(host);
    }
    return NULL;
}

static const char *parse(const char *text, struct endpoint *endpoint)
{
    if (!text[0])
        return "it is empty";
    if (strstr(text, "://"))
        return "it is a URL";
    bool bracketed = text[0] == '[';
    const char *host = text + bracketed;
    const char *end = strchr(host, bracketed ? ']' : ':');
    if (bracketed && !end)
        return "the closing bracket is missing";
    if (!bracketed && (!end || strchr(end + 1, ':')))
        end = host + strlen(host);
    if (end - host > MAX_HOST_BYTES)
        return "the host's name is too long";
    memcpy(endpoint->host, host, (size_t)(end - host));
    const char *rest = end + bracketed;
    if (*rest && *rest != ':')
        return "only :PORT may follow the bracket";
    const char *fault = *rest ? parse_port(rest + 1, endpoint) : NULL;
    return fault ? fault : parse_host(endpoint, bracketed);
}

bool endpoint_parse(const char *text, struct endpoint *endpoint, struct error *error)
{
    *endpoint = (struct endpoint){.address.port = DEFAULT_PORT};
    const char *fault = parse(text, endpoint);
    if (!fault)
        return true;
    return error_input(
        error, "'%.300s' is not an address: %s; write HOST, HOST:PORT or [IPV6]:PORT", text, fault);
}

static void collect(const struct addrinfo *list, int family, uint16_t port, struct resolution *out)
{
    for (; list && out->count < MAX_HOST_ADDRESSES; list = list->ai_next) {
        if (list->ai_family != family)
            continue;
        struct address address = address_from_socket(list->ai_addr);
        address.port = port;
        bool known = false;
        for (size_t i = 0; i < out->count; i++)
            known |= address_equal(&out->addresses[i], &address);
        if (!known)
            out->addresses[out->count++] = address;
    }
}

void endpoint_resolve(const struct endpoint *endpoint, struct resolution *resolution)
{
    memset(resolution, 0, sizeof(*resolution));
    if (endpoint->address.ip_size || !endpoint->host[0]) {
        resolution->addresses[resolution->count++] = endpoint->address;
        return;
    }
    struct addrinfo *list = NULL;
    int status =
        getaddrinfo(endpoint->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &list);
    if (status != 0) {
        snprintf(resolution->failure, sizeof(resolution->failure), "%s", gai_strerror(status));
        return;
    }
    collect(list, AF_INET, endpoint->address.port, resolution);
    collect(list, AF_INET6, endpoint->address.port, resolution);
    freeaddrinfo(list);
}
