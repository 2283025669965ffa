/* The routes about the agent, the machines, the queues and the limits. */
#include "gossip/base/text.h"
#include "node/http/routes.h"

#include <strings.h>

void route_health(struct exchange *exchange, json_t *result)
{
    (void)result;
    struct core_status status = core_status(exchange->site->core);
    if (status.leaving)
        exchange_refuse(exchange, STATUS_UNAVAILABLE, "the agent is leaving: ask another node");
    else if (status.disk_failure)
        exchange_refuse(exchange, STATUS_UNAVAILABLE,
                        "the agent cannot write to its disk: 'shoal status' says why");
    else
        exchange_answer(exchange, json_pack("{s:b}", "ok", true));
}

void route_token(struct exchange *exchange, json_t *result)
{
    (void)result;
    json_t *object = json_object();
    field_set_text(object, "user", exchange->caller.name);
    field_set_flag(object, "read_only", exchange->token.read_only);
    field_set_flag(object, "administrator", exchange->caller.is_administrator);
    field_set_time(object, "expires", exchange->token.expires_us);
    exchange_answer(exchange, object);
}

void route_status(struct exchange *exchange, json_t *result)
{
    (void)result;
    exchange_ask(exchange, route_request("status"), route_pass_result);
}

/* All the pages of a list, as one array. */
void route_list(struct exchange *exchange, json_t *result)
{
    const char *operation = exchange->route->operation;
    buf_append_string(&exchange->out, result ? "" : "[");
    exchange_add_items(exchange, json_object_get(result, operation));
    if (result && !field_is_set(result, "next")) {
        exchange_finish(exchange, "]\n");
        return;
    }
    json_t *request = route_request(operation);
    json_object_update(request, exchange->query);
    field_set_integer(request, "from", field_integer(result, "next"));
    exchange_ask(exchange, request, route_list);
}

static json_t *request_naming(const struct exchange *exchange, const char *operation,
                              const char *key)
{
    json_t *request = route_request(operation);
    field_set_text(request, key, exchange->subject);
    return request;
}

/* The service lists what has the path's name, unless that is blank. */
static void answer_named(struct exchange *exchange, json_t *result, const char *list,
                         const char *kind)
{
    json_t *item = json_array_get(json_object_get(result, list), 0);
    const char *name = text_trim_and_lower(exchange->subject);
    if (item && *name)
        exchange_answer(exchange, json_incref(item));
    else
        exchange_refuse(exchange, STATUS_NOT_FOUND, "unknown %s '%.200s': /v1/%s lists them", kind,
                        name, list);
}

static void answer_queue(struct exchange *exchange, json_t *result)
{
    answer_named(exchange, result, "queues", "queue");
}

static void answer_limit(struct exchange *exchange, json_t *result)
{
    answer_named(exchange, result, "limits", "limit");
}

void route_queue(struct exchange *exchange, json_t *result)
{
    (void)result;
    exchange_ask(exchange, request_naming(exchange, "queues", "name"), answer_queue);
}

void route_limit(struct exchange *exchange, json_t *result)
{
    (void)result;
    exchange_ask(exchange, request_naming(exchange, "limits", "name"), answer_limit);
}

/* The body may repeat the path's name, as a line of the simulator's queue file does. */
static json_t *read_settings(struct exchange *exchange)
{
    json_t *settings = exchange_read_object(exchange);
    if (strcasecmp(field_text(settings, "name"), exchange->subject) == 0)
        json_object_del(settings, "name");
    if (!json_object_get(settings, "name"))
        return settings;
    exchange_refuse(
        exchange, STATUS_BAD_REQUEST,
        "the body: \"name\" is not the path's, and nothing can be renamed: leave it out");
    json_decref(settings);
    return NULL;
}

void route_set_queue(struct exchange *exchange, json_t *result)
{
    (void)result;
    json_t *settings = read_settings(exchange);
    if (!settings)
        return;
    json_t *request = request_naming(exchange, "set_queue", "name");
    field_set(request, "settings", settings);
    exchange_ask(exchange, request, route_queue);
}

void route_set_limit(struct exchange *exchange, json_t *result)
{
    (void)result;
    json_t *settings = read_settings(exchange);
    if (json_object_size(settings) == 1 && field_is_set(settings, "max")) {
        json_t *request = request_naming(exchange, "set_limit", "name");
        json_object_update(request, settings);
        exchange_ask(exchange, request, route_limit);
    } else if (settings) {
        exchange_refuse(exchange, STATUS_BAD_REQUEST,
                        "the body: a limit has only a size: give one like {\"max\": 20}");
    }
    json_decref(settings);
}

void route_remove(struct exchange *exchange, json_t *result)
{
    (void)result;
    exchange_ask(exchange, request_naming(exchange, exchange->route->operation, "name"),
                 route_pass_result);
}

void route_change_node(struct exchange *exchange, json_t *result)
{
    (void)result;
    exchange_ask(exchange, request_naming(exchange, exchange->route->operation, "node"),
                 route_pass_result);
}
