/* An agent's data directory: its lock, the names in it, and its small files. */
#pragma once

#include "gossip/base/buf.h"
#include "gossip/base/error.h"

#define PACKS_FOLDER "packs"
#define RECEIPTS_FOLDER "receipts"
#define STAGES_FOLDER "stages"
#define RUNNER_FOLDER "runner"

/* The paths are absolute. */
struct data_dir {
    char *path;
    char *store_path;
    char *peers_path;
    char *disk_offer_path;
    char *key_path;
    int lock_fd;
};

/* Makes it and its folders if need be, and locks it. No child inherits the lock. */
struct data_dir *data_dir_open(const char *path, struct error *error);
/* Takes NULL. */
void data_dir_close(struct data_dir *dir);

/* A hash of this machine's identity and of the store's inode. The store must exist. The value
 * differs in any copy of the directory, and stays the same after a rename or a reboot. */
uint64_t data_dir_fingerprint(const struct data_dir *dir);

/* The remembered peers are kept outside the store, since a node needs them to refill a damaged
 * store. */
void data_dir_encode_peers(struct buf *file, struct slice peers);
/* Appends them. A missing file holds none. False for a damaged one. */
bool data_dir_read_peers(const struct data_dir *dir, struct buf *peers);
