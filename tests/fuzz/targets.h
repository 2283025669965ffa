/* The fuzz targets. Each takes any bytes, keeps nothing between calls, and aborts on a fault. They
 * need no libFuzzer, so the ordinary tests replay the corpus through them. */
#pragma once

#include "gossip/base/buf.h"

#include <stdio.h>

/* A list of inputs is each of them through write_bytes(). So is a packed corpus. */
struct fuzz_target {
    const char *name;
    void (*run)(struct slice input);
    void (*seed)(struct buf *inputs); /* appends valid ones, made by today's code */
    bool is_msgpack;
};

extern const struct fuzz_target fuzz_wire, fuzz_records, fuzz_expr, fuzz_control, fuzz_import,
    fuzz_config, fuzz_files;

#define REQUIRE(condition)                                                                         \
    ((condition)                                                                                   \
         ? (void)0                                                                                 \
         : (fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition), abort()))

/* Gives the input memory of its own, so that ASan sees a read past its end. */
static inline void fuzz_run(void (*run)(struct slice input), struct slice input)
{
    uint8_t *copy = alloc_copy(input.data, input.size);
    run((struct slice){copy, input.size});
    free(copy);
}
