/* Which programs a shell script seems to start. It is a guess from the text, and runs nothing. */
#pragma once

#include "gossip/base/vec.h"

/* By its name or path. */
bool shell_is_known(const char *program);
/* The words that stand where a command does, in order, up to where the script chooses another
 * environment or sets PATH. The caller frees them. */
string_vec shell_text_commands(const char *text);
