/* The control socket, as the agent sees it. Everything here runs on the agent's loop. */
#pragma once

#include "node/core/core.h"

#include <uv.h>

struct access_policy;
struct agent_config;
struct background;
struct enforcement;
struct files;
struct keyring;
struct runner_client;
struct service;
struct store;

/* The tickets that it gives the core start here. Lower ones are the agent's own. */
#define API_FIRST_TICKET (1ULL << 32)

/* What the service asks of the agent. Each hook only notes the work, for later in this turn of the
 * loop. */
struct api_hooks {
    void *context;
    /* The core was handed a request: call core_step() before the loop next sleeps. */
    void (*step)(void *context);
    /* As for SIGTERM. The caller is answered by api_destroy(). May be called again. */
    void (*leave)(void *context);
    /* Flush, call api_destroy() and execute the binary again. False if that cannot work. */
    bool (*restart)(void *context, struct error *error);
    /* For the doctor: why the attribute script's latest run failed, or NULL. */
    const char *(*script_failure)(void *context);
};

/* The texts are copied. The loop, the core and the store outlive the api. */
struct api_config {
    uv_loop_t *loop;
    struct core *core;
    struct store *store;
    const char *socket_path;               /* of any length; a stale socket there is removed */
    const char *data_dir;                  /* also where the runner keeps output */
    const char *run_as;                    /* the account that runs every task, or NULL */
    const string_vec *submitters;          /* system accounts that may submit, or NULL */
    const struct enforcement *enforcement; /* how tasks are held to their limits; outlives it too */
    struct files *files;
    struct background *background;    /* outlives it too */
    struct runner_client *runner;     /* or NULL; outlives it too */
    const struct keyring *keys;       /* for tokens; outlives it too */
    const struct agent_config *agent; /* for the doctor; outlives it too */
    struct api_hooks hooks;
};

struct api;

/* Call it after core_start(). The process must ignore SIGPIPE. */
struct api *api_create(const struct api_config *config, struct error *error);
/* Closes every connection and removes the socket. Its handles are freed by the loop's next turn,
 * and reads of the store that are under way may still complete. Takes NULL. */
void api_destroy(struct api *api);

/* For another transport, whose sessions must end before the api does. */
struct service *api_service(struct api *api);
const struct access_policy *api_policy(const struct api *api);

/* For `struct host`. They call nothing in the core, and take NULL for the api. */
void api_job_changed(struct api *api, job_id id);
/* Ignores tickets that are not its own. */
void api_request_done(struct api *api, uint64_t ticket, enum request_outcome outcome);
void api_note(struct api *api, node_id from, struct slice note);
