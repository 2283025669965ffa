/* A wire form for sets like "every second frame", whose ranges are many but repeat. */
#pragma once

#include "gossip/wire/codec.h"

void write_strides(struct buf *out, const struct ranges *set);
/* Fails the reader if there would be more than `most_ranges`. The caller frees the set. */
struct ranges read_strides(struct reader *in, uint32_t most_ranges);
