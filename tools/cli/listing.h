/* A list that the agent gives in pages, printed as a table or as a JSON array. */
#pragma once

#include "tools/cli/client.h"
#include "tools/cli/grid.h"

struct listing {
    const char *key; /* of the items in each page */
    bool as_json;
    void (*add_row)(struct grid *grid, const json_t *item);
    struct grid grid; /* with its headings */
    size_t count;
};

/* Takes over the request, and frees the grid. */
bool listing_print(struct listing *listing, struct client *client, json_t *request,
                   const char *cursor_key, struct error *error);
