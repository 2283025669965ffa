#include "node/core/state.h"

enum {
    FIRST_SAMPLE = 31,
    SAMPLE_GROWTH = 4,
    MAX_SAMPLE = 2000, /* here a plain majority decides */
    RETRY_MS = 500,
    FAILURE_HOLDS_MS = 5000,
};

bool is_on_roster(const struct member *member)
{
    return member->identity && member->state != MEMBER_LEFT && !member->identity->transient &&
           !member->port_refused;
}

void quorum_free(struct quorum *quorum)
{
    vec_free(&quorum->call.roster);
    vec_free(&quorum->heard_ms);
}

static void end_call(struct quorum *quorum)
{
    vec_free(&quorum->call.roster);
    quorum->call = (struct roll_call){0};
}

void quorum_reset(struct core *core)
{
    core->quorum.was_quorate = false;
    end_call(&core->quorum);
}

void quorum_roster_changed(struct core *core)
{
    core->quorum.retry_at_ms = 0;
}

void quorum_heard_from(struct core *core, node_id id)
{
    uint32_t slot = slots_find(member_pool_slots(core->pool->members), id);
    if (slot == NO_SLOT)
        return;
    vec_cover(&core->quorum.heard_ms, (size_t)slot + 1);
    core->quorum.heard_ms.items[slot] = (uint32_t)core_now_ms(core) | 1;
}

static int64_t last_heard_ms(const struct core *core, node_id id)
{
    uint32_t slot = slots_find(member_pool_slots(core->pool->members), id);
    uint32_t heard = slot < core->quorum.heard_ms.count ? core->quorum.heard_ms.items[slot] : 0;
    int64_t latest_ms = core_now_ms(core) | 1;
    return heard ? latest_ms - ((uint32_t)latest_ms - heard) : 0;
}

static void conclude(struct core *core, bool quorate)
{
    struct quorum *quorum = &core->quorum;
    bool changed = quorum->has_failed == quorate;
    bool asked_any = quorum->call.asked > 0;
    quorum->has_failed = !quorate;
    quorum->was_quorate = quorate;
    if (quorate) {
        quorum->quorate_ms = quorum->call.began_ms;
    } else {
        link_reach(&core->link, "quorum: failed");
        quorum->failed_ms = core_now_ms(core);
        quorum->cut_ms = quorum->call.last_heard_ms;
        quorum->retry_at_ms = core_now_ms(core) + RETRY_MS;
    }
    end_call(quorum);
    if (changed)
        link_notice(&core->link, quorate ? NOTICE_INFO : NOTICE_WARNING, "%s",
                    quorate ? "half of the roster answers again"
                            : "fewer than half of the roster answer: older jobs wait");
    /* The other side may have taken jobs over meanwhile. */
    if (changed && quorate && asked_any && swim_peer_count(core->swim) > 0)
        catchup_fall_behind(core, 0);
    leases_verdict_came(core);
    core->stirred = true;
}

static void ask_more(struct core *core, size_t sample)
{
    struct roll_call *call = &core->quorum.call;
    for (; call->asked < MIN(sample, call->roster.count); call->asked++) {
        size_t pick = call->asked + rng_below(&core->link.rng, call->roster.count - call->asked);
        node_id id = call->roster.items[pick];
        call->roster.items[pick] = call->roster.items[call->asked];
        swim_probe(core->swim, id, call->token);
    }
}

static void review(struct core *core)
{
    const struct roll_call *call = &core->quorum.call;
    size_t roster = call->roster.count + call->own_vote;
    bool is_sample = call->asked < call->roster.count;
    if (2 * (call->answered + call->own_vote) >= roster ||
        (is_sample && 5 * call->answered > 4 * call->asked)) {
        conclude(core, true);
    } else if (call->answered + call->silent < call->asked) {
        return;
    } else if (!is_sample || 5 * call->answered < call->asked) {
        conclude(core, false);
    } else if (call->asked >= MAX_SAMPLE) {
        conclude(core, 2 * call->answered >= call->asked);
    } else {
        link_reach(&core->link, "quorum: sample grew");
        ask_more(core, MIN(SAMPLE_GROWTH * call->asked, MAX_SAMPLE));
    }
}

static void begin_call(struct core *core)
{
    struct roll_call *call = &core->quorum.call;
    if (call->token || core->quorum.retry_at_ms > core_now_ms(core))
        return;
    call->token = core_new_token(core, TOKEN_QUORUM);
    call->began_ms = core_now_ms(core);
    size_t count;
    const struct member *members = swim_members(core->swim, &count);
    for (size_t slot = 0; slot < count; slot++) {
        if (!is_on_roster(&members[slot]))
            continue;
        if (members[slot].identity->id == core->link.self)
            call->own_vote = 1;
        else
            vec_push(&call->roster, members[slot].identity->id);
    }
    if (call->own_vote >= call->roster.count)
        conclude(core, true);
    else
        ask_more(core, FIRST_SAMPLE);
}

void quorum_probed(struct core *core, node_id id, uint64_t token, bool answered)
{
    struct roll_call *call = &core->quorum.call;
    if (token != call->token)
        return;
    if (answered) {
        call->answered++;
    } else {
        call->silent++;
        call->last_heard_ms = MAX(call->last_heard_ms, last_heard_ms(core, id));
    }
    review(core);
}

enum quorum_verdict quorum_check(struct core *core, int64_t lease_ms)
{
    const struct quorum *quorum = &core->quorum;
    /* Renewed early, so that a steady flow of claims never waits for it. */
    if (!quorum->was_quorate || core_now_ms(core) - quorum->quorate_ms > lease_ms / 4)
        begin_call(core);
    if (quorum->was_quorate && core_now_ms(core) - quorum->quorate_ms <= lease_ms / 2)
        return QUORUM_YES;
    bool has_just_failed =
        quorum->has_failed && core_now_ms(core) - quorum->failed_ms <= FAILURE_HOLDS_MS;
    return has_just_failed ? QUORUM_NO : QUORUM_UNKNOWN;
}

void quorum_count_roster(const struct core *core, size_t *roster, size_t *up)
{
    size_t count;
    const struct member *members = swim_members(core->swim, &count);
    *roster = 0;
    *up = 0;
    for (size_t slot = 0; slot < count; slot++) {
        *roster += is_on_roster(&members[slot]);
        *up += is_on_roster(&members[slot]) && member_is_up(&members[slot]);
    }
}
