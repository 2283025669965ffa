/* The replicated log: a grow-only set of records, written to disk in groups, spread by gossip and
 * repaired by anti-entropy. No record leaves its author before it is on the author's disk. */
#pragma once

#include "gossip/log/disk.h"
#include "gossip/swim/swim.h"

/* The outcome of log_keep(). */
enum keep_outcome {
    KEPT_TWICE,
    KEPT_HERE, /* no peer confirmed it in time */
    KEEP_FAILED,
};

/* `deliver` may call only log_retire(). The other callbacks may call any of the requests below. */
struct log_listener {
    void *context;
    /* Called once for each record, unless its subject is retired. This node's own records come at
     * once, before they are on disk, except those that open a subject. */
    void (*deliver)(void *context, const struct record *record);
    /* A record of this node's is on disk, and may now be acted on. */
    void (*durable)(void *context, const struct record *record);
    void (*retired)(void *context, uint64_t stream, const struct ranges *subjects);
    /* An anti-entropy exchange has ended: this node has every record that the peer had stored at
     * `began_ms`. `has_all` is false if the peer had more, which its full disk could not take. */
    void (*synced)(void *context, node_id peer, int64_t began_ms, bool has_all);
    /* Reports the outcome of a log_keep(). It is called only from log_step(). */
    void (*kept)(void *context, uint64_t token, enum keep_outcome outcome);
    /* A peer that has just started is about to fetch a long history. This adds the few records that
     * the peer needs first, to take up the work that waits. */
    void (*name_urgent)(void *context, id_set *records);
    /* The other side of `name_urgent`: the records that the peer named have arrived, and so have
     * all its records without a subject. The rest of the history is still to come. */
    void (*has_urgent)(void *context, const id_set *records);
};

/* As in gossip/log/disk.h, answered by log_written() and log_read(). */
struct log_disk {
    void *context;
    void (*write)(void *context, const struct disk_batch *batch);
    void (*read)(void *context, uint64_t token, const id_set *wanted, size_t byte_budget);
};

struct log;

struct log *log_create(struct link *link, struct swim *swim, struct record_pool *pool,
                       struct log_disk disk, struct log_listener listener);
void log_destroy(struct log *log);
void log_load_sets(struct log *log, const id_set *compacted, const id_set *retired);
bool log_load_record(struct log *log, struct slice bytes);

/* Events. */

void log_receive(struct log *log, struct message *message);
/* Takes in the records that fill the rest of another protocol's message. Each was appended with
 * write_bytes(). */
void log_take_records(struct log *log, struct reader *in);
void log_written(struct log *log, const char *failure);
void log_read(struct log *log, uint64_t token, const struct disk_page *page);
/* Writes and sends what has gathered, and does what is due. Returns when to step again. */
int64_t log_step(struct log *log);

/* Requests. */

/* Returns the new record, which stays valid until it has been reported durable. Its write may be
 * delayed by up to `wait_ms`, so that other records can share it. */
const struct record *log_append(struct log *log, uint32_t kind, struct record_id subject,
                                struct slice body, int64_t wait_ms);
/* Returns the id for a new subject. Subjects are numbered in a stream of their own, so that retired
 * ones form long ranges. The id follows the previous one, except that a new stream may be started
 * if `begins_batch`. */
struct record_id log_reserve_subject(struct log *log, bool begins_batch);
/* Writes the record that a reserved id names. If the disk fails, it is discarded. */
void log_open_subject(struct log *log, uint32_t kind, struct record_id id, struct slice body);
/* Deletes the records about these subjects from this node. Other nodes do the same when they get
 * the record that caused this call. Stream 0 is ignored. */
void log_retire(struct log *log, uint64_t stream, const struct ranges *subjects);
/* Sends a record that this node has straight to a member that must act on it. */
void log_send_to(struct log *log, node_id to, const struct record *record);

struct keep_request {
    uint64_t token;
    const id_set *records; /* NULL to wait only until all that is known now is on this disk */
    node_id first_choice;  /* 0 for any peer */
    int64_t patience_ms;   /* how long to go on without a word from any peer */
};

/* Replicates the records: writes them to this node's disk and then to one peer's. The listener's
 * `kept` gets the outcome. */
void log_keep(struct log *log, const struct keep_request *request);
/* Asks a few peers for a record that is known to exist, and starts an anti-entropy exchange. */
void log_look_for(struct log *log, struct record_id id);
/* Starts an anti-entropy exchange with the peer soon, or with a random peer for 0. */
void log_sync_with(struct log *log, node_id peer);
/* For a simulation in which all logs agree: pauses the routine exchanges, or resumes them. */
void log_pause_routine_sync(struct log *log, bool pauses);

/* Queries. */

/* This node's own records count only once they are on its disk. */
bool log_has(const struct log *log, uint64_t stream, struct range seqs);
bool log_has_record(const struct log *log, struct record_id id);
bool log_is_retired(const struct log *log, struct record_id subject);
/* NULL if none of the stream's subjects is. */
const struct ranges *log_retired_in(const struct log *log, uint64_t stream);
/* Whether this run of this node wrote the stream. */
bool log_is_own(const struct log *log, uint64_t stream);
/* All that this run has written. The caller frees it. */
id_set log_own_records(const struct log *log);
/* The subjects of the records that are not on this node's disk yet. The caller frees them. */
id_set log_unwritten_subjects(const struct log *log);
bool log_is_syncing_with(const struct log *log, node_id peer);
/* Whether an anti-entropy exchange has found missing records, and is still fetching them. */
bool log_is_fetching(const struct log *log);
/* NULL while writes succeed. */
const char *log_disk_failure(const struct log *log);
uint64_t log_digest(const struct log *log);
