#include "match/place/rank.h"

#include <math.h>

void offer_encode(struct buf *out, struct slice machine, bool ailing, bool draining)
{
    write_bytes(out, machine);
    write_bool(out, ailing);
    write_bool(out, draining);
}

struct member_offer *offer_decode(struct slice bytes, uint64_t serial)
{
    struct reader in = {.rest = bytes};
    struct slice machine = read_bytes(&in);
    struct member_offer offer = {.ailing = read_bool(&in)};
    offer.draining = read_bool(&in);
    offer.machine = in.failed ? NULL : machine_decode(machine, serial);
    return offer.machine ? alloc_copy(&offer, sizeof(offer)) : NULL;
}

void offer_destroy(struct member_offer *offer)
{
    if (offer)
        machine_destroy(offer->machine);
    free(offer);
}

static struct basic_use basic_usage(const struct cluster_view *view, size_t slot)
{
    return slot < view->used_count ? view->used[slot] : (struct basic_use){0};
}

struct resources view_usage(const struct cluster_view *view, size_t slot)
{
    const struct resources *extras =
        view->extras_used ? map_get(view->extras_used, key_of(slot)) : NULL;
    struct resources used = extras ? *extras : (struct resources){0};
    used.cpus = basic_usage(view, slot).cpus;
    used.memory_mib = basic_usage(view, slot).memory_mib;
    return used;
}

uint32_t view_room(const struct cluster_view *view, size_t slot, const struct resources *demand)
{
    const struct member *member = &view->members[slot];
    const struct member_offer *offer = offer_of(member);
    if (!offer || member->state != MEMBER_ALIVE || !offer_takes_tasks(offer))
        return 0;
    const struct resources *capacity = &offer->machine->capacity;
    if (resources_have_extras(demand)) {
        struct resources used = view_usage(view, slot);
        return resources_room(capacity, &used, demand);
    }
    struct basic_use used = basic_usage(view, slot);
    uint32_t by_cpus = amount_room(capacity->cpus, used.cpus, demand->cpus);
    uint32_t by_memory = amount_room(capacity->memory_mib, used.memory_mib, demand->memory_mib);
    return MIN(by_cpus, by_memory);
}

/* False unless the member in the slot is up and matches, and has room if that is needed. */
static bool assess(const struct cluster_view *view, size_t slot, const struct job_class *class,
                   uint64_t job_hash, bool needs_room, struct candidate *candidate)
{
    const struct member *member = &view->members[slot];
    const struct member_offer *offer = member_is_up(member) ? offer_of(member) : NULL;
    if (!offer)
        return false;
    uint32_t room = view_room(view, slot, &class->demand);
    if (needs_room && room == 0)
        return false;
    struct verdict verdict = class_judge(class, offer->machine, member->load_centi);
    if (verdict.kind != VERDICT_MATCH || absence_includes(&view->absence, member->identity->id))
        return false;
    *candidate =
        (struct candidate){member, verdict.score, rendezvous(job_hash, member->identity->id), room};
    return true;
}

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left;
    const struct candidate *b = right;
    if ((a->room > 0) != (b->room > 0))
        return a->room > 0 ? -1 : 1;
    return a->score != b->score ? COMPARE(b->score, a->score) : COMPARE(b->hash, a->hash);
}

candidate_vec rank_all(const struct cluster_view *view, const struct job_class *class,
                       uint64_t job_hash)
{
    candidate_vec all = {0};
    struct candidate candidate;
    for (size_t slot = 0; slot < view->member_count; slot++)
        if (assess(view, slot, class, job_hash, false, &candidate))
            vec_push(&all, candidate);
    vec_sort(&all, compare_candidates);
    return all;
}

candidate_vec rank_best(const struct cluster_view *view, const struct job_class *class,
                        uint64_t job_hash, size_t most)
{
    candidate_vec best = {0};
    struct candidate candidate;
    for (size_t slot = 0; slot < view->member_count; slot++) {
        if (!assess(view, slot, class, job_hash, true, &candidate))
            continue;
        size_t place = best.count;
        while (place > 0 && compare_candidates(&candidate, &best.items[place - 1]) < 0)
            place--;
        if (place < most) {
            vec_insert(&best, place, candidate);
            best.count = MIN(best.count, most);
        }
    }
    return best;
}

uint64_t rank_among_rivals(const struct cluster_view *view, const struct rivalry *rivalry,
                           uint64_t enough)
{
    const struct candidate *self = &rivalry->self;
    uint64_t room = 0;
    struct candidate rival;
    for (size_t slot = 0; slot < view->member_count && room < enough * rivalry->tasks; slot++) {
        const struct member *member = &view->members[slot];
        if (member == self->member || !member->identity)
            continue;
        bool wins_tie = !rivalry->by_score_alone &&
                        rendezvous(rivalry->job_hash, member->identity->id) > self->hash;
        if ((!wins_tie && !rivalry->class->has_preferences) ||
            !assess(view, slot, rivalry->class, rivalry->job_hash, true, &rival))
            continue;
        if (rival.score > self->score || (rival.score == self->score && wins_tie))
            room += MIN(rival.room, rivalry->tasks);
    }
    return room / rivalry->tasks;
}

/* Each half second lets twice as many in, so few claims are wasted however many are idle. The
 * linear term keeps the last steps of a very large pool from coming all at once. */
static double delay_ms_of_rank(uint64_t rank)
{
    return FIRST_RANK_DELAY_MS * log2((double)rank + 1) + (double)rank / 2;
}

uint64_t rank_allowed_after(int64_t waited_ms)
{
    enum {
        WORST_RANK = 1 << 20
    };
    uint64_t allowed = 0;
    if (waited_ms < FIRST_RANK_DELAY_MS)
        return allowed;
    for (uint64_t step = WORST_RANK / 2; step > 0; step /= 2)
        if (delay_ms_of_rank(allowed + step) <= (double)waited_ms)
            allowed += step;
    return allowed;
}

bool member_is_absent(const struct member *member)
{
    return !member_is_up(member) || (offer_of(member) && offer_of(member)->ailing);
}

bool can_steward(const struct member *member)
{
    return !member_is_absent(member) && member->state == MEMBER_ALIVE;
}

uint32_t steward_tier(const struct member *member, uint32_t revision)
{
    /* Agents of revision 0 do not know this rule, and all must agree on the heirs to their jobs. */
    bool only_submits =
        revision > 0 && machine_of(member) && machine_of(member)->capacity.cpus == 0;
    return TOP_STEWARD_TIER - 2 * member->identity->transient - only_submits;
}

uint64_t steward_weight(const struct member *member, uint64_t job_hash, uint32_t revision)
{
    /* Mixed once more, so that a job's steward is not also its first choice of machine. */
    uint64_t hash = hash_mix(rendezvous(job_hash, member->identity->id));
    return (uint64_t)steward_tier(member, revision) << 62 | hash >> 2;
}

static bool is_in_the_running(const struct cluster_view *view, const struct member *member)
{
    return !member_is_absent(member) &&
           (view->revision == 0 || revision_of(member) >= view->revision);
}

const struct member *rank_steward(const struct cluster_view *view, uint64_t job_hash)
{
    const struct member *best = NULL;
    uint64_t best_weight = 0;
    for (size_t slot = 0; slot < view->member_count; slot++) {
        const struct member *member = &view->members[slot];
        if (is_in_the_running(view, member) && can_steward(member) &&
            steward_weight(member, job_hash, view->revision) >= best_weight) {
            best = member;
            best_weight = steward_weight(member, job_hash, view->revision);
        }
    }
    return best;
}

bool rank_is_steward(const struct cluster_view *view, uint64_t job_hash,
                     const struct member *member)
{
    uint64_t weight = steward_weight(member, job_hash, view->revision);
    for (size_t slot = 0; slot < view->member_count; slot++)
        if (is_in_the_running(view, &view->members[slot]) &&
            steward_weight(&view->members[slot], job_hash, view->revision) > weight)
            return false;
    return is_in_the_running(view, member) && can_steward(member);
}

bool rank_could_take(const struct cluster_view *view, size_t slot, const struct job_class *class,
                     struct candidate *candidate)
{
    return assess(view, slot, class, 0, false, candidate) &&
           offer_takes_tasks(offer_of(candidate->member));
}

struct supply rank_supply(const struct cluster_view *view, const struct job_class *class)
{
    struct supply supply = {0, -INFINITY};
    const struct resources nothing = {0};
    struct candidate candidate;
    for (size_t slot = 0; slot < view->member_count; slot++) {
        if (!assess(view, slot, class, 0, false, &candidate))
            continue;
        supply.slots += resources_room(&offer_of(candidate.member)->machine->capacity, &nothing,
                                       &class->demand);
        if (offer_takes_tasks(offer_of(candidate.member)))
            supply.best_score = MAX(supply.best_score, candidate.score);
    }
    supply.may_match = supply.slots > 0;
    for (size_t slot = 0; slot < view->member_count && !supply.may_match; slot++) {
        const struct member *member = &view->members[slot];
        supply.may_match = member_is_up(member) && offer_of(member) &&
                           class_may_match(class, offer_of(member)->machine);
    }
    return supply;
}

uint64_t rank_count_cpus(const struct cluster_view *view)
{
    uint64_t cpus = 0;
    for (size_t slot = 0; slot < view->member_count; slot++)
        if (member_is_up(&view->members[slot]) && offer_of(&view->members[slot]))
            cpus += offer_of(&view->members[slot])->machine->capacity.cpus;
    return cpus;
}

uint64_t rank_count_excess_cpus(const struct cluster_view *view)
{
    uint64_t excess = 0;
    for (size_t slot = 0; slot < MIN(view->member_count, view->used_count); slot++) {
        const struct member *member = &view->members[slot];
        uint32_t used = view->used[slot].cpus;
        if (used > 1 && member_is_up(member) && offer_of(member))
            excess += used - MIN(used, offer_of(member)->machine->capacity.cpus);
    }
    return excess;
}

uint64_t rank_count_room(const struct cluster_view *view, const struct job_class *class,
                         double least_score, const struct member *except, uint64_t enough)
{
    uint64_t room = 0;
    struct candidate candidate;
    for (size_t slot = 0; slot < view->member_count && room < enough; slot++)
        if (&view->members[slot] != except && assess(view, slot, class, 0, true, &candidate) &&
            candidate.score >= least_score)
            room += candidate.room;
    return room;
}
