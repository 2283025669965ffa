/* Puts the service behind a Unix socket, and runs it from the loop. */
#include "node/service/api.h"

#include "node/api/socket_path.h"
#include "node/api/user_name.h"
#include "node/io/clock.h"
#include "node/service/connection.h"

#include <errno.h>
#include <pwd.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_CONNECTIONS = 4096,
    BACKLOG = 1024,
    SWEEP_MS = 10000,
    PROBE_MS = 1000,
};

struct api {
    struct clients clients;
    char *socket_path;
    uv_pipe_t listener;
    uv_idle_t soon; /* active while the service has work */
    uv_timer_t deadline;
    uv_timer_t sweeper;
    int open_handles;
};

static void on_deadline(uv_timer_t *timer);

static void on_idle(uv_idle_t *idle)
{
    struct api *api = idle->data;
    uv_idle_stop(idle);
    int64_t next_ms = service_run(api->clients.service);
    uv_update_time(idle->loop);
    if (next_ms == NEVER)
        uv_timer_stop(&api->deadline);
    else
        uv_timer_start(&api->deadline, on_deadline, (uint64_t)MAX(next_ms - clock_now_ms(), 0), 0);
}

static void wake(void *context)
{
    struct api *api = context;
    uv_idle_start(&api->soon, on_idle);
}

static void on_deadline(uv_timer_t *timer)
{
    wake(timer->data);
}

static void on_sweep(uv_timer_t *timer)
{
    struct api *api = timer->data;
    clients_close_stalled(&api->clients);
    if (api->clients.connections.count == 0)
        uv_timer_stop(timer);
}

static void on_connection(uv_stream_t *listener, int status)
{
    struct api *api = listener->data;
    if (status < 0)
        return;
    clients_accept(&api->clients, listener);
    if (!uv_is_active((uv_handle_t *)&api->sweeper))
        uv_timer_start(&api->sweeper, on_sweep, SWEEP_MS, SWEEP_MS);
}

static bool remove_stale_socket(const char *path, struct error *error)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return true;
    if (!S_ISSOCK(status.st_mode))
        return error_failed(error, "%s is not a socket: move it, or give another --socket", path);
    int fd = socket_path_connect(path, PROBE_MS);
    if (fd < 0 && errno == ECONNREFUSED) {
        unlink(path);
        return true;
    }
    if (fd >= 0)
        close(fd);
    return error_failed(error, "another agent listens on %s: stop it, or give another --socket",
                        path);
}

static int open_socket(const char *path, struct error *error)
{
    if (!remove_stale_socket(path, error))
        return -1;
    int fd = socket_path_bind(path);
    /* Rights come from the caller's identity; the mode only turns strangers away sooner. */
    if (fd >= 0 && chmod(path, geteuid() == 0 ? 0666 : 0600) == 0)
        return fd;
    error_failed(error, "cannot make the socket %s: %s; give another --socket", path,
                 strerror(errno));
    if (fd >= 0)
        close(fd);
    return -1;
}

static struct access_policy make_policy(const struct api_config *config)
{
    struct access_policy policy = {.agent_uid = geteuid(), .agent_name = user_own_account_name()};
    const struct passwd *account = config->run_as ? getpwnam(config->run_as) : NULL;
    policy.has_task_uid = account;
    policy.task_uid = account ? account->pw_uid : 0;
    for (size_t i = 0; config->submitters && i < config->submitters->count; i++)
        vec_push(&policy.submitters, alloc_string(config->submitters->items[i]));
    return policy;
}

/* Half of the descriptors stay free for peers and files. */
static size_t connection_limit(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0)
        return MAX_CONNECTIONS;
    return MIN(files.rlim_cur / 2, MAX_CONNECTIONS);
}

struct api *api_create(const struct api_config *config, struct error *error)
{
    int fd = open_socket(config->socket_path, error);
    if (fd < 0)
        return NULL;
    struct api *api = alloc_one(struct api);
    api->socket_path = alloc_string(config->socket_path);
    api->clients = (struct clients){service_create(config, wake, api), config->files,
                                    config->background, make_policy(config), connection_limit()};
    uv_pipe_init(config->loop, &api->listener, 0);
    uv_idle_init(config->loop, &api->soon);
    uv_timer_init(config->loop, &api->deadline);
    uv_timer_init(config->loop, &api->sweeper);
    api->listener.data = api->soon.data = api->deadline.data = api->sweeper.data = api;
    int status = uv_pipe_open(&api->listener, fd);
    if (status == 0)
        status = uv_listen((uv_stream_t *)&api->listener, BACKLOG, on_connection);
    else
        close(fd);
    if (status == 0)
        return api;
    error_failed(error, "cannot listen on %s: %s; give another --socket", config->socket_path,
                 uv_strerror(status));
    api_destroy(api);
    return NULL;
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct api *api = handle->data;
    if (--api->open_handles == 0)
        free(api);
}

void api_destroy(struct api *api)
{
    if (!api)
        return;
    unlink(api->socket_path);
    free(api->socket_path);
    service_say_goodbye(api->clients.service);
    clients_close_all(&api->clients);
    service_destroy(api->clients.service);
    string_vec_free(&api->clients.policy.submitters);
    uv_handle_t *handles[] = {(uv_handle_t *)&api->listener, (uv_handle_t *)&api->soon,
                              (uv_handle_t *)&api->deadline, (uv_handle_t *)&api->sweeper};
    api->open_handles = COUNT_OF(handles);
    for (size_t i = 0; i < COUNT_OF(handles); i++)
        uv_close(handles[i], on_handle_closed);
}

struct service *api_service(struct api *api)
{
    return api->clients.service;
}

const struct access_policy *api_policy(const struct api *api)
{
    return &api->clients.policy;
}

void api_job_changed(struct api *api, job_id id)
{
    if (api)
        service_job_changed(api->clients.service, id);
}

void api_request_done(struct api *api, uint64_t ticket, enum request_outcome outcome)
{
    if (api)
        service_request_done(api->clients.service, ticket, outcome);
}

void api_note(struct api *api, node_id from, struct slice note)
{
    if (api)
        service_note(api->clients.service, from, note);
}
