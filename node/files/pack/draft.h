/* The files in which this machine stores packs. A draft is such a file that is still being written.
 * These functions block, and any thread may call them. */
#pragma once

#include "gossip/base/vec.h"
#include "node/files/pack/pack.h"

#include <stdatomic.h>

/* The same files of two users are two packs, so a digest is of no use to anybody else. */
struct pack_id {
    uint64_t owner;
    struct digest digest;
};

/* A pack's file. The number tells copies apart, so that no thread replaces what another removes. */
struct pack_file {
    struct pack_id id;
    uint64_t number;
    uint64_t size;
};

uint64_t pack_owner(const char *user);
struct key pack_key(const struct pack_id *id);
/* The caller frees it. */
NEVER_NULL char *pack_file_path(const char *folder, const struct pack_file *file);
/* Without the size. False for any other name, such as a draft's. */
bool pack_file_parse_name(const char *name, struct pack_file *file);
/* NULL sets errno. */
FILE *pack_file_open(const char *folder, const struct pack_file *file);
/* Appends the one file of a script's or an environment's pack. False if it is gone or damaged. */
bool pack_file_read_single(const char *folder, const struct pack_file *file, struct buf *contents);

/* The names in a folder of the agent's own. The caller frees them. */
string_vec own_folder_list(const char *folder);

struct draft;

/* Borrows the folder, and `cancelled`, which may be NULL. */
struct draft *draft_create(const char *folder, const atomic_bool *cancelled, struct error *error);
/* Removes the file, unless it was committed. Takes NULL. */
void draft_destroy(struct draft *draft);
/* Limits the draft to its owner's share of the disk, given the bytes of that user's other packs. */
void draft_limit_to_share(struct draft *draft, uint64_t owner_bytes);
/* Whether that much more would leave the agent its reserve on the disk. The error is one of input
 * if there never can be enough space. */
bool draft_has_space(struct draft *draft, uint64_t size, struct error *error);
/* Whether the draft failed for lack of disk space that may yet come free. */
bool draft_lacked_space(const struct draft *draft);
/* A `sink` for struct pack_writer. */
bool draft_write(void *draft, struct slice bytes, struct error *error);
/* Syncs the file, and names it by the digest of what was written. */
bool draft_commit(struct draft *draft, uint64_t owner, struct pack_file *file, struct error *error);
