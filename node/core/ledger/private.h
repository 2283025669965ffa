/* The ledger's state, and what its files call in each other. */
#pragma once

#include "node/core/ledger/loader.h"
#include "node/core/ledger/past_use.h"
#include "node/core/ledger/pool.h"

enum {
    CHANGED_S_MASK = (1 << 29) - 1,
    MAX_RECALL_READS = 64, /* at once, so that the log's writes never wait behind many */
};

struct deferred_record {
    uint64_t time_us;
    size_t offset; /* in the history's `bytes` */
};

/* The records that history.c has set aside. */
struct history {
    VEC(struct deferred_record) deferred;
    struct buf bytes;
};

/* The summaries of the jobs in the archive. Zero is empty. */
struct archive {
    VEC(struct summary *) slots; /* NULL where unused */
    VEC(uint32_t) free_slots;
    struct map by_id;
    uint64_t counts[STATE_COUNT]; /* of jobs */
};

struct recalls {
    struct map by_job;
    job_id_vec unread;
    job_id reading[MAX_RECALL_READS]; /* zero where unused */
    size_t unfinished;                /* the jobs in those two */
    size_t waiting_records;
    int64_t reread_at_ms; /* after a failed read */
    int64_t sweep_at_ms;
};

/* Jobs that take effect together, and of which some submit records have yet to come. */
struct open_batch {
    uint64_t stream;
    struct range seqs;
};

struct ledger {
    struct pool *pool;
    struct link *link;
    struct log *log;
    struct ledger_listener listener;
    bool has_started;
    bool takes_history;
    struct history history;

    VEC(struct job_view) jobs;  /* by the pool's job slot; all but those in the archive */
    VEC(struct basic_use) used; /* by member slot: what the live runs take */
    struct map extras_used;     /* as in struct cluster_view */
    struct cluster_settings settings;
    struct past_use past_use;
    VEC(struct open_batch) open_batches;
    struct map early_permits; /* by job not yet in effect: the cap's id, or 0 for several */
    struct map by_idempotency_key;
    size_t finished_count; /* with those in the archive */

    struct archive archive;
    struct archive_host archive_host;
    struct recalls recalls;
    size_t left_whole;     /* how many finished jobs the last pass did not archive */
    int64_t archive_at_ms; /* 0 unless that pass left some for later */
};

/* ledger.c */

/* Takes over the summaries that were on disk. No record of their jobs has been applied. */
void ledger_adopt_archive(struct ledger *ledger, struct archive archive, struct archive_host host);
/* Puts the job in the place of its summary, and takes over the reference. */
void ledger_restore(struct ledger *ledger, struct summary *summary, const struct job *job);
/* Applies a record that has waited, unless its job was dropped meanwhile, and releases it. */
void ledger_apply_late(struct ledger *ledger, const struct record *record);

/* history.c */

/* True if it has set the record aside, until history_apply(). */
bool history_defer(struct ledger *ledger, const struct record *record);
void history_apply(struct ledger *ledger);
void history_free(struct history *history);

/* archiver.c */

void archive_free(struct archive *archive);
/* Takes the summary over. The job has none yet. */
void archive_add(struct archive *archive, struct summary *summary);
/* Frees it. No other summary changes its slot. */
void archive_remove(struct archive *archive, struct summary *summary);

/* NULL if the job is not in the archive. */
static inline struct summary *archive_find(const struct archive *archive, job_id id)
{
    return map_get(&archive->by_id, record_id_key(id));
}

/* recall.c */

void recalls_free(struct ledger *ledger);
/* The record's job is in the archive. This recalls the job, and applies the record afterwards. */
void recalls_keep_record(struct ledger *ledger, const struct record *record);
int64_t recalls_step(struct ledger *ledger);
