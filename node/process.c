#include "node/process.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    WANTED_OPEN_FILES = 65536
};

static const char port_variable[] = "SHOAL_RESTART_PORT";

static void set_open_files(uint64_t soft)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    limit.rlim_cur = MIN(soft, limit.rlim_max);
    setrlimit(RLIMIT_NOFILE, &limit);
}

uint64_t process_raise_open_files(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_cur < WANTED_OPEN_FILES)
        set_open_files(WANTED_OPEN_FILES);
    return limit.rlim_cur;
}

void process_hold_signals(bool hold)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    pthread_sigmask(hold ? SIG_BLOCK : SIG_UNBLOCK, &signals, NULL);
}

/* As it was given to exec. /proc/self/exe would lead to the old file after an upgrade, and would
 * have passed through any symbolic link that the upgrade changes. The agent never changes its
 * working directory, so a relative path holds. */
static const char *program_path(void)
{
    const char *path = (const char *)getauxval(AT_EXECFN);
    return path ? path : "/proc/self/exe";
}

static bool cannot_restart(struct error *error)
{
    return error_failed(error, "cannot restart: %s: %s; put the program back there", program_path(),
                        strerror(errno));
}

bool process_can_restart(struct error *error)
{
    return access(program_path(), X_OK) == 0 || cannot_restart(error);
}

bool process_restart(char **argv, uint64_t open_files, uint16_t port, struct error *error)
{
    char number[8];
    snprintf(number, sizeof(number), "%u", (unsigned)port);
    setenv(port_variable, number, 1);
    set_open_files(open_files);
    execv(program_path(), argv);
    cannot_restart(error);
    unsetenv(port_variable);
    process_raise_open_files();
    return false;
}

uint16_t process_take_port(void)
{
    const char *text = getenv(port_variable);
    unsigned long port = text ? strtoul(text, NULL, 10) : 0;
    unsetenv(port_variable);
    return port <= UINT16_MAX ? (uint16_t)port : 0;
}
