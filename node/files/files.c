#include "node/files/workdir.h"

#include "node/io/clock.h"
#include "node/io/detect.h"
#include "node/io/paths.h"

enum {
    BUSY_TICK_MS = 100,
    IDLE_TICK_MS = 1000,
    MOVERS = 4,
    PACKERS = 16, /* for each directory */
    MAX_OUTBOX_NOTES = 65536,
};

void files_wake(struct files *files)
{
    uv_async_send(&files->wake);
}

void files_send(struct files *files, node_id to, const struct files_note *note)
{
    if (files->outbox.count == MAX_OUTBOX_NOTES)
        return;
    struct outgoing outgoing = {to};
    files_note_write(&outgoing.bytes, note);
    vec_push(&files->outbox, outgoing);
}

node_id files_self(const struct files *files)
{
    return swim_self(core_members(files->core))->identity->id;
}

bool files_is_up(const struct files *files, node_id id)
{
    return id == files_self(files) || member_is_up(swim_find(core_members(files->core), id));
}

const char *files_name_of(const struct files *files, node_id id)
{
    const struct member *member = swim_find(core_members(files->core), id);
    return member ? member->identity->name : "a machine that is gone";
}

const char *files_user_for(const struct files *files, const struct job_spec *spec)
{
    return files->run_as ? files->run_as : spec->owner;
}

void files_describe_hang(const struct files *files, const char *path, struct error *error)
{
    error_failed(error, "%.150s does not answer on %s: check its file server", path,
                 files_name_of(files, files_self(files)));
}

bool files_path_hangs(const struct files *files, const char *path, struct error *error)
{
    bool hangs = crew_silence_ms(files->packers, path) >= HUNG_MS;
    if (hangs)
        files_describe_hang(files, path, error);
    return hangs;
}

static void empty_outbox(struct files *files)
{
    if (files->outbox.count > 0)
        files->config.step(files->config.context);
    for (size_t i = 0; i < files->outbox.count; i++) {
        struct outgoing outgoing = files->outbox.items[i];
        core_send_note(files->core, clock_now(), outgoing.to, buf_slice(&outgoing.bytes));
        buf_free(&outgoing.bytes);
    }
    files->outbox.count = 0;
}

static void on_timer(uv_timer_t *timer)
{
    /* Not the step itself: after a stall, what waits in the sockets must be read first. */
    files_wake(timer->data);
}

static void on_wake(uv_async_t *wake)
{
    struct files *files = wake->data;
    if (!files->core)
        return;
    files->step++;
    files->now_ms = clock_now_ms();
    servings_step(files);
    uploads_step(files);
    duties_step(files);
    debts_step(files);
    retrievals_step(files);
    backup_step(files);
    workdirs_step(files);
    stages_step(files);
    upkeep_step(files);
    captures_sweep(files, false);
    fetches_sweep(files, false);
    errands_sweep(files, false);
    shelf_step(&files->shelf, files->movers);
    empty_outbox(files);
    if (files->is_staging || files->errands.count || files->duties.count || files->fetches.count ||
        files->retrievals.count)
        uv_timer_start(&files->timer, on_timer, BUSY_TICK_MS, 0);
    else if (files->shelf.packs.count || files->debts.count || files->captures.count ||
             files->stages.count || files->tallies.count)
        uv_timer_start(&files->timer, on_timer, IDLE_TICK_MS, 0);
}

bool files_note(struct files *files, node_id from, struct slice note)
{
    struct files_note parsed;
    if (!files->core || !files_note_read(note, &parsed))
        return false;
    files->now_ms = clock_now_ms();
    if (parsed.type == NOTE_READ)
        (parsed.is_answer ? fetches_take_answer : servings_take_request)(files, from, &parsed);
    else
        (parsed.is_answer ? errands_take_answer : duties_take_request)(files, from, &parsed);
    files_wake(files);
    return true;
}

void files_jobs_changed(struct files *files)
{
    files->upkeep.needs_changed = true;
}

struct files *files_create(const struct files_config *config)
{
    struct files *files = alloc_one(struct files);
    files->config = *config;
    files->config.data_dir = files->config.run_as = NULL;
    files->run_as = config->run_as ? alloc_string(config->run_as) : NULL;
    files->boot = detect_boot();
    files->now_ms = clock_now_ms();
    files->upkeep.needs_changed = true;
    files->stages_folder = paths_join(config->data_dir, "stages");
    files->receipts_folder = paths_join(config->data_dir, "receipts");
    shelf_open(&files->shelf, paths_join(config->data_dir, "packs"), files->now_ms);

    uv_async_init(config->loop, &files->wake, on_wake);
    uv_timer_init(config->loop, &files->timer);
    files->wake.data = files->timer.data = files;
    files->movers = crew_create(MOVERS, &files->wake);
    files->packers = crew_create(PACKERS, &files->wake);
    files->receivers = crew_create(SIZE_MAX, &files->wake);
    return files;
}

void files_start(struct files *files, struct core *core, struct runner_client *runner)
{
    files->core = core;
    files->runner = runner;
    debts_load(files);
    stages_load(files);
    files_wake(files);
}

static void on_closed(uv_handle_t *handle)
{
    struct files *files = handle->data;
    if (--files->open_handles == 0)
        free(files);
}

void files_destroy(struct files *files)
{
    if (!files)
        return;
    uploads_hang_up(files);
    uv_close((uv_handle_t *)&files->timer, on_closed);
    bool threads_ended = crew_destroy(files->receivers);
    threads_ended &= crew_destroy(files->packers);
    threads_ended &= crew_destroy(files->movers);
    uv_close((uv_handle_t *)&files->wake, on_closed);
    /* A thread that hangs may yet return to any of it, so it is then left to the process's end. */
    files->open_handles = threads_ended ? 2 : 0;
    if (!threads_ended)
        return;
    retrievals_free(files);
    backup_free(files);
    workdirs_free(files);
    map_free_values(&files->direct_tasks);
    vec_free(&files->hangs);
    uploads_free(files);
    stages_free(files);
    duties_free(files);
    debts_free(files);
    tallies_sweep(files, true);
    servings_free(files);
    captures_sweep(files, true);
    fetches_sweep(files, true);
    errands_sweep(files, true);
    shelf_close(&files->shelf);
    vec_each (outgoing, &files->outbox)
        buf_free(&outgoing->bytes);
    vec_free(&files->outbox);
    vec_free(&files->upkeep.round);
    map_free_values(&files->silent_peers);
    map_free(&files->deliveries);
    free(files->run_as);
    free(files->stages_folder);
    free(files->receipts_folder);
}
