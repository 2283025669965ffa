/* A pack's keepers are the first two that are up and willing of: the machine that it came from, and
 * then the members by rendezvous. Every machine that has a needed pack sees to it that they do, so
 * no record names them, and whoever is left replaces one that has gone. */
#include "node/files/state.h"

#include "match/place/rank.h"

enum {
    KEEPERS = 2,
    RANKING_MS = 1000,
    PROMISE_MS = 600000,
    REFUSAL_MS = 30000,
    SHUN_SILENT_MS = 10000,
};

static void rank(const struct files *files, uint8_t shard, struct ranking *ranking)
{
    uint64_t weights[RANKED_KEEPERS] = {0};
    size_t count;
    const struct member *members = swim_members(core_members(files->core), &count);
    ranking->count = 0;
    for (const struct member *member = members; member < members + count; member++) {
        if (!member_is_up(member))
            continue;
        /* One that cannot read a job does not know that its packs are needed, so it comes last. */
        uint64_t weight = steward_weight(member, hash_mix(shard)) >> 1 |
                          (uint64_t)(revision_of(member) >= JOB_REVISION) << 63;
        if (ranking->count == RANKED_KEEPERS && weight <= weights[RANKED_KEEPERS - 1])
            continue;
        size_t at = ranking->count < RANKED_KEEPERS ? ranking->count++ : RANKED_KEEPERS - 1;
        for (; at > 0 && weights[at - 1] < weight; at--) {
            weights[at] = weights[at - 1];
            ranking->members[at] = ranking->members[at - 1];
        }
        weights[at] = weight;
        ranking->members[at] = member->identity->id;
    }
}

const struct ranking *keepers_of(struct files *files, const struct pack_id *id)
{
    uint8_t shard = id->digest.bytes[0];
    struct ranking *ranking = &files->rankings[shard];
    size_t peer_count = swim_peer_count(core_members(files->core));
    if (files->now_ms >= ranking->until_ms || peer_count != ranking->peer_count) {
        rank(files, shard, ranking);
        ranking->peer_count = peer_count;
        ranking->until_ms = files->now_ms + RANKING_MS;
    }
    return ranking;
}

static const struct promise *find_promise(struct pack *pack, uint64_t agent_run, int64_t now_ms)
{
    for (size_t i = pack->promises.count; i-- > 0;)
        if (pack->promises.items[i].until_ms <= now_ms)
            vec_remove(&pack->promises, i);
    vec_each (promise, &pack->promises)
        if (promise->agent_run == agent_run)
            return promise;
    return NULL;
}

/* So that many packs do not each wait for a peer that is not yet known to be dead. */
static bool is_shunned(struct files *files, node_id peer)
{
    const int64_t *until_ms = map_get(&files->silent_peers, key_of(peer));
    if (until_ms && *until_ms > files->now_ms)
        return true;
    free(map_remove(&files->silent_peers, key_of(peer)));
    return false;
}

/* The error is set only by a refusal that has just come. */
static enum progress ask_to_keep(struct files *files, struct pack *pack, node_id peer,
                                 struct error *error)
{
    const struct member *member = swim_find(core_members(files->core), peer);
    if (!member_is_up(member))
        return PROGRESS_FAILED;
    uint64_t agent_run = hash_pair(peer, member->identity->run);
    const struct promise *promise = find_promise(pack, agent_run, files->now_ms);
    if (promise)
        return promise->keeps ? PROGRESS_DONE : PROGRESS_FAILED;
    if (is_shunned(files, peer))
        return PROGRESS_FAILED;
    const struct errand *errand =
        errand_ask(files, peer, &(struct files_note){NOTE_KEEP, pack->copy.id});
    if (errand->progress == PROGRESS_WORKING) {
        if (files->now_ms - errand->heard_ms < SILENCE_MS)
            return PROGRESS_WORKING;
        int64_t until_ms = files->now_ms + SHUN_SILENT_MS;
        map_put(&files->silent_peers, key_of(peer), alloc_copy(&until_ms, sizeof(until_ms)));
        return PROGRESS_FAILED;
    }
    bool keeps = errand->progress == PROGRESS_DONE;
    vec_push(&pack->promises,
             (struct promise){agent_run, keeps, files->now_ms + (keeps ? PROMISE_MS : REFUSAL_MS)});
    if (!keeps)
        error_failed(error, "%s: %s", member->identity->name, errand->text);
    return keeps ? PROGRESS_DONE : PROGRESS_FAILED;
}

static bool has_absent_peers(const struct files *files)
{
    size_t count;
    const struct member *members = swim_members(core_members(files->core), &count);
    for (size_t i = 0; i < count; i++)
        if (members[i].identity && members[i].identity->id != files_self(files) &&
            members[i].state != MEMBER_LEFT)
            return true;
    return false;
}

enum progress keep_pack(struct files *files, struct pack *pack, node_id origin, struct error *error)
{
    const struct ranking *ranking = keepers_of(files, &pack->copy.id);
    size_t keepers = 0;
    bool is_keeper = false;
    bool is_working = false;
    error_failed(error, "no peer took a copy");
    for (size_t i = 0; i <= ranking->count && keepers < KEEPERS; i++) {
        node_id candidate = i == 0 ? origin : ranking->members[i - 1];
        if (i > 0 && candidate == origin)
            continue;
        bool is_self = candidate == files_self(files);
        enum progress progress =
            is_self ? PROGRESS_DONE : ask_to_keep(files, pack, candidate, error);
        keepers += progress != PROGRESS_FAILED;
        is_keeper |= is_self;
        is_working |= progress == PROGRESS_WORKING;
    }
    pack->is_spare = !is_keeper && !is_working && keepers == KEEPERS;
    if (is_working)
        return PROGRESS_WORKING;
    pack->is_only_copy = keepers < KEEPERS && has_absent_peers(files);
    return pack->is_only_copy ? PROGRESS_FAILED : PROGRESS_DONE;
}
