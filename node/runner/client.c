/* The client is apart, attaching (it has a connection, but not the whole list) or attached. Until
 * it is attached, requests wait in the wire's buffer, so a runner never gets a start that its list
 * could not account for. Opening drives the same steps with poll() in place of the loop. */
#include "node/runner/client.h"

#include "node/runner/contact.h"
#include "node/runner/mark.h"
#include "node/runner/request.h"
#include "node/runner/roll.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    OPEN_PATIENCE_MS = 30000,
    OPEN_RETRY_MS = 20,
    MAX_OPEN_CRASHES = 5,
    CLOSE_PATIENCE_MS = 5000,
    EXIT_POLL_MS = 2,
    MIN_BACK_OFF_MS = 50,
    MAX_BACK_OFF_MS = 5000,
    MAX_BRIEF_BACK_OFF_MS = 500, /* until then, the old runner may just be on its way out */
    STEADY_MS = 10000,           /* a runner that lasted this long resets the back-off */
    MAX_READS_AT_ONCE = 64,
};

enum outcome {
    OUTCOME_GOOD,
    OUTCOME_LOST,    /* the connection closed */
    OUTCOME_BUSY,    /* another runner is on its way in or out */
    OUTCOME_REFUSED, /* trying again at once will not help */
};

struct runner_client {
    struct runner_config config; /* without its texts */
    char *data_dir;
    int folder;
    struct task_defaults defaults;
    struct roll roll;

    struct wire wire;
    bool attached;
    bool opened; /* it has had a list, so entries that it does not know were forgotten */
    bool damaged;
    pid_t pid;
    VEC(pid_t) unreaped; /* former runners, which may be our children */
    int64_t attached_ms;
    int64_t back_off_ms;

    uv_loop_t *loop;
    uv_poll_t *poll; /* NULL while apart, and while opening */
    bool awaiting_room;
    uv_idle_t soon;
    uv_timer_t heartbeat;
    uv_timer_t retry;
    int open_handles;
};

static void on_soon(uv_idle_t *handle);
static void on_retry(uv_timer_t *handle);
static void on_heartbeat(uv_timer_t *handle);
static void on_poll(uv_poll_t *handle, int status, int events);

static void notify(const struct runner_client *client, enum notice_level level, const char *text)
{
    if (client->config.notice)
        client->config.notice(client->config.context, level, text);
}

static void send_stop(struct runner_client *client, const struct roll_entry *entry)
{
    struct buf *out = wire_begin(&client->wire, RUNNER_STOP);
    write_attempt_id(out, &entry->assignment.id);
    write_u64(out, entry->stop_ending);
    wire_end(&client->wire);
}

static void send_forget(struct runner_client *client, const struct attempt_id *id)
{
    write_attempt_id(wire_begin(&client->wire, RUNNER_FORGET), id);
    wire_end(&client->wire);
}

static void take_entry(struct runner_client *client, const struct assignment *assignment)
{
    struct roll_entry *entry = roll_find(&client->roll, &assignment->id);
    if (!entry && client->opened) {
        send_forget(client, &assignment->id);
        return;
    }
    if (!entry)
        entry = roll_add(&client->roll, assignment);
    entry->sent = entry->listed = true;
    if (entry->stopping)
        send_stop(client, entry);
}

static void finish_attaching(struct runner_client *client)
{
    roll_settle_unlisted(&client->roll, client->damaged);
    map_each (item, &client->roll.entries) {
        struct roll_entry *entry = item->value;
        entry->sent = true;
    }
    client->attached = client->opened = client->config.expect_journal = true;
    client->attached_ms = runner_now_ms();
}

static enum outcome take_greeting(struct runner_client *client, struct reader *in,
                                  struct error *error)
{
    uint64_t version = read_u64(in);
    client->pid = (pid_t)read_at_most(in, INT32_MAX);
    client->damaged = read_bool(in);
    if (version == RUNNER_PROTOCOL_VERSION)
        return OUTCOME_GOOD;
    error_failed(error,
                 "process %d is the runner of another version of shoal; wait a lease for it to "
                 "exit, or kill it",
                 client->pid);
    return OUTCOME_REFUSED;
}

static enum outcome take_message(struct runner_client *client, uint64_t type, struct reader *in,
                                 struct error *error)
{
    if (type == RUNNER_GREETING)
        return take_greeting(client, in, error);
    if (type == RUNNER_REFUSAL) {
        bool busy = read_bool(in);
        char *text = read_text(in, sizeof(error->text));
        error_failed(error, "%s", text);
        free(text);
        return busy ? OUTCOME_BUSY : OUTCOME_REFUSED;
    }
    if (type == RUNNER_ENTRY) {
        struct assignment assignment = read_assignment(in);
        if (!in->failed)
            take_entry(client, &assignment);
    } else if (type == RUNNER_ENDED) {
        struct attempt_id id = read_attempt_id(in);
        struct attempt_end end;
        read_attempt_end(in, &end);
        if (!in->failed)
            roll_end(&client->roll, &id, &end);
    } else if (type == RUNNER_LISTED) {
        finish_attaching(client);
    }
    if (in->failed)
        error_failed(error, "it sent a malformed message");
    return in->failed ? OUTCOME_REFUSED : OUTCOME_GOOD;
}

static enum outcome receive(struct runner_client *client, struct error *error)
{
    enum wire_status status = WIRE_MORE;
    for (int reads = 0; status == WIRE_MORE && reads < MAX_READS_AT_ONCE; reads++) {
        status = wire_fill(&client->wire);
        uint64_t type;
        struct reader body;
        while (wire_take(&client->wire, &type, &body)) {
            enum outcome outcome = take_message(client, type, &body, error);
            if (outcome != OUTCOME_GOOD)
                return outcome;
        }
    }
    if (status != WIRE_CLOSED)
        return OUTCOME_GOOD;
    error_failed(error, "it exited");
    return OUTCOME_LOST;
}

static void reap(struct runner_client *client)
{
    for (size_t i = client->unreaped.count; i-- > 0;)
        if (waitpid(client->unreaped.items[i], NULL, WNOHANG) != 0)
            vec_remove(&client->unreaped, i);
}

static bool connect_or_spawn(struct runner_client *client, struct error *error)
{
    reap(client);
    map_each (item, &client->roll.entries) {
        struct roll_entry *entry = item->value;
        entry->listed = false;
    }
    client->wire.fd = contact_connect(client->folder);
    if (client->wire.fd < 0)
        client->wire.fd =
            contact_spawn(client->data_dir, client->config.expect_journal, &client->pid, error);
    return client->wire.fd >= 0;
}

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

static void disconnect(struct runner_client *client)
{
    if (client->poll)
        uv_close((uv_handle_t *)client->poll, free_handle);
    client->poll = NULL;
    wire_close(&client->wire);
    if (client->pid)
        vec_push(&client->unreaped, client->pid);
    client->pid = 0;
    client->attached = false;
}

/* A new runner begins with this. If none can be started, it falls to us. */
static void sweep_without_runner(struct runner_client *client)
{
    bool busy;
    int lock = contact_lock(client->folder, &busy, NULL);
    if (lock < 0)
        return;
    mark_sweep(mark_family(client->folder));
    close(lock);
    roll_abandon_running(&client->roll);
}

static void recover_from(struct runner_client *client, struct error *error)
{
    struct buf unsent = {0};
    if (client->attached) {
        if (runner_now_ms() - client->attached_ms > STEADY_MS)
            client->back_off_ms = 0;
        error_prefix(error, "lost the runner, and starting another");
        notify(client, NOTICE_WARNING, error->text);
    } else if (client->back_off_ms <= MAX_BRIEF_BACK_OFF_MS) {
        unsent = client->wire.out;
        client->wire.out = (struct buf){0};
    } else {
        error_prefix(error, "cannot start the runner");
        notify(client, NOTICE_WARNING, error->text);
        roll_hand_back_unsent(&client->roll, error->text);
        if (client->roll.running > 0)
            sweep_without_runner(client);
    }
    disconnect(client);
    client->wire.out = unsent;
    uv_timer_start(&client->retry, on_retry, (uint64_t)client->back_off_ms, 0);
    client->back_off_ms = MIN(MAX(2 * client->back_off_ms, MIN_BACK_OFF_MS), MAX_BACK_OFF_MS);
}

static bool start_polling(struct runner_client *client, struct error *error)
{
    uv_poll_t *poll = alloc_one(uv_poll_t);
    int failure = uv_poll_init(client->loop, poll, client->wire.fd);
    if (failure) {
        free(poll);
        return error_failed(error, "cannot watch its socket: %s", uv_strerror(failure));
    }
    poll->data = client;
    uv_poll_start(poll, UV_READABLE, on_poll);
    client->poll = poll;
    client->awaiting_room = false;
    return true;
}

/* Tells the agent what has ended, and the runner what waits. */
static void settle(struct runner_client *client)
{
    for (size_t i = 0; i < client->roll.reports.count; i++) {
        struct roll_report report = client->roll.reports.items[i];
        if (roll_find(&client->roll, &report.id))
            client->config.ended(client->config.context, &report.id, &report.end);
    }
    client->roll.reports.count = 0;
    uv_idle_stop(&client->soon);
    if (client->roll.running > 0 && !uv_is_active((uv_handle_t *)&client->heartbeat))
        uv_timer_start(&client->heartbeat, on_heartbeat, RUNNER_HEARTBEAT_MS, RUNNER_HEARTBEAT_MS);
    if (!client->attached)
        return;
    reap(client);
    bool awaiting_room = !wire_flush(&client->wire);
    if (awaiting_room != client->awaiting_room)
        uv_poll_start(client->poll, UV_READABLE | (awaiting_room ? UV_WRITABLE : 0), on_poll);
    client->awaiting_room = awaiting_room;
}

static void on_soon(uv_idle_t *handle)
{
    settle(handle->data);
}

static void on_poll(uv_poll_t *handle, int status, int events)
{
    (void)events;
    struct runner_client *client = handle->data;
    struct error error;
    enum outcome outcome = receive(client, &error);
    if (outcome == OUTCOME_GOOD && status < 0)
        error_failed(&error, "it exited");
    if (outcome != OUTCOME_GOOD || status < 0)
        recover_from(client, &error);
    settle(client);
}

static void on_retry(uv_timer_t *handle)
{
    struct runner_client *client = handle->data;
    struct error error;
    if (!connect_or_spawn(client, &error) || !start_polling(client, &error))
        recover_from(client, &error);
    settle(client);
}

static void on_heartbeat(uv_timer_t *handle)
{
    struct runner_client *client = handle->data;
    if (client->roll.running == 0)
        uv_timer_stop(handle);
    else if (client->attached && client->wire.out.size == 0)
        wire_put(&client->wire, RUNNER_HEARTBEAT);
    settle(client);
}

/* False if the deadline has passed. */
static bool await_socket(const struct runner_client *client, short events, int64_t deadline_ms)
{
    int64_t left_ms = deadline_ms - runner_now_ms();
    struct pollfd wanted = {client->wire.fd, events};
    return left_ms > 0 && poll(&wanted, 1, (int)left_ms) != 0;
}

static enum outcome attach_once(struct runner_client *client, int64_t deadline_ms,
                                struct error *error)
{
    enum outcome outcome = connect_or_spawn(client, error) ? OUTCOME_GOOD : OUTCOME_REFUSED;
    while (outcome == OUTCOME_GOOD && !client->attached) {
        if (!await_socket(client, POLLIN, deadline_ms)) {
            error_failed(error, "it does not answer; if its process, shoal-runner, is stopped, "
                                "continue or kill it");
            return OUTCOME_REFUSED;
        }
        outcome = receive(client, error);
    }
    return outcome;
}

static bool attach(struct runner_client *client, struct error *error)
{
    int64_t deadline_ms = runner_now_ms() + OPEN_PATIENCE_MS;
    for (int crashes = 0;;) {
        enum outcome outcome = attach_once(client, deadline_ms, error);
        if (outcome == OUTCOME_GOOD)
            return start_polling(client, error);
        disconnect(client);
        roll_free(&client->roll);
        client->opened = false;
        crashes += outcome == OUTCOME_LOST;
        poll(NULL, 0, OPEN_RETRY_MS);
        if (outcome == OUTCOME_REFUSED || crashes > MAX_OPEN_CRASHES ||
            runner_now_ms() > deadline_ms)
            return false;
    }
}

static void free_client(struct runner_client *client)
{
    reap(client);
    vec_free(&client->unreaped);
    wire_close(&client->wire);
    roll_free(&client->roll);
    task_defaults_free(&client->defaults);
    if (client->folder >= 0)
        close(client->folder);
    free(client->data_dir);
    free(client);
}

struct runner_client *runner_client_open(uv_loop_t *loop, const struct runner_config *config,
                                         struct error *error)
{
    struct runner_client *client = alloc_one(struct runner_client);
    client->config = *config;
    client->loop = loop;
    client->wire.fd = -1;
    task_defaults_init(&client->defaults, config->open_files);
    task_defaults_set_names(&client->defaults, config->node_name, config->run_as);
    char *absolute = realpath(config->data_dir, NULL);
    client->data_dir = absolute ? absolute : alloc_string(config->data_dir);
    client->folder = contact_open_folder(client->data_dir, error);
    if (client->folder < 0 || !attach(client, error)) {
        error_prefix(error, "cannot start the runner in %s/" RUNNER_FOLDER, client->data_dir);
        free_client(client);
        return NULL;
    }
    uv_idle_init(loop, &client->soon);
    uv_timer_init(loop, &client->heartbeat);
    uv_timer_init(loop, &client->retry);
    client->soon.data = client->heartbeat.data = client->retry.data = client;
    uv_idle_start(&client->soon, on_soon);
    return client;
}

const struct assignment *runner_client_next(const struct runner_client *client, size_t *cursor)
{
    const struct map *entries = &client->roll.entries;
    while (*cursor < entries->capacity) {
        const struct roll_entry *entry = entries->entries[(*cursor)++].value;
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
    roll_free(&client->roll);
    client->damaged = false;
    wire_put(&client->wire, RUNNER_DISCARD);
    if (client->attached)
        wire_flush(&client->wire);
    uv_idle_start(&client->soon, on_soon);
}

void runner_client_start(struct runner_client *client, const struct assignment *assignment,
                         const struct job_spec *spec)
{
    if (roll_find(&client->roll, &assignment->id))
        return;
    roll_add(&client->roll, assignment)->sent = client->attached;
    request_write(wire_begin(&client->wire, RUNNER_START), &client->defaults, assignment, spec);
    wire_end(&client->wire);
    uv_idle_start(&client->soon, on_soon);
}

void runner_client_stop(struct runner_client *client, const struct attempt_id *id,
                        enum ending ending)
{
    struct roll_entry *entry = roll_find(&client->roll, id);
    if (!entry || entry->ended || entry->stopping)
        return;
    entry->stopping = true;
    entry->stop_ending = ending;
    send_stop(client, entry);
    uv_idle_start(&client->soon, on_soon);
}

void runner_client_forget(struct runner_client *client, const struct attempt_id *id)
{
    if (!roll_remove(&client->roll, id))
        return;
    send_forget(client, id);
    uv_idle_start(&client->soon, on_soon);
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
           await_socket(client, POLLOUT, deadline_ms))
        continue;
    disconnect(client);
    client->open_handles = 3;
    uv_close((uv_handle_t *)&client->soon, on_closed);
    uv_close((uv_handle_t *)&client->heartbeat, on_closed);
    uv_close((uv_handle_t *)&client->retry, on_closed);
}

void runner_client_detach(struct runner_client *client)
{
    if (client)
        close_client(client, runner_now_ms() + CLOSE_PATIENCE_MS);
}

void runner_client_shutdown(struct runner_client *client)
{
    if (!client)
        return;
    int64_t deadline_ms = runner_now_ms() + CLOSE_PATIENCE_MS;
    wire_put(&client->wire, RUNNER_SHUT_DOWN);
    struct error ignored;
    while (client->wire.fd >= 0 && receive(client, &ignored) == OUTCOME_GOOD) {
        bool blocked = client->attached && !wire_flush(&client->wire);
        if (!await_socket(client, blocked ? POLLIN | POLLOUT : POLLIN, deadline_ms))
            break;
    }
    close_client(client, deadline_ms);
    for (reap(client); client->unreaped.count > 0 && runner_now_ms() < deadline_ms; reap(client))
        poll(NULL, 0, EXIT_POLL_MS);
    if (client->roll.running > 0)
        sweep_without_runner(client);
}
