/* Text files as people save them: UTF-8, UTF-16 or UTF-32, with or without a byte order mark, and
 * with any kind of line end. They come out as UTF-8 with \n, and hold no NUL. */
#pragma once

#include "gossip/base/buf.h"
#include "gossip/base/error.h"

/* Each appends to `text`. `max_bytes` limits the file as saved. Errors are ERROR_INPUT. */

/* "-" is standard input. An error names the file. */
bool text_file_read(const char *path, size_t max_bytes, struct buf *text, struct error *error);
/* For files that describe jobs: bytes that are not UTF-8 pass as they are. A script that starts
 * with #! is changed in no other way than from \r\n to \n. */
bool text_file_read_bytes(const char *path, size_t max_bytes, struct buf *text,
                          struct error *error);
/* For a caller that checks the file before reading it. `name` is for errors. */
bool text_file_read_fd(int fd, const char *name, size_t max_bytes, struct buf *text,
                       struct error *error);
bool text_file_decode(struct slice saved, struct buf *text, struct error *error);
/* How messages name the path. */
const char *text_file_name(const char *path);
