#include "node/io/disk_space.h"

#include "gossip/base/alloc.h"

#include <sys/statvfs.h>

enum {
    RESERVE_BYTES = 256 << 20,
    RESERVE_SHARE = 20, /* of a small disk */
};

struct disk_space disk_space_of(const char *path)
{
    struct statvfs disk;
    if (statvfs(path, &disk) != 0 || disk.f_blocks == 0)
        return (struct disk_space){INT64_MAX, INT64_MAX, INT64_MAX};
    struct disk_space space = {(uint64_t)disk.f_blocks * disk.f_frsize,
                               (uint64_t)disk.f_bavail * disk.f_frsize};
    space.reserve_bytes = MIN(RESERVE_BYTES, space.total_bytes / RESERVE_SHARE);
    space.spare_bytes = space.free_bytes - MIN(space.reserve_bytes, space.free_bytes);
    space.lacks_inodes = disk.f_files > 0 && disk.f_favail == 0;
    return space;
}
