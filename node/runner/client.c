#include "node/io/clock.h"
#include "node/io/data_dir.h"
#include "node/runner/client_private.h"
#include "node/runner/launch.h"
#include "node/runner/rendezvous.h"

#include <poll.h>
#include <unistd.h>

enum {
    CLOSE_PATIENCE_MS = 5000,
    EXIT_POLL_MS = 2,
    MAX_RELAY_BACKLOG = 4 << 20,
};

static void free_client(struct runner_client *client)
{
    client_reap(client);
    vec_free(&client->unreaped);
    wire_close(&client->wire);
    mirror_free(&client->mirror);
    task_defaults_free(&client->defaults);
    enforcement_free(&client->enforcement);
    if (client->folder >= 0)
        close(client->folder);
    free(client->data_dir);
    free(client);
}

struct runner_client *runner_client_open(uv_loop_t *loop, const struct runner_config *config,
                                         struct error *error)
{
    /* This comes first, so that a new runner starts in the agent's final cgroup. */
    struct enforcement enforcement;
    if (!enforcement_set_up(&enforcement, config->cgroup, SYSTEM_CGROUP_VIEW, error))
        return NULL;
    struct runner_client *client = alloc_one(struct runner_client);
    client->enforcement = enforcement;
    client->config = *config;
    client->loop = loop;
    client->wire.fd = -1;
    task_defaults_init(&client->defaults, config->open_files);
    task_defaults_set_names(&client->defaults, config->node_name, config->run_as);
    client->defaults.cgroup_parent = enforcement.cgroup;
    char *absolute = realpath(config->data_dir, NULL);
    client->data_dir = absolute ? absolute : alloc_string(config->data_dir);
    client->folder = rendezvous_open_folder(client->data_dir, error);
    if (client->folder < 0 || !client_attach(client, error)) {
        error_prefix(error, "cannot start the runner in %s/" RUNNER_FOLDER, client->data_dir);
        free_client(client);
        return NULL;
    }
    client->was_outdated = runner_client_is_outdated(client);
    uv_idle_init(loop, &client->soon);
    uv_timer_init(loop, &client->heartbeat);
    uv_timer_init(loop, &client->retry);
    client->soon.data = client->heartbeat.data = client->retry.data = client;
    client_flush_soon(client);
    return client;
}

const struct assignment *runner_client_next(const struct runner_client *client, size_t *cursor)
{
    const struct map *entries = &client->mirror.entries;
    while (*cursor < entries->capacity) {
        const struct mirror_entry *entry = entries->entries[(*cursor)++].value;
        if (entry)
            return &entry->assignment;
    }
    return NULL;
}

bool runner_client_damaged(const struct runner_client *client)
{
    return client->damaged;
}

void runner_client_discard(struct runner_client *client)
{
    mirror_free(&client->mirror);
    client->damaged = false;
    wire_put(&client->wire, RUNNER_DISCARD);
    if (client->attached)
        wire_flush(&client->wire);
    client_flush_soon(client);
}

const struct enforcement *runner_client_enforcement(const struct runner_client *client)
{
    return &client->enforcement;
}

void runner_client_set_gpus(struct runner_client *client, const string_vec *names)
{
    task_defaults_set_gpus(&client->defaults, names);
}

bool runner_client_is_outdated(const struct runner_client *client)
{
    return client->revision < RUNNER_REVISION && !client->is_retired;
}

/* Queues the start message. If the task cannot be started, it returns false and fills `end`. */
static bool send_start(struct runner_client *client, const struct assignment *assignment,
                       const struct job_spec *spec, const struct task_setting *setting,
                       struct attempt_end *end)
{
    struct error error;
    /* The runner of the last release knows only that release's jobs, whose revision is 0. */
    if (runner_client_is_outdated(client) && spec->revision > 0) {
        launch_describe_hindrance(end, HINDRANCE_PASSING, RUNNER_OUTDATED_CAUSE);
        return false;
    }
    if (spec->program && request_is_foreign(&client->defaults, spec)) {
        error_failed(&error,
                     "%.120s is from an environment for %.20s, and this machine is %s: "
                     "submit with --clean-env",
                     spec->program, spec->architecture, client->defaults.architecture);
        launch_describe_hindrance(end, HINDRANCE_UNFIT, error.text);
        return false;
    }
    request_write(wire_begin(&client->wire, RUNNER_START), &client->defaults, assignment, spec,
                  setting);
    if (wire_end(&client->wire))
        return true;
    error_failed(&error, "its command, variables and script are over the limit of %d MiB",
                 MAX_RUNNER_MESSAGE >> 20);
    launch_describe_failure(end, ENDING_CANNOT_START, EXIT_CANNOT_EXECUTE, error.text);
    return false;
}

void runner_client_start(struct runner_client *client, const struct assignment *assignment,
                         const struct job_spec *spec, const struct task_setting *setting)
{
    if (mirror_find(&client->mirror, &assignment->id))
        return;
    mirror_add(&client->mirror, assignment)->sent = client->attached;
    struct attempt_end end;
    if (!send_start(client, assignment, spec, setting, &end))
        mirror_end(&client->mirror, &assignment->id, &end);
    client_flush_soon(client);
}

void runner_client_stop(struct runner_client *client, const struct attempt_id *id,
                        enum ending ending)
{
    struct mirror_entry *entry = mirror_find(&client->mirror, id);
    if (!entry || entry->ended || entry->stopping)
        return;
    entry->stopping = true;
    entry->stop_ending = ending;
    client_send_stop(client, entry);
    client_flush_soon(client);
}

void runner_client_forget(struct runner_client *client, const struct attempt_id *id)
{
    if (!mirror_remove(&client->mirror, id))
        return;
    client_send_forget(client, id);
    client_flush_soon(client);
}

void runner_client_relay(struct runner_client *client, struct slice body)
{
    if (!client->attached || client->wire.out.size - client->wire.sent > MAX_RELAY_BACKLOG)
        return;
    write_bytes(wire_begin(&client->wire, RUNNER_RELAY), body);
    wire_end(&client->wire);
    client_flush_soon(client);
}

void runner_client_listen(struct runner_client *client,
                          void (*heard)(void *context, struct slice body), void *context)
{
    client->heard = heard;
    client->listener = context;
}

int runner_client_pid(const struct runner_client *client)
{
    return client->attached ? client->pid : 0;
}

static void on_closed(uv_handle_t *handle)
{
    struct runner_client *client = handle->data;
    if (--client->open_handles == 0)
        free_client(client);
}

/* Sends what waits, and hangs up. */
static void close_client(struct runner_client *client, int64_t deadline_ms)
{
    while (client->attached && !wire_flush(&client->wire) &&
           client_await_socket(client, POLLOUT, deadline_ms))
        continue;
    client_disconnect(client);
    client->open_handles = 3;
    uv_close((uv_handle_t *)&client->soon, on_closed);
    uv_close((uv_handle_t *)&client->heartbeat, on_closed);
    uv_close((uv_handle_t *)&client->retry, on_closed);
}

void runner_client_detach(struct runner_client *client)
{
    if (client)
        close_client(client, clock_now_ms() + CLOSE_PATIENCE_MS);
}

void runner_client_shutdown(struct runner_client *client)
{
    if (!client)
        return;
    int64_t deadline_ms = clock_now_ms() + CLOSE_PATIENCE_MS;
    wire_put(&client->wire, RUNNER_SHUT_DOWN);
    struct error ignored;
    while (client->wire.fd >= 0 && client_receive(client, &ignored) == OUTCOME_GOOD) {
        bool blocked = client->attached && !wire_flush(&client->wire);
        if (!client_await_socket(client, blocked ? POLLIN | POLLOUT : POLLIN, deadline_ms))
            break;
    }
    close_client(client, deadline_ms);
    for (client_reap(client); client->unreaped.count > 0 && clock_now_ms() < deadline_ms;
         client_reap(client))
        poll(NULL, 0, EXIT_POLL_MS);
    if (client->mirror.running > 0)
        client_sweep_without_runner(client);
}
