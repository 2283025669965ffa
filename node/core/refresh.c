#include "node/core/state.h"

enum {
    STEWARD_WAIT_MS = 300,
    SYNC_WAIT_MS = 3000,
};

void core_refresh(struct core *core, struct instant time, job_id id, uint64_t ticket)
{
    core_set_time(core, time);
    const struct job *job = ledger_job(&core->ledger, id);
    struct refresh refresh = {ticket, .asked_ms = core_now_ms(core)};
    const struct member *peer =
        job && !core_is_steward(core, job) ? swim_find(core->swim, job->term.steward) : NULL;
    if (!id.stream)
        swim_sample(core->swim, &peer, 1);
    if (member_is_up(peer)) {
        refresh.steward = peer->identity->id;
        log_sync_with(core->log, refresh.steward);
    }
    vec_push(&core->refreshes, refresh);
}

void refresh_exchanged(struct core *core, node_id peer, int64_t began_ms)
{
    vec_each (refresh, &core->refreshes)
        if (refresh->steward == peer && refresh->asked_ms <= began_ms)
            refresh->steward = 0;
}

static int64_t due_ms(const struct core *core, const struct refresh *refresh)
{
    if (!core->catchup.is_behind)
        return refresh->asked_ms + (refresh->steward ? STEWARD_WAIT_MS : 0);
    /* A node that has long found nobody need not make each request wait. */
    bool has_peers = swim_peer_count(core->swim) > 0;
    return (has_peers ? refresh->asked_ms : core->catchup.behind_since_ms) + SYNC_WAIT_MS;
}

int64_t refresh_step(struct core *core)
{
    int64_t next_ms = NEVER;
    size_t kept = 0;
    vec_each (refresh, &core->refreshes) {
        if (due_ms(core, refresh) <= core_now_ms(core)) {
            core->host.request_done(core->host.context, refresh->ticket,
                                    core->catchup.is_behind ? REQUEST_STALE : REQUEST_DONE);
            continue;
        }
        next_ms = MIN(next_ms, due_ms(core, refresh));
        core->refreshes.items[kept++] = *refresh;
    }
    core->refreshes.count = kept;
    return next_ms;
}
