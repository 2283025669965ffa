/* Samples the free space of the disks on which tasks depend. Each sample is taken on another
 * thread, so a file server that hangs does not block the loop. */
#pragma once

#include "node/background/background.h"

struct disk_listener {
    void *context;
    /* Called after each sample: every second, or every five while both disks have ample space. */
    void (*sampled)(void *context);
};

struct disk_gauge;

/* Waits a moment for the first sample. `data_dir` must outlive the gauge. */
struct disk_gauge *disk_gauge_create(uv_loop_t *loop, struct background *background,
                                     const char *data_dir, struct disk_listener listener);
/* Call it before background_destroy(). The loop must run once more. Takes NULL. */
void disk_gauge_destroy(struct disk_gauge *gauge);
/* Takes a sample soon. Call it when a task has met a fault that a full disk may have caused. */
void disk_gauge_sample_soon(struct disk_gauge *gauge);
/* While the gauge is alert, it samples every second, however much space is free. */
void disk_gauge_set_alert(struct disk_gauge *gauge, bool is_alert);

/* Why tasks cannot run here, or NULL. The text stays the same for as long as the fault does. */
const char *disk_gauge_fault(const struct disk_gauge *gauge);
/* What scratch files may still take. */
uint64_t disk_gauge_scratch_bytes(const struct disk_gauge *gauge);
