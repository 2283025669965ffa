/* Pulls a pack from whichever peer says first that it has it. Only a window of chunks is asked for
 * at a time, so little waits in memory or ahead of other messages. If the source falls silent, the
 * peers are asked again, and the next one goes on from there. */
#include "node/files/state.h"

#include "node/io/report.h"

enum {
    WINDOW_CHUNKS = 8,
    MAX_FETCHES = 256,
    MAX_LONG_FETCHES = 4, /* of more than a chunk, that move at once */
    FIRST_SEARCH_MS = 250,
    SLOWEST_SEARCH_MS = 2000,
    FIRST_STALL_MS = 2000,
    LONGEST_STALL_MS = 32000,
    ASKED_KEEPERS = 3,
    ASKED_HOLDERS = 4,
    ASKED_OTHERS = 32, /* in each search but the first */
};

struct fetch {
    struct files *files;
    struct pack_id id;
    uint64_t step; /* in which it was last wanted */
    int64_t heard_ms;

    node_id source; /* 0 while it searches */
    VEC(node_id) bad_sources;
    int64_t search_at_ms;
    int64_t search_ms;
    int64_t stall_ms;
    size_t next_member;

    bool is_moving; /* it counts among the long fetches */
    uint64_t size;
    uint64_t asked;  /* up to here */
    uint64_t handed; /* to the thread */
    struct buf window[WINDOW_CHUNKS];

    struct chore chore;
    struct buf writing;
    bool keeps_to_share;
    uint64_t held_bytes; /* by its owner */
    struct draft *draft;
    bool is_committed;
    struct copy copy;
    bool failed;
    struct error error;
};

static void drop_draft(void *context)
{
    struct fetch *fetch = context;
    draft_destroy(fetch->draft);
    fetch->draft = NULL;
}

static void write_chunks(void *context)
{
    struct fetch *fetch = context;
    struct error *error = &fetch->error;
    if (!fetch->draft) {
        fetch->draft = draft_create(fetch->files->shelf.folder, NULL, error);
        if (fetch->draft && fetch->keeps_to_share)
            draft_keep_to_share(fetch->draft, fetch->held_bytes);
        fetch->failed = !fetch->draft || !draft_has_room(fetch->draft, fetch->size, error);
    }
    fetch->failed = fetch->failed || !draft_write(fetch->draft, buf_slice(&fetch->writing), error);
    if (!fetch->failed && fetch->handed == fetch->size) {
        fetch->is_committed = draft_commit(fetch->draft, fetch->id.owner, &fetch->copy, error);
        fetch->failed = !fetch->is_committed;
    }
    if (fetch->failed || fetch->is_committed)
        drop_draft(fetch);
}

static struct buf *slot_at(struct fetch *fetch, uint64_t offset)
{
    return &fetch->window[offset / PACK_BLOCK_BYTES % WINDOW_CHUNKS];
}

static void rewind_fetch(struct fetch *fetch)
{
    for (size_t i = 0; i < WINDOW_CHUNKS; i++)
        buf_free(&fetch->window[i]);
    fetch->source = 0;
    fetch->search_at_ms = 0;
    fetch->size = fetch->asked = fetch->handed = 0;
}

/* Shelves what the thread has committed, if it is what was asked for. */
static void take_copy(struct files *files, struct fetch *fetch)
{
    if (!fetch->is_committed)
        return;
    fetch->is_committed = false;
    if (memcmp(&fetch->copy.id.digest, &fetch->id.digest, sizeof(struct digest)) == 0) {
        shelf_adopt(&files->shelf, &fetch->copy, files->now_ms)->is_spare = true;
        files->upkeep.needs_changed = true;
    } else {
        report_warning("the copy of %s that came from %s is damaged; looking for another",
                       digest_format(&fetch->id.digest).text, files_name_of(files, fetch->source));
        vec_push(&files->shelf.trash, copy_path(files->shelf.folder, &fetch->copy));
        vec_push(&fetch->bad_sources, fetch->source);
    }
    rewind_fetch(fetch);
}

static void ask_whether_held(struct files *files, const struct fetch *fetch, node_id peer)
{
    if (peer && peer != files_self(files))
        files_send(files, peer, &(struct files_note){NOTE_READ, fetch->id});
}

static void ask_others(struct files *files, struct fetch *fetch)
{
    size_t count;
    const struct member *members = swim_members(core_members(files->core), &count);
    for (size_t seen = 0, asked = 0; seen < count && asked < ASKED_OTHERS; seen++) {
        const struct member *member = &members[fetch->next_member++ % count];
        if (member_is_up(member)) {
            ask_whether_held(files, fetch, member->identity->id);
            asked++;
        }
    }
}

/* Machines that run the same job come first, to spare the keepers. */
static void search(struct files *files, struct fetch *fetch, const struct want *want)
{
    const struct job *job = core_job(files->core, want->job);
    for (size_t i = 0; job && i < MIN(job->runs.count, ASKED_HOLDERS); i++) {
        size_t run = hash_pair(files_self(files), files->step + i) % job->runs.count;
        ask_whether_held(files, fetch, job->runs.items[run].holder);
    }
    const struct ranking *ranking = keepers_of(files, &fetch->id);
    for (size_t i = 0; i < MIN(ranking->count, ASKED_KEEPERS); i++)
        ask_whether_held(files, fetch, ranking->members[i]);
    ask_whether_held(files, fetch, want->origin);
    if (fetch->search_ms > FIRST_SEARCH_MS)
        ask_others(files, fetch);
    fetch->search_at_ms = files->now_ms + fetch->search_ms;
    fetch->search_ms = MIN(2 * fetch->search_ms, SLOWEST_SEARCH_MS);
}

static void take_offer(struct fetch *fetch, node_id from, uint64_t size)
{
    vec_each (bad, &fetch->bad_sources)
        if (*bad == from)
            return;
    if (fetch->source || size == 0 || (fetch->size && size != fetch->size))
        return;
    fetch->source = from;
    if (!fetch->size)
        fetch->size = size;
    fetch->asked = fetch->handed;
    fetch->heard_ms = fetch->files->now_ms;
}

void fetches_take_answer(struct files *files, node_id from, const struct files_note *answer)
{
    struct fetch *fetch = map_get(&files->fetches, pack_key(&answer->pack));
    if (!fetch)
        return;
    if (answer->bytes.size == 0) {
        take_offer(fetch, from, answer->size);
        return;
    }
    uint64_t offset = answer->offset;
    if (from != fetch->source || offset < fetch->handed || offset >= fetch->asked ||
        offset % PACK_BLOCK_BYTES != 0 || slot_at(fetch, offset)->size > 0 ||
        answer->bytes.size != MIN(fetch->size - offset, PACK_BLOCK_BYTES))
        return;
    buf_append(slot_at(fetch, offset), answer->bytes.data, answer->bytes.size);
    fetch->heard_ms = files->now_ms;
}

static void hand_to_thread(struct files *files, struct fetch *fetch)
{
    buf_truncate(&fetch->writing, 0);
    for (struct buf *slot;
         fetch->handed < fetch->size && (slot = slot_at(fetch, fetch->handed))->size;) {
        buf_append(&fetch->writing, slot->data, slot->size);
        fetch->handed += slot->size;
        buf_truncate(slot, 0);
    }
    if (fetch->writing.size > 0)
        crew_give(files->movers, &fetch->chore, write_chunks, fetch);
}

static void set_moving(struct files *files, struct fetch *fetch, bool is_moving)
{
    files->long_fetches += (size_t)is_moving - fetch->is_moving;
    fetch->is_moving = is_moving;
}

static void ask_for_chunks(struct files *files, struct fetch *fetch)
{
    bool is_long = fetch->size > PACK_BLOCK_BYTES;
    if (is_long && !fetch->is_moving && files->long_fetches == MAX_LONG_FETCHES) {
        fetch->heard_ms = files->now_ms;
        return;
    }
    set_moving(files, fetch, is_long);
    uint64_t end = MIN(fetch->size, fetch->handed + (uint64_t)WINDOW_CHUNKS * PACK_BLOCK_BYTES);
    for (; fetch->asked < end; fetch->asked += PACK_BLOCK_BYTES)
        if (slot_at(fetch, fetch->asked)->size == 0)
            files_send(files, fetch->source,
                       &(struct files_note){NOTE_READ, fetch->id, .offset = fetch->asked,
                                            .size = PACK_BLOCK_BYTES});
}

static void advance(struct files *files, struct fetch *fetch, const struct want *want, bool is_idle)
{
    if (is_idle)
        hand_to_thread(files, fetch);
    else
        fetch->heard_ms = files->now_ms; /* the wait is for our own disk */
    if (fetch->source && files->now_ms - fetch->heard_ms > fetch->stall_ms) {
        fetch->source = 0;
        fetch->heard_ms = files->now_ms;
        fetch->stall_ms = MIN(2 * fetch->stall_ms, LONGEST_STALL_MS);
        set_moving(files, fetch, false);
    }
    if (fetch->source)
        ask_for_chunks(files, fetch);
    else if (files->now_ms >= fetch->search_at_ms)
        search(files, fetch, want);
}

static struct fetch *add_fetch(struct files *files, const struct want *want)
{
    const struct pack_id *id = &want->id;
    struct fetch *fetch = alloc_one(struct fetch);
    fetch->files = files;
    fetch->id = *id;
    fetch->keeps_to_share = want->is_second_copy;
    fetch->held_bytes = shelf_bytes_of(&files->shelf, id->owner);
    fetch->heard_ms = files->now_ms;
    fetch->search_ms = FIRST_SEARCH_MS;
    fetch->stall_ms = FIRST_STALL_MS;
    fetch->next_member = (uint32_t)hash_pair(files_self(files), files->step);
    map_put(&files->fetches, pack_key(id), fetch);
    return fetch;
}

enum progress fetch_pack(struct files *files, const struct want *want, struct error *error)
{
    struct fetch *fetch = map_get(&files->fetches, pack_key(&want->id));
    bool is_idle = fetch && !fetch->chore.busy;
    if (is_idle)
        take_copy(files, fetch);
    if (shelf_find(&files->shelf, &want->id))
        return PROGRESS_DONE;
    if (is_idle && fetch->failed) {
        *error = fetch->error;
        return PROGRESS_FAILED;
    }
    if (!fetch && files->fetches.count == MAX_FETCHES)
        return PROGRESS_WORKING;
    fetch = fetch ? fetch : add_fetch(files, want);
    fetch->step = files->step;
    advance(files, fetch, want, is_idle);
    if (fetch->source || files->now_ms - fetch->heard_ms < MAX(want->patience_ms, MIN_PATIENCE_MS))
        return PROGRESS_WORKING;
    error_failed(error, "no machine that is up has %s copy; it came from %s",
                 fetch->bad_sources.count ? "an undamaged" : "a",
                 files_name_of(files, want->origin));
    return PROGRESS_FAILED;
}

static bool free_fetch(void *value, void *context)
{
    struct fetch *fetch = value;
    set_moving(context, fetch, false);
    rewind_fetch(fetch);
    drop_draft(fetch);
    buf_free(&fetch->writing);
    vec_free(&fetch->bad_sources);
    free(fetch);
    return true;
}

static bool free_if_unwanted(void *value, void *context)
{
    struct fetch *fetch = value;
    struct files *files = context;
    if (fetch->step == files->step || fetch->chore.busy)
        return false;
    take_copy(files, fetch);
    if (!fetch->draft)
        return free_fetch(fetch, files);
    /* Removing a large file takes a while. */
    rewind_fetch(fetch);
    crew_give(files->movers, &fetch->chore, drop_draft, fetch);
    return false;
}

void fetches_sweep(struct files *files, bool all)
{
    map_remove_if(&files->fetches, all ? free_fetch : free_if_unwanted, files);
    if (files->fetches.count == 0)
        map_free(&files->fetches);
}
