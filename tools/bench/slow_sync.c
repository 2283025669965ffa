/* A slow disk, for LD_PRELOAD: every sync takes SLOW_SYNC_US longer. As proof of that, each one
 * adds a byte to a file in the folder SLOW_SYNC_TALLY, which is named by the process id.
 * While the file SLOW_SYNC_STUCK exists, a sync adds a byte to it and waits for it to be removed.
 */
#include "tools/bench/stuck.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static void tally(const char *folder)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%d", folder, (int)getpid());
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (fd < 0 || write(fd, "", 1) != 1)
        abort();
    close(fd);
}

static int sync_slowly(long call, int fd)
{
    const char *folder = getenv("SLOW_SYNC_TALLY");
    const char *delay = getenv("SLOW_SYNC_US");
    if (!folder || !delay)
        abort();
    long delay_us = strtol(delay, NULL, 10);
    struct timespec left = {delay_us / 1000000, delay_us % 1000000 * 1000};
    while (nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
    tally(folder);
    wait_while_stuck("SLOW_SYNC_STUCK");
    return (int)syscall(call, fd);
}

int fsync(int fd)
{
    return sync_slowly(SYS_fsync, fd);
}

int fdatasync(int fildes)
{
    return sync_slowly(SYS_fdatasync, fildes);
}

int syncfs(int fd)
{
    return sync_slowly(SYS_syncfs, fd);
}
