/* What became of some of a job's tasks. States and running attempts are copied from the job, and
 * the rest is read from its records on disk, since the ledger keeps only sets of indexes. */
#pragma once

#include "node/api/request.h"
#include "node/core/core.h"

struct store;
struct history;

/* Covers up to `most` tasks, from the index `from` on. If `only_round` is not NULL, it describes
 * the attempts of that round, in place of the ones that decided the tasks. */
struct history *history_create(const struct job *job, uint32_t from, size_t most,
                               const struct round_id *only_round);
/* Also while it loads. Takes NULL. */
void history_destroy(struct history *history);

/* Whether the disk has anything to add. */
bool history_needs_records(const struct history *history);
/* Reads the records a page at a time, and then calls `done`. Flush the core first. */
void history_load(struct history *history, struct store *store, void (*done)(void *context),
                  void *context);
bool history_is_loading(const struct history *history);
bool history_load_failed(const struct history *history);

size_t history_count(const struct history *history);
/* The position of the job's task, or the count if it is not covered. */
size_t history_find(const struct history *history, job_id job, uint32_t index);
uint32_t history_index_at(const struct history *history, size_t position);
/* A task as `show` lists it. */
json_t *history_describe(const struct history *history, size_t position, const struct core *core);
