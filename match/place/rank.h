/* Ranking: for a job, the machines that match it and have room go by preference score, and then by
 * the rendezvous hash of the job and the machine. Nodes with the same view rank alike. */
#pragma once

#include "gossip/base/vec.h"
#include "gossip/log/record.h"
#include "gossip/swim/member.h"
#include "match/place/class.h"

enum {
    FIRST_RANK_DELAY_MS = 500
}; /* of the second-best machine */

/* What a member's profile decodes to. */
struct member_offer {
    struct machine *machine;
    bool ailing;   /* its disk is failing, so it takes neither tasks nor stewardships */
    bool draining; /* it takes no more tasks */
};

void offer_encode(struct buf *out, struct slice machine, bool ailing, bool draining);
/* NULL for malformed bytes. */
struct member_offer *offer_decode(struct slice bytes, uint64_t serial);
void offer_destroy(struct member_offer *offer);

static inline bool offer_takes_tasks(const struct member_offer *offer)
{
    return !offer->ailing && !offer->draining && !offer->machine->fault;
}

/* NULL until its profile is known. */
static inline const struct member_offer *offer_of(const struct member *member)
{
    return member->profile ? member->profile->decoded : NULL;
}

/* NULL until its profile is known. */
static inline const struct machine *machine_of(const struct member *member)
{
    return offer_of(member) ? offer_of(member)->machine : NULL;
}

/* The highest revision of jobs that the member is known to understand. Takes NULL. */
static inline uint32_t revision_of(const struct member *member)
{
    return member && offer_of(member) ? offer_of(member)->machine->revision : 0;
}

struct basic_use {
    uint32_t cpus;
    uint32_t memory_mib;
};

/* Machines that stay away from one job, and so are not ranked for it. Zero is none. */
struct absence {
    bool (*includes)(const void *context, const void *job, node_id machine);
    const void *context;
    const void *job;
};

static inline bool absence_includes(const struct absence *absence, node_id machine)
{
    return absence->includes && absence->includes(absence->context, absence->job, machine);
}

/* One node's view of the cluster. Both arrays are indexed by member slot. */
struct cluster_view {
    const struct member *members;
    size_t member_count;
    const struct basic_use *used;
    size_t used_count;
    const struct map *extras_used; /* struct resources by slot, where more than that is in use */
    uint32_t revision;             /* stewards are chosen among those that understand it */
    struct absence absence;
};

struct candidate {
    const struct member *member;
    double score;
    uint64_t hash;
    uint32_t room; /* how many tasks would fit now */
};

typedef VEC(struct candidate) candidate_vec;

static inline uint64_t job_hash_of(struct record_id job)
{
    return hash_pair(job.stream, job.seq);
}

static inline uint64_t rendezvous(uint64_t job_hash, node_id node)
{
    return hash_mix(job_hash ^ node);
}

struct resources view_usage(const struct cluster_view *view, size_t slot);
/* How many such tasks the member in the slot could take now, if it matches. */
uint32_t view_room(const struct cluster_view *view, size_t slot, const struct resources *demand);
/* Every member that is up and matches, best first: those with room before the rest. */
candidate_vec rank_all(const struct cluster_view *view, const struct job_class *class,
                       uint64_t job_hash);
/* The best `most` of those with room, best first. */
candidate_vec rank_best(const struct cluster_view *view, const struct job_class *class,
                        uint64_t job_hash, size_t most);

struct rivalry {
    const struct job_class *class;
    uint64_t job_hash;
    struct candidate self;
    bool by_score_alone; /* the hash does not make a rival */
    uint64_t tasks;      /* that wait; not 0 */
};

/* How many times over the better machines with room could take the waiting tasks: for one task,
 * this machine's rank. It stops counting at `enough`. */
uint64_t rank_among_rivals(const struct cluster_view *view, const struct rivalry *rivalry,
                           uint64_t enough);
/* The worst rank that may claim, uninvited, a job that has waited this long. */
uint64_t rank_allowed_after(int64_t waited_ms);

/* Not up, or unable to write its decisions down. Takes NULL. */
bool member_is_absent(const struct member *member);
/* Whether a member may be given a job's stewardship: it is neither absent nor suspected. */
bool can_steward(const struct member *member);
enum {
    TOP_STEWARD_TIER = 3
};
/* How likely the member is to stay, for jobs of that revision. A transient one ranks lowest, and
 * one that only submits, such as a laptop, ranks below one that runs tasks. */
uint32_t steward_tier(const struct member *member, uint32_t revision);
/* Stewards go by this, highest first: by tier, and then by rendezvous. */
uint64_t steward_weight(const struct member *member, uint64_t job_hash, uint32_t revision);
/* NULL if no member can. */
const struct member *rank_steward(const struct cluster_view *view, uint64_t job_hash);
/* Whether that member is the best steward. A suspected member keeps its place in the line here.
 * Otherwise a few lost packets would make the first and the second both take over. */
bool rank_is_steward(const struct cluster_view *view, uint64_t job_hash,
                     const struct member *member);

/* Whether the member in the slot takes tasks and matches, with room or without. */
bool rank_could_take(const struct cluster_view *view, size_t slot, const struct job_class *class,
                     struct candidate *candidate);

/* Of the matching machines that are up, whatever they run now. */
struct supply {
    uint64_t slots;    /* how many tasks they could run at once */
    double best_score; /* of those that take tasks; -INFINITY for none */
    bool may_match;    /* there are slots, or there might be at other loads */
};

struct supply rank_supply(const struct cluster_view *view, const struct job_class *class);
/* Of all machines that are up. */
uint64_t rank_count_cpus(const struct cluster_view *view);
/* By how many cpus the log shows machines to run more than they can: a result is on its way. */
uint64_t rank_count_excess_cpus(const struct cluster_view *view);
/* How many tasks fit now on the machines with at least that score. `except` may be NULL. It stops
 * counting at `enough`. */
uint64_t rank_count_room(const struct cluster_view *view, const struct job_class *class,
                         double least_score, const struct member *except, uint64_t enough);
