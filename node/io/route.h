/* Finding an address at which other machines reach this one. Nothing is sent. */
#pragma once

#include "gossip/wire/address.h"

/* The local address that packets to `peer` would come from. False if there is no route. */
bool route_source(const struct address *peer, struct address *own);
/* That of the default route's interface, else of the first other one, else of loopback. */
struct address route_default_source(bool ipv6_too);
