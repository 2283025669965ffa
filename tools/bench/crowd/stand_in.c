/* One real membership and one real log, on the real transport, answer for all the machines: a
 * message for any of them is handed to these, and the answer goes out in that machine's name. */
#include "node/core/ledger/pool.h"
#include "node/core/peer/protocol.h"
#include "node/io/clock.h"
#include "node/io/key_file.h"
#include "node/io/transport.h"
#include "node/service/notes/activity_note.h"
#include "tools/bench/crowd/crowd.h"
#include "tools/bench/crowd/voices.h"

#include "gossip/log/log.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    TICK_MS = 100,      /* the gap between batches on the tree */
    TICKS_PER_PING = 7, /* a node is pinged three times in two seconds */
    TICKS_PER_SYNC = 150,
    TICKS_PER_REPORT = 10,
    TICKS_PER_CLAIM = 20,
    FEED_BYTES = MAX_DATAGRAM_MESSAGE - 100,
};

struct invited {
    job_id job;
    node_id machine;
};

struct stand_in {
    struct day *day;
    uv_loop_t loop;
    uv_timer_t timer;
    uv_signal_t signals[2];
    struct transport *transport;
    struct pool *pool;
    struct link link;
    struct swim *swim;
    struct log *log;
    VEC(const struct record *) disk;
    bool is_writing;
    uint64_t read_token; /* 0 unless `page` waits to be handed over */
    struct disk_page page;

    node_id addressed; /* by the message in hand */
    node_id asked;     /* by the agent's latest exchange of logs */
    VEC(struct invited) ungranted;
    struct buf feed;
    uint64_t ticks;
    int64_t day_ahead_ms;
    bool has_ended;
};

static void send_as(struct stand_in *it, const struct address *to, enum channel channel,
                    const struct message *message)
{
    struct buf bytes = {0};
    write_u64(&bytes, message->type);
    write_u64(&bytes, message->from);
    write_u64(&bytes, message->to);
    write_address(&bytes, &it->link.address);
    struct reader body = message->body;
    if (message->type <= MESSAGE_SWIM_LAST)
        voices_put_status(it->swim, message->from, &body, &bytes);
    buf_append(&bytes, body.rest.data, body.rest.size);
    transport_send(it->transport, to, channel, buf_slice(&bytes));
    buf_free(&bytes);
}

static void send_message(void *context, const struct address *to, enum channel channel,
                         struct slice bytes)
{
    struct stand_in *it = context;
    struct message message;
    if (address_equal(to, &it->link.address) || !message_open(bytes, &message))
        return;
    if (message.type == MESSAGE_OFFER || message.type == MESSAGE_FETCHED)
        message.from = it->asked;
    else if (it->addressed)
        message.from = it->addressed;
    send_as(it, to, channel, &message);
}

static void notice(void *context, enum notice_level level, const char *text)
{
    (void)context;
    if (level == NOTICE_WARNING)
        fprintf(stderr, "%s\n", text);
}

static void warn(void *context, const char *text)
{
    notice(context, NOTICE_WARNING, text);
}

/* The log's disk, which holds what has been written since the history. */

static void write_batch(void *context, const struct disk_batch *batch)
{
    struct stand_in *it = context;
    vec_each (record, &batch->records)
        vec_push(&it->disk, record_retain(*record));
    it->is_writing = true;
}

static void read_records(void *context, uint64_t token, const id_set *wanted, size_t byte_budget)
{
    (void)byte_budget;
    struct stand_in *it = context;
    it->read_token = token;
    buf_truncate(&it->page.records, 0);
    it->page.complete = true;
    vec_each (record, &it->disk)
        if (id_set_has(wanted, (*record)->id))
            write_bytes(&it->page.records, (*record)->bytes);
}

static void deliver(void *context, const struct record *record)
{
    struct stand_in *it = context;
    if (record->author != AGENT_ID || record->kind != ENTRY_GRANT || !entry_of(record))
        return;
    day_take_grant(it->day, record);
    for (size_t i = it->ungranted.count; i-- > 0;)
        if (record_id_equal(it->ungranted.items[i].job, record->subject))
            vec_remove(&it->ungranted, i);
}

static void ignore_retired(void *context, uint64_t stream, const struct ranges *subjects)
{
    (void)context, (void)stream, (void)subjects;
}

static void ignore_synced(void *context, node_id peer, int64_t began_ms, bool has_all)
{
    (void)context, (void)peer, (void)began_ms, (void)has_all;
}

static void name_nothing(void *context, id_set *records)
{
    (void)context, (void)records;
}

static void ignore_urgent(void *context, const id_set *records)
{
    (void)context, (void)records;
}

static void ignore_refusal(void *context, const struct address *address)
{
    (void)context, (void)address;
}

static void step(struct stand_in *it)
{
    swim_tick(it->swim);
    for (log_step(it->log); it->is_writing || it->read_token; log_step(it->log)) {
        uint64_t token = it->read_token;
        bool was_writing = it->is_writing;
        it->read_token = 0;
        it->is_writing = false;
        if (token)
            log_read(it->log, token, &it->page);
        if (was_writing)
            log_written(it->log, NULL);
    }
}

static void send_claim(struct stand_in *it, struct invited invited)
{
    const struct identity *agent = swim_find(it->swim, AGENT_ID)->identity;
    struct claim claim = {invited.job, rng_next(&it->link.rng), 1, agent->run};
    it->addressed = invited.machine;
    schema_write(link_begin(&it->link, MESSAGE_CLAIM, AGENT_ID), CLAIM_SCHEMA, &claim);
    link_send(&it->link, &agent->address);
    it->addressed = 0;
}

/* A busy agent may refuse a claim and invite nobody again, so real machines repeat claims too. */
static void repeat_claims(struct stand_in *it)
{
    vec_each (invited, &it->ungranted)
        send_claim(it, *invited);
}

/* The first machine that the agent invites claims the job. It has no task for the agent. */
static void play_placement(struct stand_in *it, struct message *message)
{
    const struct member *agent = swim_find(it->swim, AGENT_ID);
    if (agent && message->type == MESSAGE_INVITE) {
        struct invited invited = {read_record_id(&message->body), it->addressed};
        vec_push(&it->ungranted, invited);
        send_claim(it, invited);
    } else if (message->type == MESSAGE_CLAIM) {
        struct claim claim = {0};
        schema_read(&message->body, CLAIM_SCHEMA, &claim);
        struct answer answer = {claim.nonce, ANSWER_TAKEN, 1000};
        schema_write(link_begin(&it->link, MESSAGE_ANSWER, AGENT_ID), ANSWER_SCHEMA, &answer);
        link_send(&it->link, &message->reply_to);
    }
}

/* `why` asks a running task's machine what the task is doing. It is always just running. */
static void answer_note(struct stand_in *it, struct message *message)
{
    struct activity_note note;
    if (!activity_note_read(read_bytes(&message->body), &note))
        return;
    note.is_answer = true;
    struct buf bytes = {0};
    activity_note_write(&bytes, &note);
    write_bytes(link_begin(&it->link, MESSAGE_NOTE, AGENT_ID), buf_slice(&bytes));
    link_send(&it->link, &message->reply_to);
    buf_free(&bytes);
    activity_note_free(&note);
}

static void on_received(void *context, struct slice bytes)
{
    struct stand_in *it = context;
    struct message message;
    if (!message_open(bytes, &message) || (message.to && !swim_find(it->swim, message.to)))
        return;
    it->link.time = clock_now();
    it->addressed = message.to;
    if (message.type == MESSAGE_DIGEST || message.type == MESSAGE_FETCH)
        it->asked = message.to;
    message.to = it->link.self;
    if (message.type <= MESSAGE_SWIM_LAST)
        swim_receive(it->swim, &message);
    else if (message.type <= MESSAGE_LOG_LAST)
        log_receive(it->log, &message);
    else if (message.type == MESSAGE_NOTE)
        answer_note(it, &message);
    else
        play_placement(it, &message);
    it->addressed = 0;
    step(it);
}

static void flush_feed(struct stand_in *it)
{
    const struct member *agent = swim_find(it->swim, AGENT_ID);
    struct message message = {MESSAGE_RECORDS, it->link.self, AGENT_ID,
                              .body = {buf_slice(&it->feed)}};
    if (it->feed.size > 0)
        send_as(it, &agent->identity->address, CHANNEL_DATAGRAM, &message);
    log_take_records(it->log, &message.body);
    buf_truncate(&it->feed, 0);
}

static void feed(void *context, struct slice record)
{
    struct stand_in *it = context;
    if (it->feed.size + record.size > FEED_BYTES)
        flush_feed(it);
    write_bytes(&it->feed, record);
}

static void on_tick(uv_timer_t *timer)
{
    struct stand_in *it = timer->data;
    it->link.time = clock_now();
    if (!swim_find(it->swim, AGENT_ID))
        return;
    if (it->ticks++ == 0)
        it->day_ahead_ms = it->day->now_ms - it->link.time.now_ms;
    if (!it->has_ended)
        day_advance(it->day, it->link.time.now_ms + it->day_ahead_ms);
    flush_feed(it);
    voices_change_a_load(it->swim, AGENT_ID);
    if (it->ticks % TICKS_PER_PING == 0)
        swim_probe(it->swim, AGENT_ID, 0);
    if (it->ticks % TICKS_PER_CLAIM == 0)
        repeat_claims(it);
    if (it->ticks % TICKS_PER_SYNC == 0)
        log_sync_with(it->log, AGENT_ID);
    step(it);
    if (it->ticks % TICKS_PER_REPORT == 0)
        printf("{\"submitted\": %" PRIu64 ", \"stewarded\": %" PRIu64 ", \"granted\": %" PRIu64
               ", \"log_digest\": \"%016" PRIx64 "\"}\n",
               it->day->submitted, it->day->stewarded, it->day->granted, log_digest(it->log));
}

static void on_signal(uv_signal_t *signal, int number)
{
    struct stand_in *it = signal->data;
    it->has_ended = true;
    if (number == SIGTERM)
        uv_stop(&it->loop);
}

static void watch(struct stand_in *it)
{
    static const int numbers[] = {SIGTERM, SIGUSR1};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        uv_signal_init(&it->loop, &it->signals[i]);
        it->signals[i].data = it;
        uv_signal_start(&it->signals[i], on_signal, numbers[i]);
    }
    uv_timer_init(&it->loop, &it->timer);
    it->timer.data = it;
    uv_timer_start(&it->timer, on_tick, TICK_MS, TICK_MS);
}

/* The process ends with it, so it frees nothing. */
bool stand_in_play(struct day *day, const id_set *history, const char *key_path,
                   struct error *error)
{
    static struct stand_in it;
    struct keyring keys;
    struct port port;
    struct address loopback = {.ip = {127, 0, 0, 1}, .ip_size = 4};
    if (!key_file_read(key_path, &keys, error) || port_open(&port, &loopback, error) != PORT_OPEN)
        return false;
    it.day = day;
    day->write = feed;
    day->context = &it;
    uv_loop_init(&it.loop);
    it.transport =
        transport_create(&it.loop, &port, &keys,
                         (struct transport_listener){&it, on_received, ignore_refusal, warn});
    it.pool = pool_create();
    it.link = (struct link){
        day->writers.items[0].id, port.address, clock_now(), {1}, &it, send_message, notice};
    it.swim = members_create(day, &it.link, it.pool->members);
    it.log = log_create(
        &it.link, it.swim, &it.pool->records, (struct log_disk){&it, write_batch, read_records},
        (struct log_listener){&it, deliver, .retired = ignore_retired, .synced = ignore_synced,
                              .name_urgent = name_nothing, .has_urgent = ignore_urgent});
    log_load_sets(it.log, history, &(id_set){0});
    log_pause_routine_sync(it.log, true);
    watch(&it);
    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("{\"address\": \"%s\"}\n", address_format(&port.address).text);
    uv_run(&it.loop, UV_RUN_DEFAULT);
    return true;
}
