#include "node/config.h"

#include "match/place/spec.h"

#define FIELD(name) offsetof(struct agent_config, name)

const struct option agent_options[] = {
    {"data-dir", "DIR", "where it keeps its log, its socket and tasks' output", FIELD(data_dir),
     OPTION_TEXT},
    {"name", "NAME", "this machine's name (the host name)", FIELD(name), OPTION_TEXT},
    {"listen", "HOST:PORT", "where to listen (everywhere with --key-file, else loopback)",
     FIELD(listen), OPTION_TEXT},
    {"advertise", "HOST:PORT", "the address at which others reach it (detected)", FIELD(advertise),
     OPTION_TEXT},
    {"join", "HOST:PORT", "any member of the cluster; needs --key-file", FIELD(joins),
     OPTION_TEXTS},
    {"key-file", "FILE", "the cluster's key, from 'shoal keygen'", FIELD(key_file), OPTION_TEXT},
    {"attr", "NAME=VALUE", "a machine's attribute: number, boolean, [list] or string", FIELD(attrs),
     OPTION_PAIRS},
    {"cpus", "N", "cpus to offer (detected); with 0 it only submits", FIELD(cpus), OPTION_COUNT, 0,
     MAX_JOB_CPUS, FIELD(has_cpus)},
    {"memory", "SIZE", "memory to offer (detected)", FIELD(memory_mib), OPTION_SIZE,
     .given_offset = FIELD(has_memory)},
    {"lease", "DURATION", "the lease of jobs submitted here (30s)", FIELD(lease_ms),
     OPTION_DURATION, MIN_LEASE_MS, MAX_DURATION_MS},
    {"retention", "DURATION", "how long finished jobs are kept (7d)", FIELD(retention_ms),
     OPTION_DURATION, 1, MAX_DURATION_MS},
    {"max-finished-jobs", "N", "past this many, the oldest are dropped sooner (500000)",
     FIELD(max_finished_jobs), OPTION_COUNT, 1, UINT32_MAX},
    {"transient", NULL, "this machine comes and goes, so it counts for no quorum", FIELD(transient),
     OPTION_FLAG},
    {"run-as", "USER", "run every task as this account, not as its owner", FIELD(run_as),
     OPTION_TEXT},
    {"allow-user", "USER", "a system account that may submit jobs", FIELD(allowed_users),
     OPTION_TEXTS},
    {"socket", "PATH", "where to make the socket (agent.sock in the data directory)",
     FIELD(socket_path), OPTION_TEXT},
    {0},
};

static bool is_agent_option(const struct option *option)
{
    for (const struct option *row = agent_options; row->name; row++)
        if (row == option)
            return true;
    return false;
}

bool config_load(struct agent_config *config, const typed_option_vec *flags, struct error *error)
{
    *config = (struct agent_config){0};
    vec_each (flag, flags)
        if (is_agent_option(flag->option) && !option_set(flag->option, config, flag->text, error))
            return error_prefix(error, "--%s", flag->option->name);
    return true;
}

void config_free(struct agent_config *config)
{
    for (const struct option *option = agent_options; option->name; option++) {
        if (option_is_repeatable(option))
            string_vec_free(option_field(option, config));
        else if (option->type == OPTION_TEXT)
            free(*(char **)option_field(option, config));
    }
}
