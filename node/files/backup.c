/* The log has every job, but only two machines need keep its script and its environment. A disk
 * that is to serve as a backup fetches the rest. */
#include "node/files/state.h"

enum {
    FETCHES_AT_ONCE = 128
};

struct backup {
    VEC(struct want) wanted;
    VEC(struct pack *) packs; /* pinned */
    size_t missing;
};

static void want_pack(struct files *files, const struct job *job, const char *digest,
                      struct map *seen)
{
    struct want want = {.origin = job->submit->author};
    if (!digest || !digest_parse(digest, &want.id.digest))
        return;
    want.id.owner = pack_owner(job->spec->owner);
    if (map_get(seen, pack_key(&want.id)))
        return;
    map_put(seen, pack_key(&want.id), seen);
    struct pack *pack = shelf_find(&files->shelf, &want.id);
    if (pack)
        vec_push(&files->backup->packs, shelf_pin(pack));
    else
        vec_push(&files->backup->wanted, want);
}

bool files_complete_backup(struct files *files, size_t *missing)
{
    if (!files->backup) {
        files->backup = alloc_one(struct backup);
        struct map seen = {0};
        size_t cursor = 0;
        for (const struct job *job; (job = core_next_job(files->core, &cursor));) {
            if (!spec_has_packs(job->spec) || job_state(job) == STATE_SUCCEEDED)
                continue;
            want_pack(files, job, job->spec->script_digest, &seen);
            want_pack(files, job, job->spec->environment_digest, &seen);
        }
        map_free(&seen);
        files_wake(files);
    }
    *missing = files->backup->missing + files->backup->wanted.count;
    return files->backup->wanted.count == 0;
}

void backup_step(struct files *files)
{
    struct backup *backup = files->backup;
    if (!backup || backup->wanted.count == 0)
        return;
    bool is_alone = swim_peer_count(core_members(files->core)) == 0;
    size_t working = 0;
    for (size_t i = backup->wanted.count; i-- > 0 && working < FETCHES_AT_ONCE;) {
        struct want *want = &backup->wanted.items[i];
        struct error error;
        enum progress progress = is_alone ? PROGRESS_FAILED : fetch_pack(files, want, &error);
        if (progress == PROGRESS_WORKING) {
            working++;
            continue;
        }
        if (progress == PROGRESS_DONE)
            vec_push(&backup->packs, shelf_pin(shelf_find(&files->shelf, &want->id)));
        else
            backup->missing++;
        *want = backup->wanted.items[--backup->wanted.count];
    }
    if (backup->wanted.count == 0)
        files->config.step(files->config.context);
}

void backup_free(struct files *files)
{
    if (!files->backup)
        return;
    vec_each (pack, &files->backup->packs)
        shelf_unpin(&files->shelf, *pack, files->now_ms);
    vec_free(&files->backup->packs);
    vec_free(&files->backup->wanted);
    free(files->backup);
}
