/* Where records are, and when they may move. */
#include "tools/sim/checker.h"
#include "tools/sim/describe.h"

#include <arpa/inet.h>

enum {
    MAX_NESTING = 3,
    MIN_RECORD_BYTES = 20,
};

/* Tries every `bin` as a record, so that it needs to know no message's layout. The author's random
 * id rules out false alarms. */
static void search(struct sim_node *sender, struct slice values, int depth)
{
    struct reader in = {.rest = values};
    while (reader_more(&in)) {
        struct reader attempt = in;
        read_count(&attempt);
        if (!attempt.failed) {
            in = attempt;
            continue;
        }
        attempt = in;
        struct slice bytes = read_bytes(&attempt);
        read_skip(&in);
        if (attempt.failed || bytes.size < MIN_RECORD_BYTES)
            continue;
        struct record record;
        if (!record_parse(bytes, &record) || record.author != sender->life->id) {
            if (depth < MAX_NESTING)
                search(sender, bytes, depth + 1);
        } else if (!disk_find_record(sender->sim, record.id)) {
            world_fail(sender->sim, sender, "it sent its record %s before it was on its disk",
                       job_id_format(record.id).text);
        }
    }
}

/* A quick test that spares most searches. A message names its sender once, and each of the sender's
 * records names it again. The id's low four bytes are enough, and are there in any encoding. */
static bool may_hold_own_record(const struct message *message)
{
    uint32_t low_half = htonl((uint32_t)message->from);
    struct slice body = message->body.rest;
    return memmem(body.data, body.size, &low_half, sizeof(low_half)) != NULL;
}

void check_message(struct sim_node *sender, struct slice bytes)
{
    struct message message;
    if (!message_open(bytes, &message)) {
        world_fail(sender->sim, sender, "it sent a malformed message");
        return;
    }
    order_note_message(sender, message);
    bool may_have_records = message.type == MESSAGE_RECORDS || message.type == MESSAGE_KEEP ||
                            message.type >= MESSAGE_FETCHED;
    if (sender->sim->config.inspect_messages && may_have_records && may_hold_own_record(&message))
        search(sender, message.body.rest, 0);
}

void check_batch(struct sim_node *node, const struct disk_batch *batch)
{
    vec_each (record, &batch->records)
        if ((*record)->author != node->life->id && !disk_find_record(node->sim, (*record)->id))
            world_fail(node->sim, node, "it has %s, which is not on its author's disk",
                       describe_record(node->sim, *record).text);
    knowledge_note_write(node, batch);
    order_note_write(node, batch);
}

static bool really_succeeded(const struct sim_task *task, struct round_id round)
{
    vec_each (run, &task->runs)
        if (round_id_compare((*run)->assignment.id.round, round) == 0)
            return !(*run)->running && attempt_succeeded(&(*run)->end);
    return false;
}

static void note_success(struct sim_node *node, struct sim_job *job, const struct record *record)
{
    const struct attempts *attempts = &entry_of(record)->result.attempts;
    for (struct ranges_walk walk = {&attempts->tasks}; ranges_step(&walk);) {
        if (walk.number >= sim_plan_task_count(&job->plan) ||
            !really_succeeded(&job->tasks[walk.number], attempts->round)) {
            world_fail(node->sim, node, "it made up a success: %s",
                       describe_record(node->sim, record).text);
            return;
        }
        if (!job->tasks[walk.number].success.stream)
            job->tasks[walk.number].success = record->id;
    }
}

const struct record *check_find_grant(const struct sim_task *task, struct round_id round)
{
    vec_each (record, &task->grants)
        if (round_id_compare(entry_of(*record)->grant.attempts.round, round) == 0)
            return *record;
    return NULL;
}

static void note_grant(struct sim_node *node, struct sim_job *job, const struct record *record)
{
    const struct attempts *attempts = &entry_of(record)->grant.attempts;
    if (record->author != attempts->round.term.steward)
        world_fail(node->sim, node, "P4: it is not the steward, but wrote %s",
                   describe_record(node->sim, record).text);
    for (struct ranges_walk walk = {&attempts->tasks}; ranges_step(&walk);) {
        if (walk.number >= sim_plan_task_count(&job->plan) ||
            check_find_grant(&job->tasks[walk.number], attempts->round)) {
            world_fail(node->sim, node, "P4: it granted an attempt again, or made one up: %s",
                       describe_record(node->sim, record).text);
            return;
        }
        vec_push(&job->tasks[walk.number].grants, record);
    }
    order_check_grant(node->sim, job, record);
}

/* Files a permit, a lapse or a resume under each task that it names. */
static void note_for_tasks(struct sim_node *node, struct sim_job *job, const struct record *record,
                           const struct attempts *attempts)
{
    for (struct ranges_walk walk = {&attempts->tasks}; ranges_step(&walk);) {
        struct sim_task *task = requests_find_task(job, walk.number);
        if (task && record->kind == ENTRY_PERMIT)
            vec_push(&task->permits, record);
        else if (task && record->kind == ENTRY_RESUME)
            vec_push(&task->resumes, record);
        else if (task)
            excuses_note_lapse(node, task, record);
    }
}

/* Only `shoal node forget` replaces the steward of an at-most-once job, and needs no quorum. */
static void note_term(struct sim_node *node, struct sim_job *job, const struct record *record,
                      struct term term)
{
    excuses_note_term(node, &job->terms, term, record, !job->plan.at_most_once);
}

static void note_preemption(const struct sim *sim, struct sim_job *victim,
                            const struct record *record)
{
    vec_push(&victim->preemptions, record);
    struct sim_job *job = requests_find_job(sim, entry_of(record)->preempt.for_job);
    if (job)
        job->has_evicted = true;
}

static void note_drop(const struct sim_node *node, const struct record *record)
{
    const struct drop_entry *drop = &entry_of(record)->drop;
    for (struct ranges_walk walk = {&drop->jobs}; ranges_step(&walk);) {
        struct sim_job *job = requests_find_job(node->sim, (job_id){drop->stream, walk.number});
        if (job)
            policy_note_drop(node, job, record);
    }
}

static bool is_a_decision(const struct entry *entry)
{
    return entry->kind == ENTRY_GRANT || entry->kind == ENTRY_PERMIT ||
           entry->kind == ENTRY_LAPSE || entry->kind == ENTRY_GATE || entry->kind == ENTRY_CRASHED;
}

void check_new_record(struct sim_node *node, const struct record *record)
{
    const struct entry *entry = entry_of(record);
    struct sim_job *job = requests_find_job(node->sim, record->subject);
    disk_find_record(node->sim, record->id)->made = knowledge_time_of_decision(node);
    if (entry && entry->kind == ENTRY_SETTING) {
        vec_push(&node->sim->settings, record->id);
        caps_note_setting(node, record);
    }
    if (entry && entry->kind == ENTRY_DROP)
        note_drop(node, record);
    if (!entry || !job)
        return;
    if (entry->kind == ENTRY_SUBMIT)
        for (size_t i = 0; i < SIM_MAX_DEPENDENCIES; i++)
            node->sim->needs_write_numbers |= job->plan.after[i].job != NULL;
    if (is_a_decision(entry) && node->machine.upgrades < job->plan.upgrades)
        world_fail(node->sim, node, "it does not understand the job, but wrote %s",
                   describe_record(node->sim, record).text);
    job->has_setback |= entry->kind == ENTRY_LAPSE || (entry->kind == ENTRY_RESULT &&
                                                       entry->result.end.ending == ENDING_VANISHED);
    if (entry->kind == ENTRY_SUBMIT)
        note_term(node, job, record, (struct term){FIRST_TERM, entry->submit.steward});
    else if (entry->kind == ENTRY_STEWARD)
        note_term(node, job, record, entry->steward.term);
    else if (entry->kind == ENTRY_PERMIT)
        note_for_tasks(node, job, record, &entry->permit.attempts);
    else if (entry->kind == ENTRY_LAPSE || entry->kind == ENTRY_RESUME)
        note_for_tasks(node, job, record, &entry->lease.attempts);
    else if (entry->kind == ENTRY_GRANT)
        note_grant(node, job, record);
    else if (entry->kind == ENTRY_BAR)
        node->sim->barred_us = node->sim->now_us;
    else if (entry->kind == ENTRY_CRASHED)
        check_crash_verdict(node, job, &entry->crashed);
    else if (entry->kind == ENTRY_RESULT && entry->result.end.ending == ENDING_CANNOT_START)
        check_unfit_verdict(node, job, &entry->result.attempts);
    else if (entry->kind == ENTRY_PREEMPT)
        note_preemption(node->sim, job, record);
    else if (entry->kind == ENTRY_CANCEL)
        vec_push(&job->cancels, record);
    else if (entry->kind == ENTRY_RESULT && attempt_succeeded(&entry->result.end))
        note_success(node, job, record);
}

bool check_knows_a_peer(const struct sim_node *node)
{
    size_t count = 0;
    const struct member *members = swim_members(core_members(node->core), &count);
    for (size_t slot = 0; slot < count; slot++) {
        const struct member *member = &members[slot];
        if (member->identity && member->identity->id != node->life->id &&
            member->state != MEMBER_LEFT)
            return true;
    }
    return false;
}

void check_acknowledgement(const struct sim_request *request)
{
    struct sim_node *node = request->node;
    bool had_company = request->knew_a_peer && check_knows_a_peer(node);
    uint32_t needed = request->outcome == REQUEST_DONE && had_company ? 2 : 1;
    vec_each (job, &request->jobs) {
        const struct sim_record *record = disk_find_record(node->sim, (*job)->id);
        uint32_t disks = record ? record->disks_ever : 0;
        if (disks < needed && !core_job_was_dropped(node->core, (*job)->id))
            world_fail(node->sim, node, "P2: it acknowledged %s, which is on %u disks and not %u",
                       job_id_format((*job)->id).text, disks, needed);
    }
}
