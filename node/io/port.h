/* The agent's port: a UDP socket and a listening TCP socket with the same number. */
#pragma once

#include "gossip/base/error.h"
#include "gossip/wire/address.h"

enum {
    UDP_BUFFER_BYTES = 4 << 20 /* each way, if the kernel allows */
};

struct port {
    int udp_fd;
    int tcp_fd;
    int family;
    struct address address; /* as bound */
};

enum port_outcome {
    PORT_OPEN,
    PORT_IN_USE,
    PORT_FAILED,
};

/* Port 0 picks one that is free for both. No IP address, like ::, means all of both families. */
enum port_outcome port_open(struct port *port, const struct address *address, struct error *error);
void port_close(struct port *port);
/* Whether its datagrams can go to such an address. */
bool port_can_reach(const struct port *port, const struct address *address);
