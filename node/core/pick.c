/* Which job a machine with room claims next: the first in policy order that it need not leave to a
 * better machine, or one of the first few when others are aiming at the same head of the queue. */
#include "node/core/state.h"

enum {
    RECHECK_MS = 100,
    MAX_RANKINGS = 64, /* in one pick; with more jobs than this waiting, there is work for all */
    MAX_LEFT_TO_INVITED = 1024, /* likewise */
    MAX_PEERS_TO_RANK_AT_ONCE = 16,
    WINDOW_PER_RIVAL = 4,
    MAX_WINDOW = 256,
    REFUSALS_TO_CROSS_PRIORITIES = 3,
    REFUSALS_COUNT_MS = 1000,
    MIN_GOSSIP_DELAY_MS = 25,
    MAX_GOSSIP_DELAY_MS = 500,
};

enum claimability {
    CANNOT_CLAIM,
    LEFT_TO_INVITED,   /* its steward has had no time to invite the best machine */
    LEFT_TO_PREFERRED, /* a machine that the job prefers has room */
    LEFT_TO_EQUAL,     /* an equally good one has, and the hash ranks it higher */
    CAN_CLAIM,
    INVITED,
};

struct search {
    struct core *core;
    struct resources used;
    size_t rankings;
    size_t left_to_invited;
    int64_t again_at_ms;
};

struct option {
    const struct job *job;
    int32_t priority;
    uint64_t tasks; /* pending, and not claimed by this machine already */
    uint64_t weight;
};

/* Roughly how long a grant takes to reach everybody. */
static int64_t gossip_delay_ms(const struct core *core)
{
    int64_t peers = (int64_t)swim_peer_count(core->swim);
    return MIN(MIN_GOSSIP_DELAY_MS * (1 + peers / 4), MAX_GOSSIP_DELAY_MS);
}

int64_t pick_delay_for_news_ms(const struct core *core)
{
    return swim_peer_count(core->swim) > MAX_PEERS_TO_RANK_AT_ONCE ? FIRST_RANK_DELAY_MS : 0;
}

static void advance_period(struct core *core)
{
    struct claimer *claimer = &core->claimer;
    int64_t period_ms = gossip_delay_ms(core);
    int64_t period = core_now_ms(core) / period_ms;
    if (period == claimer->period)
        return;
    claimer->taken_by_others[1] = period == claimer->period + 1 ? claimer->taken_by_others[0] : 0;
    claimer->taken_by_others[0] = 0;
    claimer->period = period;
}

void pick_note_rival(struct core *core)
{
    advance_period(core);
    core->claimer.taken_by_others[0]++;
}

static uint64_t contention_window(struct core *core)
{
    struct claimer *claimer = &core->claimer;
    advance_period(core);
    if (core_now_ms(core) - claimer->refused_ms > REFUSALS_COUNT_MS)
        claimer->refusals_in_a_row = 0;
    uint64_t rivals = (uint64_t)claimer->taken_by_others[0] + claimer->taken_by_others[1];
    uint64_t window = 1 + WINDOW_PER_RIVAL * MIN(rivals, swim_peer_count(core->swim));
    return MIN(window << MIN(claimer->refusals_in_a_row, 8), MAX_WINDOW);
}

static void look_again_at(struct search *search, int64_t time_ms)
{
    search->again_at_ms = MIN(search->again_at_ms, time_ms);
}

static bool steward_is_open(struct search *search, const struct job_view *view)
{
    node_id id = view->job->term.steward;
    if (steward_is_absent(swim_find(search->core->swim, id)))
        return false;
    vec_each (closed, &search->core->claimer.closed) {
        if (closed->id == id && closed->until_ms > core_now_ms(search->core) &&
            job_view_term_seen_ms(view) < closed->jobs_before_ms) {
            look_again_at(search, closed->until_ms);
            return false;
        }
    }
    return true;
}

static uint64_t unclaimed_tasks(const struct core *core, const struct job *job)
{
    uint64_t tasks = job_pending_count(job);
    vec_each (open, &core->claimer.claims)
        if (record_id_equal(open->claim.job, job->id))
            tasks -= MIN(tasks, open->claim.tasks);
    return tasks;
}

static enum claimability weigh_rivals(struct search *search, struct lane_cursor *lane,
                                      const struct option *option)
{
    const struct core *core = search->core;
    int64_t waited_ms = (uint32_t)core_now_ms(core) - lane->ticket->since_ms;
    int64_t idle_ms = core_now_ms(core) - core->claimer.gained_room_ms;
    bool came_before_room = waited_ms >= idle_ms;
    int64_t news_ms = pick_delay_for_news_ms(core);
    if (!came_before_room && waited_ms < news_ms &&
        search->left_to_invited++ < MAX_LEFT_TO_INVITED) {
        look_again_at(search, core_now_ms(core) + news_ms - waited_ms);
        return LEFT_TO_INVITED;
    }
    /* For backlog only preferences count. A very new job has more likely gone to an idle machine,
     * with the grant still on its way here. */
    bool is_backlog = came_before_room && waited_ms >= 2 * gossip_delay_ms(core);
    if ((is_backlog && !lane->class->has_preferences) || search->rankings++ >= MAX_RANKINGS)
        return CAN_CLAIM;

    const struct member *self = swim_self(core->swim);
    struct view view = core_view(core);
    uint64_t allowed = rank_allowed_after(MIN(waited_ms, idle_ms));
    uint64_t job_hash = job_hash_of(option->job->id);
    struct rivalry rivalry = {
        .class = lane->class,
        .job_hash = job_hash,
        .self = {self, class_judge(lane->class, core_machine_of(self), self->load_centi).score,
                 rendezvous(job_hash, core->link.self)},
        .tasks = option->tasks,
    };
    if (!is_backlog && rank_among_rivals(&view, &rivalry, allowed + 1) <= allowed)
        return CAN_CLAIM;
    look_again_at(search, core_now_ms(core) + RECHECK_MS);
    if (lane->class->has_preferences) {
        /* The tasks that were left to them earlier in this lane will use up some of their room. */
        rivalry.by_score_alone = true;
        rivalry.tasks += lane->tally;
        if (rank_among_rivals(&view, &rivalry, allowed + 1) > allowed) {
            lane->tally += option->tasks;
            return LEFT_TO_PREFERRED;
        }
    }
    if (is_backlog || lane->tally > 0)
        return CAN_CLAIM;
    return waited_ms < 2 * news_ms ? LEFT_TO_INVITED : LEFT_TO_EQUAL;
}

static enum claimability consider(struct search *search, struct lane_cursor *lane,
                                  struct option *option)
{
    const struct core *core = search->core;
    const struct job_view *view = ledger_view(&core->ledger, lane->ticket->submit->id);
    const struct job *job = view->job;
    *option = (struct option){job, lane->ticket->priority, unclaimed_tasks(core, job)};
    if (option->tasks == 0 || !steward_is_open(search, view) ||
        (!core->catchup.has_ever_synced && !steward_just_accepted(core, view)))
        return CANNOT_CLAIM;
    const struct word *word = map_get(&core->claimer.words, record_id_key(job->id));
    if (word && word->refused_until_ms > core_now_ms(core)) {
        look_again_at(search, word->refused_until_ms);
        return CANNOT_CLAIM;
    }
    if (word && word->invited_until_ms > core_now_ms(core))
        return INVITED;
    return weigh_rivals(search, lane, option);
}

static bool lane_fits(const struct job_class *class, void *context)
{
    const struct search *search = context;
    return claimer_room(search->core, class, search->used) > 0;
}

static struct option search_queue(struct search *search)
{
    struct core *core = search->core;
    uint64_t window = contention_window(core);
    bool crosses = core->claimer.refusals_in_a_row >= REFUSALS_TO_CROSS_PRIORITIES;
    struct option best = {0};
    struct option first_left = {0};
    uint64_t tasks_seen = 0;
    struct queue_walk walk = queue_walk_begin(&core->claimer.queue, lane_fits, search);
    for (struct lane_cursor *lane; tasks_seen < window && (lane = queue_walk_next(&walk));) {
        if (best.job && lane->ticket->priority != best.priority && !crosses)
            break;
        struct option option;
        enum claimability claimability = consider(search, lane, &option);
        if (claimability == LEFT_TO_EQUAL && !first_left.job)
            first_left = option;
        if (claimability < CAN_CLAIM)
            continue;
        uint64_t hash = rendezvous(job_hash_of(option.job->id), core->link.self);
        option.weight = (uint64_t)(claimability == INVITED) << 63 | hash >> 1;
        if (!best.job || option.weight > best.weight)
            best = option;
        tasks_seen += option.tasks;
    }
    queue_walk_end(&walk);
    /* The hash is no reason to start a job of lower priority. */
    if (best.job && first_left.job && first_left.priority > best.priority && !crosses)
        return first_left;
    return best;
}

struct pick pick_job(struct core *core)
{
    struct search search = {core, claimer_usage(core), .again_at_ms = NEVER};
    const struct machine *machine = core_machine_of(swim_self(core->swim));
    struct option option = {0};
    if (machine && search.used.cpus < machine->capacity.cpus)
        option = search_queue(&search);
    if (!option.job)
        return (struct pick){.again_at_ms = search.again_at_ms};
    uint64_t room = MIN(claimer_room(core, option.job->class, search.used), MAX_GRANT_TASKS);
    return (struct pick){option.job, (uint32_t)MIN(option.tasks, room)};
}
