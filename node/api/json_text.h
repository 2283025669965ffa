/* JSON as text, for strings that may hold any bytes. A byte that is not part of a UTF-8 character
 * is written as one of \udc80 to \udcff, as in Python's PEP 383. Those stand for no character, so
 * valid UTF-8 keeps its meaning. jansson holds such strings, but neither reads nor writes them. */
#pragma once

#include "gossip/base/buf.h"

#include <jansson.h>

/* As json_loadb(). It also takes the bytes themselves. */
json_t *json_text_parse(struct slice text, size_t flags, json_error_t *problem);
/* On one line. */
void json_text_append(struct buf *out, const json_t *value);
