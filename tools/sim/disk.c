/* A virtual disk is a set of record ids. The world keeps the one copy of each record. */
#include "node/core/loader.h"
#include "tools/sim/checker.h"
#include "tools/sim/describe.h"

#include <assert.h>

struct sim_record *disk_find_record(const struct sim *sim, struct record_id id)
{
    return map_get(&sim->records, record_id_key(id));
}

/* NULL if it has none of the stream. */
static struct ranges *stored_of(const struct sim_node *node, uint64_t stream)
{
    uint32_t slot = slots_find(&pool_records(node->sim->pool)->streams, stream);
    return slot < node->disk.stored.count ? &node->disk.stored.items[slot] : NULL;
}

bool disk_stores(const struct sim_node *node, struct record_id id)
{
    const struct ranges *stored = stored_of(node, id.stream);
    return stored && ranges_has(stored, id.seq);
}

static struct sim_record *archive(struct sim_node *node, const struct record *record)
{
    struct sim *sim = node->sim;
    struct sim_record *kept = alloc_one(struct sim_record);
    kept->record = record_intern(pool_records(sim->pool), record->bytes);
    assert(kept->record);
    map_put(&sim->records, record_id_key(record->id), kept);

    record_id_vec *ids = map_get(&sim->subjects, record_id_key(record->subject));
    if (!ids) {
        ids = alloc_one(record_id_vec);
        map_put(&sim->subjects, record_id_key(record->subject), ids);
    }
    vec_push(ids, record->id);
    TRACE(node, "wrote %s", describe_record(sim, kept->record).text);
    if (sim->config.checks_promises)
        check_new_record(node, kept->record);
    return kept;
}

static void store(struct sim_node *node, const struct record *record)
{
    if (disk_stores(node, record->id))
        return;
    struct sim_record *kept = disk_find_record(node->sim, record->id);
    if (!kept)
        kept = archive(node, record);
    else if (kept->record != record && !slice_equal(kept->record->bytes, record->bytes))
        world_fail(node->sim, node, "two records are named %s", job_id_format(record->id).text);
    uint32_t slot = kept->record->stream_slot;
    vec_cover(&node->disk.stored, (size_t)slot + 1);
    ranges_add(&node->disk.stored.items[slot], record->id.seq, record->id.seq);
    kept->disks_ever++;
    if (node->sim->config.on_store)
        node->sim->config.on_store(node->sim->config.context, kept->record, kept->disks_ever);
}

static void retire(struct sim_node *node, struct record_id subject)
{
    const record_id_vec *ids = map_get(&node->sim->subjects, record_id_key(subject));
    if (!ids)
        return;
    vec_each (id, ids) {
        if (disk_stores(node, *id)) {
            ranges_remove(stored_of(node, id->stream), id->seq, id->seq);
            holdings_add_id(&node->disk.compacted, *id);
        }
    }
}

static void apply(struct sim_node *node, const struct disk_batch *batch)
{
    vec_each (record, &batch->records)
        store(node, *record);
    holdings_add_all(&node->disk.compacted, &batch->compacted);
    holdings_add_all(&node->disk.retired, &batch->retired);
    vec_each (holding, &batch->retired) {
        for (struct ranges_walk walk = {&holding->seqs}; ranges_step(&walk);)
            retire(node, (struct record_id){holding->stream, walk.number});
    }
}

static int64_t draw_delay_us(struct sim *sim)
{
    return rng_between(&sim->rng, sim->config.sync_us / 2, 2 * sim->config.sync_us);
}

void disk_write(void *host, const struct disk_batch *batch)
{
    struct sim_node *node = host;
    if (node->disk.writing)
        world_fail(node->sim, node, "it began a write before the last one had finished");
    if (node->sim->config.checks_promises)
        check_batch(node, batch);
    node->sim->written_us = node->sim->now_us;
    node->disk.writing = batch;
    node->sim->totals.writes++;
    world_schedule(node->sim, draw_delay_us(node->sim),
                   (struct event){.kind = EVENT_SYNCED, .node = node});
}

void disk_finish_write(struct sim_node *node)
{
    bool full = node->disk.full;
    if (!full)
        apply(node, node->disk.writing);
    node->disk.writing = NULL;
    agent_handle((struct event){.kind = full ? EVENT_WRITE_FAILED : EVENT_WRITTEN, .node = node});
}

void disk_interrupt(struct sim_node *node)
{
    if (!node->disk.writing)
        return;
    if (!node->disk.full && rng_chance(&node->sim->rng, 0.5)) {
        world_reach(node->sim, "sim: a crash kept the write in flight");
        apply(node, node->disk.writing);
    } else {
        world_reach(node->sim, "sim: a crash dropped the write in flight");
    }
    node->disk.writing = NULL;
}

static void fill_page(const struct sim_node *node, const holdings *wanted, size_t byte_budget,
                      struct disk_page *page)
{
    page->complete = true;
    vec_each (holding, wanted) {
        const struct ranges *stored = stored_of(node, holding->stream);
        if (!stored)
            continue;
        struct ranges seqs = ranges_copy(stored);
        ranges_intersect(&seqs, &holding->seqs);
        for (struct ranges_walk walk = {&seqs}; page->complete && ranges_step(&walk);) {
            struct record_id id = {holding->stream, walk.number};
            if (page->records.size > byte_budget)
                page->complete = false;
            else
                write_bytes(&page->records, disk_find_record(node->sim, id)->record->bytes);
        }
        ranges_free(&seqs);
    }
}

void disk_read(void *host, uint64_t token, const holdings *wanted, size_t byte_budget)
{
    struct sim_node *node = host;
    struct disk_read *read = alloc_one(struct disk_read);
    read->token = token;
    fill_page(node, wanted, byte_budget, &read->page);
    world_schedule(node->sim, draw_delay_us(node->sim),
                   (struct event){.kind = EVENT_READ, .node = node, .data = read});
}

void disk_remember_peers(void *host, struct slice peers)
{
    struct sim_disk *disk = &((struct sim_node *)host)->disk;
    if (disk->full)
        return;
    buf_truncate(&disk->peers, 0);
    buf_append(&disk->peers, peers.data, peers.size);
}

void disk_load(struct sim_node *node)
{
    struct sim *sim = node->sim;
    core_load_sets(node->core, &node->disk.compacted, &node->disk.retired);
    struct loader *loader = sim->config.archives ? disk_begin_loading(node) : NULL;
    VEC(const struct record *) records = {0};
    for (size_t slot = 0; slot < node->disk.stored.count; slot++) {
        for (struct ranges_walk walk = {&node->disk.stored.items[slot]}; ranges_step(&walk);) {
            struct record_id id = {pool_records(sim->pool)->streams.ids.items[slot], walk.number};
            vec_push(&records, disk_find_record(sim, id)->record);
        }
    }
    while (records.count > 0) {
        const struct record **drawn = &records.items[rng_below(&sim->rng, records.count)];
        if (!(loader ? loader_take_record(loader, (*drawn)->bytes)
                     : core_load_record(node->core, (*drawn)->bytes)))
            world_fail(sim, node, "it cannot load %s", describe_record(sim, *drawn).text);
        *drawn = records.items[--records.count];
    }
    if (loader && !loader_finish(loader))
        world_fail(sim, node, "it cannot load its archive");
    loader_destroy(loader);
    vec_free(&records);
}

void disk_free(struct sim_disk *disk)
{
    vec_each (seqs, &disk->stored)
        ranges_free(seqs);
    vec_free(&disk->stored);
    holdings_free(&disk->compacted);
    holdings_free(&disk->retired);
    buf_free(&disk->peers);
    buf_free(&disk->summaries);
    *disk = (struct sim_disk){0};
}

void disk_free_records(struct sim *sim)
{
    map_each (entry, &sim->records)
        record_release(pool_records(sim->pool), ((struct sim_record *)entry->value)->record);
    map_each (entry, &sim->subjects)
        vec_free((record_id_vec *)entry->value);
    map_free_values(&sim->records);
    map_free_values(&sim->subjects);
}
