#include "node/io/route.h"

#include "node/io/endpoint.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

bool route_source(const struct address *peer, struct address *own)
{
    int family = address_family(peer);
    int fd = socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    union socket_address name;
    socklen_t size = address_to_socket(peer, family, &name);
    bool found = connect(fd, &name.any, size) == 0 && getsockname(fd, &name.any, &size) == 0;
    close(fd);
    if (found)
        *own = address_from_socket(&name.any);
    return found;
}

/* The kernel lists the routes to one destination best first. */
static void find_default_interface(char name[IF_NAMESIZE])
{
    name[0] = '\0';
    FILE *table = fopen("/proc/net/route", "re");
    if (!table)
        return;
    char line[256];
    while (!name[0] && fgets(line, sizeof(line), table)) {
        char mask[16];
        int fields = sscanf(line, "%15s %*s %*s %*s %*s %*s %*s %15s", name, mask);
        if (fields != 2 || strcmp(mask, "00000000") != 0)
            name[0] = '\0';
    }
    fclose(table);
}

/* 0 for an address that is of no use. */
static int merit(const struct ifaddrs *entry, const struct address *address, const char *preferred)
{
    bool four = address->ip_size == 4;
    bool link_local = four ? address->ip[0] == 169 && address->ip[1] == 254
                           : address->ip[0] == 0xfe && (address->ip[1] & 0xc0) == 0x80;
    if (!address->ip_size || !(entry->ifa_flags & IFF_UP) || address_is_loopback(address) ||
        (link_local && !four))
        return 0;
    return 1 + 8 * !link_local + 4 * (strcmp(entry->ifa_name, preferred) == 0) +
           2 * ((entry->ifa_flags & IFF_RUNNING) != 0) + four;
}

struct address route_default_source(bool ipv6_too)
{
    struct address best = {.ip = {127, 0, 0, 1}, .ip_size = 4};
    struct ifaddrs *list;
    if (getifaddrs(&list) != 0)
        return best;
    char preferred[IF_NAMESIZE];
    find_default_interface(preferred);
    int best_merit = 0;
    for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
        if (!entry->ifa_addr)
            continue;
        struct address address = address_from_socket(entry->ifa_addr);
        int value = ipv6_too || address.ip_size == 4 ? merit(entry, &address, preferred) : 0;
        if (value > best_merit) {
            best = address;
            best_merit = value;
        }
    }
    freeifaddrs(list);
    return best;
}
