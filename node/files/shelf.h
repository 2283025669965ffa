/* The packs on this machine's disk. */
#pragma once

#include "gossip/base/map.h"
#include "gossip/base/vec.h"
#include "node/files/crew.h"
#include "node/files/draft.h"

/* What a run of another agent answered when asked to keep a pack. */
struct promise {
    uint64_t agent_run;
    bool keeps;
    int64_t until_ms; /* then it is asked again */
};

struct pack {
    struct copy copy;
    uint32_t pins; /* while there are any, its file stays */
    bool is_discarded;
    bool is_spare;     /* only a cached copy, which may make room for others */
    bool is_only_copy; /* no peer would keep it, when they were last asked */
    node_id needed_by; /* the machine that it came from, while a job needs it; else 0 */
    int64_t used_ms;
    VEC(struct promise) promises;
};

struct shelf {
    char *folder;
    struct map packs;  /* by pack_key() */
    struct map owners; /* the bytes of their packs */
    string_vec trash;
    string_vec trash_in_hand;
    struct chore emptying;
};

/* Takes over `folder`, and reads it. Whatever is no pack goes. */
void shelf_open(struct shelf *shelf, char *folder, int64_t now_ms);
/* After every pin is gone. */
void shelf_close(struct shelf *shelf);
/* Removes discarded files, off the loop. */
void shelf_step(struct shelf *shelf, struct crew *crew);

struct pack *shelf_find(const struct shelf *shelf, const struct pack_id *id);
/* Takes a committed draft in. If the pack is there already, the new copy goes. */
NEVER_NULL struct pack *shelf_adopt(struct shelf *shelf, const struct copy *copy, int64_t now_ms);
uint64_t shelf_bytes_of(const struct shelf *shelf, uint64_t owner);
/* Whether the owner's packs take more than is left for everybody else. */
bool shelf_is_over_share(const struct shelf *shelf, uint64_t owner);
/* Returns the pack. */
struct pack *shelf_pin(struct pack *pack);
/* Takes NULL. */
void shelf_unpin(struct shelf *shelf, struct pack *pack, int64_t now_ms);
/* It can no longer be found, and goes with its last pin. Takes NULL. */
void shelf_discard(struct shelf *shelf, struct pack *pack);
/* Discards the packs that nothing has needed or used since then, and the spare ones that were used
 * longest ago until the rest fit in `cache_bytes`. */
void shelf_trim(struct shelf *shelf, int64_t unused_since_ms, uint64_t cache_bytes);

/* The names in a folder of the agent's own, which is made if need be. The caller frees them. */
string_vec shelf_list_folder(const char *folder);
