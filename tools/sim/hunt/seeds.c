/* Runs each seed in a process of its own, so that a failed assertion or an endless loop counts as
 * one failure and the hunt goes on. A lone seed runs in this process, for a debugger. */
#include "tools/sim/hunt/hunt.h"
#include "tools/sim/hunt/story.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_BRANCHES = 1024,
    MAX_BRANCH_BYTES = 96,
    MAX_SEED_CPU_S = 600,
    EXIT_BROKEN_PROMISE = 3, /* the sanitizers use 1 */
};

struct branch {
    char name[MAX_BRANCH_BYTES];
    uint64_t count;
};

/* In memory that the children share. One runs at a time. */
struct tally {
    struct branch branches[MAX_BRANCHES];
    size_t count;
    uint64_t starts;
    uint64_t messages;
};

static void add_reach(void *context, const char *name, uint64_t count)
{
    struct tally *tally = context;
    size_t index = 0;
    while (index < tally->count &&
           strncmp(tally->branches[index].name, name, MAX_BRANCH_BYTES - 1) != 0)
        index++;
    if (index == MAX_BRANCHES)
        return;
    if (index == tally->count)
        snprintf(tally->branches[tally->count++].name, MAX_BRANCH_BYTES, "%s", name);
    tally->branches[index].count += count;
}

static int compare_branches(const void *a, const void *b)
{
    return strcmp(((const struct branch *)a)->name, ((const struct branch *)b)->name);
}

static void print_tally(struct tally *tally)
{
    qsort(tally->branches, tally->count, sizeof(*tally->branches), compare_branches);
    for (size_t i = 0; i < tally->count; i++)
        printf("%10" PRIu64 "  %s\n", tally->branches[i].count, tally->branches[i].name);
    printf("%" PRIu64 " tasks started, %" PRIu64 " messages sent\n", tally->starts,
           tally->messages);
}

static bool run_seed(const struct hunt_options *options, uint64_t seed, struct tally *tally)
{
    struct sim *sim = story_run(seed, options->trace ? stdout : NULL);
    bool passed = !sim_failure(sim);
    if (!passed)
        printf("seed %" PRIu64 " failed %s\n", seed, sim_failure(sim));
    sim_each_reach(sim, add_reach, tally);
    tally->starts += sim_totals(sim).starts;
    tally->messages += sim_totals(sim).messages;
    sim_destroy(sim);
    return passed;
}

static bool run_seed_apart(const struct hunt_options *options, uint64_t seed, struct tally *tally)
{
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CPU, &(struct rlimit){MAX_SEED_CPU_S, MAX_SEED_CPU_S + 1});
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        exit(run_seed(options, seed, tally) ? EXIT_SUCCESS : EXIT_BROKEN_PROMISE);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0) {
        printf("seed %" PRIu64 " failed to run: %s\n", seed, strerror(errno));
        return false;
    }
    if (WIFSIGNALED(status))
        printf("seed %" PRIu64 " failed: %s\n", seed, strsignal(WTERMSIG(status)));
    else if (status != 0 && WEXITSTATUS(status) != EXIT_BROKEN_PROMISE)
        printf("seed %" PRIu64 " failed: exit status %d\n", seed, WEXITSTATUS(status));
    return status == 0;
}

bool hunt_seeds(const struct hunt_options *options)
{
    struct tally *tally =
        mmap(NULL, sizeof(*tally), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (tally == MAP_FAILED) {
        perror("cannot map memory for the counters");
        return false;
    }
    bool alone = options->first_seed == options->last_seed;
    uint64_t passed = 0;
    uint64_t failed = 0;
    for (uint64_t seed = options->first_seed;; seed++) {
        if (alone ? run_seed(options, seed, tally) : run_seed_apart(options, seed, tally)) {
            passed++;
        } else {
            failed++;
            printf("    replay: %s --seed %" PRIu64 " --trace\n", options->program, seed);
        }
        if (seed == options->last_seed || (failed && options->stop_at_failure))
            break;
    }
    print_tally(tally);
    printf("%" PRIu64 " passed, %" PRIu64 " failed\n", passed, failed);
    munmap(tally, sizeof(*tally));
    return failed == 0;
}
