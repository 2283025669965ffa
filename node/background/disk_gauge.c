#include "node/background/disk_gauge.h"

#include "node/io/aside.h"
#include "node/io/closing.h"
#include "node/io/disk_space.h"
#include "node/io/paths.h"

enum {
    SAMPLE_MS = 1000,
    CALM_SAMPLE_MS = 5000, /* while space is ample, to keep an idle agent's cost low */
    AMPLE_MIB = 4096,
    SOONEST_SAMPLE_MS = 100,
    FIRST_ANSWER_MS = 200,
    /* Periods without an answer, after which the disk counts as hung. This is not a time, since the
     * agent itself may have stalled. */
    HUNG_SAMPLES = 5,
    /* A disk is full when its spare space falls below its reserve divided by this. */
    FULL_SHARE = 8,
    /* It stays full until the spare space has risen to the reserve divided by this. */
    RELIEVED_SHARE = 2
};

enum disk_role {
    DISK_SCRATCH,
    DISK_DATA,
    DISK_COUNT
};

struct disk {
    const char *role;
    const char *path;
    struct background_call *call; /* NULL unless a sample is under way */
    unsigned unanswered;
    bool is_full;
    struct disk_space space;
};

struct disk_gauge {
    uv_timer_t timer;
    struct background *background;
    struct disk_listener listener;
    struct disk disks[DISK_COUNT];
    bool is_alert;
    uint64_t asked_ms;
    struct buf fault;
};

/* The background owns this, since a thread that hangs may outlive the gauge. */
struct sample {
    struct disk_gauge *gauge;
    struct disk *disk;
    struct disk_space space;
    char path[];
};

static void set_space(struct disk *disk, struct disk_space space)
{
    disk->space = space;
    uint64_t least_bytes = space.reserve_bytes / (disk->is_full ? RELIEVED_SHARE : FULL_SHARE);
    disk->is_full = space.spare_bytes < least_bytes;
}

static const char *trouble_of(const struct disk *disk)
{
    return disk->unanswered >= HUNG_SAMPLES ? "does not answer"
           : disk->is_full                  ? "is full"
           : disk->space.lacks_inodes       ? "has no free inodes"
                                            : NULL;
}

static void describe_fault(struct disk_gauge *gauge)
{
    buf_truncate(&gauge->fault, 0);
    for (const struct disk *disk = gauge->disks; disk < gauge->disks + DISK_COUNT; disk++)
        if (gauge->fault.size == 0 && trouble_of(disk))
            buf_printf(&gauge->fault, "the disk of its %s directory %.200s %s", disk->role,
                       disk->path, trouble_of(disk));
}

static void report(struct disk_gauge *gauge)
{
    describe_fault(gauge);
    gauge->listener.sampled(gauge->listener.context);
}

static bool is_sampling(const struct disk_gauge *gauge)
{
    return gauge->disks[DISK_SCRATCH].call || gauge->disks[DISK_DATA].call;
}

static uint64_t pause_ms(const struct disk_gauge *gauge)
{
    for (const struct disk *disk = gauge->disks; disk < gauge->disks + DISK_COUNT; disk++)
        if (trouble_of(disk) || disk->space.spare_bytes >> 20 < AMPLE_MIB)
            return SAMPLE_MS;
    return gauge->is_alert ? SAMPLE_MS : CALM_SAMPLE_MS;
}

static void measure(const void *path, void *space)
{
    *(struct disk_space *)space = disk_space_of(path);
}

static void run_sample(void *data)
{
    struct sample *sample = data;
    measure(sample->path, &sample->space);
}

static void on_timer(uv_timer_t *timer);
static void ask(struct disk_gauge *gauge, struct disk *disk);

static void on_sampled(void *data)
{
    const struct sample *sample = data;
    struct disk_gauge *gauge = sample->gauge;
    sample->disk->call = NULL;
    sample->disk->unanswered = 0;
    set_space(sample->disk, sample->space);
    struct disk *next = sample->disk + 1;
    if (next < gauge->disks + DISK_COUNT && !next->call)
        ask(gauge, next);
    if (is_sampling(gauge))
        return;
    uv_timer_start(&gauge->timer, on_timer, pause_ms(gauge), 0);
    report(gauge);
}

static void ask(struct disk_gauge *gauge, struct disk *disk)
{
    static const struct background_call_kind KIND = {"disk space", run_sample, on_sampled, free};
    size_t path_size = strlen(disk->path) + 1;
    struct sample *sample = alloc_zeroed(1, sizeof(*sample) + path_size);
    sample->gauge = gauge;
    sample->disk = disk;
    memcpy(sample->path, disk->path, path_size);
    disk->call = background_call_start(gauge->background, &KIND, sample);
}

/* The disks take turns on one thread, unless one of them is late. */
static void on_timer(uv_timer_t *timer)
{
    struct disk_gauge *gauge = timer->data;
    bool is_late = is_sampling(gauge);
    for (struct disk *disk = gauge->disks; disk < gauge->disks + DISK_COUNT; disk++) {
        if (disk->call)
            disk->unanswered++;
        else if (is_late || disk == gauge->disks)
            ask(gauge, disk);
    }
    gauge->asked_ms = uv_now(timer->loop);
    uv_timer_start(timer, on_timer, SAMPLE_MS, 0);
    if (is_late)
        report(gauge);
}

struct disk_gauge *disk_gauge_create(uv_loop_t *loop, struct background *background,
                                     const char *data_dir, struct disk_listener listener)
{
    struct disk_gauge *gauge = alloc_one(struct disk_gauge);
    gauge->background = background;
    gauge->listener = listener;
    gauge->disks[DISK_SCRATCH] = (struct disk){"scratch", paths_scratch_parent()};
    gauge->disks[DISK_DATA] = (struct disk){"data", data_dir};
    /* The loop is not running yet, so the background could not answer. */
    for (struct disk *disk = gauge->disks; disk < gauge->disks + DISK_COUNT; disk++) {
        struct disk_space space;
        if (aside_call(measure, slice_of_string(disk->path), FIRST_ANSWER_MS, &space,
                       sizeof(space)))
            set_space(disk, space);
    }
    describe_fault(gauge);
    uv_timer_init(loop, &gauge->timer);
    gauge->timer.data = gauge;
    uv_timer_start(&gauge->timer, on_timer, SAMPLE_MS, 0);
    return gauge;
}

void disk_gauge_destroy(struct disk_gauge *gauge)
{
    if (!gauge)
        return;
    for (size_t i = 0; i < DISK_COUNT; i++)
        background_call_abandon(gauge->disks[i].call);
    buf_free(&gauge->fault);
    uv_close((uv_handle_t *)&gauge->timer, closing_free_data);
}

void disk_gauge_sample_soon(struct disk_gauge *gauge)
{
    if (is_sampling(gauge))
        return;
    uint64_t rested_ms = uv_now(gauge->timer.loop) - gauge->asked_ms;
    uv_timer_start(&gauge->timer, on_timer, SOONEST_SAMPLE_MS - MIN(rested_ms, SOONEST_SAMPLE_MS),
                   0);
}

void disk_gauge_set_alert(struct disk_gauge *gauge, bool is_alert)
{
    if (is_alert && !gauge->is_alert)
        disk_gauge_sample_soon(gauge);
    gauge->is_alert = is_alert;
}

const char *disk_gauge_fault(const struct disk_gauge *gauge)
{
    return gauge->fault.size ? buf_text(&gauge->fault) : NULL;
}

uint64_t disk_gauge_scratch_bytes(const struct disk_gauge *gauge)
{
    /* A disk that does not report its size counts as endless, which is no amount to offer. */
    const struct disk_space *space = &gauge->disks[DISK_SCRATCH].space;
    return space->reserve_bytes > 0 ? space->spare_bytes : 0;
}
