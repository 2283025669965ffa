/* Free space, and the part of it that is left for the store and the runner's journal to grow into.
 * Against tasks, which do not ask here, those two also hold room of their own. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct disk_space {
    uint64_t total_bytes;
    uint64_t free_bytes;
    uint64_t spare_bytes; /* free beyond the reserve: output, packs and scratch files may take it */
    uint64_t reserve_bytes;
    bool lacks_inodes;
};

/* Of the disk that holds the path. One that does not tell has room without end. */
struct disk_space disk_space_of(const char *path);
