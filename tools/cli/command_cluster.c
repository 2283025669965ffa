/* The commands about the machines, and about the agent itself. */
#include "node/io/clock.h"
#include "tools/cli/commands.h"
#include "tools/cli/listing.h"
#include "tools/cli/print.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <strings.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    EXIT_WAIT_MS = 10000,
    RESTART_WAIT_MS = 120000,
    RESTART_POLL_MS = 10,
};

/* The table has no room for what every machine detects. */
static bool is_detected(const char *name)
{
    static const char *const detected[] = {"name",      "os",        "os_version", "distro",
                                           "arch",      "cpus",      "memory",     "disk",
                                           "cpu_model", "cpu_flags", "load"};
    for (size_t i = 0; i < COUNT_OF(detected); i++)
        if (strcasecmp(detected[i], name) == 0)
            return true;
    return false;
}

static void append_value(struct buf *out, const json_t *value)
{
    if (json_is_string(value)) {
        buf_append_string(out, json_string_value(value));
    } else if (json_is_array(value)) {
        buf_append_string(out, "[");
        for (size_t i = 0; i < json_array_size(value); i++) {
            buf_append_string(out, i ? "," : "");
            append_value(out, json_array_get(value, i));
        }
        buf_append_string(out, "]");
    } else {
        field_append_json(out, value);
    }
}

static void add_attribute_cells(struct grid *grid, json_t *attributes, const json_t *spellings)
{
    struct buf text = {0};
    append_value(&text, json_object_get(attributes, "os"));
    buf_append_string(&text, text.size ? "/" : "-");
    append_value(&text, json_object_get(attributes, "arch"));
    grid_take(grid, &text);
    const char *name;
    json_t *value;
    json_object_foreach (attributes, name, value) {
        if (is_detected(name))
            continue;
        buf_printf(&text, "%s%s=", text.size ? " " : "", name);
        append_value(&text,
                     field_is_set(spellings, name) ? json_object_get(spellings, name) : value);
    }
    grid_take(grid, &text);
}

/* Exact sizes such as 15991M are hard to compare at a glance. */
static struct units_text format_memory(int64_t size_mib)
{
    struct units_text text = {"0"};
    if (size_mib >= 1024)
        snprintf(text.text, sizeof(text.text), "%.*fG", size_mib % 1024 ? 1 : 0,
                 (double)size_mib / 1024);
    else if (size_mib > 0)
        text = units_format_size((uint64_t)size_mib);
    return text;
}

static void add_node_row(struct grid *grid, const json_t *node)
{
    const json_t *used = json_object_get(node, "used");
    const json_t *capacity = json_object_get(node, "capacity");
    json_t *attributes = json_object_get(node, "attributes");
    grid_add(grid, field_text(node, "name"));
    grid_add(grid, field_text(node, "state"));
    grid_add(grid, field_text(node, "address"));
    grid_addf(grid, "%" PRId64 "/%" PRId64, field_integer(used, "cpus"),
              field_integer(capacity, "cpus"));
    grid_addf(grid, "%s/%s", format_memory(field_integer(used, "memory")).text,
              format_memory(field_integer(capacity, "memory")).text);
    grid_addf(grid, "%.2f", field_real(attributes, "load"));
    add_attribute_cells(grid, attributes, json_object_get(node, "spellings"));
}

bool command_nodes(struct invocation *it, struct error *error)
{
    struct listing listing = {"nodes", it->arguments.json, add_node_row, {"lllrrrll"}};
    grid_add_headings(&listing.grid, "NAME STATE ADDRESS CPUS MEMORY LOAD SYSTEM ATTRIBUTES");
    return listing_print(&listing, &it->client, json_pack("{s:s}", "op", "nodes"), "from", error);
}

static void add_counts(struct grid *grid, const json_t *status, const char *key)
{
    struct buf text = {0};
    format_counts(&text, json_object_get(status, key));
    grid_add(grid, key);
    grid_take(grid, &text);
}

static void print_status(const json_t *status)
{
    struct grid grid = {"ll"};
    static const char *const plain[] = {"name", "id", "address", "version"};
    for (size_t i = 0; i < COUNT_OF(plain); i++) {
        grid_add(&grid, plain[i]);
        grid_add(&grid, field_text(status, plain[i]));
    }
    grid_add(&grid, "started");
    grid_addf(&grid, "%s%s", format_time(field_real(status, "started")).text,
              field_flag(status, "leaving") ? ", and now leaving" : "");
    add_counts(&grid, status, "members");
    grid_add(&grid, "quorum");
    grid_addf(&grid, "%s: %" PRId64 " of %" PRId64 " on the roster up",
              field_flag(status, "quorate") ? "yes" : "NO", field_integer(status, "roster_up"),
              field_integer(status, "roster"));
    if (!field_flag(status, "quorate")) {
        grid_add(&grid, "");
        grid_add(&grid, "older jobs wait: bring machines back, or run 'shoal node forget NAME' "
                        "for each that is gone for good");
    }
    grid_add(&grid, "synced");
    grid_add(&grid, field_flag(status, "synced") ? "yes" : "not yet: waiting for a peer");
    grid_add(&grid, "disk");
    if (field_is_set(status, "disk_failure"))
        grid_addf(&grid, "FAILING (%s): no jobs are accepted or claimed until %s can be written",
                  field_text(status, "disk_failure"), field_text(status, "data_dir"));
    else
        grid_addf(&grid, "ok (%s)", field_text(status, "data_dir"));
    add_counts(&grid, status, "jobs");
    grid_add(&grid, "tasks here");
    grid_addf(&grid, "%" PRId64, field_integer(status, "tasks_here"));
    grid_print(&grid);
}

static json_t *ask_status(struct client *client, struct error *error)
{
    return client_ask(client, json_pack("{s:s}", "op", "status"), ASK_QUERY, error);
}

bool command_status(struct invocation *it, struct error *error)
{
    json_t *status = ask_status(&it->client, error);
    if (!status)
        return false;
    if (it->arguments.json)
        print_json(status);
    else
        print_status(status);
    json_decref(status);
    return true;
}

bool command_forget(struct invocation *it, struct error *error)
{
    json_t *node = field_of_text(it->arguments.words.items[0]);
    return client_tell(&it->client, json_pack("{s:s,s:o}", "op", "forget", "node", node),
                       ASK_CHANGE, error);
}

bool command_leave(struct invocation *it, struct error *error)
{
    /* The agent answers just before it exits, and only then are its port and directory free. */
    pid_t pid = client_agent_pid(&it->client);
    int process = pid > 0 ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
    bool ok = client_tell(&it->client, json_pack("{s:s}", "op", "leave"), ASK_LAST, error);
    if (ok && process >= 0)
        poll(&(struct pollfd){process, POLLIN}, 1, EXIT_WAIT_MS);
    if (process >= 0)
        close(process);
    return ok;
}

bool command_restart(struct invocation *it, struct error *error)
{
    json_t *before =
        client_ask(&it->client, json_pack("{s:s}", "op", "restart"), ASK_CHANGE, error);
    if (!before)
        return false;
    it->client.deadline_ms = clock_now_ms() + RESTART_WAIT_MS;
    bool is_new = false;
    for (json_t *status; !is_new && (status = ask_status(&it->client, error));) {
        is_new =
            !json_equal(json_object_get(status, "started"), json_object_get(before, "started"));
        json_decref(status);
        poll(NULL, 0, is_new ? 0 : RESTART_POLL_MS);
    }
    json_decref(before);
    return is_new || error_prefix(error, "the restart failed, and the agent's log says why");
}
