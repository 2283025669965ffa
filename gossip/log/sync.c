/* Anti-entropy, on the side that pulls. This node sends its digests to a peer. The peer answers
 * with the ids that it has in the buckets that differ, and this node fetches the missing records
 * page by page. The same exchange brings a new node the whole log.
 *
 * A long history is fetched in three parts: the records that the peer names as urgent, then the
 * changes to subjects, and last the records that open subjects. So a subject that is over never
 * appears here without the record that ended it. */
#include "gossip/log/private.h"

enum {
    STREAMS_PER_BUCKET = 8,
    MAX_QUEUED_PEERS = 4,
    MAX_FETCH_STREAMS = 4096,
    MAX_TRIES = 3,
    OFFER_TIMEOUT_MS = 250,
    FETCH_TIMEOUT_MS = 1500,
    MIN_ROUTINE_MS = 1000,
    MAX_ROUTINE_MS = 10000,
    ROUTINE_MS_PER_PEER = 10,
};

void sync_free(struct log *log)
{
    id_set_free(&log->sync.missing);
    id_set_free(&log->sync.urgent);
    vec_free(&log->sync.queue);
}

void sync_request(struct log *log, struct peer peer)
{
    struct sync *sync = &log->sync;
    vec_each (queued, &sync->queue)
        if (queued->id == peer.id || peer.id == 0)
            return;
    if (sync->queue.count < MAX_QUEUED_PEERS && peer.id != log->link->self)
        vec_push(&sync->queue, peer);
}

void log_sync_with(struct log *log, node_id peer)
{
    const struct member *member = swim_find(log->swim, peer);
    sync_request(log, member ? peer_of_member(member) : (struct peer){0});
}

bool log_is_syncing_with(const struct log *log, node_id peer)
{
    return log->sync.peer.id == peer;
}

bool log_is_fetching(const struct log *log)
{
    return log->sync.fetching;
}

static id_set missing_urgent(const struct sync *sync)
{
    id_set part = {0};
    vec_each (of_stream, &sync->urgent) {
        const struct ranges *missing = id_set_find(&sync->missing, of_stream->stream);
        if (!missing)
            continue;
        struct ranges seqs = ranges_copy(&of_stream->seqs);
        ranges_intersect(&seqs, missing);
        id_set_add(&part, of_stream->stream, &seqs);
        ranges_free(&seqs);
    }
    return part;
}

/* The part of what is missing to ask for now. The caller frees it. */
static id_set next_part(const struct sync *sync)
{
    id_set part = missing_urgent(sync);
    if (part.count == 0 && sync->is_history && !sync->in_any_order)
        vec_each (of_stream, &sync->missing)
            if (!stream_opens_subjects(of_stream->stream))
                id_set_add(&part, of_stream->stream, &of_stream->seqs);
    if (part.count == 0)
        id_set_add_all(&part, &sync->missing);
    return part;
}

static void send_request(struct log *log)
{
    struct sync *sync = &log->sync;
    struct buf *out =
        link_begin(log->link, sync->fetching ? MESSAGE_FETCH : MESSAGE_DIGEST, sync->peer.id);
    write_u64(out, sync->nonce);
    if (sync->fetching) {
        id_set part = next_part(sync);
        write_id_set(out, &(id_set){part.items, MIN(part.count, MAX_FETCH_STREAMS)});
        id_set_free(&part);
    } else {
        uint8_t digests[MAX_BUCKETS * DIGEST_BYTES];
        digest_buckets(log, sync->nonce, sync->buckets, digests);
        write_bytes(out, (struct slice){digests, (size_t)sync->buckets * DIGEST_BYTES});
        write_bool(out, !sync->has_succeeded);
    }
    link_send(log->link, &sync->peer.address);
    sync->tries++;
    int64_t timeout_ms = sync->fetching ? FETCH_TIMEOUT_MS : OFFER_TIMEOUT_MS;
    sync->retry_at_ms = log_now_ms(log) + timeout_ms * sync->tries;
}

static void send_new_request(struct log *log)
{
    log->sync.nonce = rng_next(&log->link->rng);
    log->sync.tries = 0;
    send_request(log);
}

static void end_exchange(struct sync *sync)
{
    sync->peer.id = 0;
    sync->fetching = sync->is_history = sync->in_any_order = false;
    id_set_free(&sync->missing);
    id_set_free(&sync->urgent);
}

static void abandon(struct log *log)
{
    link_reach(log->link, "log: exchange abandoned");
    end_exchange(&log->sync);
}

/* The peer has nothing more to give. */
static void finish(struct log *log)
{
    node_id peer = log->sync.peer.id;
    bool has_all = log->sync.missing.count == 0;
    log->sync.has_succeeded |= has_all;
    end_exchange(&log->sync);
    log->listener.synced(log->listener.context, peer, log->sync.began_ms, has_all);
}

static void report_urgent(struct log *log)
{
    id_set left = missing_urgent(&log->sync);
    if (left.count == 0 && log->sync.urgent.count > 0) {
        log->listener.has_urgent(log->listener.context, &log->sync.urgent);
        id_set_free(&log->sync.urgent);
    }
    id_set_free(&left);
}

/* Asks for those of `offered` that are still missing, if any are. */
static void fetch(struct log *log, const id_set *offered)
{
    id_set missing = log_lacking(log, offered);
    id_set_free(&log->sync.missing);
    log->sync.missing = missing;
    log->sync.fetching = true;
    log->sync.is_history |= id_set_size(&missing) > MAX_WANTED_RECORDS;
    if (!log->sync.is_history)
        id_set_free(&log->sync.urgent);
    report_urgent(log);
    if (missing.count == 0)
        finish(log);
    else
        send_new_request(log);
}

static bool is_awaited(const struct log *log, struct message *message, bool fetching)
{
    uint64_t nonce = read_u64(&message->body);
    return log->sync.peer.id == message->from && log->sync.nonce == nonce &&
           log->sync.fetching == fetching;
}

/* Announces the records that we have and the peer lacks, so that the peer need not wait for an
 * exchange of its own. */
static void announce_surplus(struct log *log, struct slice bitmap, const id_set *offered)
{
    id_set surplus = digest_id_set(log, log->sync.buckets, bitmap.data);
    id_set_remove_all(&surplus, offered);
    spread_announce(log, &log->sync.peer, 1, &surplus);
    id_set_free(&surplus);
}

void sync_receive_offer(struct log *log, struct message *message)
{
    if (!is_awaited(log, message, false))
        return;
    struct slice bitmap = read_bytes(&message->body);
    id_set offered = read_id_set(&message->body);
    id_set_free(&log->sync.urgent);
    if (reader_more(&message->body))
        log->sync.urgent = read_id_set(&message->body);
    if (!message->body.failed && bitmap.size == (log->sync.buckets + 7) / 8) {
        announce_surplus(log, bitmap, &offered);
        fetch(log, &offered);
    }
    id_set_free(&offered);
}

/* A peer with a full disk offers records that it cannot serve, which would block the later parts.
 * So ask for all parts at once. Returns false if that cannot help. */
static bool give_up_order(struct log *log)
{
    if (!log->sync.is_history || log->sync.in_any_order)
        return false;
    log->sync.in_any_order = true;
    id_set_free(&log->sync.urgent);
    return true;
}

void sync_receive_fetched(struct log *log, struct message *message)
{
    if (!is_awaited(log, message, true))
        return;
    struct reader *in = &message->body;
    id_set compacted = read_id_set(in);
    id_set retired = read_id_set(in);
    struct reader records = {.rest = read_bytes(in)};
    if (!in->failed) {
        log_skip(log, &compacted, &retired);
        /* If gossip missed a few records here, it may have missed them elsewhere, so they are
         * gossiped on. A long history is not. */
        while (reader_more(&records))
            log_ingest(log, read_bytes(&records), !log->sync.is_history, 0);
        id_set left = log_lacking(log, &log->sync.missing);
        if (id_set_size(&left) < id_set_size(&log->sync.missing) || give_up_order(log))
            fetch(log, &left);
        else if (commit_is_backed_up(log)) /* so the page was not taken in */
            abandon(log);
        else
            finish(log);
        id_set_free(&left);
    }
    id_set_free(&compacted);
    id_set_free(&retired);
}

static void begin(struct log *log, struct peer peer)
{
    struct sync *sync = &log->sync;
    const struct member *member;
    if (!peer.id && swim_sample(log->swim, &member, 1) == 1)
        peer = peer_of_member(member);
    if (!peer.id)
        return;
    sync->peer = peer;
    sync->began_ms = log_now_ms(log);
    sync->buckets = (uint32_t)MIN(log->stream_count / STREAMS_PER_BUCKET + 1, MAX_BUCKETS);
    send_new_request(log);
}

static int64_t routine_period_ms(const struct log *log)
{
    int64_t peers = (int64_t)swim_peer_count(log->swim);
    return MIN(MIN_ROUTINE_MS + ROUTINE_MS_PER_PEER * peers, MAX_ROUTINE_MS);
}

void log_pause_routine_sync(struct log *log, bool pauses)
{
    log->sync.routine_at_ms =
        pauses ? NEVER
               : log_now_ms(log) + rng_between(&log->link->rng, 1, 2 * routine_period_ms(log));
}

int64_t sync_step(struct log *log)
{
    struct sync *sync = &log->sync;
    int64_t now_ms = log_now_ms(log);
    size_t peers = swim_peer_count(log->swim);
    if (sync->peer.id && sync->retry_at_ms <= now_ms) {
        if (sync->tries < MAX_TRIES)
            send_request(log);
        else
            abandon(log);
    }
    if (sync->routine_at_ms <= now_ms && peers > 0) {
        int64_t period_ms = routine_period_ms(log);
        sync->routine_at_ms = now_ms + rng_between(&log->link->rng, period_ms, 2 * period_ms);
        log_sync_with(log, 0);
    }
    while (!sync->peer.id && sync->queue.count > 0) {
        struct peer peer = sync->queue.items[0];
        vec_remove(&sync->queue, 0);
        begin(log, peer);
    }
    if (sync->peer.id)
        return sync->retry_at_ms;
    return peers > 0 ? sync->routine_at_ms : NEVER;
}
