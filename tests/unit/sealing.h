/* Keys and messages for the tests of sealing. */
#pragma once

#include "gossip/base/buf.h"
#include "gossip/wire/keyring.h"

/* A key for each letter, in that order. */
struct keyring keys_named(const char *letters);
/* Bytes that do not compress. The caller frees them. */
struct buf noise_of_size(size_t size);
