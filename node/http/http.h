/* The HTTP server, as the agent sees it. Everything here runs on the agent's loop. */
#pragma once

#include "node/http/listener.h"
#include "node/service/api.h"

/* All that it points to outlives the server. */
struct http_config {
    uv_loop_t *loop;
    struct api *api;
    struct background *background;
    const struct core *core;
    const struct keyring *keys;
    const struct http_listener *listener;
    struct address own_address; /* names the server in links if it listens everywhere */
};

struct http;

struct http *http_create(const struct http_config *config, struct error *error);
/* Before api_destroy(). Its handles are freed by the loop's next turn. Takes NULL. */
void http_destroy(struct http *http);
