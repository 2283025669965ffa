/* The floor under any scheduler: it only starts a command COUNT times, SLOTS at a time. */
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static bool start_one(char **command)
{
    pid_t child;
    int failure = posix_spawn(&child, command[0], NULL, NULL, command, environ);
    if (failure)
        fprintf(stderr, "spawn_floor: cannot start %s: %s\n", command[0], strerror(failure));
    return !failure;
}

static bool finish_one(void)
{
    int status;
    if (wait(&status) > 0 && status == 0)
        return true;
    fputs("spawn_floor: the command failed\n", stderr);
    return false;
}

int main(int argc, char **argv)
{
    long count = argc > 3 ? strtol(argv[1], NULL, 10) : 0;
    long slots = argc > 3 ? strtol(argv[2], NULL, 10) : 0;
    if (count < 1 || slots < 1) {
        fputs("usage: spawn_floor COUNT SLOTS PROGRAM [ARGUMENT]...\n", stderr);
        return 2;
    }
    /* Step i frees the slot of start i - slots, and then fills it. */
    for (long step = 0; step < count + slots; step++) {
        if (step >= slots && !finish_one())
            return 1;
        if (step < count && !start_one(argv + 3))
            return 1;
    }
    return 0;
}
