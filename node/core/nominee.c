#include "node/core/state.h"

enum {
    MAX_SAMPLE = 64
};

void nominees_add(struct core *core, struct nominees *nominees, const struct member *member)
{
    if (steward_is_absent(member) || member->identity->id == core->link.self)
        return;
    node_id id = member->identity->id;
    vec_each (nominee, &nominees->list)
        if (nominee->id == id)
            return;
    vec_push(&nominees->list, (struct nominee){id});
    swim_probe(core->swim, id, nominees->token);
}

void nominees_add_sample(struct core *core, struct nominees *nominees)
{
    const struct member *sample[MAX_SAMPLE];
    node_id ids[MAX_SAMPLE];
    size_t count = swim_sample(core->swim, sample, MAX_SAMPLE);
    for (size_t i = 0; i < count; i++)
        ids[i] = sample[i]->identity->id;
    for (size_t i = 0; i < count; i++)
        nominees_add(core, nominees, swim_find(core->swim, ids[i]));
    vec_each (nominee, &nominees->list)
        if (revision_of(swim_find(core->swim, nominee->id)) >= core_revision(core))
            return;
    struct view stewards = core_stewards(core, core_revision(core));
    nominees_add(core, nominees, rank_steward(&stewards, nominees->token));
}

void nominees_probed(struct nominees *nominees, node_id id, uint64_t token, bool answered)
{
    if (token != nominees->token)
        return;
    vec_each (nominee, &nominees->list)
        if (nominee->id == id)
            *nominee = (struct nominee){id, answered, true};
}

bool nominees_are_settled(const struct nominees *nominees)
{
    vec_each (nominee, &nominees->list)
        if (!nominee->is_settled)
            return false;
    return true;
}

const struct member *nominees_choose(const struct core *core, const struct nominees *nominees,
                                     uint64_t job_hash, uint32_t revision)
{
    const struct member *best = can_steward(swim_self(core->swim)) ? swim_self(core->swim) : NULL;
    vec_each (nominee, &nominees->list) {
        const struct member *member = swim_find(core->swim, nominee->id);
        if (nominee->has_answered && !steward_is_absent(member) &&
            revision_of(member) >= revision &&
            (!best || steward_weight(member, job_hash) > steward_weight(best, job_hash)))
            best = member;
    }
    return best;
}
