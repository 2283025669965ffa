/* A job's script, which only its owner and administrators may read. */
#pragma once

#include "match/place/spec.h"

/* Clients used to put an #SBATCH script into the command, as its last words. This gives how many
 * words come before the script: all of them, in any other command. */
size_t script_first_word(const string_vec *command);
