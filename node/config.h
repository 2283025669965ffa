/* What the operator asked of the agent. Flags and the configuration file share one table. */
#pragma once

#include "node/api/option.h"

/* Zero and NULL mean "not given". It owns all that it points to. */
struct agent_config {
    char *file; /* the configuration file that was read */
    char *data_dir;
    char *socket_path;
    char *name;
    char *listen;    /* the settings parse these three */
    char *advertise; /* HOST, HOST:PORT, [IPV6]:PORT */
    string_vec joins;
    char *key_file;
    string_vec attrs; /* NAME=VALUE */
    bool has_cpus;
    bool has_memory;
    uint32_t cpus;
    uint32_t memory_mib;
    int64_t lease_ms;
    int64_t retention_ms;
    uint32_t max_finished_jobs;
    bool transient;
    char *run_as;
    string_vec allowed_users; /* system accounts that may submit */
};

/* They fill a struct agent_config. A row without a name ends the table. */
extern const struct option agent_options[];

/* Passes over flags that are not of that table. Free it after a failure too. */
bool config_load(struct agent_config *config, const typed_option_vec *flags, struct error *error);
void config_free(struct agent_config *config);
