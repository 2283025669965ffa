/* The files that are compiled into the binary. embed.cmake writes the table. */
#pragma once

#include <stddef.h>

struct asset {
    const char *path; /* as in a URL */
    const unsigned char *bytes;
    size_t size;
};

/* A row without a path ends the table. */
extern const struct asset assets[];

/* NULL if there is none. "/" is the dashboard's page. */
const struct asset *asset_find(const char *path);
const char *asset_media_type(const struct asset *asset);
