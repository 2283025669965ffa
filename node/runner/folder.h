/* Removing a folder whose contents somebody else chose. */
#pragma once

#include <stdbool.h>

/* Removes `path` and all under it, however deep. It follows no link at or under `path`, and enters
 * no other file system. Returns whether it is gone. */
bool folder_remove(const char *path);
