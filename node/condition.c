#include "node/agent_state.h"

#include "gossip/wire/codec.h"
#include "node/core/core.h"
#include "node/io/clock.h"
#include "node/io/file.h"

enum {
    MAX_SAVED_BYTES = 16
};

static uint32_t free_scratch_mib(const struct condition *condition)
{
    return (uint32_t)MIN(disk_gauge_scratch_bytes(condition->gauge) >> 20, UINT32_MAX);
}

/* The offered disk space is saved across restarts. Free space alone would not tell how much the
 * running tasks have already written. */
static uint32_t read_saved_mib(const struct agent *agent)
{
    struct buf bytes = {0};
    file_read(agent->dir->disk_offer_path, MAX_SAVED_BYTES, &bytes);
    uint32_t mib = read_u32(&(struct reader){buf_slice(&bytes)});
    buf_free(&bytes);
    return mib;
}

static void save_mib(struct agent *agent)
{
    struct condition *condition = &agent->condition;
    struct buf bytes = {0};
    condition->saved_mib = condition->disk.offered_mib;
    write_u64(&bytes, condition->saved_mib);
    store_replace_file(agent->store, agent->dir->disk_offer_path, buf_slice(&bytes));
    buf_free(&bytes);
}

static bool review_fault(struct agent *agent)
{
    struct condition *condition = &agent->condition;
    const char *fault = disk_gauge_fault(condition->gauge);
    if (!fault && agent->runner && runner_client_is_outdated(agent->runner))
        fault = RUNNER_OUTDATED_CAUSE;
    if (strcmp(fault ? fault : "", buf_text(&condition->fault)) == 0)
        return false;
    buf_truncate(&condition->fault, 0);
    buf_append_string(&condition->fault, fault ? fault : "");
    return true;
}

static bool is_drained(const struct agent *agent)
{
    return ledger_is_drained(core_ledger(agent->core),
                             swim_self(core_members(agent->core))->identity->id);
}

/* A drained machine is still needed while it has the only copy of some outputs. Running tasks count
 * too, so that there is no gap between a task's end and its outputs being counted. */
static void review_need(struct agent *agent)
{
    struct condition *condition = &agent->condition;
    condition->is_drained = is_drained(agent);
    bool is_needed =
        condition->is_drained && (query_status(core_query(agent->core)).tasks_here > 0 ||
                                  files_has_only_copy_of_outputs(agent->files));
    if (is_needed != condition->is_needed)
        agent_note_stale_offer(agent);
    condition->is_needed = is_needed;
    disk_gauge_set_alert(condition->gauge, is_needed); /* somebody waits to switch it off */
}

void condition_review_drain(struct agent *agent)
{
    if (is_drained(agent) != agent->condition.is_drained)
        review_need(agent);
}

void condition_review(void *context)
{
    struct agent *agent = context;
    if (!agent->store || agent->end != END_NONE)
        return;
    struct condition *condition = &agent->condition;
    const struct swim *members = core_members(agent->core);
    struct disk_reading reading = {
        free_scratch_mib(condition),
        query_granted_to(core_query(agent->core), swim_self(members)).disk_mib,
        swim_peer_count(members), clock_now_ms()};
    bool has_new_amount = disk_offer_update(&condition->disk, &reading);
    if (review_fault(agent) || has_new_amount)
        agent_note_stale_offer(agent);
    review_need(agent);
    if (condition->disk.offered_mib != condition->saved_mib)
        save_mib(agent);
    if (!store_has_room_for_jobs(agent->store, NULL))
        store_top_up_reserve(agent->store);
}

void condition_open(struct agent *agent)
{
    struct condition *condition = &agent->condition;
    condition->gauge = disk_gauge_create(&agent->loop, agent->background, agent->dir->path,
                                         (struct disk_listener){agent, condition_review});
    condition->saved_mib = read_saved_mib(agent);
    condition->disk.offered_mib = MAX(condition->saved_mib, free_scratch_mib(condition));
    review_fault(agent);
}

void condition_close(struct condition *condition)
{
    disk_gauge_destroy(condition->gauge);
    buf_free(&condition->fault);
}
