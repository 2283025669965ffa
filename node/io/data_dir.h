/* An agent's data directory: its lock, the names in it, and its small files. */
#pragma once

#include "gossip/base/buf.h"
#include "gossip/base/error.h"

/* The paths are absolute. */
struct data_dir {
    char *path;
    char *store_path;
    char *peers_path;
    char *disk_offer_path;
    char *key_path;
    int lock_fd;
};

/* Makes it if need be, and locks it. No child inherits the lock. */
struct data_dir *data_dir_open(const char *path, struct error *error);
/* Takes NULL. */
void data_dir_close(struct data_dir *dir);

/* Of this machine and of the store's file itself, which must exist. It differs in any copy, and
 * stays through a renaming or a reboot. */
uint64_t data_dir_fingerprint(const struct data_dir *dir);

/* The remembered peers are kept outside the store, since they are how a damaged one is refilled. */
void data_dir_encode_peers(struct buf *file, struct slice peers);
/* Appends them. A missing file holds none. False for a damaged one. */
bool data_dir_read_peers(const struct data_dir *dir, struct buf *peers);
