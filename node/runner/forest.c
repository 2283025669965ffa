/* A main process is a subreaper, so while it lives, its task is exactly its descendants. When it
 * dies, those fall to the runner as strays, and their marks tell whose they are.
 *
 * Workers start the main processes, but Linux gives orphans to a subreaper's first thread. So one
 * waitid() on that thread's own children tells whether there is any stray, and a task that leaves
 * none ends without a look at /proc. */
#include "node/runner/forest.h"

#include "gossip/wire/link.h"
#include "node/io/clock.h"
#include "node/runner/census.h"
#include "node/runner/mark.h"
#include "node/runner/protocol.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MIN_CENSUS_GAP_MS = 5,
    CENSUS_GAP_FACTOR = 3, /* censuses take at most a quarter of the loop's time */
    QUIET_CENSUS_GAP_MS = 500,
    /* A census is not atomic, so one can miss a process whose parent dies meanwhile. */
    EMPTY_CENSUSES_NEEDED = 2,
    KILL_PATIENCE_MS = 10000,
    NAMELESS_PATIENCE_MS = 2000,
};

static struct tree *find_by_mark(const struct forest *forest, uint64_t mark)
{
    vec_each (tree, &forest->trees)
        if ((*tree)->mark == mark)
            return *tree;
    return NULL;
}

static struct tree *find_by_main(const struct forest *forest, pid_t pid, bool reaped)
{
    vec_each (tree, &forest->trees)
        if ((*tree)->main == pid && (*tree)->reaped == reaped)
            return *tree;
    return NULL;
}

void forest_add(struct forest *forest, struct tree *tree, int64_t grace_ms)
{
    uint64_t mark;
    do
        mark = forest->family | (++forest->last_serial & ((1U << MARK_TASK_BITS) - 1));
    while (find_by_mark(forest, mark));
    tree->mark = mark;
    tree->grace_ms = grace_ms;
    tree->kill_ms = NEVER;
    vec_push(&forest->trees, tree);
}

void tree_stop(struct tree *tree, int64_t now_ms, int64_t grace_ms)
{
    tree->kill_ms = MIN(tree->kill_ms, now_ms + grace_ms);
    if (tree->term == TERM_NONE)
        tree->term = TERM_WANTED;
}

void tree_kill(struct tree *tree, int64_t now_ms)
{
    tree->kill_ms = MIN(tree->kill_ms, now_ms);
    tree->term = TERM_SENT;
}

void forest_reap(struct forest *forest)
{
    int status;
    struct rusage usage;
    for (pid_t pid; (pid = wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0;) {
        forest->changed = true;
        struct tree *tree = find_by_main(forest, pid, false);
        if (!tree)
            continue;
        tree->reaped = true;
        tree->status = status;
        tree->usage = usage;
        tree->reaped_us = clock_now_us();
    }
}

static bool has_strays(void)
{
    siginfo_t info;
    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL | __WNOTHREAD) == 0;
}

/* Until the main process is reaped, its id cannot go to another process or group. */
static void signal_group(struct tree *tree, int64_t now_ms)
{
    pid_t main = tree->reaped ? 0 : tree->main;
    if (main && tree->launched && tree->term == TERM_WANTED) {
        kill(-main, SIGTERM);
        kill(-main, SIGCONT);
        tree->term = TERM_GROUP_SENT;
    }
    if (now_ms < tree->kill_ms || tree->killing || !tree->main)
        return;
    tree->killing = true;
    tree->kill_ms = now_ms; /* patience counts from here, even if we were frozen */
    if (main && kill(-main, SIGKILL) < 0)
        kill(main, SIGKILL);
}

static bool owes_term(const struct tree *tree)
{
    return tree->launched && (tree->term == TERM_WANTED || tree->term == TERM_GROUP_SENT);
}

static struct tree *find_owner(const struct forest *forest, const struct process *child)
{
    struct tree *tree = find_by_main(forest, child->pid, false);
    if (!tree)
        tree = find_by_mark(forest, mark_of(child->pid));
    if (!tree)
        tree = find_by_main(forest, child->session, false);
    return tree ? tree : find_by_main(forest, child->session, true);
}

static void signal_members(struct tree *tree, const process_vec *members)
{
    tree->alive += members->count;
    vec_each (member, members) {
        bool had_term = tree->term == TERM_GROUP_SENT && (*member)->group == tree->main;
        if (tree->killing)
            census_signal(*member, SIGKILL);
        else if (owes_term(tree) && !had_term)
            census_signal(*member, SIGTERM);
    }
}

/* Returns how many nameless strays it killed: those that have shed their mark and their session,
 * and so could be any finished task's. */
static size_t signal_children(struct forest *forest)
{
    struct census census = census_take();
    pid_t self = getpid();
    pid_t own_session = getsid(0);
    process_vec members = {0};
    size_t nameless = 0;
    vec_each (child, &census.all) {
        /* One that is still in our session has only just been made by a worker. */
        if (child->parent != self || child->session == own_session)
            continue;
        census_tree(&census, child, &members);
        struct tree *owner = find_owner(forest, child);
        /* This catches a process that forks and exits faster than a census. The group lies in one
         * of the task's sessions, and a child that we have not reaped keeps its id taken. */
        if ((!owner || owner->killing) && child->group > 1)
            kill(-child->group, SIGKILL);
        if (owner) {
            signal_members(owner, &members);
            continue;
        }
        vec_each (member, &members)
            nameless += census_signal(*member, SIGKILL);
    }
    vec_free(&members);
    census_free(&census);
    return nameless;
}

static void take_census(struct forest *forest, int64_t now_ms)
{
    vec_each (tree, &forest->trees)
        (*tree)->alive = 0;
    size_t nameless = signal_children(forest);
    vec_each (item, &forest->trees) {
        struct tree *tree = *item;
        if (owes_term(tree))
            tree->term = TERM_SENT;
        if (!tree->reaped)
            continue;
        bool in_doubt = nameless > 0 && now_ms < tree->reaped_us / 1000 + NAMELESS_PATIENCE_MS;
        tree->empty_censuses = tree->alive > 0 || in_doubt ? 0 : tree->empty_censuses + 1;
    }
    forest->changed = nameless > 0;
    forest->census_ms = clock_now_ms();
    forest->census_gap_ms =
        MAX(MIN_CENSUS_GAP_MS, CENSUS_GAP_FACTOR * (forest->census_ms - now_ms));
}

static int64_t census_due_ms(const struct forest *forest)
{
    int64_t due_ms = NEVER;
    vec_each (item, &forest->trees) {
        const struct tree *tree = *item;
        /* A short task is often reaped before its worker has said that it was launched. */
        if (!tree->launched && !tree->killing)
            continue;
        if (owes_term(tree) || tree->killing ||
            (tree->reaped && (forest->changed || tree->empty_censuses > 0)))
            return forest->census_ms + forest->census_gap_ms;
        if (tree->reaped)
            due_ms = forest->census_ms + MAX(QUIET_CENSUS_GAP_MS, forest->census_gap_ms);
    }
    return due_ms;
}

static void remove_gone(struct forest *forest, int64_t now_ms)
{
    bool any_reaped = false;
    vec_each (tree, &forest->trees)
        any_reaped |= (*tree)->reaped;
    bool clean = any_reaped && !has_strays();
    size_t kept = 0;
    vec_each (item, &forest->trees) {
        struct tree *tree = *item;
        bool empty = !tree->main ||
                     (tree->reaped && (clean || tree->empty_censuses >= EMPTY_CENSUSES_NEEDED));
        bool hopeless = tree->killing && forest->census_ms > tree->kill_ms + KILL_PATIENCE_MS;
        tree->gone = tree->launched && (empty || hopeless);
        tree->abandoned = tree->gone && !empty;
        if (!tree->gone)
            forest->trees.items[kept++] = tree;
        if (!tree->gone && tree->reaped)
            tree_stop(tree, now_ms, tree->grace_ms);
    }
    forest->trees.count = kept;
}

int64_t forest_step(struct forest *forest, int64_t now_ms)
{
    remove_gone(forest, now_ms);
    vec_each (tree, &forest->trees)
        signal_group(*tree, now_ms);
    if (census_due_ms(forest) <= now_ms) {
        take_census(forest, now_ms);
        remove_gone(forest, now_ms);
    }
    int64_t next_ms = census_due_ms(forest);
    vec_each (tree, &forest->trees)
        if (!(*tree)->killing)
            next_ms = MIN(next_ms, MAX((*tree)->kill_ms, now_ms + MIN_CENSUS_GAP_MS));
    return next_ms;
}

void forest_free(struct forest *forest)
{
    vec_free(&forest->trees);
}
