#include "node/core/state.h"

enum {
    MAX_JOBS = 256,
    MAX_JOBS_PER_STEP = 16,
    MAX_MACHINES = 128,
    ROUNDS = 3,
    ROUND_MS = 100,
};

void invites_add(struct core *core, job_id id, int64_t delay_ms)
{
    struct invites *invites = &core->invites;
    if (!core->started)
        return;
    invites->next_ms = 0;
    core->stirred = true;
    vec_each (invitation, &invites->due) {
        if (record_id_equal(invitation->job, id)) {
            *invitation = (struct invitation){id, 0, core_now_ms(core) + delay_ms};
            return;
        }
    }
    if (invites->due.count < MAX_JOBS)
        vec_push(&invites->due, (struct invitation){id, 0, core_now_ms(core) + delay_ms});
}

static uint64_t grantable_count(const struct core *core, const struct job *job)
{
    struct ranges tasks = job_pending_tasks(job);
    backoffs_exclude(&core->steward.backoffs, job->id, &tasks);
    uint64_t count = ranges_size(&tasks);
    ranges_free(&tasks);
    uint64_t room = standing_cap(core, job).room;
    return MIN(count, room);
}

/* A later round repeats the invitations, which may have been lost, and adds more machines, but none
 * that the job likes less. Returns whether it invited any. */
static bool invite(struct core *core, const struct invitation *invitation)
{
    const struct job *job = ledger_job(&core->ledger, invitation->job);
    uint64_t tasks = job && core_is_steward(core, job) ? grantable_count(core, job) : 0;
    if (tasks == 0)
        return false;
    uint64_t wanted = tasks << invitation->round;
    struct view view = hindrance_view(core, job);
    candidate_vec best =
        rank_best(&view, job->class, job_hash_of(job->id), MIN(wanted, MAX_MACHINES));
    uint64_t room = 0;
    for (size_t i = 0; i < best.count && room < wanted; i++) {
        if (room >= tasks && best.items[i].score < best.items[i - 1].score)
            break;
        node_id to = best.items[i].member->identity->id;
        write_record_id(link_begin(&core->link, MESSAGE_INVITE, to), job->id);
        if (to != core->link.self) {
            post_attach(core, job->submit);
            post_attach(core, job->steward_change);
        }
        post_send(core, to, 0);
        room += MIN(best.items[i].room, tasks);
    }
    vec_free(&best);
    return room > 0;
}

int64_t invites_step(struct core *core)
{
    struct invites *invites = &core->invites;
    int64_t now_ms = core_now_ms(core);
    if (invites->next_ms > now_ms)
        return invites->next_ms;
    invites->next_ms = NEVER;
    size_t kept = 0;
    size_t served = 0;
    vec_each (invitation, &invites->due) {
        if (invitation->at_ms <= now_ms && served++ < MAX_JOBS_PER_STEP) {
            if (!invite(core, invitation) || ++invitation->round == ROUNDS)
                continue;
            invitation->at_ms = now_ms + ROUND_MS;
        }
        invites->next_ms = MIN(invites->next_ms, MAX(invitation->at_ms, now_ms + 1));
        invites->due.items[kept++] = *invitation;
    }
    invites->due.count = kept;
    return invites->next_ms;
}
