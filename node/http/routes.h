/* Which request goes to which step. openapi.json describes the same table. */
#pragma once

#include "node/http/exchange.h"

/* Finds the route and admits the caller. False if it refused. `authorization` may be NULL. */
bool routes_choose(struct exchange *exchange, const char *method, const char *authorization);

/* Takes one parameter of the URL. `value` is NULL if it has none. False if it refused. */
bool query_add(struct exchange *exchange, const char *name, const char *value);
/* Sets the Link header to this request again, with `name` set to `cursor`, which is borrowed. */
void query_link_next(struct exchange *exchange, const char *name, json_t *cursor);

/* A request to the service. The second is about the job that the path names. */
json_t *route_request(const char *operation);
json_t *route_request_about_job(const struct exchange *exchange, const char *operation);
/* The result is the body. */
exchange_step route_pass_result;

exchange_step route_health, route_asset, route_metrics, route_token;
exchange_step route_status, route_list, route_queue, route_set_queue, route_limit, route_set_limit;
exchange_step route_remove, route_change_node;
exchange_step route_jobs, route_job, route_why, route_wait, route_change_job, route_patch_job;
exchange_step route_submit, route_match, route_logs;
exchange_step route_node, route_map, route_shares;
