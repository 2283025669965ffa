/* Whether a job could be granted now, and which machines it would take. */
#include "node/core/policy/private.h"

#include <assert.h>
#include <math.h>

bool policy_knows_settings(const struct policy *policy, const struct job_view *view)
{
    const struct job *job = view->job;
    uint64_t seen = entry_of(job->submit)->submit.settings_seen;
    /* The wait ends after a lease, since the settings may have been lost with a disk. */
    return seen == 0 || settings_changes_for(ledger_settings(policy->ledger), job->spec) >= seen ||
           policy_now_ms(policy) - job_view_term_seen_ms(view) >= job->spec->lease_ms;
}

int64_t policy_prefers_until_ms(const struct policy *policy, const struct job_view *view)
{
    const struct job *job = view->job;
    if (!job->class->has_preferences)
        return 0;
    int64_t wait_ms = job->spec->prefer_wait_ms;
    const struct settings_object *path[MAX_QUEUE_DEPTH];
    size_t depth =
        wait_ms ? 0 : settings_path(ledger_settings(policy->ledger), spec_queue(job->spec), path);
    while (wait_ms == 0 && depth > 0)
        wait_ms = path[--depth]->settings->prefer_wait_ms;
    return wait_ms ? view->runnable_ms + wait_ms : 0;
}

bool policy_lacks_cap_steward(const struct policy *policy, const struct job_spec *spec,
                              struct cap_name *cap)
{
    cap_name_vec caps = ledger_caps_of(policy->ledger, spec);
    bool lacks = false;
    for (size_t i = 0; i < caps.count && !lacks; i++) {
        *cap = caps.items[i];
        struct cap_term now = ledger_cap_term(policy->ledger, cap->text);
        lacks = now.is_seized || peer_lacks_steward(policy->peer, now.term.steward, spec->revision);
    }
    vec_free(&caps);
    return lacks;
}

bool policy_can_be_granted(const struct policy *policy, const struct job_view *view)
{
    const struct job *job = view->job;
    struct cap_name cap;
    return !peer_job_lacks_steward(policy->peer, job) && policy_knows_settings(policy, view) &&
           !policy_lacks_cap_steward(policy, job->spec, &cap);
}

/* The best score among the machines that would take the job; -INFINITY if there is none. */
static double best_score(struct policy *policy, const struct job *job)
{
    struct cluster_view willing = policy_willing_machines(policy, job);
    if (!willing.absence.includes)
        return queue_index_supply(policy, job->class).best_score;
    return rank_supply(&willing, job->class).best_score;
}

double policy_least_score(struct policy *policy, const struct job_view *view)
{
    return policy_prefers_until_ms(policy, view) > policy_now_ms(policy)
               ? best_score(policy, view->job)
               : -INFINITY;
}

/* The pick's questions about the cluster. */

static struct queued_job find(void *context, job_id id)
{
    const struct job *job = ledger_job(((struct policy *)context)->ledger, id);
    return job ? job_as_queued(job) : (struct queued_job){0};
}

static int64_t claimable_ms(const struct policy *policy, const struct job_view *view)
{
    int64_t since_ms = view->runnable_ms;
    int64_t prefers_until_ms = policy_prefers_until_ms(policy, view);
    if (prefers_until_ms <= policy_now_ms(policy))
        since_ms = MAX(since_ms, prefers_until_ms);
    /* A change to its queue may only now have let it match, here and on better machines. */
    const struct settings_object *path[MAX_QUEUE_DEPTH];
    for (size_t i =
             settings_path(ledger_settings(policy->ledger), spec_queue(view->job->spec), path);
         i-- > 0;)
        since_ms = MAX(since_ms, path[i]->changed_ms);
    return since_ms;
}

static bool has_failed_on(const void *context, const void *job, node_id machine)
{
    (void)context;
    return job_failed_machine(job, machine) != NULL;
}

static struct job_facts describe(void *context, job_id id)
{
    struct policy *policy = context;
    const struct job_view *view = ledger_view(policy->ledger, id);
    const struct job *job = view->job;
    return (struct job_facts){
        .machines = policy_willing_machines(policy, job),
        .failed_machines = {has_failed_on, NULL, job},
        .least_score = policy_least_score(policy, view),
        .runnable_ms = view->runnable_ms,
        .claimable_ms = claimable_ms(policy, view),
        .is_capped = job_max_running(job) != 0 || ledger_needs_permits(policy->ledger, job->spec),
    };
}

/* In a minority the older jobs wait, and a reservation for one would shut the new ones out. */
static bool could_start(void *context, job_id id)
{
    struct policy *policy = context;
    const struct job_view *view = ledger_view(policy->ledger, id);
    return peer_count_roster(policy->peer).has_half_up &&
           best_score(policy, view->job) > -INFINITY && policy_can_be_granted(policy, view);
}

static struct supply supply(void *context, const struct job_class *class)
{
    return queue_index_supply(context, class);
}

struct pick_view policy_pick_view(struct policy *policy, const struct member *member)
{
    assert(machine_of(member));
    return (struct pick_view){
        .time = policy->link->time,
        .tree = policy_tree(policy),
        .machines = peer_view(policy->peer),
        .peer_count = swim_peer_count(policy->swim),
        .lag_ms = peer_gossip_delay_ms(policy->peer),
        .cluster = {policy, find, describe, could_start, supply},
        .self = member,
        .is_local = member->identity->id == policy->link->self,
    };
}
