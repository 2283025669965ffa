#include "node/core/drops.h"

#include "node/core/state.h"

enum {
    MAX_TOTALS_BYTES = 1 << 20, /* past this, a stream's new accounts are summed as one */
    MAX_ACCOUNT_OVERHEAD = 128,
    MAX_REPEATED_RANGES = 65536,
};

#define OTHER_ACCOUNTS "(others)"

struct draft {
    uint64_t stream;
    struct ranges jobs;
    uint32_t count; /* of all the jobs in the totals */
    struct usage_book totals;
    size_t totals_bytes; /* at most */
};

bool drops_is_ours(const struct core *core, job_id id, node_id author, uint32_t revision)
{
    if (author == core->link.self)
        return revision <= core_revision(core);
    const struct member *member = swim_find(core->swim, author);
    return (!member_is_up(member) || member_is_outdated(member, revision)) &&
           core_is_picked(core, hash_mix(id.stream), revision);
}

static void add_to_totals(struct draft *draft, const char *queue, const char *user,
                          const struct usage *usage)
{
    struct usage *sum = usage_book_find(&draft->totals, queue, user);
    size_t bytes = draft->totals_bytes + strlen(queue) + strlen(user) + MAX_ACCOUNT_OVERHEAD;
    if (!sum && bytes > MAX_TOTALS_BYTES) {
        sum = usage_book_obtain(&draft->totals, OTHER_ACCOUNTS, OTHER_ACCOUNTS);
    } else if (!sum) {
        sum = usage_book_obtain(&draft->totals, queue, user);
        draft->totals_bytes = bytes;
    }
    usage_add(sum, usage, 1);
}

static struct draft *create_draft(const struct core *core, uint64_t stream)
{
    struct draft *draft = alloc_one(struct draft);
    draft->stream = stream;
    const struct record *last = past_use_last_drop(&core->ledger.past_use, stream);
    if (!last)
        return draft;
    draft->count = last->subject.seq;
    vec_each (account, &entry_of(last)->drop.totals)
        add_to_totals(draft, account->queue, account->user, &account->usage);
    return draft;
}

void drops_add(const struct core *core, struct drop_drafts *drafts, job_id id, struct tariff tariff,
               const struct job_use *use)
{
    struct draft *draft = map_get(&drafts->by_stream, key_of(id.stream));
    if (!draft) {
        draft = create_draft(core, id.stream);
        map_put(&drafts->by_stream, key_of(id.stream), draft);
    }
    ranges_add(&draft->jobs, id.seq, id.seq);
    draft->count += draft->count < UINT32_MAX;
    struct usage usage = usage_of(tariff, use, 1);
    add_to_totals(draft, tariff.queue, tariff.user, &usage);
}

/* One run's drops of one stream have subjects of their own, so they retire as one range, and those
 * of a rival are not retired unread. It is odd, and so names no job. */
static struct record_id subject_of(const struct core *core, const struct draft *draft)
{
    uint64_t series = hash_pair(hash_pair(core->link.self, core->run), draft->stream);
    return (struct record_id){(series & MAX_STREAM_ID) | 1, draft->count};
}

static void write_draft(struct core *core, struct draft *draft)
{
    /* For a node that missed the drops before, and would count their jobs beside these totals. */
    const struct ranges *earlier = log_retired_in(core->log, draft->stream);
    if (earlier && earlier->count <= MAX_REPEATED_RANGES)
        ranges_add_all(&draft->jobs, earlier);
    struct entry entry = {ENTRY_DROP, .drop = {draft->stream, draft->jobs, draft->totals.accounts}};
    struct record_id subject = subject_of(core, draft);
    if (!log_is_retired(core->log, subject))
        core_write(core, subject, &entry);
}

void drops_write(struct core *core, struct drop_drafts *drafts)
{
    map_each (entry, &drafts->by_stream) {
        struct draft *draft = entry->value;
        write_draft(core, draft);
        ranges_free(&draft->jobs);
        usage_book_free(&draft->totals);
    }
    map_free_values(&drafts->by_stream);
}

void drops_apply(struct core *core, const struct record *drop)
{
    const struct drop_entry *entry = &entry_of(drop)->drop;
    struct record_id outdone = past_use_add_drop(&core->ledger.past_use, &core->pool->records, drop,
                                                 core->link.time.wall_us);
    log_retire(core->log, entry->stream, &entry->jobs);
    if (record_id_equal(outdone, drop->subject))
        link_reach(&core->link, "drops: outdone");
    struct ranges series = ranges_of(1, outdone.seq);
    log_retire(core->log, outdone.stream, &series);
}

const usage_account_vec *core_usage(const struct core *core)
{
    return &core->ledger.past_use.book.accounts;
}
