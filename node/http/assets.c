#include "node/http/assets.h"

#include "gossip/base/alloc.h"

#include <string.h>

const struct asset *asset_find(const char *path)
{
    const char *wanted = strcmp(path, "/") == 0 ? "/index.html" : path;
    for (const struct asset *asset = assets; asset->path; asset++)
        if (strcmp(asset->path, wanted) == 0)
            return asset;
    return NULL;
}

const char *asset_media_type(const struct asset *asset)
{
    static const char *const types[][2] = {
        {".html", "text/html; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".json", "application/json"},
        {".svg", "image/svg+xml"},
    };
    const char *suffix = strrchr(asset->path, '.');
    for (size_t i = 0; suffix && i < COUNT_OF(types); i++)
        if (strcmp(suffix, types[i][0]) == 0)
            return types[i][1];
    return "application/octet-stream";
}
