#include "node/runner/restraint.h"

#include "gossip/base/units.h"
#include "gossip/wire/link.h"

#include <stdio.h>

void restraint_begin(struct restraint *restraint, const struct resources *demand, int64_t now_ms)
{
    struct cgroup_bounds bounds = restraint->cgroup ? restraint->bounds : (struct cgroup_bounds){0};
    restraint->demand = demand;
    restraint->watched = !bounds.memory || !bounds.cpus;
    if (restraint->watched)
        watch_begin(&restraint->watch, bounds.memory ? 0 : demand->memory_mib,
                    bounds.cpus ? 0 : demand->cpus, now_ms);
}

int64_t restraint_step(struct restraint *restraint, struct watcher *watcher,
                       const struct tree *tree, int64_t now_ms)
{
    if (!tree->launched)
        return NEVER;
    if (restraint->cgroup && now_ms >= tree->kill_ms && !restraint->cgroup_killed) {
        restraint->cgroup_killed = true;
        cgroup_kill(restraint->cgroup);
    }
    if (!restraint->watched || !tree->main || tree->reaped || tree->killing)
        return NEVER;
    return watch_step(watcher, &restraint->watch, tree->main, now_ms);
}

bool restraint_exceeded(const struct restraint *restraint)
{
    return restraint->watch.exceeded;
}

bool restraint_busy(const struct restraint *restraint)
{
    return restraint->watch.weighing;
}

static void add_usage(const struct restraint *restraint, const struct cgroup_usage *usage,
                      struct attempt_end *end)
{
    end->cpu_us = MAX(end->cpu_us, usage->cpu_us);
    end->peak_memory_kib = usage->peak_memory_kib
                               ? usage->peak_memory_kib
                               : MAX(end->peak_memory_kib, restraint->watch.peak_kib);
}

bool restraint_end(struct restraint *restraint, struct watcher *watcher, struct attempt_end *end)
{
    struct cgroup_usage usage = {0};
    if (restraint->cgroup)
        usage = cgroup_usage(restraint->cgroup);
    add_usage(restraint, &usage, end);
    watch_end(watcher, &restraint->watch);

    uint32_t limit_mib = restraint->demand->memory_mib;
    bool killed = end->ending == ENDING_EXITED && usage.killed_for_memory;
    if (killed && usage.reached_limit && limit_mib)
        end->ending = ENDING_OUT_OF_MEMORY;
    if (end->ending == ENDING_OUT_OF_MEMORY) {
        snprintf(end->detail, sizeof(end->detail),
                 "killed for using more than its memory limit of %s: submit it with a larger "
                 "--memory",
                 units_format_size(limit_mib).text);
        return true;
    }
    if (killed)
        snprintf(end->detail, sizeof(end->detail),
                 "one of its processes was killed because the machine ran out of memory: give "
                 "jobs a true --memory, so that they are placed where they fit");
    return killed;
}
