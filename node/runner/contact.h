/* How an agent and a runner find each other: DATA_DIR/runner, with the socket, and the lock that
 * the live runner holds. Those that return a descriptor return -1 on failure. */
#pragma once

#include "gossip/base/error.h"

#include <sys/types.h>

/* The last argument of `shoal runner DATA_DIR MODE`: whether there should be a journal. */
#define RUNNER_RESUME "resume"
#define RUNNER_FRESH "fresh"

/* Makes the folder if need be, and makes sure that it is private. */
int contact_open_folder(const char *data_dir, struct error *error);
/* Held until it is closed. Sets `*busy` if another process holds it. */
int contact_lock(int folder, bool *busy, struct error *error);

/* The runner's side. The caller holds the lock. */
int contact_listen(int folder, struct error *error);
int contact_accept(int listener);

/* The agent's side. */
int contact_connect(int folder);
/* Starts a runner in a session of its own, and returns the connection to it. */
int contact_spawn(const char *data_dir, bool expect_journal, pid_t *pid, struct error *error);
