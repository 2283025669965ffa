/* Where an agent keeps its files, and so where a client finds its socket. */
#pragma once

#define SYSTEM_DATA_DIR "/var/lib/shoal"
#define SYSTEM_CONFIG_FILE "/etc/shoal/agent.conf"
#define SOCKET_FILE_NAME "agent.sock"
#define KEY_FILE_NAME "cluster.key"
#define SYSTEM_SOCKET SYSTEM_DATA_DIR "/" SOCKET_FILE_NAME

/* Where tasks get their scratch directories and TMPDIRs: $TMPDIR, or else /var/tmp. */
const char *paths_scratch_parent(void);

/* The caller frees each. */

/* SYSTEM_DATA_DIR for root, and otherwise $XDG_STATE_HOME/shoal or ~/.local/state/shoal. NULL for
 * a user without a home directory. */
char *paths_default_data_dir(void);
/* The socket in that directory, or NULL likewise. */
char *paths_default_socket(void);
/* SYSTEM_CONFIG_FILE for root, and otherwise shoal/agent.conf in $XDG_CONFIG_HOME or ~/.config, or
 * NULL likewise. */
char *paths_default_config_file(void);
/* In the user's home directory, or NULL likewise. */
char *paths_in_home(const char *name);
char *paths_join(const char *directory, const char *name);
