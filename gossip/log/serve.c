/* Serving peers' requests: the digests and fetches of anti-entropy, requests to keep a copy of
 * some records on disk, and requests for records that have left memory. */
#include "gossip/log/private.h"

enum {
    MAX_KEEP_REQUESTS = 1024,
    MAX_FETCH_REQUESTS = 16,
    REQUEST_LIFE_MS = 10000,
    PAGE_BYTES = 512 << 10,
};

void serve_free(struct log *log)
{
    vec_each (request, &log->incoming)
        id_set_free(&request->records);
    vec_free(&log->incoming);
}

static void remove_request(struct log *log, size_t index)
{
    id_set_free(&log->incoming.items[index].records);
    vec_remove(&log->incoming, index);
}

static size_t count_requests(const struct log *log, uint32_t type)
{
    size_t count = 0;
    vec_each (request, &log->incoming)
        count += request->type == type;
    return count;
}

static struct incoming_request *find_request(const struct log *log, uint32_t type, node_id from,
                                             uint64_t nonce)
{
    vec_each (request, &log->incoming)
        if (request->type == type && request->peer.id == from && request->nonce == nonce)
            return request;
    return NULL;
}

/* Reads a request's nonce and record ids, and queues the request. Returns NULL if it is malformed
 * or too many are queued. Sets `*is_repeat` if it was queued already. */
static struct incoming_request *accept_request(struct log *log, struct message *message,
                                               size_t most, bool *is_repeat)
{
    uint64_t nonce = read_u64(&message->body);
    id_set records = read_id_set(&message->body);
    struct incoming_request *found = find_request(log, message->type, message->from, nonce);
    *is_repeat = found != NULL;
    if (found || message->body.failed || count_requests(log, message->type) >= most) {
        id_set_free(&records);
        return found;
    }
    vec_push(&log->incoming,
             (struct incoming_request){message->type, peer_of_message(message), nonce, records,
                                       .expires_ms = log_now_ms(log) + REQUEST_LIFE_MS});
    return &log->incoming.items[log->incoming.count - 1];
}

static void send_kept(struct log *log, const struct incoming_request *request, bool on_disk)
{
    struct buf *out = link_begin(log->link, MESSAGE_KEPT, request->peer.id);
    write_u64(out, request->nonce);
    write_bool(out, on_disk);
    link_send(log->link, &request->peer.address);
}

void serve_receive_keep(struct log *log, struct message *message)
{
    bool is_repeat;
    const struct incoming_request *request =
        accept_request(log, message, log->commit.failure ? 0 : MAX_KEEP_REQUESTS, &is_repeat);
    log_take_records(log, &message->body);
    if (!request || log->commit.failure)
        return;
    if (is_repeat)
        send_kept(log, request, false);
    id_set lacking = log_lacking(log, &request->records);
    spread_pull(log, request->peer, &lacking);
    /* Some of them may have been compacted by now, which only an exchange can tell. */
    if (is_repeat && lacking.count > 0)
        sync_request(log, request->peer);
    id_set_free(&lacking);
}

static void write_urgent(const struct log *log, struct buf *out)
{
    id_set urgent = {0};
    /* While we are still fetching a history ourselves, work that has long been done may look as if
     * it were waiting. So name no records as urgent. */
    if (!log->sync.is_history)
        log->listener.name_urgent(log->listener.context, &urgent);
    id_set_add_all(&urgent, &log->subjectless);
    write_id_set(out, &urgent);
    id_set_free(&urgent);
}

void serve_receive_digest(struct log *log, struct message *message)
{
    uint64_t nonce = read_u64(&message->body);
    struct slice theirs = read_bytes(&message->body);
    bool has_just_started = read_bool(&message->body);
    size_t buckets = theirs.size / DIGEST_BYTES;
    if (message->body.failed || buckets == 0 || buckets > MAX_BUCKETS)
        return;
    uint8_t ours[MAX_BUCKETS * DIGEST_BYTES];
    uint8_t differing[MAX_BUCKETS / 8] = {0};
    digest_buckets(log, nonce, (uint32_t)buckets, ours);
    for (size_t i = 0; i < buckets; i++)
        if (memcmp(ours + i * DIGEST_BYTES, theirs.data + i * DIGEST_BYTES, DIGEST_BYTES) != 0)
            differing[i / 8] |= (uint8_t)(1U << i % 8);

    id_set offer = digest_id_set(log, (uint32_t)buckets, differing);
    struct buf *out = link_begin(log->link, MESSAGE_OFFER, message->from);
    write_u64(out, nonce);
    write_bytes(out, (struct slice){differing, (buckets + 7) / 8});
    write_id_set(out, &offer);
    if (has_just_started && id_set_size(&offer) > MAX_WANTED_RECORDS)
        write_urgent(log, out);
    link_send(log->link, &message->reply_to);
    id_set_free(&offer);
}

void serve_receive_fetch(struct log *log, struct message *message)
{
    bool is_repeat;
    struct incoming_request *request = accept_request(log, message, MAX_FETCH_REQUESTS, &is_repeat);
    if (!request || is_repeat)
        return;
    /* Every record that we have seen will be on disk after the barrier. So one that the read then
     * does not find must have been compacted. */
    id_set lacking = log_lacking(log, &request->records);
    id_set_remove_all(&request->records, &lacking);
    id_set_free(&lacking);
    request->has_barrier = true;
    /* A node with a full disk may have the only copy of a record, so it still serves what it has
     * stored. */
    if (log->commit.failure)
        commit_remove_unwritten(log, &request->records);
    else
        request->serial = commit_barrier(log);
}

void serve_wanted(struct log *log, struct peer peer, const id_set *records)
{
    struct incoming_request *earlier = find_request(log, MESSAGE_WANT, peer.id, 0);
    if (earlier && !earlier->read_token)
        id_set_add_all(&earlier->records, records);
    if (earlier || count_requests(log, MESSAGE_WANT) >= MAX_FETCH_REQUESTS)
        return;
    link_reach(log->link, "log: wanted records are read from the disk");
    /* A record stays in memory until it is written, so these need no barrier. */
    struct incoming_request request = {MESSAGE_WANT, peer, .has_barrier = true,
                                       .expires_ms = log_now_ms(log) + REQUEST_LIFE_MS};
    id_set_add_all(&request.records, records);
    vec_push(&log->incoming, request);
}

/* Leaves in `asked` only the ids that were compacted, by removing those that are in the page and
 * those beyond its end. Returns false for a damaged page. */
static bool leave_compacted(id_set *asked, const struct disk_page *page)
{
    struct record last = {0};
    for (struct reader in = {.rest = buf_slice(&page->records)}; reader_more(&in);) {
        if (!record_parse(read_bytes(&in), &last))
            return false;
        id_set_remove_id(asked, last.id);
    }
    if (page->complete)
        return true;
    struct ranges beyond = ranges_of(last.id.seq, UINT32_MAX);
    id_set_remove(asked, last.id.stream, &beyond);
    while (asked->count > 0 && asked->items[asked->count - 1].stream > last.id.stream)
        ranges_free(&asked->items[--asked->count].seqs);
    return true;
}

static void send_page(struct log *log, struct incoming_request *request,
                      const struct disk_page *page)
{
    if (request->type == MESSAGE_WANT && page->records.size > 0) {
        buf_append(link_begin(log->link, MESSAGE_RECORDS, request->peer.id), page->records.data,
                   page->records.size);
        link_send(log->link, &request->peer.address);
    } else if (request->type == MESSAGE_FETCH && leave_compacted(&request->records, page)) {
        struct buf *out = link_begin(log->link, MESSAGE_FETCHED, request->peer.id);
        write_u64(out, request->nonce);
        write_id_set(out, &request->records);
        write_id_set(out, request->records.count > 0 ? &log->retired : &(id_set){0});
        write_bytes(out, buf_slice(&page->records));
        link_send(log->link, &request->peer.address);
    }
}

void log_read(struct log *log, uint64_t token, const struct disk_page *page)
{
    for (size_t i = 0; i < log->incoming.count; i++) {
        struct incoming_request *request = &log->incoming.items[i];
        if (request->read_token != token)
            continue;
        if (!page->failed)
            send_page(log, request, page);
        remove_request(log, i);
        return;
    }
}

/* Takes the request's next step. Returns true when it is finished or has expired. */
static bool advance(struct log *log, struct incoming_request *request)
{
    if (request->expires_ms <= log_now_ms(log))
        return true;
    if (!request->has_barrier) {
        id_set lacking = log_lacking(log, &request->records);
        request->has_barrier = lacking.count == 0;
        id_set_free(&lacking);
        if (!request->has_barrier)
            return false;
        request->serial = commit_barrier(log);
    }
    if (request->serial > log->commit.durable_serial || request->read_token)
        return false;
    if (request->type == MESSAGE_KEEP) {
        send_kept(log, request, true);
        return true;
    }
    request->read_token = ++log->last_read_token;
    log->disk.read(log->disk.context, request->read_token, &request->records,
                   request->type == MESSAGE_WANT ? MAX_PUSH_BYTES : PAGE_BYTES);
    return false;
}

int64_t serve_step(struct log *log)
{
    for (size_t i = 0; i < log->incoming.count;) {
        if (advance(log, &log->incoming.items[i]))
            remove_request(log, i);
        else
            i++;
    }
    return log->incoming.count > 0 ? log->incoming.items[0].expires_ms : NEVER;
}
