/* Opens TCP connections to agents, shakes hands and hangs up. That tells a closed port from a
 * silent one, and both from a wrong key, which an agent's datagrams cannot. */
#pragma once

#include "gossip/base/vec.h"
#include "gossip/wire/address.h"
#include "gossip/wire/keyring.h"

/* From the least to the most that is learnt. */
enum knock_outcome {
    KNOCK_SILENT,
    KNOCK_FAILED, /* see `fault` */
    KNOCK_REFUSED,
    KNOCK_STRANGER, /* it connects, and does not shake hands */
    KNOCK_WRONG_VERSION,
    KNOCK_WRONG_KEY,
    KNOCK_CONNECTED, /* there was no key to go further with */
    KNOCK_WELCOME,
};

struct knock {
    struct address address;
    enum knock_outcome outcome;
    int fault; /* an errno */
};

typedef VEC(struct knock) knock_vec;

/* All at once. The ring may be empty. */
void knock_on(knock_vec *doors, const struct keyring *keys, int64_t timeout_ms);
