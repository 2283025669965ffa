/* Threads for what may block: looking a user up, entering a directory, executing a program,
 * removing a scratch directory. They are made on demand and never end, since the tasks that a
 * thread starts are its children. */
#pragma once

#include "gossip/base/error.h"

struct work {
    void (*run)(void *context);  /* on a worker */
    void (*done)(void *context); /* then in workers_collect(); it may free the work */
    void *context;
    struct work *next;
};

struct workers;

struct workers *workers_create(struct error *error);
/* No work may be outstanding. Takes NULL. */
void workers_destroy(struct workers *workers);
/* Readable when there is work to collect. */
int workers_fd(const struct workers *workers);
void workers_submit(struct workers *workers, struct work *work);
void workers_collect(struct workers *workers);
