/* For preloaded libraries whose calls hang for as long as a test wants. */
#pragma once

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* If the file that the environment variable names exists, adds a byte to it, and waits for it to be
 * removed. */
static inline void wait_while_stuck(const char *variable)
{
    const char *path = getenv(variable);
    int fd = path ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (fd < 0)
        return;
    if (write(fd, "", 1) != 1)
        abort();
    close(fd);
    while (access(path, F_OK) == 0)
        usleep(1000);
}
