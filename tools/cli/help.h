/* What is written from the tables of commands and options besides --help: man pages, and the
 * shells' completion. */
#pragma once

#include "tools/cli/commands.h"

typedef VEC(const struct option *) option_list;

/* Those that help lists, in its order, but for a job's. The caller frees the list. */
option_list help_list_options(const struct command *command);

command_fn command_completion, command_manual;
