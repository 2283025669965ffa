/* Prints every attempt of `shoal run`'s job once and whole. It remembers how far it has come in
 * each, since an attempt may be read before its turn, or be cut off and come back. */
#pragma once

#include "gossip/base/map.h"
#include "tools/cli/feeder.h"
#include "tools/cli/spool.h"

struct printer {
    struct stream stream;
    struct feeder feeder;
    struct spool spool;
    struct map places; /* by index and locator */
    bool knows_sizes;  /* the job's results say how much each attempt wrote */
};

/* Prints what is new of an attempt. One that runs is fed and followed until it ends. */
bool printer_print(struct printer *printer, const json_t *attempt, int64_t last_number,
                   struct error *error);
/* Takes the output of a later task that holds a slot while it waits to be read, until that task
 * ends or falls silent. */
bool printer_unblock(struct printer *printer, const json_t *attempt, struct error *error);
/* Once its task is over: notes whether some of its output is missing, and forgets it. */
void printer_conclude(struct printer *printer, const json_t *attempt);
void printer_free(struct printer *printer);
