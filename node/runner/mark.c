#include "node/runner/mark.h"

#include "gossip/base/hash.h"
#include "node/io/clock.h"
#include "node/runner/census.h"
#include "node/runner/protocol.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define TASK_MASK ((UINT64_C(1) << MARK_TASK_BITS) - 1)

enum {
    SWEEP_PATIENCE_MS = 3000,
    SWEEP_PAUSE_MS = 5,
    LIMITS_FILE_BYTES = 4096,
};

uint64_t mark_family(int folder)
{
    struct stat status = {0};
    fstat(folder, &status);
    /* Far above any real limit, below RLIM_INFINITY, and positive to those who read it signed. */
    return (hash_pair(status.st_dev, status.st_ino) >> 2 | UINT64_C(1) << 62) & ~TASK_MASK;
}

__attribute__((no_sanitize_address)) void mark_self(uint64_t mark)
{
    struct rlimit64 limit = {mark, RLIM64_INFINITY};
    setrlimit64(RLIMIT_LOCKS, &limit);
}

uint64_t mark_of(pid_t pid)
{
    struct rlimit64 limit;
    if (prlimit64(pid, RLIMIT_LOCKS, NULL, &limit) == 0)
        return limit.rlim_cur;
    /* For another user's process, that needs a capability which containers deny even to root. */
    static const char label[] = "Max file locks";
    char text[LIMITS_FILE_BYTES];
    if (errno == ESRCH || !census_read_file(pid, "limits", text, sizeof(text)))
        return 0;
    const char *line = strstr(text, label);
    return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}

static void find_family(const struct census *census, uint64_t family, process_vec *found)
{
    /* Whoever sweeps may have been started by one of the tasks, and so bear its mark. */
    pid_t self = getpid();
    pid_t parent = getppid();
    bool *taken = alloc_zeroed(census->all.count + 1, sizeof(bool));
    process_vec tree = {0};
    vec_each (process, &census->all) {
        if (taken[process - census->all.items] || (mark_of(process->pid) & ~TASK_MASK) != family)
            continue;
        census_tree(census, process, &tree);
        vec_each (member, &tree) {
            bool *seen = &taken[*member - census->all.items];
            if (!*seen && !(*member)->dead && (*member)->pid != self && (*member)->pid != parent)
                vec_push(found, *member);
            *seen = true;
        }
    }
    vec_free(&tree);
    free(taken);
}

/* Returns how many it signalled. */
static size_t sweep_once(uint64_t family)
{
    struct census census = census_take();
    process_vec found = {0};
    find_family(&census, family, &found);
    size_t signalled = 0;
    vec_each (process, &found)
        signalled += census_signal(*process, SIGKILL);
    vec_free(&found);
    census_free(&census);
    return signalled;
}

void mark_sweep(uint64_t family)
{
    int64_t give_up_ms = clock_now_ms() + SWEEP_PATIENCE_MS;
    while (sweep_once(family) > 0 && clock_now_ms() < give_up_ms)
        poll(NULL, 0, SWEEP_PAUSE_MS);
}
