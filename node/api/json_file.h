/* A file of objects, as people write them: one object, an array of them, or JSON Lines. */
#pragma once

#include "gossip/base/error.h"

#include <jansson.h>

struct json_file {
    const char *noun;    /* for errors: "job" */
    const char *example; /* of one object */
    /* It may change the object. On failure it may point `*bad_key` at one of the object's keys,
     * whose line the error then names. */
    bool (*visit)(void *context, json_t *object, size_t line, const char **bad_key,
                  struct error *error);
    void *context;
    /* May be NULL. It is told first how many objects will come, to refuse too many at once. */
    bool (*expect)(void *context, size_t count, struct error *error);
};

/* Visits each object, and refuses a text with none. An error starts with the line. Overwrites the
 * text's comments. */
bool json_file_parse(char *text, const struct json_file *file, struct error *error);
