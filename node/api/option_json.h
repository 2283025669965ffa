/* Options as the keys of a JSON object: in any letter case, and with _ for -. */
#pragma once

#include "gossip/base/buf.h"
#include "node/api/option.h"

#include <jansson.h>

/* Rows, and the struct that they fill. */
struct option_table {
    const struct option *options;
    void *target;
};

struct option_key {
    char text[32];
};

struct option_key option_key(const struct option *option);
/* The value as it would be typed. Where text is wanted, a number with a fraction is refused, since
 * 1.10 would come out as 1.1. */
bool option_append_scalar(struct buf *out, const json_t *value, bool is_text, struct error *error);
/* A key replaces its field's value, except that repeatable ones are added. On failure `*bad_key`,
 * unless that is NULL, gets the key at fault. */
bool options_read_json(json_t *object, const struct option_table *tables, size_t count,
                       const char **bad_key, struct error *error);
