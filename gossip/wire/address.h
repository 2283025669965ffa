/* Where an agent listens, for both UDP and TCP. */
#pragma once

#include "gossip/base/hash.h"
#include "gossip/wire/codec.h"

enum {
    ADDRESS_TEXT_SIZE = 56
};

struct address {
    uint8_t ip[16];  /* in network order; IPv4 uses the first four bytes and zeroes the rest */
    uint16_t port;   /* in host order */
    uint8_t ip_size; /* 4 or 16; 0 for no address */
};

struct address_text {
    char text[ADDRESS_TEXT_SIZE];
};

bool address_equal(const struct address *a, const struct address *b);
struct key address_key(const struct address *address);
/* 192.0.2.1:7946 or [2001:db8::1]:7946 */
struct address_text address_format(const struct address *address);
void write_address(struct buf *out, const struct address *address);
struct address read_address(struct reader *in);
