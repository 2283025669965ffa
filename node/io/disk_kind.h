/* Telling a machine's own file systems from those that a server may be behind. */
#pragma once

#include <stdbool.h>
#include <sys/vfs.h>

/* False for any kind that is not known to be local. */
bool disk_is_local(const struct statfs *disk);
