#include "node/http/routes.h"

#include "node/http/assets.h"

static const struct route routes[] = {
    {"GET", "/healthz", route_health, ACCESS_OPEN},
    {"GET", "/metrics", route_metrics, ACCESS_OPEN},
    {"GET", "/v1/token", route_token, ACCESS_READ},
    {"GET", "/v1/status", route_status, ACCESS_READ},
    {"GET", "/v1/nodes", route_list, ACCESS_READ, "nodes"},
    {"GET", "/v1/nodes/*", route_node, ACCESS_READ},
    {"POST", "/v1/nodes/*/drain", route_change_node, ACCESS_WRITE, "drain"},
    {"POST", "/v1/nodes/*/resume", route_change_node, ACCESS_WRITE, "resume"},
    {"GET", "/v1/queues", route_list, ACCESS_READ, "queues"},
    {"GET", "/v1/queues/*", route_queue, ACCESS_READ},
    {"PUT", "/v1/queues/*", route_set_queue, ACCESS_WRITE},
    {"DELETE", "/v1/queues/*", route_remove, ACCESS_WRITE, "remove_queue"},
    {"GET", "/v1/limits", route_list, ACCESS_READ, "limits"},
    {"GET", "/v1/limits/*", route_limit, ACCESS_READ},
    {"PUT", "/v1/limits/*", route_set_limit, ACCESS_WRITE},
    {"DELETE", "/v1/limits/*", route_remove, ACCESS_WRITE, "remove_limit"},
    {"GET", "/v1/usage", route_list, ACCESS_READ, "usage", "by user queue "},
    {"GET", "/v1/jobs", route_jobs, ACCESS_READ,
     .parameters = "all state user queue name search newest limit after "},
    {"POST", "/v1/jobs", route_submit, ACCESS_WRITE},
    {"GET", "/v1/jobs/*", route_job, ACCESS_READ, .parameters = "from limit "},
    {"PATCH", "/v1/jobs/*", route_patch_job, ACCESS_WRITE},
    {"DELETE", "/v1/jobs/*", route_change_job, ACCESS_WRITE, "cancel"},
    {"POST", "/v1/jobs/*/retry", route_change_job, ACCESS_WRITE, "retry"},
    {"GET", "/v1/jobs/*/why", route_why, ACCESS_READ},
    {"GET", "/v1/jobs/*/wait", route_wait, ACCESS_READ, .parameters = "timeout "},
    {"GET", "/v1/jobs/*/logs", route_logs, ACCESS_READ,
     .parameters = "stderr follow offset format attempt "},
    {"POST", "/v1/match", route_match, ACCESS_READ},
    {"GET", "/v1/map", route_map, ACCESS_READ, .parameters = "names "},
    {"GET", "/v1/shares", route_shares, ACCESS_READ, .parameters = "from "},
};

static const struct route asset_route = {"GET", NULL, route_asset, ACCESS_OPEN};

/* A slash at the path's end is ignored. */
static bool path_fits(const char *pattern, const char *path, struct slice *subject)
{
    for (; *pattern; pattern++) {
        size_t size = *pattern == '*' ? strcspn(path, "/") : *pattern == *path;
        if (size == 0)
            return false;
        if (*pattern == '*')
            *subject = (struct slice){(const uint8_t *)path, size};
        path += size;
    }
    return !path[*path == '/'];
}

static void offer(struct exchange *exchange, const struct route *route, const char *method,
                  struct buf *allowed)
{
    bool gets = strcmp(route->method, "GET") == 0;
    if (strcmp(route->method, method) == 0 || (gets && strcmp(method, "HEAD") == 0))
        exchange->route = route;
    buf_printf(allowed, "%s%s%s", allowed->size ? ", " : "", route->method, gets ? ", HEAD" : "");
}

static bool refuse_route(struct exchange *exchange, const char *method, const struct buf *allowed)
{
    if (allowed->size == 0)
        return exchange_refuse(exchange, STATUS_NOT_FOUND,
                               "there is nothing at %.200s: /openapi.json lists the paths",
                               exchange->path);
    field_set_text(exchange->headers, "Allow", buf_text(allowed));
    return exchange_refuse(exchange, STATUS_METHOD_NOT_ALLOWED, "%.200s takes %s, but not %.20s",
                           exchange->path, buf_text(allowed), method);
}

bool routes_choose(struct exchange *exchange, const char *method, const char *authorization)
{
    struct buf allowed = {0};
    if (asset_find(exchange->path))
        offer(exchange, &asset_route, method, &allowed);
    for (const struct route *route = routes; route < routes + COUNT_OF(routes); route++) {
        struct slice subject = {0};
        if (!path_fits(route->pattern, exchange->path, &subject))
            continue;
        offer(exchange, route, method, &allowed);
        if (exchange->route == route && subject.size > 0)
            exchange->subject = alloc_text(subject.data, subject.size);
    }
    /* Under /v1 the token comes first, whatever the path. */
    bool is_guarded = exchange->route || strncmp(exchange->path, "/v1/", strlen("/v1/")) == 0;
    bool ok = (!is_guarded || exchange_admit(exchange, authorization)) &&
              (exchange->route || refuse_route(exchange, method, &allowed));
    buf_free(&allowed);
    return ok;
}

json_t *route_request(const char *operation)
{
    return json_pack("{s:s}", "op", operation);
}

void route_pass_result(struct exchange *exchange, json_t *result)
{
    exchange_answer(exchange, json_incref(result));
}

void route_asset(struct exchange *exchange, json_t *result)
{
    (void)result;
    const struct asset *asset = asset_find(exchange->path);
    exchange->media_type = asset_media_type(asset);
    buf_append(&exchange->out, asset->bytes, asset->size);
    exchange_finish(exchange, "");
}
