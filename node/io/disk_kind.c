#include "node/io/disk_kind.h"

#include "gossip/base/alloc.h"

#include <linux/magic.h>
#include <stdint.h>

#define ZFS_MAGIC 0x2fc12fc1
#define BCACHEFS_MAGIC 0xca451a4e

bool disk_is_local(const struct statfs *disk)
{
    static const uint32_t kinds[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,  BTRFS_SUPER_MAGIC,
                                     F2FS_SUPER_MAGIC, ZFS_MAGIC,        BCACHEFS_MAGIC,
                                     TMPFS_MAGIC,      RAMFS_MAGIC,      OVERLAYFS_SUPER_MAGIC,
                                     SQUASHFS_MAGIC,   MSDOS_SUPER_MAGIC};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (kinds[i] == (uint32_t)disk->f_type)
            return true;
    return false;
}
