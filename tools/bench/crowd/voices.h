/* Speaking for other members takes the membership's private header, which is kept to this file. */
#pragma once

#include "gossip/swim/swim.h"

/* Gives a random peer a new load, and spreads that. */
void voices_change_a_load(struct swim *swim, node_id except);
/* Trades the sender's status, with which a membership message begins, for that member's. */
void voices_put_status(const struct swim *swim, node_id id, struct reader *body, struct buf *out);
