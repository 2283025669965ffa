/* A pack on its way onto this machine's disk. It blocks, and any thread may write one. */
#pragma once

#include "node/files/pack.h"

#include <stdatomic.h>

/* The same files of two users are two packs, so a digest is of no use to anybody else. */
struct pack_id {
    uint64_t owner;
    struct digest digest;
};

/* A pack's file. The number tells copies apart, so that no thread replaces what another removes. */
struct copy {
    struct pack_id id;
    uint64_t number;
    uint64_t size;
};

uint64_t pack_owner(const char *user);
struct key pack_key(const struct pack_id *id);
/* The caller frees it. */
NEVER_NULL char *copy_path(const char *folder, const struct copy *copy);
/* Without the size. False for any other name, such as a draft's. */
bool copy_parse_name(const char *name, struct copy *copy);
/* NULL sets errno. */
FILE *copy_open(const char *folder, const struct copy *copy);
/* Appends the one file of a script's or an environment's pack. False if it is gone or damaged. */
bool copy_read_single(const char *folder, const struct copy *copy, struct buf *contents);

struct draft;

/* Borrows the folder, and `cancelled`, which may be NULL. */
struct draft *draft_create(const char *folder, const atomic_bool *cancelled, struct error *error);
/* Removes the file, unless it was committed. Takes NULL. */
void draft_destroy(struct draft *draft);
/* Holds it to its owner's share of the disk, given the bytes of that user's other packs. */
void draft_keep_to_share(struct draft *draft, uint64_t held_bytes);
/* Whether that much more would leave the agent its reserve on the disk. The error is one of input
 * if there never can be room. */
bool draft_has_room(struct draft *draft, uint64_t size, struct error *error);
/* Whether it failed for room that may yet come free. */
bool draft_lacked_room(const struct draft *draft);
/* Fits struct pack_writer. */
bool draft_write(void *draft, struct slice bytes, struct error *error);
/* Names it by what was written, and waits for the disk. */
bool draft_commit(struct draft *draft, uint64_t owner, struct copy *copy, struct error *error);
