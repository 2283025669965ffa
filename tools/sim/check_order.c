/* P6: a machine must not be granted a job while it knew of one that goes first and that fits.
 *
 * Only pairs of jobs in one queue are compared, and only where the order does not depend on usage.
 * The job that was passed over must have been waiting, in that machine's own view, from before the
 * claim until the grant. It must also need no more than the granted one, so that it surely fitted.
 * Such a pair is judged a little later, when the claims that were then open have been answered. */
#include "node/core/ledger/caps.h"
#include "node/core/peer/protocol.h"
#include "tools/sim/checker.h"

enum {
    VERDICT_DELAY_US = 4500000, /* a steward may keep a claim for 2 s, and ask caps for 2 s more */
    REFUSAL_US = 3500000,       /* for how long a refused or unanswered claim has an effect */
    REFUSALS_TO_CROSS = 3,      /* after these, the contention window crosses priorities */
    SAMPLE_GAP_US = 500000,
    MEMBER_CLOCK_US = 100000, /* the times in a member list are rounded up by this much */
    CLAIM_KEPT_US = 30000000,
    INVITATIONS_US = 1500000, /* in a large cluster, a new job is left to invited machines */
    MAX_PEERS_WITHOUT_INVITATIONS = 16,
};

/* How one job has looked to one agent. */
struct sighting {
    bool is_known;
    int64_t known_us;
    int64_t steady_us; /* since then it has gained no waiting task, priority or steward */
    uint64_t pending;
    uint32_t counted; /* its tasks that run or have a permit */
    int32_t priority;
    struct term term;
    struct key class;
};

struct sent_claim {
    job_id job;
    uint64_t nonce;
    node_id steward;
    struct period sent; /* first and last */
    int64_t started_us; /* its first task; NEVER for none */
    int64_t capped_us;  /* when its steward first answered that a shared cap is full, or NEVER */
    bool is_granted;
};

struct refusals {
    struct period when;
    uint64_t count;
};

struct suspicion {
    const struct sim_job *taken;
    const struct sim_job *passed;
    const struct sim_life *steward; /* of the passed job */
    int64_t claimed_us;
    int64_t due_us;
};

/* All that is kept about one run of an agent. */
struct order_watch {
    VEC(struct sighting) sightings; /* by the job's index */
    VEC(struct sent_claim) claims;
    VEC(struct refusals) refusals;
    VEC(struct suspicion) suspicions;
    uint64_t refusal_count;
    int64_t sampled_us;
    int64_t awaited_us;  /* when the wait for its former peers ended */
    int64_t unsynced_us; /* these three are the last time */
    int64_t got_setting_us;
    int64_t cap_freed_us; /* a task has stopped counting against a cap */
};

void order_watch_agent(struct sim_node *node)
{
    if (!node->sim->config.checks_promises || !node->sim->config.checks_order)
        return;
    node->order = alloc_one(struct order_watch);
    node->order->sampled_us = node->order->got_setting_us = node->sim->now_us;
    node->order->awaited_us = NEVER;
    node->order->unsynced_us = node->order->cap_freed_us = LONG_AGO;
}

void order_forget_agent(struct sim_node *node)
{
    struct order_watch *watch = node->order;
    if (!watch)
        return;
    vec_free(&watch->sightings);
    vec_free(&watch->claims);
    vec_free(&watch->refusals);
    vec_free(&watch->suspicions);
    free(watch);
    node->order = NULL;
}

/* What the agents do. */

void order_note_job(const struct sim_node *node, const struct sim_job *job, const struct job *state)
{
    if (!node->order)
        return;
    vec_cover(&node->order->sightings, (size_t)job->index + 1);
    struct sighting *old = &node->order->sightings.items[job->index];
    int64_t now_us = node->sim->now_us;
    struct queued_job queued = job_as_queued(state);
    struct sighting new = {true,
                           old->is_known ? old->known_us : now_us,
                           now_us,
                           job_pending_count(state),
                           queued.running + queued.reserved,
                           job_priority(state),
                           state->term,
                           state->class->key};
    if (old->is_known && new.pending <= old->pending &&new.priority == old->priority &&
        term_compare(new.term, old->term) == 0)
        new.steady_us = old->steady_us;
    if (new.counted < old->counted &&
        (job->cap_asked || ledger_needs_permits(core_ledger(node->core), state->spec)))
        node->order->cap_freed_us = now_us;
    *old = new;
}

static struct sent_claim *find_claim(const struct order_watch *watch, uint64_t nonce)
{
    for (size_t i = watch->claims.count; i-- > 0;)
        if (watch->claims.items[i].nonce == nonce)
            return &watch->claims.items[i];
    return NULL;
}

/* A claim begins with its job and its nonce. */
static void note_claim(struct order_watch *watch, struct message message, int64_t now_us)
{
    job_id job = read_record_id(&message.body);
    uint64_t nonce = read_u64(&message.body);
    struct sent_claim *claim = find_claim(watch, nonce);
    if (claim) {
        claim->sent.until_us = now_us;
        return;
    }
    while (watch->suspicions.count == 0 && watch->claims.count > 0 &&
           now_us - watch->claims.items[0].sent.until_us > CLAIM_KEPT_US)
        vec_remove(&watch->claims, 0);
    vec_push(&watch->claims,
             (struct sent_claim){job, nonce, message.to, {now_us, now_us}, NEVER, NEVER});
}

static void note_answer(const struct sim *sim, struct message message)
{
    struct answer answer = {0};
    schema_read(&message.body, ANSWER_SCHEMA, &answer);
    const struct order_watch *watch = world_life(sim, message.to)->node->order;
    struct sent_claim *claim = watch ? find_claim(watch, answer.nonce) : NULL;
    if (claim && answer.kind == ANSWER_CAPPED)
        claim->capped_us = MIN(claim->capped_us, sim->now_us);
}

void order_note_message(void *sender, struct message message)
{
    const struct sim_node *node = sender;
    if (!node->order ||
        (message.type == MESSAGE_RELAY && !message_open(read_bytes(&message.body), &message)))
        return;
    if (message.type == MESSAGE_CLAIM && message.from == node->life->id)
        note_claim(node->order, message, node->sim->now_us);
    else if (message.type == MESSAGE_ANSWER)
        note_answer(node->sim, message);
}

void order_note_start(const struct sim_run *run)
{
    const struct order_watch *watch = run->node->order;
    struct sent_claim *claim = watch ? find_claim(watch, entry_of(run->grant)->grant.nonce) : NULL;
    if (claim)
        claim->started_us = MIN(claim->started_us, run->started_us);
}

void order_note_write(const struct sim_node *node, const struct disk_batch *batch)
{
    vec_each (record, &batch->records)
        if (node->order && (*record)->kind == ENTRY_SETTING)
            node->order->got_setting_us = node->sim->now_us;
}

static void sample_refusals(const struct sim_node *node)
{
    struct order_watch *watch = node->order;
    uint64_t count = query_status(core_query(node->core)).claims_refused;
    if (count > watch->refusal_count)
        vec_push(&watch->refusals, (struct refusals){{watch->sampled_us, node->sim->now_us},
                                                     count - watch->refusal_count});
    watch->refusal_count = count;
    watch->sampled_us = node->sim->now_us;
}

/* Which job goes first. */

static bool is_under_any(const struct sim_plan *plan, const string_vec *queues)
{
    vec_each (queue, queues)
        if (sim_plan_is_under(plan, *queue))
            return true;
    return false;
}

static bool has_same_owner(const struct sim_job *a, const struct sim_job *b)
{
    return strcmp(sim_plan_owner(&a->plan), sim_plan_owner(&b->plan)) == 0;
}

static bool is_favored(const struct sim_node *node, const struct sim_job *job)
{
    return node->machine.favors && strcmp(node->machine.favors, sim_plan_owner(&job->plan)) == 0;
}

static const struct sighting *sighting_of(const struct sim_node *node, const struct sim_job *job)
{
    return &node->order->sightings.items[job->index];
}

static bool is_alone(const struct sim_node *node)
{
    return node->sim->lives.count == 1;
}

static bool is_older(const struct sim *sim, const struct sim_job *a, const struct sim_job *b)
{
    const struct sim_record *first = disk_find_record(sim, a->id);
    const struct sim_record *second = disk_find_record(sim, b->id);
    return first && second && first->record->time_us < second->record->time_us;
}

/* Among several machines, the contention window reorders jobs of equal priority. */
static bool goes_first(const struct sim_node *node, const struct sim_job *a,
                       const struct sim_job *b)
{
    if (strcmp(sim_plan_queue(&a->plan), sim_plan_queue(&b->plan)) != 0 ||
        is_under_any(&a->plan, &node->sim->reordered))
        return false;
    if (is_favored(node, a) != is_favored(node, b))
        return is_favored(node, a);
    int order = COMPARE(sighting_of(node, a)->priority, sighting_of(node, b)->priority);
    return order ? order > 0 : is_alone(node) && has_same_owner(a, b) && is_older(node->sim, a, b);
}

static bool fits_in_its_place(const struct sim_node *node, const struct sim_plan *plan,
                              const struct sim_plan *taken)
{
    return MAX(plan->cpus, 1) <= MAX(taken->cpus, 1) && plan->memory_mib <= taken->memory_mib &&
           plan->gpus <= taken->gpus && plan->dongles <= taken->dongles &&
           sim_plan_fits(plan, &node->machine, (struct resources){0});
}

/* The exceptions. Each is a reason for which P6 lets a machine pass a job over. */

/* A queue's caps bind both jobs alike, except that --user-max goes by the owner. */
static bool may_be_capped(const struct sim *sim, const struct suspicion *pair)
{
    return pair->passed->cap_asked || pair->passed->plan.limits[0].name ||
           (is_under_any(&pair->passed->plan, &sim->user_capped) &&
            !has_same_owner(pair->passed, pair->taken));
}

/* False for a job that the agent has archived or dropped. */
static bool needs_permits(const struct sim_node *node, const struct sim_job *job)
{
    const struct ledger *ledger = core_ledger(node->core);
    const struct job *state = ledger_job(ledger, job->id);
    return state && ledger_needs_permits(ledger, state->spec);
}

static bool have_same_top_queue(const struct sim_plan *a, const struct sim_plan *b)
{
    return strcmp(cap_of_queue(sim_plan_queue(a)).text, cap_of_queue(sim_plan_queue(b)).text) == 0;
}

/* Whether `wide` needs more of some resource than `narrow` does, but no more than `bound`. */
static bool is_wider_within(const struct sim_plan *wide, const struct sim_plan *narrow,
                            const struct sim_plan *bound)
{
    return (wide->cpus > MAX(narrow->cpus, 1) && wide->cpus <= bound->cpus) ||
           (wide->memory_mib > narrow->memory_mib && wide->memory_mib <= bound->memory_mib) ||
           (wide->gpus > narrow->gpus && wide->gpus <= bound->gpus);
}

/* Under a queue's cap, a job leaves room for a wider one that is ahead in policy order. The granted
 * job need not, if it is as wide itself. Nor need it if it is ahead of both, and lost only by
 * favor. */
static bool may_leave_room_under_a_cap(const struct sim_node *node, const struct suspicion *pair)
{
    if (!needs_permits(node, pair->passed))
        return false;
    bool by_favor = is_favored(node, pair->passed) != is_favored(node, pair->taken);
    for (size_t i = 0; i < node->order->sightings.count; i++) {
        const struct sim_job *wide = node->sim->jobs.items[i];
        if (sighting_of(node, wide)->pending > 0 && (by_favor || wide != pair->taken) &&
            have_same_top_queue(&wide->plan, &pair->passed->plan) &&
            is_wider_within(&wide->plan, &pair->passed->plan,
                            by_favor ? &wide->plan : &pair->taken->plan))
            return true;
    }
    return false;
}

/* Among machines with equal scores, a hash decides the rank. That is no reason to take a lower
 * priority, but a machine may leave a job that it favors to such a peer. */
static bool may_wait_for_a_better_machine(const struct sim_node *node, const struct suspicion *pair)
{
    const struct sim_plan *plan = &pair->passed->plan;
    bool hash_counts = is_favored(node, pair->passed) != is_favored(node, pair->taken);
    uint32_t least_score = sim_plan_score(plan, &node->machine) + (hash_counts ? 0 : 1);
    vec_each (other, &node->sim->nodes)
        if (*other != node && sim_plan_score(plan, &(*other)->machine) >= least_score &&
            sim_plan_fits(plan, &(*other)->machine, (struct resources){0}))
            return true;
    return false;
}

static bool lacks_steward(const struct sim_node *node, const struct suspicion *pair)
{
    const struct member *member = swim_find(core_members(node->core), pair->steward->id);
    if (!member || member->state != MEMBER_ALIVE || pair->steward->full.count > 0)
        return true;
    return pair->steward != node->life &&
           machine_world_time_us(node, member_changed_at_ms(member)) >= pair->claimed_us;
}

/* After a restart, an agent leaves older jobs alone until one of its former peers has answered. */
static bool awaited_former_peers(const struct sim_node *node, const struct suspicion *pair)
{
    const struct job_view *view = ledger_view(core_ledger(node->core), pair->passed->id);
    return node->order->awaited_us >= pair->claimed_us && view && view->is_old;
}

/* A job waits for the settings that its submitter had seen. */
static bool may_have_lacked_settings(const struct sim_node *node, int64_t since_us)
{
    vec_each (id, &node->sim->settings)
        if (!disk_stores(node, *id))
            return true;
    return node->sim->settings.count > 0 && node->order->got_setting_us >= since_us;
}

/* In a large cluster, a job that has just become claimable is left to the machines that rank best
 * for it. That also happens when its --prefer-wait ends, and when its queue's cap gains room. */
static bool is_left_to_invited_machines(const struct sim_node *node, const struct suspicion *pair)
{
    if (node->sim->lives.count <= MAX_PEERS_WITHOUT_INVITATIONS + 1)
        return false;
    const struct sighting *passed = sighting_of(node, pair->passed);
    int64_t news_us = MAX(passed->steady_us, node->order->got_setting_us);
    int64_t wait_us = pair->passed->plan.prefer_wait_ms * 1000;
    if (passed->known_us + wait_us <= pair->claimed_us + MEMBER_CLOCK_US)
        news_us = MAX(news_us, passed->steady_us + wait_us);
    if (needs_permits(node, pair->passed))
        news_us = MAX(news_us, node->order->cap_freed_us);
    return pair->claimed_us - news_us < INVITATIONS_US;
}

static bool has_failed_on(const struct sim_job *job, const struct sim_life *machine)
{
    for (uint32_t task = 0; task < sim_plan_task_count(&job->plan); task++)
        vec_each (run, &job->tasks[task].runs)
            if ((*run)->holder == machine && !(*run)->running && attempt_failed(&(*run)->end))
                return true;
    return false;
}

/* A job's own failures and crashes delay its tasks, or keep them from some machines. Hindrances,
 * and failures on this machine, also count for the other jobs of a batch. */
static bool has_had_a_setback(const struct sim_node *node, const struct sim_job *job)
{
    for (uint32_t i = job->batch.first; i <= job->batch.last; i++) {
        const struct sim_job *sibling = node->sim->jobs.items[i];
        if (sibling->was_hindered || has_failed_on(sibling, node->life))
            return true;
    }
    return job->has_setback;
}

static uint64_t count_refusals(const struct order_watch *watch, struct period when)
{
    uint64_t count = 0;
    vec_each (refusals, &watch->refusals)
        if (refusals->when.until_us >= when.from_us && refusals->when.from_us <= when.until_us)
            count += refusals->count;
    return count;
}

/* A claim stays open with the old steward when its job is handed over, until its grant comes. */
static bool was_asked_of_a_former_steward(const struct sim_node *node, const struct suspicion *pair)
{
    vec_each (claim, &node->order->claims)
        if (record_id_equal(claim->job, pair->passed->id) && claim->steward != pair->steward->id &&
            claim->sent.from_us <= pair->claimed_us &&
            claim->sent.until_us >= pair->claimed_us - REFUSAL_US &&
            claim->started_us >= pair->claimed_us)
            return true;
    return false;
}

/* Whether the machine had a claim open for the passed job, or its steward had just refused one or
 * failed to answer. */
static bool was_just_asked_for(const struct sim_node *node, const struct suspicion *pair)
{
    struct period lately = {pair->claimed_us - REFUSAL_US, pair->claimed_us};
    vec_each (claim, &node->order->claims) {
        if (claim->steward != pair->steward->id || claim->sent.until_us < lately.from_us ||
            claim->sent.from_us > lately.until_us)
            continue;
        /* A grant from another machine may have been lost on the way. */
        bool has_failed =
            claim->started_us == NEVER && !(claim->is_granted && pair->steward == node->life);
        if (has_failed || (record_id_equal(claim->job, pair->passed->id) &&
                           claim->started_us >= pair->claimed_us))
            return true;
    }
    return false;
}

/* Jobs of one class are under the same shared caps, so a refusal by those holds for all of them. */
static bool class_was_just_capped(const struct sim_node *node, const struct suspicion *pair)
{
    struct key class = sighting_of(node, pair->passed)->class;
    vec_each (claim, &node->order->claims)
        if (claim->capped_us <= pair->claimed_us &&
            claim->capped_us >= pair->claimed_us - REFUSAL_US &&
            key_equal(sighting_of(node, requests_find_job(node->sim, claim->job))->class, class))
            return true;
    return false;
}

static bool window_crossed_priorities(const struct sim_node *node, const struct suspicion *pair)
{
    struct period lately = {pair->claimed_us - REFUSAL_US, pair->claimed_us};
    return count_refusals(node->order, lately) >= REFUSALS_TO_CROSS;
}

static bool has_a_timeout_within(const struct sim_plan *plan, int64_t limit_ms)
{
    return plan->timeout_ms > 0 && plan->timeout_ms <= limit_ms;
}

/* A machine reserves room for a job that evicted its tasks. Room that is reserved for a wide job is
 * lent only to jobs whose timeouts are short enough. */
static bool may_have_used_reserved_room(const struct suspicion *pair)
{
    int64_t timeout_ms = pair->taken->plan.timeout_ms;
    return pair->taken->has_evicted ||
           (timeout_ms > 0 && !has_a_timeout_within(&pair->passed->plan, timeout_ms));
}

/* The verdict. */

static void judge(const struct sim_node *node, const struct suspicion *pair)
{
    struct sim *sim = node->sim;
    if (may_have_lacked_settings(node, pair->claimed_us) || has_had_a_setback(node, pair->passed) ||
        was_just_asked_for(node, pair) || was_asked_of_a_former_steward(node, pair) ||
        class_was_just_capped(node, pair) || window_crossed_priorities(node, pair) ||
        may_have_used_reserved_room(pair)) {
        world_reach(sim, "sim: a job was passed over for a reason");
        return;
    }
    world_fail(sim, node, "P6: at %.6f s it claimed %s, though %s goes first and fits",
               (double)pair->claimed_us / US_PER_S, job_id_format(pair->taken->id).text,
               job_id_format(pair->passed->id).text);
}

void order_note_step(const struct sim_node *node)
{
    struct order_watch *watch = node->order;
    if (!watch)
        return;
    int64_t now_us = node->sim->now_us;
    if (!core_is_synced(node->core))
        watch->unsynced_us = NEVER;
    else
        watch->unsynced_us = MIN(watch->unsynced_us, now_us);
    if (watch->awaited_us == NEVER && !query_status(core_query(node->core)).awaits_peers)
        watch->awaited_us = now_us;
    if (now_us - watch->sampled_us >= SAMPLE_GAP_US)
        sample_refusals(node);
    while (watch->suspicions.count > 0 && watch->suspicions.items[0].due_us <= now_us) {
        sample_refusals(node);
        judge(node, &watch->suspicions.items[0]);
        vec_remove(&watch->suspicions, 0);
    }
}

/* The jobs of one batch come into effect in the same instant. */
static bool was_waiting(const struct sim_node *node, const struct suspicion *pair)
{
    const struct sighting *passed = sighting_of(node, pair->passed);
    bool came_together = pair->passed->batch.first == pair->taken->batch.first &&
                         passed->steady_us == passed->known_us;
    return passed->steady_us < pair->claimed_us || came_together;
}

void order_check_grant(const struct sim *sim, const struct sim_job *job, const struct record *grant)
{
    const struct sim_life *holder = world_life(sim, entry_of(grant)->grant.holder);
    const struct sim_node *node = holder->node;
    struct order_watch *watch = node->order;
    if (holder->gone || !watch || job->index >= watch->sightings.count)
        return;
    struct sent_claim *claim = find_claim(watch, entry_of(grant)->grant.nonce);
    if (!claim)
        return;
    claim->is_granted = true;
    struct suspicion pair = {job, .claimed_us = claim->sent.from_us,
                             .due_us = sim->now_us + VERDICT_DELAY_US};
    if (sighting_of(node, job)->steady_us > pair.claimed_us ||
        watch->unsynced_us >= pair.claimed_us)
        return;
    for (size_t i = 0; i < watch->sightings.count; i++) {
        const struct sighting *other = &watch->sightings.items[i];
        pair.passed = sim->jobs.items[i];
        if (other->pending == 0 || !goes_first(node, pair.passed, job) ||
            !fits_in_its_place(node, &pair.passed->plan, &job->plan) || !was_waiting(node, &pair) ||
            !listed_exists(ledger_listed(core_ledger(node->core), pair.passed->id)))
            continue;
        pair.steward = world_life(sim, other->term.steward);
        if (!may_be_capped(sim, &pair) && !may_leave_room_under_a_cap(node, &pair) &&
            !may_wait_for_a_better_machine(node, &pair) && !lacks_steward(node, &pair) &&
            !awaited_former_peers(node, &pair) && !is_left_to_invited_machines(node, &pair))
            vec_push(&watch->suspicions, pair);
    }
}
