/* Watches the free space of the disks on which tasks depend. Each look is made on a thread of its
 * own, so a file server that hangs holds nothing up. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <uv.h>

struct disk_listener {
    void *context;
    /* After each look: every second, or every five while both disks have ample room. */
    void (*looked)(void *context);
};

struct disk_gauge;

/* Waits a moment for the first look. `data_dir` outlives it. */
struct disk_gauge *disk_gauge_create(uv_loop_t *loop, const char *data_dir,
                                     struct disk_listener listener);
/* The loop must run once more. Takes NULL. */
void disk_gauge_destroy(struct disk_gauge *gauge);
/* For when a task has met a fault. */
void disk_gauge_look_soon(struct disk_gauge *gauge);
/* While it is alert, it looks every second whatever the room. */
void disk_gauge_set_alert(struct disk_gauge *gauge, bool is_alert);

/* Why tasks cannot run here, or NULL. The text stays the same for as long as the fault does. */
const char *disk_gauge_fault(const struct disk_gauge *gauge);
/* What scratch files may still take. */
uint64_t disk_gauge_scratch_bytes(const struct disk_gauge *gauge);
