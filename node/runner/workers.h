/* Threads for what may block: looking a user up, entering a directory, executing a program,
 * removing a scratch directory. Work that hangs holds up no other. They are made on demand and
 * never end, since the tasks that a thread starts are its children. */
#pragma once

#include "gossip/base/error.h"

#include <time.h>

struct work {
    void (*run)(void *context);  /* on a worker */
    void (*done)(void *context); /* then in workers_collect(); it may free the work */
    void *context;
    struct work *next;
    _Atomic clockid_t clock; /* its worker's CPU clock; 0 while it waits for one */
};

struct workers;

struct workers *workers_create(struct error *error);
/* With work outstanding, the threads are left to the end of the process. Takes NULL. */
void workers_destroy(struct workers *workers);
bool workers_are_busy(const struct workers *workers);
/* Readable when there is work to collect. */
int workers_fd(const struct workers *workers);
void workers_submit(struct workers *workers, struct work *work);
void workers_collect(struct workers *workers);
/* Adds threads if work waits behind some that hangs. Returns when to step again. */
int64_t workers_step(struct workers *workers, int64_t now_ms);
/* A number that grows while the work runs, and stands still while it hangs. */
int64_t work_progress(const struct work *work);
