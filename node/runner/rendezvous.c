#include "node/runner/rendezvous.h"

#include "node/io/data_dir.h"
#include "node/runner/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define LOCK_FILE "lock"

enum {
    BACKLOG = 16
};

/* Closes `fd` if it is open, and returns -1. */
static int give_up(int fd, struct error *error, const char *what)
{
    error_failed(error, "cannot %s: %s", what, strerror(errno));
    if (fd >= 0)
        close(fd);
    return -1;
}

int rendezvous_open_folder(const char *data_dir, struct error *error)
{
    int parent = open(data_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (parent < 0)
        return give_up(-1, error, "open the data directory");
    if (mkdirat(parent, RUNNER_FOLDER, 0700) == 0 ? fsync(parent) < 0 : errno != EEXIST)
        return give_up(parent, error, "make its folder");
    int folder = openat(parent, RUNNER_FOLDER, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0)
        return give_up(parent, error, "open its folder");
    close(parent);
    struct stat status;
    if (fstat(folder, &status) < 0 || ((status.st_mode & 0077) && fchmod(folder, 0700) < 0))
        return give_up(folder, error, "make its folder private");
    if (status.st_uid != geteuid()) {
        error_failed(error, "its folder belongs to another user: run the agent as that user, or "
                            "chown the data directory");
        close(folder);
        return -1;
    }
    return folder;
}

int rendezvous_lock(int folder, bool *busy, struct error *error)
{
    int fd = openat(folder, LOCK_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return give_up(-1, error, "open its lock");
    /* Unlike flock(), a POSIX lock is not inherited by a task that is being launched. */
    struct flock lock = {.l_type = F_WRLCK};
    if (fcntl(fd, F_SETLK, &lock) == 0)
        return fd;
    *busy = errno == EAGAIN || errno == EACCES;
    if (!*busy || fcntl(fd, F_GETLK, &lock) < 0)
        return give_up(fd, error, "take its lock");
    error_failed(error, "another runner, process %d, holds the lock but does not listen: kill it",
                 lock.l_pid);
    close(fd);
    return -1;
}

/* The address goes through /proc/self/fd, since the folder's own path may be too long for one. */
static struct sockaddr_un address_in(int folder)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" RUNNER_SOCKET, folder);
    return address;
}

static int make_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

int rendezvous_listen(int folder, struct error *error)
{
    struct sockaddr_un address = address_in(folder);
    unlinkat(folder, RUNNER_SOCKET, 0);
    int fd = make_socket();
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(fd, BACKLOG) < 0)
        return give_up(fd, error, "listen on its socket");
    return fd;
}

/* Returns `fd` if the process at its other end runs as our user. Otherwise it closes it and returns
 * -1. */
static int check_peer(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid())
        return fd;
    close(fd);
    return -1;
}

int rendezvous_accept(int listener)
{
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    return fd < 0 ? -1 : check_peer(fd);
}

int rendezvous_connect(int folder)
{
    struct sockaddr_un address = address_in(folder);
    int fd = make_socket();
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return give_up(fd, NULL, "connect");
    return check_peer(fd);
}

/* Returns an errno, or 0. */
static int spawn(char **argv, int connection, pid_t *pid)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, connection, RUNNER_FIRST_FD);
    /* It outlives the agent, so it must not hold the agent's terminal or pipes open. */
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);

    /* sigfillset() leaves out the C library's own signals, which would then stay ignored. */
    sigset_t all;
    memset(&all, 0xff, sizeof(all));
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);

    int failure = posix_spawn(pid, "/proc/self/exe", &files, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return failure;
}

int rendezvous_spawn(const char *data_dir, bool expect_journal, pid_t *pid, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return give_up(-1, error, "make a socket");
    char *argv[] = {program_invocation_name, "runner", (char *)data_dir,
                    expect_journal ? RUNNER_RESUME : RUNNER_FRESH, NULL};
    int failure = spawn(argv, ends[1], pid);
    close(ends[1]);
    errno = failure;
    return failure ? give_up(ends[0], error, "execute /proc/self/exe") : ends[0];
}
