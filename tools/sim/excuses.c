/* The only two causes for which a task may run twice, or a run may go uncounted under a cap: a
 * lapse of its lease, and a takeover from a steward. The record that announces either is not
 * believed. It is an excuse only if the injected faults justified it, and only for the runs that it
 * hid from the steward who decided. */
#include "tools/sim/checker.h"
#include "tools/sim/describe.h"

static const char NO_QUORUM[] = "its author had no quorum";
static const char NO_OUTAGE[] = "the holder had not been out of reach for long enough";

/* A quorum is good for half a lease. */
static bool lacked_quorum(const struct sim_node *author, struct period decided)
{
    decided.from_us -= world_lease_us(author->sim) / 2;
    return outages_ruled_out_quorum(author, decided);
}

/* Two machines cannot reach each other before they have met. That is the work of a fault if the
 * absentee has been out of reach of a member, which could have introduced them. */
static bool was_kept_a_stranger(const struct sim_life *observer, const struct sim_life *absentee,
                                struct period when)
{
    const struct core *core = observer->gone ? NULL : observer->node->core;
    bool was_stranger = outages_met_since(observer, absentee->id, when.from_us) ||
                        (core && !swim_find(core_members(core), absentee->id));
    return was_stranger && outages_kept_from_anybody(absentee, when);
}

/* For a plain lease. */
static bool was_absent(const struct sim_life *observer, const struct sim_life *absentee,
                       struct period when)
{
    /* An agent that left a calm cluster gave all its records to a peer. They go missing only if
     * some peer does. */
    if (absentee->left_cleanly)
        return outages_kept_from_anybody(observer, when);
    return absentee->gone || outages_kept_apart(observer, absentee, when) ||
           was_kept_a_stranger(observer, absentee, when);
}

/* A lease does not grow for a holder that has said goodbye, or that the steward has never met. */
static bool has_growing_lease(const struct sim_node *steward, const struct sim_life *holder)
{
    return steward->sim->config.lease_grows && holder->leaving.count == 0 && !holder->node->leave &&
           holder->forgotten_by.count == 0 && swim_find(core_members(steward->core), holder->id);
}

/* The steward takes a run's age from the grant's stamp and its own wall clock. Where those make the
 * run seem younger than it is, the steward is not to blame. */
static int64_t age_now_us(const struct sim_node *steward, const struct record *grant,
                          struct period decided)
{
    if (steward->clock_set_us >= decided.from_us)
        return 0;
    int64_t by_stamp_us = (int64_t)(machine_time(steward).wall_us - grant->time_us);
    return MIN(by_stamp_us, steward->sim->now_us - world_time_of(steward->sim, grant).until_us);
}

/* A lease that grows is a tenth of the run's age when the outage began, and at most ten leases. */
static bool outlasted_grown_lease(const struct sim_node *steward, const struct sim_life *holder,
                                  const struct record *grant, struct period decided)
{
    const struct sim *sim = steward->sim;
    period_vec outages = outages_between(steward->life, holder, decided);
    bool has_outlasted = false;
    vec_each (outage, &outages) {
        int64_t age_us = age_now_us(steward, grant, decided) - (sim->now_us - outage->from_us);
        int64_t wait_us = MIN(MAX(age_us / 10, world_lease_us(sim)), 10 * world_lease_us(sim));
        has_outlasted |= outage->until_us - outage->from_us >= wait_us;
    }
    vec_free(&outages);
    return has_outlasted;
}

static bool was_forgotten_by(const struct sim_life *member, const struct sim_life *agent)
{
    vec_each (each, &member->forgotten_by)
        if (*each == agent)
            return true;
    return false;
}

/* NULL if the faults, or an operator's `shoal node forget`, justified it. */
static const char *find_flaw_in_lapse(const struct sim_node *author, const struct record *grant,
                                      struct period decided)
{
    const struct sim_life *holder = world_life(author->sim, entry_of(grant)->grant.holder);
    if ((holder->gone && !holder->left_cleanly) || was_forgotten_by(holder, author->life))
        return NULL;
    if (has_growing_lease(author, holder) ? !outlasted_grown_lease(author, holder, grant, decided)
                                          : !was_absent(author->life, holder, decided))
        return NO_OUTAGE;
    return lacked_quorum(author, decided) ? NO_QUORUM : NULL;
}

void excuses_note_lapse(struct sim_node *author, struct sim_task *task, const struct record *record)
{
    struct sim *sim = author->sim;
    const struct lease_entry *entry = &entry_of(record)->lease;
    const struct record *grant = check_find_grant(task, entry->attempts.round);
    if (!grant)
        return;
    struct sim_lapse lapse = {entry->attempts.round, entry->generation,
                              find_flaw_in_lapse(author, grant, world_time_of(sim, record))};
    if (lapse.flaw)
        TRACE(author, "that lapse excuses nothing: %s", lapse.flaw);
    vec_push(&task->lapses, lapse);
    sim->needs_write_numbers = true;
}

void excuses_note_term(struct sim_node *author, sim_term_vec *terms, struct term term,
                       const struct record *record, bool needs_quorum)
{
    struct sim *sim = author->sim;
    if (!world_life(sim, term.steward)) {
        world_fail(sim, author, "it named a steward that never existed: %s",
                   describe_record(sim, record).text);
        return;
    }
    struct sim_term noted = {term, record};
    noted.is_takeover = term.number > FIRST_TERM && term.steward == record->author;
    noted.lacked_quorum =
        noted.is_takeover && needs_quorum && lacked_quorum(author, world_time_of(sim, record));
    if (noted.lacked_quorum)
        TRACE(author, "that takeover excuses nothing: %s", NO_QUORUM);
    sim->needs_write_numbers |= terms->count > 0;
    vec_push(terms, noted);
}

/* The outage may have reached a lease only after the takeover: a steward is also replaced for a
 * full disk or an old revision, and may then be cut off before it hears of that. One whose disk is
 * full cannot store the news, so it needs the heir to stay in reach as well. */
static bool was_replaced_unawares(const struct sim_life *old, const struct sim_life *heir,
                                  struct period decided)
{
    struct period since = {decided.from_us, old->node->sim->now_us};
    return was_absent(heir, old, since) ||
           (outages_disk_was_lost(old, decided.until_us) && outages_kept_apart(old, heir, since));
}

static bool is_justified_takeover(const struct sim *sim, const sim_term_vec *terms,
                                  const struct sim_term *new)
{
    if (!new->is_takeover || new->lacked_quorum)
        return false;
    const struct sim_life *heir = world_life(sim, new->term.steward);
    vec_each (old, terms) {
        if (old->term.number + 1 != new->term.number || old->term.steward == new->term.steward)
            continue;
        if (was_replaced_unawares(world_life(sim, old->term.steward), heir,
                                  world_time_of(sim, new->record)))
            return true;
    }
    return false;
}

static bool has_rival(const sim_term_vec *terms, struct term term)
{
    vec_each (other, terms)
        if (other->term.number == term.number && other->term.steward != term.steward)
            return true;
    return false;
}

bool excuses_split_terms(const struct sim *sim, const sim_term_vec *terms, struct term a,
                         struct term b)
{
    if (term_compare(a, b) == 0)
        return false;
    bool is_split = false;
    vec_each (each, terms) {
        struct term term = each->term;
        if (each->lacked_quorum && (term_compare(term, a) == 0 || term_compare(term, b) == 0))
            return false;
        /* A term that both descend from explains nothing. */
        bool lies_between = term.number <= MAX(a.number, b.number) &&
                            (term.number > MIN(a.number, b.number) || has_rival(terms, term));
        /* Only a cap can have two first terms, when two nodes created it at once. */
        is_split |=
            lies_between && (term.number == FIRST_TERM || is_justified_takeover(sim, terms, each));
    }
    return is_split;
}

size_t excuses_count_takeovers(const struct sim *sim, const struct sim_job *job)
{
    size_t count = 0;
    vec_each (term, &job->terms)
        count += is_justified_takeover(sim, &job->terms, term);
    return count;
}

size_t excuses_count_lapses(const struct sim_task *task, struct round_id round)
{
    size_t count = 0;
    vec_each (lapse, &task->lapses)
        count += !lapse->flaw && round_id_compare(lapse->round, round) == 0;
    return count;
}

static bool knew_of_resume(const struct sim_run *run, const struct sim_lapse *lapse,
                           const struct record *decision)
{
    vec_each (record, &world_task_of(run)->resumes) {
        const struct lease_entry *resume = &entry_of(*record)->lease;
        if (round_id_compare(resume->attempts.round, lapse->round) == 0 &&
            resume->generation >= lapse->generation &&
            knowledge_preceded(run->node->sim, (*record)->id, decision))
            return true;
    }
    return false;
}

bool excuses_lapse_hid(const struct sim_run *run, const struct record *decision)
{
    vec_each (lapse, &world_task_of(run)->lapses) {
        if (lapse->flaw || round_id_compare(lapse->round, run->assignment.id.round) != 0)
            continue;
        /* A job may be dropped on the strength of the lapse, and the resume goes with the job. */
        if (run->job->jobs_at_drop || !knew_of_resume(run, lapse, decision))
            return true;
    }
    return false;
}

bool excuses_was_unknown(const struct sim_run *run, const struct record *decision)
{
    const struct sim *sim = run->node->sim;
    if (run->job->jobs_at_drop || !knowledge_preceded(sim, run->grant->id, decision))
        return true;
    for (uint32_t i = run->job->batch.first; i <= run->job->batch.last; i++)
        if (!record_id_equal(run->job->id, decision->subject) &&
            !knowledge_preceded(sim, sim->jobs.items[i]->id, decision))
            return true;
    return false;
}

bool excuses_takeover_hid(const struct sim_run *run, const struct record *grant)
{
    return excuses_split_terms(run->node->sim, &run->job->terms, run->assignment.id.round.term,
                               entry_of(grant)->grant.attempts.round.term) &&
           excuses_was_unknown(run, grant);
}

bool excuses_steward_was_replaced(const struct sim_run *run)
{
    struct term own = run->assignment.id.round.term;
    vec_each (other, &run->job->terms)
        if (term_compare(other->term, own) > 0 &&
            excuses_split_terms(run->node->sim, &run->job->terms, own, other->term))
            return true;
    return false;
}

bool excuses_had_two_stewards(const struct sim_run *run)
{
    vec_each (other, &run->job->terms)
        if (excuses_split_terms(run->node->sim, &run->job->terms, run->assignment.id.round.term,
                                other->term))
            return true;
    return false;
}

const char *excuses_explain(const struct sim_run *run)
{
    vec_each (lapse, &world_task_of(run)->lapses)
        if (round_id_compare(lapse->round, run->assignment.id.round) == 0 && lapse->flaw)
            return lapse->flaw == NO_QUORUM ? "it was lapsed by a node without a quorum"
                                            : "it was lapsed too early";
    vec_each (term, &run->job->terms)
        if (term->lacked_quorum)
            return "its job was taken over by a node without a quorum";
    return "no justified lapse or takeover hid it";
}
