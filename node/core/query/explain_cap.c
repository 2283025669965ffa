/* For `why`: the cap or the quota that blocks a job, its figures, and the command that raises it.
 */
#include "gossip/base/text.h"
#include "gossip/base/units.h"
#include "node/core/query/private.h"

#include <inttypes.h>

const char *cap_option_name(enum cap_kind kind)
{
    static const char *const names[] = {
        [CAP_NONE] = "none",         [CAP_MAX_RUNNING] = "max-running",
        [CAP_LIMIT] = "limit",       [CAP_MAX_CPUS] = "max-cpus",
        [CAP_MAX_GPUS] = "max-gpus", [CAP_MAX_MEMORY] = "max-memory",
        [CAP_USER_MAX] = "user-max", [CAP_NO_SURPLUS] = "no-surplus",
    };
    return names[kind];
}

static void append_amount(enum cap_kind kind, uint64_t amount, struct buf *out)
{
    if (kind == CAP_MAX_MEMORY)
        buf_append_string(out, units_format_size(amount).text);
    else
        buf_printf(out, "%" PRIu64, amount);
}

static void append_figures(const struct cap *cap, const char *unit, struct buf *out)
{
    append_amount(cap->kind, cap->used, out);
    buf_append_string(out, " of ");
    append_amount(cap->kind, cap->max, out);
    buf_printf(out, " %s in use, and a task takes ", unit);
    append_amount(cap->kind, cap->each, out);
}

/* --max replaces all three parts, so the command repeats those that stay. */
static void append_new_max(const struct cap *cap, struct amounts max, struct buf *out)
{
    const struct {
        enum cap_kind kind;
        const char *name;
        uint64_t amount;
    } parts[] = {{CAP_MAX_CPUS, "cpus", max.cpus},
                 {CAP_MAX_GPUS, "gpus", max.gpus},
                 {CAP_MAX_MEMORY, "memory", max.memory_mib}};
    const char *separator = "--max ";
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (parts[i].amount == NO_CAP)
            continue;
        buf_printf(out, "%s%s=", separator, parts[i].name);
        append_amount(parts[i].kind,
                      parts[i].kind == cap->kind ? cap->used + cap->each : parts[i].amount, out);
        separator = ",";
    }
}

static void explain_queue_cap(const struct explanation *explanation, const struct cap *cap)
{
    struct buf *out = explanation->detail;
    if (cap->kind == CAP_USER_MAX) {
        buf_printf(out, "the --user-max of queue %s holds it: ", cap->name);
        text_append_printable(out, explanation->job->spec->owner);
        buf_append_string(out, " has ");
    } else if (cap->kind == CAP_NO_SURPLUS) {
        buf_printf(out, "the quota of queue %s holds it, with --no-surplus: the queue has ",
                   cap->name);
    } else {
        buf_printf(out, "the --max of queue %s holds it: the queue has ", cap->name);
    }
    append_figures(cap,
                   cap->kind == CAP_MAX_MEMORY ? "of memory"
                   : cap->kind == CAP_MAX_GPUS ? "gpus"
                                               : "cpus",
                   out);
    buf_printf(out, "; 'shoal queue set %s ", cap->name);
    const struct tree *tree = policy_tree(explanation->query->policy);
    if (cap->kind == CAP_USER_MAX)
        buf_printf(out, "--user-max %" PRIu64, cap->used + cap->each);
    else if (cap->kind == CAP_NO_SURPLUS)
        buf_append_string(out, "--surplus");
    else
        append_new_max(cap, tree_state(tree, tree_find(tree, cap->name)).settings->max, out);
    buf_append_string(out,
                      cap->kind == CAP_NO_SURPLUS ? "' lets it borrow" : "' lets one more start");
}

static void explain_own_cap(const struct explanation *explanation, const struct cap *cap)
{
    int32_t max_running = job_max_running(explanation->job);
    buf_printf(explanation->detail, "its --max-running allows %" PRIu64 " at a time", cap->max);
    if (max_running < 0)
        buf_printf(explanation->detail, " (%g%% of the slots that match)", max_running / -100.0);
    buf_printf(explanation->detail,
               "; 'shoal set %s --max-running %" PRIu64 "' lets one more start",
               job_id_format(explanation->job->id).text, cap->used + 1);
}

static const char *explain_cap_reservation(struct explanation *explanation,
                                           const struct cap *tightest)
{
    struct pick_view view =
        policy_pick_view(explanation->query->policy, swim_self(explanation->query->swim));
    view.last_job = worker_last_job(explanation->query->worker);
    struct queued_job queued = job_as_queued(explanation->job);
    struct cap_reservation kept = pick_cap_reservation(&view, &queued);
    if (kept.tasks > 0)
        return NULL;
    bool is_limit = kept.cap.kind == CAP_LIMIT;
    explanation->why->cap = *tightest;
    buf_printf(explanation->detail,
               "what is free under the %s %s is kept for job %s, which is ahead of it and needs "
               "more at once",
               is_limit ? "limit" : "cap of queue", kept.cap.name, job_id_format(kept.job).text);
    return is_limit ? "limit" : "quota";
}

/* No heir releases the permits of an at-most-once job, so they count while its steward is away. */
static void explain_stranded_permit(struct explanation *explanation, const struct cap *cap)
{
    const struct query *query = explanation->query;
    struct cap_name name =
        cap->kind == CAP_LIMIT ? cap_of_limit(cap->name) : cap_of_queue(cap->name);
    job_id_vec ids = policy_permitted_jobs(query->policy);
    vec_each (id, &ids) {
        const struct job *job = ledger_job(query->ledger, *id);
        if (!job->spec->at_most_once || !job_counts_against(job, name.text) ||
            !peer_job_lacks_steward(query->peer, job))
            continue;
        buf_printf(explanation->detail, "; job %s holds a part of it, and ",
                   job_id_format(*id).text);
        struct explanation of_holder = *explanation;
        of_holder.job = job;
        explain_absent_steward(&of_holder);
        break;
    }
    vec_free(&ids);
}

const char *explain_cap(struct explanation *explanation)
{
    struct cap cap = policy_cap(explanation->query->policy, explanation->job);
    if (cap.room > 0)
        return explain_cap_reservation(explanation, &cap);
    explanation->why->cap = cap;
    if (cap.kind == CAP_MAX_RUNNING) {
        explain_own_cap(explanation, &cap);
        return "max-running";
    }
    if (cap.kind == CAP_LIMIT) {
        buf_printf(explanation->detail, "the limit %s holds it: it has ", cap.name);
        append_figures(&cap, "units", explanation->detail);
        buf_printf(explanation->detail, "; 'shoal limit set %s %" PRIu64 "' lets one more start",
                   cap.name, cap.used + cap.each);
    } else {
        explain_queue_cap(explanation, &cap);
    }
    explain_stranded_permit(explanation, &cap);
    explain_ahead(explanation);
    return cap.kind == CAP_LIMIT ? "limit" : "quota";
}

static const struct queue *leaf_of(const struct tree *tree, const struct job *job)
{
    return tree_leaf_for(tree, spec_queue(job->spec));
}

static bool is_below_quota(const struct queue_state *state)
{
    return state->has_quota && (double)state->usage.cpus < state->quota_cpus;
}

/* Finds the two sibling queues at which the paths to two leaves divide. False if they do not. */
static bool find_fork(const struct tree *tree, const struct queue *own_leaf,
                      const struct queue *other_leaf, struct queue_state *own,
                      struct queue_state *other)
{
    for (const struct queue *a = own_leaf; a; a = own->parent) {
        *own = tree_state(tree, a);
        for (const struct queue *b = other_leaf; b; b = other->parent) {
            *other = tree_state(tree, b);
            if (own->parent == other->parent)
                return a != b;
        }
    }
    return false;
}

static void append_quota(const struct queue_state *state, struct buf *out)
{
    buf_printf(out, "queue %s uses %" PRIu64 " of its quota of %g cpus", state->name,
               state->usage.cpus, state->quota_cpus);
}

const char *explain_quota(struct explanation *explanation)
{
    const struct tree *tree = policy_tree(explanation->query->policy);
    const struct named_jobs *ahead = &explanation->why->ahead;
    const struct queue *leaf = leaf_of(tree, explanation->job);
    struct buf *out = explanation->detail;
    struct queue_state own = {0};
    struct queue_state other = {0};
    if (ahead->named > 0 &&
        find_fork(tree, leaf, leaf_of(tree, ledger_job(explanation->query->ledger, ahead->ids[0])),
                  &own, &other) &&
        is_below_quota(&other) && !is_below_quota(&own)) {
        buf_append_string(out, "; ");
        append_quota(&other, out);
        buf_append_string(out, ", so it goes first, while ");
        if (own.has_quota)
            append_quota(&own, out);
        else
            buf_printf(out, "queue %s has no quota", own.name);
        buf_printf(out, "; 'shoal queue set %s --quota CPUS' changes that", own.name);
        return own.has_quota ? "quota" : NULL;
    }
    for (const struct queue *queue = leaf; queue; queue = own.parent) {
        own = tree_state(tree, queue);
        if (!is_below_quota(&own))
            continue;
        buf_append_string(out, "; ");
        append_quota(&own, out);
        if (!own.settings->preempt)
            buf_printf(
                out,
                ", and 'shoal queue set %s --preempt' lets it take back what others have borrowed",
                own.name);
        break;
    }
    return NULL;
}
