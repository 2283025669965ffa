/* Free space, and the part of it that is kept for the store and the runner's journal. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct disk_space {
    uint64_t total_bytes;
    uint64_t free_bytes;
    uint64_t spare_bytes; /* free beyond the reserve: output, packs and scratch files may take it */
};

/* Of the disk that holds the path. One that does not tell has room without end. */
struct disk_space disk_space_of(const char *path);
