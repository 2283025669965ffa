/* In rounds: find the packs that jobs need, trim the shelf, and see that each needed pack has its
 * keepers. A job needs its inputs until it has succeeded, since any other can be retried. */
#include "node/files/state.h"

#include "node/io/clock.h"
#include "node/io/disk_space.h"

enum {
    ROUND_MS = 1000,
    REST_PER_WORK = 100, /* a round that takes long comes more rarely */
    PACKS_AT_ONCE = 32,
    PACKS_PER_STEP = 2000,
    SHORTEST_LINGER_MS = 5000, /* of a pack that no job needs: its job may be on the way */
    LONGEST_LINGER_MS = 3600000,
    CACHE_SHARE = 10, /* of the disk */
};
#define MAX_CACHE_BYTES (UINT64_C(10) << 30)

void upkeep_need(struct pack *pack, node_id origin)
{
    /* The lowest, so that all agree on the keepers of what several machines submitted. */
    if (pack && (!pack->needed_by || origin < pack->needed_by))
        pack->needed_by = origin;
}

static void mark_inputs(struct files *files)
{
    struct pack_id id = {0};
    const char *owner = NULL;
    size_t cursor = 0;
    for (const struct job *job; (job = core_next_job(files->core, &cursor));) {
        const struct job_spec *spec = job->spec;
        if (!spec_has_packs(spec) || job_state(job) == STATE_SUCCEEDED)
            continue;
        if (!owner || strcmp(owner, spec->owner) != 0)
            id.owner = pack_owner(owner = spec->owner);
        const char *lists[] = {spec->script_digest, spec->environment_digest, spec->input_digest};
        for (size_t i = 0; i < COUNT_OF(lists); i++)
            while (lists[i] && *lists[i])
                if (digest_list_take(&lists[i], &id.digest))
                    upkeep_need(shelf_find(&files->shelf, &id), job->submit->author);
    }
}

static void find_needs(struct files *files)
{
    VEC(struct pack *) were_needed = {0};
    map_each (entry, &files->shelf.packs) {
        struct pack *pack = entry->value;
        if (pack->needed_by)
            vec_push(&were_needed, pack);
        pack->needed_by = 0;
    }
    mark_inputs(files);
    debts_mark_needs(files);
    vec_each (pack, &were_needed) {
        if ((*pack)->needed_by)
            continue;
        (*pack)->is_spare = true;
        (*pack)->used_ms = files->now_ms;
        vec_free(&(*pack)->promises);
    }
    vec_free(&were_needed);
    files->upkeep.needs_changed = false;
}

static uint64_t cache_bytes(const struct files *files)
{
    struct disk_space disk = disk_space_of(files->shelf.folder);
    /* The cache gives way as the disk fills. */
    return MIN(MIN(MAX_CACHE_BYTES, disk.total_bytes / CACHE_SHARE), disk.spare_bytes);
}

static void begin_round(struct files *files)
{
    struct upkeep *upkeep = &files->upkeep;
    if (upkeep->needs_changed)
        find_needs(files);
    int64_t linger_ms = MIN(MAX(files->config.retention_ms, SHORTEST_LINGER_MS), LONGEST_LINGER_MS);
    shelf_trim(&files->shelf, files->now_ms - linger_ms, cache_bytes(files));
    if (upkeep->cursor == upkeep->round.count) {
        upkeep->cursor = upkeep->round.count = 0;
        map_each (entry, &files->shelf.packs) {
            const struct pack *pack = entry->value;
            if (pack->needed_by)
                vec_push(&upkeep->round, pack->copy.id);
        }
    }
    upkeep->round_at_ms =
        files->now_ms + MAX(ROUND_MS, REST_PER_WORK * (clock_now_ms() - files->now_ms));
}

void upkeep_step(struct files *files)
{
    struct upkeep *upkeep = &files->upkeep;
    /* A node that is behind does not know what is needed. */
    if (files->now_ms >= upkeep->round_at_ms && files->shelf.packs.count > 0 &&
        core_is_synced(files->core))
        begin_round(files);
    /* Those that are seen to go behind the cursor, and those under way stay just ahead of it. */
    struct pack_id *ids = upkeep->round.items;
    size_t end = MIN(upkeep->round.count, upkeep->cursor + PACKS_PER_STEP);
    for (size_t i = upkeep->cursor; i < end && i - upkeep->cursor < PACKS_AT_ONCE; i++) {
        struct pack *pack = shelf_find(&files->shelf, &ids[i]);
        if (!pack || !pack->needed_by ||
            keep_pack(files, pack, pack->needed_by, NULL) != PROGRESS_WORKING)
            ids[i] = ids[upkeep->cursor++];
    }
    if (end < upkeep->round.count && end - upkeep->cursor < PACKS_AT_ONCE)
        files_wake(files);
}
