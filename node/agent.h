/* The agent: the core, hosted on real sockets, a real disk and real processes. */
#pragma once

#include "gossip/base/error.h"
#include "gossip/base/vec.h"

/* Zero and NULL mean "not given". The caller owns it all, until agent_run() returns. */
struct agent_config {
    const char *data_dir;
    const char *socket_path;
    const char *name;
    const char *listen;    /* the agent parses these three */
    const char *advertise; /* HOST, HOST:PORT, [IPV6]:PORT */
    string_vec joins;
    const char *key_file;
    string_vec attrs; /* NAME=VALUE */
    bool has_cpus;
    uint32_t cpus;
    bool has_memory;
    uint32_t memory_mib;
    int64_t lease_ms;
    int64_t retention_ms;
    uint32_t max_finished_jobs;
    bool transient;
    const char *run_as;
    string_vec allowed_users; /* system accounts that may submit */
    char **argv;              /* the whole command line, as main() got it: for a restart */
};

/* Runs until the node has left the cluster. False if it cannot start, or cannot go on. */
bool agent_run(const struct agent_config *config, struct error *error);
