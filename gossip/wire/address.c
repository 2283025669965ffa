#include "gossip/wire/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

bool address_equal(const struct address *a, const struct address *b)
{
    return a->port == b->port && a->ip_size == b->ip_size && memcmp(a->ip, b->ip, a->ip_size) == 0;
}

struct key address_key(const struct address *address)
{
    uint64_t halves[2];
    memcpy(halves, address->ip, sizeof(halves));
    return (struct key){hash_pair(halves[0], address->ip_size),
                        hash_pair(halves[1], address->port)};
}

struct address_text address_format(const struct address *address)
{
    char ip[INET6_ADDRSTRLEN] = "";
    bool six = address->ip_size == 16;
    inet_ntop(six ? AF_INET6 : AF_INET, address->ip, ip, sizeof(ip));
    struct address_text out;
    snprintf(out.text, sizeof(out.text), six ? "[%s]:%u" : "%s:%u", ip, (unsigned)address->port);
    return out;
}

void write_address(struct buf *out, const struct address *address)
{
    write_bytes(out, (struct slice){address->ip, address->ip_size});
    write_u64(out, address->port);
}

struct address read_address(struct reader *in)
{
    struct slice ip = read_bytes(in);
    struct address address = {.port = (uint16_t)read_at_most(in, UINT16_MAX)};
    if (ip.size != 4 && ip.size != 16) {
        in->failed = true;
        return (struct address){0};
    }
    memcpy(address.ip, ip.data, ip.size);
    address.ip_size = (uint8_t)ip.size;
    return address;
}
