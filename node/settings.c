#include "node/settings.h"

#include "gossip/base/text.h"
#include "gossip/base/units.h"
#include "gossip/swim/member.h"
#include "match/place/spec.h"
#include "node/api/caller.h"
#include "node/io/detect.h"
#include "node/io/key_file.h"
#include "node/io/lookup.h"
#include "node/io/paths.h"
#include "node/io/route.h"
#include "node/io/seeds.h"

#include <pwd.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SEED_LOOKUP_MS = 2000,
    DISK_ATTRIBUTE_BYTES = 64, /* it is added once the data directory exists */
};

static bool take_name(struct settings *settings, const struct agent_config *config,
                      struct error *error)
{
    settings->name = config->name ? alloc_string(config->name) : detect_host_name();
    struct buf shown = {0};
    text_append_printable(&shown, settings->name);
    bool sound = shown.size > 0 && shown.size <= MAX_NAME_BYTES &&
                 strcmp(buf_text(&shown), settings->name) == 0;
    if (!sound)
        error_input(error, "--name: '%.200s' is not a name; give 1 to %d bytes of printable text",
                    buf_text(&shown), MAX_NAME_BYTES);
    buf_free(&shown);
    return sound;
}

static bool take_data_dir(struct settings *settings, const struct agent_config *config,
                          struct error *error)
{
    settings->data_dir =
        config->data_dir ? alloc_string(config->data_dir) : paths_default_data_dir();
    if (!settings->data_dir)
        return error_input(error, "this user has no home directory; give --data-dir DIR");
    if (!settings->data_dir[0])
        return error_input(error, "--data-dir: the path is empty; name a directory");
    return true;
}

static bool resolve_flag(const char *flag, const char *text, struct endpoint *endpoint,
                         struct error *error)
{
    if (!endpoint_parse(text, endpoint, error))
        return error_prefix(error, "%s", flag);
    struct resolution resolution;
    endpoint_resolve(endpoint, &resolution);
    if (resolution.count == 0)
        return error_input(error, "%s: cannot resolve '%s': %s; check the name, or give an address",
                           flag, endpoint->host, resolution.failure);
    endpoint->address = resolution.addresses[0];
    return true;
}

static bool take_listen(struct settings *settings, const struct agent_config *config,
                        struct error *error)
{
    const char *text = config->listen ? config->listen : "127.0.0.1";
    struct endpoint endpoint = {.address.port = DEFAULT_PORT};
    if ((config->listen || !config->key_file) && !resolve_flag("--listen", text, &endpoint, error))
        return false;
    settings->listen = endpoint.address;
    settings->may_pick_port = !config->key_file && !endpoint.has_port;
    return true;
}

static bool take_advertise(struct settings *settings, const char *text, struct error *error)
{
    struct endpoint endpoint;
    if (!text)
        return true;
    if (!resolve_flag("--advertise", text, &endpoint, error))
        return false;
    if ((endpoint.host[0] && address_is_wildcard(&endpoint.address)) || !endpoint.address.port)
        return error_input(error,
                           "--advertise: nobody can reach '%s'; give the address and port at which "
                           "other machines see this one",
                           text);
    settings->advertise = endpoint.address;
    if (!endpoint.has_port)
        settings->advertise.port = 0;
    return true;
}

static bool take_joins(struct settings *settings, const struct agent_config *config,
                       struct error *error)
{
    if (config->joins.count > MAX_JOINS)
        return error_input(error, "--join: more than %d addresses; a few members are enough",
                           MAX_JOINS);
    vec_each (text, &config->joins) {
        struct endpoint endpoint;
        if (!endpoint_parse(*text, &endpoint, error))
            return error_prefix(error, "--join");
        bool has_host = endpoint.address.ip_size ? !address_is_wildcard(&endpoint.address)
                                                 : endpoint.host[0] != '\0';
        if (!has_host || endpoint.address.port == 0)
            return error_input(
                error, "--join: no agent can be at '%s'; give a member's HOST or HOST:PORT", *text);
        vec_push(&settings->joins, endpoint);
    }
    if (config->joins.count > 0 && !config->key_file)
        return error_input(error, "--join needs the cluster's key: copy its key file to this "
                                  "machine, and add --key-file FILE");
    return true;
}

static bool check_run_as(const struct agent_config *config, struct error *error)
{
    if (!config->run_as)
        return true;
    if (geteuid() != 0)
        return error_input(error, "--run-as: only a root agent can run tasks as another user; "
                                  "start it as root, or leave the option out");
    const struct passwd *account = getpwnam(config->run_as);
    if (!account)
        return error_input(error, "--run-as: there is no user '%s' here; create the account first",
                           config->run_as);
    struct stat key;
    if (account->pw_uid == 0 ||
        (config->key_file && stat(config->key_file, &key) == 0 && key.st_uid == account->pw_uid))
        return error_input(error,
                           "--run-as: tasks of '%s' could read the cluster key; name an "
                           "unprivileged account that does not own the key file",
                           config->run_as);
    return true;
}

/* A capacity follows its attribute, however that was set. */
static bool take_capacity(struct settings *settings, const char *name, const char *text,
                          struct error *error)
{
    int64_t number = 0;
    uint32_t size_mib = 0;
    bool is_cpus = strcmp(name, "cpus") == 0;
    if (is_cpus ? !units_parse_integer(text, 0, MAX_JOB_CPUS, &number, error)
                : !units_parse_size(text, &size_mib, error))
        return false;
    attrs_set_integer(settings->machine.attrs, name, is_cpus ? number : size_mib);
    return true;
}

/* The load travels apart from the attributes. */
static bool take_load(struct settings *settings, const char *text, struct error *error)
{
    char *end;
    settings->load = strtod(text, &end);
    settings->load_is_fixed = true;
    if (end == text || *end || !(settings->load >= 0 && settings->load <= MAX_JOB_CPUS))
        return error_input(error, "'%s' is not a load; give a number such as 0.5", text);
    return true;
}

/* The value, if the assignment is to that name. */
static const char *value_for(const char *assignment, const char *name)
{
    assignment += strspn(assignment, " \t");
    if (strncasecmp(assignment, name, strlen(name)) != 0)
        return NULL;
    const char *rest = assignment + strlen(name);
    rest += strspn(rest, " \t");
    return *rest == '=' ? rest + 1 : NULL;
}

static bool take_attr(struct settings *settings, const char *assignment, struct error *error)
{
    if (value_for(assignment, "name"))
        return error_input(error, "a machine has one name: give it with --name");
    static const char *const capacities[] = {"cpus", "memory"};
    for (size_t i = 0; i < COUNT_OF(capacities); i++) {
        const char *text = value_for(assignment, capacities[i]);
        if (text)
            return take_capacity(settings, capacities[i], text, error);
    }
    const char *load = value_for(assignment, "load");
    return load ? take_load(settings, load, error)
                : attrs_assign(settings->machine.attrs, assignment, error);
}

static bool check_profile_size(const struct machine *machine, struct error *error)
{
    struct buf profile = {0};
    machine_encode(&profile, machine);
    size_t size = profile.size + DISK_ATTRIBUTE_BYTES;
    buf_free(&profile);
    if (size > MAX_PROFILE_BYTES || attrs_count(machine->attrs) >= MAX_ATTRS)
        return error_input(error,
                           "--attr: %zu attributes of %zu bytes are too many; keep under %d of "
                           "them and %d bytes",
                           attrs_count(machine->attrs), size, MAX_ATTRS, MAX_PROFILE_BYTES);
    return true;
}

static bool take_machine(struct settings *settings, const struct agent_config *config,
                         struct error *error)
{
    struct machine *machine = &settings->machine;
    machine->attrs = attrs_create();
    attrs_set_string(machine->attrs, "name", settings->name);
    detect_machine(machine->attrs);
    vec_each (assignment, &config->attrs)
        if (!take_attr(settings, *assignment, error))
            return error_prefix(error, "--attr");
    if (config->has_cpus)
        attrs_set_integer(machine->attrs, "cpus", config->cpus);
    if (config->has_memory)
        attrs_set_integer(machine->attrs, "memory", config->memory_mib);
    machine->capacity.cpus = (uint32_t)attrs_get(machine->attrs, "cpus")->integer;
    machine->capacity.memory_mib = (uint32_t)attrs_get(machine->attrs, "memory")->integer;
    if (geteuid() != 0)
        machine->only_user = caller_user_name(geteuid());
    return check_profile_size(machine, error);
}

bool settings_make(struct settings *settings, const struct agent_config *config,
                   struct error *error)
{
    *settings = (struct settings){0};
    return take_name(settings, config, error) && take_data_dir(settings, config, error) &&
           take_listen(settings, config, error) &&
           take_advertise(settings, config->advertise, error) &&
           take_joins(settings, config, error) && take_machine(settings, config, error) &&
           check_run_as(config, error) &&
           (!config->key_file || key_file_read(config->key_file, &settings->keys, error));
}

void settings_free(struct settings *settings)
{
    free(settings->data_dir);
    free(settings->name);
    keyring_wipe(&settings->keys);
    vec_free(&settings->joins);
    attrs_destroy(settings->machine.attrs);
    free(settings->machine.only_user);
}

static bool route_to_seed(const struct endpoint *seed, bool ipv6_too, struct address *own)
{
    struct resolution resolution;
    bool is_name = seed->address.ip_size == 0;
    if (is_name)
        lookup_finish(lookup_start(seed), SEED_LOOKUP_MS, &resolution);
    else
        endpoint_resolve(seed, &resolution);
    for (size_t i = 0; i < resolution.count; i++) {
        const struct address *peer = &resolution.addresses[i];
        /* Where all machines join through one name, that machine may resolve it to loopback. */
        if (is_name && address_is_loopback(peer) && strcasecmp(seed->host, "localhost") != 0)
            continue;
        if ((ipv6_too || peer->ip_size == 4) && route_source(peer, own))
            return true;
    }
    return false;
}

struct address settings_own_address(const struct settings *settings, const struct address *bound)
{
    struct address own = settings->advertise.ip_size ? settings->advertise : *bound;
    bool ipv6_too = bound->ip_size == 16;
    if (address_is_wildcard(&own) &&
        (settings->joins.count == 0 || !route_to_seed(settings->joins.items, ipv6_too, &own)))
        own = route_default_source(ipv6_too);
    own.port = settings->advertise.port ? settings->advertise.port : bound->port;
    return own;
}
