/* Small files that are read or replaced whole. */
#pragma once

#include "gossip/base/buf.h"
#include "gossip/base/error.h"

/* Appends the file's first `max_bytes`. False, with errno set, if it cannot be read. */
bool file_read(const char *path, size_t max_bytes, struct buf *contents);
/* False, with errno set, unless all was written. */
bool file_write_all(int fd, struct slice bytes);
/* After a crash the file has the old contents or the new. It gets mode 0600. */
bool file_replace(const char *path, struct slice contents, struct error *error);
/* Where file_replace() writes the new contents first. The caller frees it. */
NEVER_NULL char *file_draft_path(const char *path);
/* Makes the latest renaming in the file's directory last. */
void file_sync_directory_of(const char *path);
/* Takes -1. */
void file_close_keeping_errno(int fd);

/* Has the disk set blocks aside for the file's first `bytes`, so that nobody else can take them.
 * Its length stays as it is. Truncating it gives them up. Failure sets errno. */
bool file_hold_room(int fd, uint64_t bytes);
/* Opens an empty file of mode 0600 for writing: the spare one of that name, or a new one. */
int file_open_draft(int folder, const char *name);
/* Leaves such a file, with room for `bytes`, so that the next draft fits on a full disk. */
void file_keep_spare_draft(int folder, const char *name, uint64_t bytes);
/* Takes flock()'s exclusive lock, where the file has one. False if another keeps it for so long. */
bool file_lock_within(int fd, int patience_ms);
