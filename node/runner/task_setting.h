/* What the agent has settled or fetched for one task, beside what its job says. */
#pragma once

#include "gossip/base/buf.h"
#include "gossip/base/vec.h"

/* All of it is borrowed. */
struct task_setting {
    const char *directory; /* where it runs; NULL to have the runner make `scratch` */
    /* Unless they are 0, the task is handed back if `directory` is not this very one. */
    uint64_t device;
    uint64_t inode;
    const char *scratch;           /* from scratch_choose(); may be `directory` too */
    bool keeps_leftovers;          /* a `scratch` that is not empty at the end is left in place */
    const string_vec *environment; /* the submitter's whole one, or NULL */
    struct slice script;           /* for SCRIPT_WORD; empty for none */
};
