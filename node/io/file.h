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
/* Makes the latest renaming in the file's directory last. */
void file_sync_directory_of(const char *path);
/* Takes -1. */
void file_close_keeping_errno(int fd);
