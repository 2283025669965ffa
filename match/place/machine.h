/* What a machine offers to jobs: the meaning of a member's profile. */
#pragma once

#include "match/expr/expr.h"

struct resources {
    uint32_t cpus;
    uint32_t memory_mib;
};

struct machine {
    struct attrs *attrs; /* all but `load`, which travels apart */
    struct resources capacity;
    char *only_user; /* the one owner whom an unprivileged agent serves; NULL for everybody */
    uint64_t serial; /* from the class pool, never reused: it keys cached verdicts */
};

void machine_encode(struct buf *out, const struct machine *machine);
/* NULL for malformed bytes. */
struct machine *machine_decode(struct slice bytes, uint64_t serial);
/* Frees the struct too. Takes NULL. */
void machine_destroy(struct machine *machine);

/* How many tasks that each need `demand` fit beside what is used. A demand has at least one cpu. */
uint32_t resources_room(struct resources capacity, struct resources used, struct resources demand);
