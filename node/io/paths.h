/* Where an agent keeps its files, and so where a client finds its socket. */
#pragma once

#define SYSTEM_DATA_DIR "/var/lib/shoal"
#define SOCKET_FILE_NAME "agent.sock"
#define SYSTEM_SOCKET SYSTEM_DATA_DIR "/" SOCKET_FILE_NAME

/* The caller frees each. */

/* SYSTEM_DATA_DIR for root, and otherwise $XDG_STATE_HOME/shoal or ~/.local/state/shoal. NULL for
 * a user without a home directory. */
char *paths_default_data_dir(void);
/* The socket in that directory, or NULL likewise. */
char *paths_default_socket(void);
char *paths_join(const char *directory, const char *name);
