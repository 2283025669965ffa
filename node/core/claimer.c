#include "node/core/state.h"

enum {
    MAX_OPEN_CLAIMS = 32,
    FIRST_RETRY_MS = 60,
    MAX_SILENT_TRIES = 6,
    DIRECT_TRIES = 2, /* after these, a copy goes through a peer as well */
    MAX_CLAIM_MS = 15000,
    MAX_WAIT_MS = 60000,
    SHUN_MS = 2000,
    INVITATION_MS = 500,
    RUNNER_TROUBLE_MS = 1000,
    MAX_JITTER_MS = 500,
};

void claimer_free(struct claimer *claimer)
{
    queue_free(&claimer->queue);
    map_free_values(&claimer->words);
    vec_free(&claimer->claims);
    vec_free(&claimer->closed);
}

void claimer_stir(struct core *core)
{
    core->claimer.pick_at_ms = 0;
    core->stirred = true;
}

void claimer_gained_room(struct core *core, enum ending ending)
{
    struct claimer *claimer = &core->claimer;
    int64_t pause_ms = ending == ENDING_UNSTARTED ? RUNNER_TROUBLE_MS : 0;
    /* A cancel can free the whole cluster in one instant. */
    if (ending == ENDING_CANCELLED)
        pause_ms =
            (int64_t)rng_below(&core->link.rng, MIN(swim_peer_count(core->swim), MAX_JITTER_MS));
    claimer->paused_until_ms = MAX(claimer->paused_until_ms, core_now_ms(core) + pause_ms);
    claimer->gained_room_ms = core_now_ms(core);
    claimer_stir(core);
}

struct resources claimer_usage(const struct core *core)
{
    struct resources used = core->holder.used;
    vec_each (open, &core->claimer.claims)
        resources_add(&used, &open->demand, open->claim.tasks);
    return used;
}

uint32_t claimer_room(const struct core *core, const struct job_class *class, struct resources used)
{
    const struct member *self = swim_self(core->swim);
    const struct machine *machine = core_machine_of(self);
    uint32_t room = machine ? resources_room(&machine->capacity, &used, &class->demand) : 0;
    return room > 0 && class_judge(class, machine, self->load_centi).kind == VERDICT_MATCH ? room
                                                                                           : 0;
}

static void note_news(struct core *core)
{
    int64_t delay_ms = pick_delay_for_news_ms(core);
    core->claimer.pick_at_ms = MIN(core->claimer.pick_at_ms, core_now_ms(core) + delay_ms);
    core->stirred |= delay_ms == 0;
}

static void enqueue(struct core *core, const struct job *job)
{
    if (!job->class->reads_load && claimer_room(core, job->class, (struct resources){0}) == 0)
        return;
    queue_add(&core->claimer.queue, job->class,
              (struct ticket){job->submit, job_priority(job), (uint32_t)core_now_ms(core)});
    note_news(core);
}

static void rebuild_queue(struct core *core)
{
    core->claimer.must_rebuild = false;
    queue_free(&core->claimer.queue);
    vec_each (view, &core->ledger.jobs)
        if (view->in_effect && !view->finished && job_pending_count(view->job) > 0)
            enqueue(core, view->job);
}

void claimer_job_changed(struct core *core, const struct job_change *change)
{
    struct claimer *claimer = &core->claimer;
    const struct standing *before = &change->before;
    const struct standing *after = &change->after;
    if (before->pending == 0 && after->pending == 0)
        return;
    bool is_news = after->pending > before->pending || term_compare(before->term, after->term) != 0;
    if (is_news || after->pending == 0)
        free(map_remove(&claimer->words, record_id_key(change->id)));
    if (before->pending > 0 && after->pending > 0 && before->priority == after->priority) {
        if (is_news)
            note_news(core);
        return;
    }
    struct ticket old = {before->submit, before->priority};
    if (before->pending > 0 && queue_remove(&claimer->queue, before->class_key, old)) {
        const struct entry *cause = change->cause ? entry_of(change->cause) : NULL;
        if (cause && cause->kind == ENTRY_GRANT && cause->grant.holder != core->link.self)
            pick_note_rival(core);
        /* That machine's room may have been what other jobs were left for. */
        note_news(core);
    }
    if (after->pending > 0 && !claimer->must_rebuild)
        enqueue(core, change->job);
}

/* NULL unless the job has pending tasks here. */
static struct word *word_on(struct core *core, job_id id)
{
    const struct job *job = ledger_job(&core->ledger, id);
    if (!job || job_pending_count(job) == 0)
        return NULL;
    struct word *word = map_get(&core->claimer.words, record_id_key(id));
    if (!word) {
        word = alloc_one(struct word);
        map_put(&core->claimer.words, record_id_key(id), word);
    }
    return word;
}

void claimer_receive_invite(struct core *core, struct message *message, node_id via)
{
    (void)via;
    job_id id = read_record_id(&message->body);
    log_take_records(core->log, &message->body);
    struct word *word = word_on(core, id);
    if (word) {
        *word = (struct word){.invited_until_ms = core_now_ms(core) + INVITATION_MS};
        claimer_stir(core);
    }
}

static struct open_claim *find_claim(struct core *core, uint64_t nonce)
{
    vec_each (open, &core->claimer.claims)
        if (open->claim.nonce == nonce)
            return open;
    return NULL;
}

static void close_claim(struct core *core, const struct open_claim *open)
{
    size_t index = (size_t)(open - core->claimer.claims.items);
    vec_remove(&core->claimer.claims, index);
    claimer_stir(core);
}

bool claimer_redeem(struct core *core, job_id id, const struct grant_entry *grant)
{
    const struct open_claim *open = find_claim(core, grant->nonce);
    if (!open || !record_id_equal(open->claim.job, id))
        return false;
    bool covers = ranges_size(&grant->attempts.tasks) <= open->claim.tasks &&
                  open->expires_ms > core_now_ms(core);
    core->claimer.refusals_in_a_row = 0;
    close_claim(core, open);
    return covers;
}

static void note_refusal(struct core *core, const struct open_claim *open, struct answer answer)
{
    struct claimer *claimer = &core->claimer;
    const struct job *job = ledger_job(&core->ledger, open->claim.job);
    struct word *word = word_on(core, open->claim.job);
    if (word && job->term.steward == open->steward)
        *word =
            (struct word){.refused_until_ms = core_now_ms(core) + MIN(answer.wait_ms, MAX_WAIT_MS)};
    if (answer.kind == ANSWER_CLOSED)
        vec_push(&claimer->closed,
                 (struct closed_steward){open->steward,
                                         answer.age_ms ? core_now_ms(core) - answer.age_ms : NEVER,
                                         core_now_ms(core) + MIN(answer.wait_ms, SHUN_MS)});
    claimer->refusal_count++;
    if (answer.kind == ANSWER_TAKEN) {
        claimer->refusals_in_a_row++;
        claimer->refused_ms = core_now_ms(core);
    }
    close_claim(core, open);
}

void claimer_receive_answer(struct core *core, struct message *message, node_id via)
{
    (void)via;
    struct answer answer = read_answer(&message->body);
    if (message->body.failed)
        return;
    log_take_records(core->log, &message->body);
    struct open_claim *open = find_claim(core, answer.nonce);
    if (!open || open->steward != message->from)
        return;
    open->silent_tries = 0;
    /* Either answer may only mean that the steward has not heard what this node has. */
    const struct job *job = ledger_job(&core->ledger, open->claim.job);
    bool is_behind = answer.kind == ANSWER_UNKNOWN ||
                     (answer.kind == ANSWER_MOVED && job && job->term.steward == open->steward);
    if (is_behind && !open->sends_records) {
        link_reach(&core->link, "claimer: brings the steward its job");
        open->sends_records = true;
        open->ask_at_ms = 0;
    } else if (answer.kind > ANSWER_UNKNOWN) {
        note_refusal(core, open, answer);
    }
}

static void send_claim(struct core *core, const struct open_claim *open, node_id via)
{
    const struct job *job = ledger_job(&core->ledger, open->claim.job);
    write_claim(link_begin(&core->link, MESSAGE_CLAIM, open->steward), &open->claim);
    if (open->sends_records && job) {
        post_attach(core, job->submit);
        post_attach(core, job->steward_change);
    }
    post_send(core, open->steward, via);
}

static void ask(struct core *core, struct open_claim *open)
{
    send_claim(core, open, 0);
    const struct member *relay;
    if (open->silent_tries >= DIRECT_TRIES && swim_sample(core->swim, &relay, 1) == 1 &&
        relay->identity->id != open->steward)
        send_claim(core, open, relay->identity->id);
    open->silent_tries++;
    open->ask_at_ms = core_now_ms(core) + (int64_t)FIRST_RETRY_MS * open->silent_tries;
}

/* A grant that comes after all finds no open claim, and is handed back. */
static void give_up(struct core *core, const struct open_claim *open)
{
    link_reach(&core->link, "claimer: steward is silent");
    vec_push(&core->claimer.closed,
             (struct closed_steward){open->steward, NEVER, core_now_ms(core) + SHUN_MS});
    if (open->steward != core->link.self)
        swim_probe(core->swim, open->steward, TOKEN_NONE);
    close_claim(core, open);
}

static void follow_up(struct core *core)
{
    struct claimer *claimer = &core->claimer;
    for (size_t i = claimer->claims.count; i-- > 0;) {
        struct open_claim *open = &claimer->claims.items[i];
        if (open->ask_at_ms > core_now_ms(core))
            continue;
        if (open->silent_tries < MAX_SILENT_TRIES && open->expires_ms > core_now_ms(core))
            ask(core, open);
        else
            give_up(core, open);
    }
    while (claimer->closed.count > 0 && claimer->closed.items[0].until_ms <= core_now_ms(core))
        vec_remove(&claimer->closed, 0);
}

static void open_claim(struct core *core, const struct job *job, uint32_t tasks)
{
    struct claimer *claimer = &core->claimer;
    uint64_t nonce = (uint64_t)core->run << 32 | ++claimer->last_nonce;
    const struct member *steward = swim_find(core->swim, job->term.steward);
    struct open_claim open = {
        .claim = {job->id, nonce, tasks, steward->identity->run},
        .demand = job->class->demand,
        .steward = job->term.steward,
        /* After a lease, the grant may have lapsed or the steward been replaced. */
        .expires_ms = core_now_ms(core) + MIN(job->spec->lease_ms, MAX_CLAIM_MS),
    };
    ask(core, &open);
    vec_push(&claimer->claims, open);
    claimer->claim_count++;
}

static void claim_while_there_is_room(struct core *core)
{
    struct claimer *claimer = &core->claimer;
    claimer->pick_at_ms = NEVER;
    if (core->leave.is_leaving || log_disk_failure(core->log))
        return;
    while (claimer->claims.count < MAX_OPEN_CLAIMS) {
        struct pick pick = pick_job(core);
        if (!pick.job) {
            claimer->pick_at_ms = pick.again_at_ms;
            return;
        }
        open_claim(core, pick.job, pick.tasks);
    }
}

int64_t claimer_step(struct core *core)
{
    struct claimer *claimer = &core->claimer;
    if (claimer->must_rebuild)
        rebuild_queue(core);
    follow_up(core);
    if (MAX(claimer->pick_at_ms, claimer->paused_until_ms) <= core_now_ms(core))
        claim_while_there_is_room(core);
    int64_t next_ms = MAX(claimer->pick_at_ms, claimer->paused_until_ms);
    vec_each (open, &claimer->claims)
        next_ms = MIN(next_ms, open->ask_at_ms);
    return next_ms;
}
