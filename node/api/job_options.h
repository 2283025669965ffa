/* The options of a job: one table for the command line, the help, job files and requests. */
#pragma once

#include "match/place/spec.h"
#include "node/api/option.h"

#include <jansson.h>

/* They fill a struct job_spec. A row without a name ends the table. */
extern const struct option job_options[];

/* Reads a job file's object over what `spec` holds: a key replaces the value there, except that
 * repeatable ones are added. On failure `*bad_key`, unless that is NULL, gets the key at fault
 * or NULL. The caller frees the spec either way. */
bool job_options_read(json_t *object, struct job_spec *spec, const char **bad_key,
                      struct error *error);
/* Sorts labels and variables by name, keeps the last of each name, and checks the whole job. It
 * does not ask for a command. */
bool job_options_finish(struct job_spec *spec, struct error *error);
/* What job_options_read() reads back, in a fixed order. */
json_t *job_options_write(const struct job_spec *spec);
