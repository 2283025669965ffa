/* An agent process makes one or more runs, each with a loop and a core of its own. A run ends when
 * the node has left, when it is told to restart, or when its store turns out to be damaged. */
#include "node/agent.h"

#include "node/agent_state.h"
#include "node/io/key_file.h"
#include "node/io/paths.h"
#include "node/io/report.h"
#include "node/process.h"

#include <sodium.h>
#include <unistd.h>

enum {
    MAX_DAMAGED_STORES = 3 /* in one process; after that many, blame the disk */
};

/* The state that lasts from one run to the next. */
struct process_state {
    char **argv;
    const typed_option_vec *flags;
    struct agent_config config;
    struct settings settings;
    struct data_dir *dir;
    uint64_t task_open_files;
    uint16_t port; /* of the run before, or 0 */
    bool leaving;
};

/* The operator's requests. */

static void ask_to_leave(void *context)
{
    struct agent *agent = context;
    if (agent->leave == SHUTDOWN_NONE) {
        agent->leave = SHUTDOWN_REQUESTED;
        process_notify("STOPPING=1");
    }
    agent_wake(agent);
}

static bool ask_to_restart(void *context, struct error *error)
{
    struct agent *agent = context;
    if (agent->leave != SHUTDOWN_NONE)
        return error_failed(error, "the agent is leaving: start it again once it has gone");
    if (!agent_could_start_again(agent, error))
        return error_failed(error, "the agent would not start again: %s", error->text);
    if (!process_can_restart(error))
        return false;
    if (agent->restart == SHUTDOWN_NONE)
        agent->restart = SHUTDOWN_REQUESTED;
    agent_wake(agent);
    return true;
}

static const char *script_failure(void *agent)
{
    return advert_script_failure(((struct agent *)agent)->advert);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct agent *agent = handle->data;
    if (number == SIGHUP) {
        agent_reload(agent);
    } else if (agent->signalled) {
        report_warning("exiting at once on a second signal; peers will take this node for dead");
        _exit(ERROR_FAILED);
    } else {
        agent->signalled = true;
        ask_to_leave(agent);
    }
}

/* One run. */

static void watch_signals(struct agent *agent)
{
    static const int numbers[COUNT_OF(agent->signals)] = {SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        uv_signal_init(&agent->loop, &agent->signals[i]);
        agent->signals[i].data = agent;
        uv_signal_start(&agent->signals[i], on_signal, numbers[i]);
    }
    process_block_signals(false);
}

static bool open_port(const struct process_state *process, struct port *port, struct error *error)
{
    struct address address = process->settings.listen;
    bool any_will_do = address.port == 0 || process->settings.may_pick_port;
    if (any_will_do && process->port)
        address.port = process->port;
    enum port_outcome outcome = port_open(port, &address, error);
    if (outcome == PORT_IN_USE && any_will_do) {
        address.port = 0;
        outcome = port_open(port, &address, error);
    }
    return outcome == PORT_OPEN;
}

static bool serve_http(struct agent *agent, struct error *error)
{
    const struct settings *settings = agent->settings;
    if (!settings->listener.is_wanted)
        return true;
    agent->http =
        http_create(&(struct http_config){&agent->loop, agent->api, agent->background, agent->core,
                                          &settings->keys, &settings->listener, agent->address},
                    error);
    return agent->http != NULL;
}

static bool open_control_socket(struct agent *agent, struct error *error)
{
    const struct agent_config *config = agent->config;
    char *path = config->socket_path ? alloc_string(config->socket_path)
                                     : paths_join(agent->dir->path, SOCKET_FILE_NAME);
    agent->api = api_create(
        &(struct api_config){
            .loop = &agent->loop,
            .core = agent->core,
            .store = agent->store,
            .files = agent->files,
            .background = agent->background,
            .runner = agent->runner,
            .keys = &agent->settings->keys,
            .agent = config,
            .socket_path = path,
            .data_dir = agent->dir->path,
            .run_as = config->run_as,
            .submitters = &config->allowed_users,
            .enforcement = runner_client_enforcement(agent->runner),
            .hooks = {agent, agent_wake, ask_to_leave, ask_to_restart, script_failure},
        },
        error);
    bool ok = agent->api && serve_http(agent, error);
    if (ok)
        report_info("ready: %s at %s, socket %s", agent->settings->name,
                    address_format(&agent->address).text, path);
    free(path);
    return ok;
}

static bool start(struct agent *agent, struct process_state *process, struct error *error)
{
    process_block_signals(true);
    agent->advert = advert_create(&agent->loop, agent->config, agent->settings->detected,
                                  (struct advert_listener){agent, agent_note_stale_offer});
    watch_signals(agent);
    struct port port;
    if (!open_port(process, &port, error))
        return false;
    process->port = port.address.port;
    agent->address = settings_own_address(agent->settings, &port.address);
    agent->transport = transport_create(&agent->loop, &port, &agent->settings->keys,
                                        agent_transport_listener(agent));
    agent->pool = pool_create();
    if (!agent_create_background(agent, error))
        return false;
    condition_open(agent);
    if (!agent_recover(agent, error) || !agent_start_core(agent, error))
        return false;
    if (process->leaving)
        ask_to_leave(agent);
    if (!open_control_socket(agent, error))
        return false;
    if (!process->leaving)
        process_notify("READY=1");
    return true;
}

static void close_runner(struct agent *agent)
{
    size_t cursor = 0;
    bool keep_tasks = agent->end == END_RESTART || (agent->end == END_FAILED && agent->runner &&
                                                    runner_client_next(agent->runner, &cursor));
    if (keep_tasks)
        runner_client_detach(agent->runner);
    else
        runner_client_shutdown(agent->runner);
}

static void close_own_handle(uv_handle_t *handle, void *agent)
{
    if (handle->data == agent && !uv_is_closing(handle))
        uv_close(handle, NULL);
}

static void stop(struct agent *agent)
{
    process_block_signals(true);
    http_destroy(agent->http);
    agent->http = NULL;
    api_destroy(agent->api);
    agent->api = NULL;
    advert_destroy(agent->advert);
    condition_close(&agent->condition);
    task_log_flush(&agent->task_log);
    seeds_destroy(agent->seeds);
    agent_destroy_background(agent);
    store_destroy(agent->store);
    database_close(agent->database);
    transport_destroy(agent->transport);
    close_runner(agent);
    uv_walk(&agent->loop, close_own_handle, agent);
    uv_run(&agent->loop, UV_RUN_DEFAULT);
    uv_loop_close(&agent->loop);
    if (agent->core)
        core_destroy(agent->core);
    if (agent->pool)
        pool_destroy(agent->pool);
    vec_free(&agent->seed_addresses);
}

static enum agent_end run_once(struct process_state *process, struct error *error)
{
    struct agent agent = {.flags = process->flags,
                          .config = &process->config,
                          .settings = &process->settings,
                          .dir = process->dir,
                          .task_open_files = process->task_open_files};
    int status = uv_loop_init(&agent.loop);
    if (status != 0) {
        error_failed(error, "cannot make an event loop: %s", uv_strerror(status));
        return END_FAILED;
    }
    if (start(&agent, process, error))
        uv_run(&agent.loop, UV_RUN_DEFAULT);
    else
        agent.end = END_FAILED;
    process->leaving = agent.leave != SHUTDOWN_NONE;
    stop(&agent);
    if (agent.end == END_DAMAGED && !agent_set_store_aside(&agent, error))
        return END_FAILED;
    return agent.end;
}

static bool run_until_left(struct process_state *process, struct error *error)
{
    for (int damaged_stores = 0; damaged_stores < MAX_DAMAGED_STORES;) {
        switch (run_once(process, error)) {
        case END_LEFT:
            report_info("left the cluster");
            return true;
        case END_RESTART:
            report_info("restarting; tasks keep running");
            process_notify("RELOADING=1");
            process_restart(process->argv, process->task_open_files, process->port, error);
            report_warning("%s; carrying on with the old program", error->text);
            break;
        case END_DAMAGED:
            damaged_stores++;
            break;
        default:
            return false;
        }
    }
    return error_failed(error,
                        "%d stores in %s were damaged one after another: check that disk, or "
                        "choose another with --data-dir",
                        MAX_DAMAGED_STORES, process->dir->path);
}

/* Checks the port before the data directory is made, so that a start which is bound to fail leaves
 * no new directory behind. */
static bool try_port(const struct process_state *process, struct error *error)
{
    struct port port;
    if (!open_port(process, &port, error))
        return false;
    port_close(&port);
    return true;
}

/* This must come before any probe of GPUs or attributes runs. A probe's processes would make the
 * agent's cgroup look shared. */
static bool enter_cgroup(const struct process_state *process, struct error *error)
{
    struct enforcement enforcement;
    if (!enforcement_set_up(&enforcement, process->config.cgroup, SYSTEM_CGROUP_VIEW, error))
        return false;
    enforcement_free(&enforcement);
    return true;
}

static bool prepare(struct process_state *process, struct error *error)
{
    if (sodium_init() < 0)
        return error_failed(error, "cannot start: the system gives no random numbers");
    if (!config_load(&process->config, process->flags, error) ||
        !settings_make(&process->settings, &process->config, error))
        return false;
    agent_apply_log_level(&process->config);
    if (process->config.file)
        report_info("read the configuration in %s", process->config.file);
    if (access(process->settings.data_dir, F_OK) != 0 && !try_port(process, error))
        return false;
    if (!enter_cgroup(process, error))
        return false;
    process->dir = data_dir_open(process->settings.data_dir, error);
    return process->dir &&
           (process->config.key_file ||
            key_file_read_or_make(process->dir->key_path, &process->settings.keys, error));
}

bool agent_run(const typed_option_vec *flags, char **argv, struct error *error)
{
    signal(SIGPIPE, SIG_IGN);
    /* A limit on file size must show as a failed write, like a full disk. */
    signal(SIGXFSZ, SIG_IGN);
    struct process_state process = {.argv = argv,
                                    .flags = flags,
                                    .task_open_files = process_raise_open_files(),
                                    .port = process_take_port()};
    bool left = prepare(&process, error) && run_until_left(&process, error);
    data_dir_close(process.dir);
    settings_free(&process.settings);
    config_free(&process.config);
    return left;
}
