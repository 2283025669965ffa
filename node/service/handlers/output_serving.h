/* Answers queries for captured output from this machine's disk, which is read on a thread. */
#pragma once

#include "node/background/background.h"
#include "node/service/handlers/handlers.h"
#include "node/service/notes/output_note.h"

typedef void output_answer_fn(struct service *service, node_id from, struct query_id id,
                              struct slice note);

/* Returns NULL, and never answers, if too many queries are waiting for the disk. */
struct background_call *output_serve_self(struct service *service, struct output_query query,
                                          output_answer_fn *take_answer);
/* Sends the answer as a note. */
void output_serve_peer(struct service *service, node_id asker, struct output_query query);
