/* Drop records. One names jobs of one submit stream that are over for good, and carries the usage
 * of all that stream's dropped jobs so far. So the jobs leave a node's sums in the same step as
 * their totals enter them, and a stream needs only its latest drop, which retires the one before.
 *
 * A stream has one dropper at a time. If two write at once, as on both sides of an even cut, the
 * totals that count more jobs win: they are never added, so nothing counts twice. */
#pragma once

#include "node/core/core.h"

/* The jobs that a sweep has chosen. Zero is empty. */
struct drop_drafts {
    struct map by_stream;
};

/* The author of a job's submit record drops it, or else the heir to all of that stream. */
bool drops_is_ours(const struct core *core, job_id id, node_id author, uint32_t revision);
void drops_add(const struct core *core, struct drop_drafts *drafts, job_id id, struct tariff tariff,
               const struct job_use *use);
/* Writes a record for each stream, and frees the drafts. */
void drops_write(struct core *core, struct drop_drafts *drafts);
void drops_apply(struct core *core, const struct record *drop);

/* What each user has used in each queue, with dropped jobs, in no useful order. */
const usage_account_vec *core_usage(const struct core *core);
