#include "tests/unit/sealing.h"

#include "tests/check.h"

#include <sodium.h>

struct keyring keys_named(const char *letters)
{
    assert_true(sodium_init() >= 0);
    struct keyring keys = {0};
    for (; *letters; letters++)
        assert_true(keyring_add(&keys, (uint8_t[KEY_SIZE]){(uint8_t)*letters}));
    return keys;
}

struct buf noise_of_size(size_t size)
{
    struct buf bytes = {0};
    randombytes_buf_deterministic(buf_extend(&bytes, size), size,
                                  (uint8_t[randombytes_SEEDBYTES]){(uint8_t)size});
    return bytes;
}
