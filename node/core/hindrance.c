#include "node/core/state.h"

enum {
    MIN_PAUSE_MS = 1000,
    MAX_PAUSE_MS = 3600 * 1000,
    WAITED_PER_PAUSE = 4,
    SHORTENED_SHARE = 16,
    /* With more hindered machines each pauses longer, so that together they try as often as these.
     */
    MACHINES_AT_FULL_PACE = 8,
    /* After so many machines in a row, each makes the next one wait a little longer for its turn.
     */
    UNPACED_MACHINES = 32,
    PACE_MS = 100,
    MIN_UNFIT_PAUSE_MS = 2 * 60 * 1000,
    TRIAL_MS = 2000, /* a task that is held this long has probably started */
    TRIAL_GROWTH = 4,
    TRIAL_RECHECK_MS = 250,
    KEEP_FINISHED_MS = 10 * 60 * 1000,
    MIN_SWEEP_COUNT = 64,
};

struct hindered {
    int64_t first_ms;
    int64_t pause_ms; /* from `latest_ms` */
    int64_t latest_ms;
    bool is_shortened;
};

struct family {
    struct map machines; /* struct hindered, by node id */
    const struct record *latest;
    int64_t latest_ms;
    uint32_t in_a_row; /* machines that met a passing hindrance since one of its tasks ran */
    bool has_run;
};

static uint64_t mix_text(uint64_t hash, const char *text)
{
    return hash_pair(hash, text ? hash_text(text) : 0);
}

/* What passes may lie in any of a job's files. A machine is unfit for a program, or for inputs that
 * are too large; a job that names its program is taken to lack that. */
static struct key family_key(const struct job *job, bool is_unfit)
{
    const struct job_spec *spec = job->spec;
    uint64_t batch = hash_pair(job->id.stream, entry_of(job->submit)->submit.batch.first);
    uint64_t likeness = mix_text(is_unfit, spec->command.items[0]);
    likeness = mix_text(mix_text(likeness, spec->program), spec->cwd);
    if (is_unfit)
        return (struct key){batch, mix_text(likeness, spec->program ? NULL : spec->input_digest)};
    const char *files[] = {spec->input_digest, spec->script_digest, spec->environment_digest,
                           spec->stdin_path,   spec->stdout_path,   spec->stderr_path};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        likeness = mix_text(likeness, files[i]);
    return (struct key){batch, likeness};
}

/* These two give NULL for none, and the second takes it. */
static struct family *find_family(const struct core *core, const struct job *job, bool is_unfit)
{
    const struct map *families = &core->hindrances.families;
    return families->count > 0 ? map_get(families, family_key(job, is_unfit)) : NULL;
}

static struct hindered *find_machine(const struct family *family, node_id machine)
{
    return family ? map_get(&family->machines, key_of(machine)) : NULL;
}

/* Takes NULL. */
static void family_destroy(struct core *core, struct family *family)
{
    if (!family)
        return;
    map_free_values(&family->machines);
    record_release(&core->pool->records, family->latest);
    free(family);
}

static void release_loaded(struct core *core)
{
    vec_each (result, &core->hindrances.loaded)
        record_release(&core->pool->records, *result);
    vec_free(&core->hindrances.loaded);
}

void hindrances_free(struct core *core)
{
    map_each (entry, &core->hindrances.families)
        family_destroy(core, entry->value);
    map_free(&core->hindrances.families);
    release_loaded(core);
}

static bool destroy_if_stale(void *value, void *context)
{
    struct core *core = context;
    struct family *family = value;
    const struct job *job = ledger_job(&core->ledger, family->latest->subject);
    if ((job && !job_is_finished(job)) || core_now_ms(core) - family->latest_ms < KEEP_FINISHED_MS)
        return false;
    family_destroy(core, family);
    return true;
}

static struct family *obtain_family(struct core *core, const struct job *job, bool is_unfit)
{
    struct hindrances *hindrances = &core->hindrances;
    struct family *family = find_family(core, job, is_unfit);
    if (family)
        return family;
    if (hindrances->families.count >= MAX(2 * hindrances->count_after_sweep, MIN_SWEEP_COUNT)) {
        map_remove_if(&hindrances->families, destroy_if_stale, core);
        hindrances->count_after_sweep = hindrances->families.count;
    }
    family = alloc_one(struct family);
    map_put(&hindrances->families, family_key(job, is_unfit), family);
    return family;
}

static int64_t pause_after(const struct family *family, int64_t waited_ms, bool is_unfit)
{
    if (is_unfit)
        return MAX(waited_ms * WAITED_PER_PAUSE, MIN_UNFIT_PAUSE_MS);
    int64_t crowding = (int64_t)(family->machines.count - 1) / MACHINES_AT_FULL_PACE + 1;
    return crowding * MIN(MAX(waited_ms / WAITED_PER_PAUSE, MIN_PAUSE_MS), MAX_PAUSE_MS);
}

/* By this node's clock. Only old records go by their stamps, which a wrong clock may have made. */
static int64_t time_of(const struct core *core, const struct record *result)
{
    uint64_t now_us = core->link.time.wall_us;
    bool is_old = result->author != core->link.self && core->ledger.takes_history;
    uint64_t age_us = is_old ? now_us - MIN(now_us, result->time_us) : 0;
    return core_now_ms(core) - (int64_t)(age_us / 1000);
}

static void note_hindrance(struct core *core, const struct job *job, const struct record *result)
{
    bool is_unfit = entry_of(result)->result.end.hindrance == HINDRANCE_UNFIT;
    struct family *family = obtain_family(core, job, is_unfit);
    int64_t time_ms = time_of(core, result);
    if (!family->latest || time_ms >= family->latest_ms) {
        record_release(&core->pool->records, family->latest);
        family->latest = record_retain(result);
        family->latest_ms = time_ms;
    }
    struct hindered *machine = find_machine(family, result->author);
    if (!machine) {
        machine = alloc_copy(&(struct hindered){time_ms, 0, time_ms}, sizeof(*machine));
        map_put(&family->machines, key_of(result->author), machine);
        family->in_a_row += !is_unfit;
    }
    machine->first_ms = MIN(machine->first_ms, time_ms);
    machine->latest_ms = MAX(machine->latest_ms, time_ms);
    machine->pause_ms = pause_after(family, machine->latest_ms - machine->first_ms, is_unfit);
    machine->is_shortened = false;
}

static void note_run(struct family *family, node_id machine)
{
    if (!family)
        return;
    free(map_remove(&family->machines, key_of(machine)));
    family->in_a_row = 0;
    family->has_run = true;
}

void hindrances_note_result(struct core *core, const struct record *result)
{
    const struct attempt_end *end = &entry_of(result)->result.end;
    bool is_hindered = end->hindrance != HINDRANCE_NONE;
    if (!is_hindered && (core->hindrances.families.count == 0 || end->ending != ENDING_EXITED))
        return;
    if (!core->started) {
        if (result->author != core->link.self) /* after a restart, a machine tries again */
            vec_push(&core->hindrances.loaded, record_retain(result));
        return;
    }
    const struct job *job = ledger_job(&core->ledger, result->subject);
    if (job && is_hindered) {
        note_hindrance(core, job, result);
    } else if (job) {
        note_run(find_family(core, job, false), result->author);
        note_run(find_family(core, job, true), result->author);
    }
}

void hindrances_start(struct core *core)
{
    vec_each (result, &core->hindrances.loaded) {
        const struct job *job = ledger_job(&core->ledger, (*result)->subject);
        /* Which came first, a retry or the hand-back, is not known any more. */
        if (job && !job_is_finished(job) && job->retry_epoch == 0)
            note_hindrance(core, job, *result);
    }
    release_loaded(core);
}

void hindrances_job_changed(struct core *core, const struct job_change *change)
{
    const struct entry *cause = change->cause ? entry_of(change->cause) : NULL;
    bool is_release = cause && cause->kind == ENTRY_CONTROL && cause->control.field == CONTROL_HELD;
    if (!is_release && !(cause && cause->kind == ENTRY_RETRY))
        return;
    struct map *families = &core->hindrances.families;
    family_destroy(core, map_remove(families, family_key(change->job, false)));
    family_destroy(core, map_remove(families, family_key(change->job, true)));
    claimer_stir(core);
}

static bool is_passing(const struct family *family)
{
    return entry_of(family->latest)->result.end.hindrance != HINDRANCE_UNFIT;
}

void hindrances_shorten_pauses(struct core *core)
{
    map_each (entry, &core->hindrances.families) {
        struct hindered *own = find_machine(entry->value, core->link.self);
        if (own && is_passing(entry->value) && !own->is_shortened) {
            own->pause_ms = MAX(own->pause_ms / SHORTENED_SHARE, MIN(own->pause_ms, MIN_PAUSE_MS));
            own->is_shortened = true;
        }
    }
}

void core_end_pauses(struct core *core, struct instant time)
{
    core_set_time(core, time);
    map_each (entry, &core->hindrances.families) {
        struct family *family = entry->value;
        struct hindered *own = find_machine(family, core->link.self);
        if (own && is_passing(family)) {
            own->pause_ms = MIN(own->pause_ms, MIN_PAUSE_MS);
            family->in_a_row = 0;
        }
    }
    claimer_stir(core);
}

bool hindrance_is_known(const struct core *core, const struct job *job, node_id machine)
{
    return find_machine(find_family(core, job, false), machine) ||
           find_machine(find_family(core, job, true), machine);
}

/* 0 if it has none, or it is over. */
static int64_t pause_ends_ms(const struct core *core, const struct family *family, node_id id)
{
    const struct hindered *machine = find_machine(family, id);
    int64_t until_ms = machine ? machine->latest_ms + machine->pause_ms : 0;
    return until_ms > core_now_ms(core) ? until_ms : 0;
}

int64_t hindrance_pause_ends_ms(const struct core *core, const struct job *job, node_id machine)
{
    int64_t passing_ms = pause_ends_ms(core, find_family(core, job, false), machine);
    int64_t unfit_ms = pause_ends_ms(core, find_family(core, job, true), machine);
    return MAX(passing_ms, unfit_ms);
}

static bool stays_away(const void *context, const void *job, node_id machine)
{
    return hindrance_pause_ends_ms(context, job, machine) > 0;
}

struct view hindrance_view(const struct core *core, const struct job *job)
{
    struct view view = core_view(core);
    if (find_family(core, job, false) || find_family(core, job, true))
        view.absence = (struct absence){stays_away, core, job};
    return view;
}

/* Each hand-back costs every node a round of the job, so a search without hope must end. */
static bool has_searched_enough(const struct core *core, const struct job *job,
                                const struct family *unfit)
{
    if (!unfit || unfit->has_run || job->succeeded.count > 0 ||
        MIN(unfit->machines.count, job->rounds.count) < MAX_UNFIT_MACHINES)
        return false;
    vec_each (run, &job->runs)
        if (run_is_live(run) && run->holder != core->link.self && !find_machine(unfit, run->holder))
            return false;
    return true;
}

/* One that stands aside is waited for, but a drain may last for good. */
static bool is_left_to_try(const struct core *core, const struct job *job,
                           const struct family *unfit, const struct member *member)
{
    const struct offer *offer = member_is_up(member) ? offer_of(member) : NULL;
    if (!offer || member->identity->id == core->link.self)
        return false;
    return !find_machine(unfit, member->identity->id) && !offer->draining &&
           class_judge(job->class, offer->machine, member->load_centi).kind == VERDICT_MATCH;
}

static bool any_is_left_to_try(const struct core *core, const struct job *job)
{
    if (core->catchup.is_behind) /* it may not know all the members yet */
        return true;
    const struct family *unfit = find_family(core, job, true);
    if (has_searched_enough(core, job, unfit)) /* the job's author is the likeliest to be fit */
        return is_left_to_try(core, job, unfit, swim_find(core->swim, job->submit->author));
    struct view view = core_view(core);
    for (size_t slot = 0; slot < view.member_count; slot++) {
        const struct member *member = &view.members[slot];
        /* One whose profile has yet to come may match. */
        if (is_left_to_try(core, job, unfit, member) || (member_is_up(member) && !offer_of(member)))
            return true;
    }
    return false;
}

static bool is_akin(const struct core *core, job_id id, const struct job *job, bool is_unfit)
{
    const struct job *other = ledger_job(&core->ledger, id);
    return other && key_equal(family_key(other, is_unfit), family_key(job, is_unfit));
}

/* After a pause a machine tries one task, and then a few for each that has started. */
static struct hindrance_verdict judge_trial(const struct core *core, const struct job *job,
                                            bool is_unfit)
{
    uint64_t allowed = 1;
    uint64_t taken = 0;
    vec_each (open, &core->claimer.claims)
        taken += is_akin(core, open->claim.job, job, is_unfit) ? open->claim.tasks : 0;
    vec_each (task, &core->holder.tasks) {
        if (is_akin(core, task->assignment.id.job, job, is_unfit)) {
            taken++;
            allowed += core_now_ms(core) - task->started_ms >= TRIAL_MS ? TRIAL_GROWTH : 0;
        }
    }
    return (struct hindrance_verdict){allowed - MIN(allowed, taken),
                                      core_now_ms(core) + TRIAL_RECHECK_MS};
}

static int64_t pace_ends_ms(const struct family *passing)
{
    if (!passing || passing->in_a_row <= UNPACED_MACHINES)
        return 0;
    return passing->latest_ms + (int64_t)(passing->in_a_row - UNPACED_MACHINES) * PACE_MS;
}

struct hindrance_verdict hindrance_judge(const struct core *core, const struct job *job)
{
    node_id self = core->link.self;
    const struct family *passing = find_family(core, job, false);
    const struct family *unfit = find_family(core, job, true);
    int64_t until_ms = pause_ends_ms(core, passing, self);
    if (!until_ms && !find_machine(passing, self))
        until_ms = pace_ends_ms(passing);
    if (until_ms > core_now_ms(core))
        return (struct hindrance_verdict){0, until_ms};
    if (find_machine(unfit, self) && any_is_left_to_try(core, job)) {
        until_ms = pause_ends_ms(core, unfit, self);
        return until_ms ? (struct hindrance_verdict){0, until_ms} : judge_trial(core, job, true);
    }
    if (self != job->submit->author && has_searched_enough(core, job, unfit) &&
        any_is_left_to_try(core, job))
        return (struct hindrance_verdict){0, NEVER};
    return find_machine(passing, self) ? judge_trial(core, job, false)
                                       : (struct hindrance_verdict){UINT64_MAX};
}

void hindrance_settle(struct core *core, const struct job *job, struct attempt_end *end)
{
    if (end->ending != ENDING_UNSTARTED || end->hindrance != HINDRANCE_UNFIT ||
        any_is_left_to_try(core, job))
        return;
    link_reach(&core->link, "hindrance: no machine is left to try");
    end->ending = ENDING_CANNOT_START;
}

const struct record *hindrance_latest(const struct core *core, const struct job *job)
{
    const struct family *latest = NULL;
    for (int is_unfit = 0; is_unfit <= 1; is_unfit++) {
        const struct family *family = find_family(core, job, is_unfit);
        if (family && find_machine(family, family->latest->author) &&
            (!latest || family->latest_ms > latest->latest_ms))
            latest = family;
    }
    return latest ? latest->latest : NULL;
}
