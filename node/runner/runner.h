/* The runner: the small process that starts, watches and ends tasks, and outlives the agent. */
#pragma once

/* The hidden command `shoal runner ...`, which only the agent gives. Pass main()'s own arguments,
 * before anything else is set up and before any thread exists. Returns the exit status. */
int runner_main(int argc, char **argv);
