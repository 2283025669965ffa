#include "node/runner/tasks.h"

#include "gossip/wire/link.h"
#include "node/io/clock.h"
#include "node/runner/cleaning.h"
#include "node/runner/mark.h"
#include "node/runner/scratch.h"

#include <assert.h>

enum {
    JOURNAL_RETRY_MS = 1000,
    FILES_PER_TASK = 2 * OUTPUT_STREAM_COUNT,
    SPARE_FILES = 128,
};

struct tasks {
    struct tasks_config config;
    struct forest forest;
    struct watcher watcher;
    VEC(struct task *) all; /* in the order of their starts */
    bool closing;
};

static void recover(struct tasks *tasks, const struct journal_entry *entry)
{
    struct attempt_end end;
    launch_describe_failure(&end, ENDING_VANISHED, -1,
                            "the machine restarted, or its runner process was killed");
    journal_end(tasks->config.journal, &entry->assignment.id, &end);

    struct task *remains = alloc_one(struct task);
    remains->forgotten = true;
    remains->request.user = alloc_string(entry->user);
    remains->scratch = alloc_string(entry->scratch);
    remains->cgroup = entry->cgroup ? alloc_string(entry->cgroup) : NULL;
    vec_push(&tasks->all, remains);
    cleaning_recover(remains, tasks->config.workers);
}

struct tasks *tasks_create(struct tasks_config config)
{
    struct tasks *tasks = alloc_one(struct tasks);
    tasks->config = config;
    tasks->forest.family = config.mark_family;
    watcher_init(&tasks->watcher, config.workers);
    mark_sweep(config.mark_family);
    map_each (item, journal_entries(config.journal)) {
        const struct journal_entry *entry = item->value;
        if (!entry->ended)
            recover(tasks, entry);
    }
    return tasks;
}

void tasks_destroy(struct tasks *tasks)
{
    if (!tasks)
        return;
    assert(tasks->all.count == 0);
    mark_sweep(tasks->config.mark_family);
    vec_free(&tasks->all);
    forest_free(&tasks->forest);
    free(tasks);
}

size_t tasks_count(const struct tasks *tasks)
{
    return tasks->all.count;
}

static void hand_back(struct task *task, enum hindrance hindrance, const char *why)
{
    launch_describe_hindrance(&task->end, hindrance, why);
    task->stage = STAGE_DONE;
}

/* Without spare descriptors, output would be lost, and users would seem to have no groups. */
static bool has_files_for(size_t task_count)
{
    struct rlimit files;
    return getrlimit(RLIMIT_NOFILE, &files) == 0 &&
           task_count * FILES_PER_TASK + SPARE_FILES <= files.rlim_cur;
}

static void enter_in_journal(struct tasks *tasks, struct task *task)
{
    const struct task_request *request = &task->request;
    journal_begin(tasks->config.journal, &request->assignment, request->user, task->scratch,
                  request->at_most_once);
    if (!request->cgroup_parent[0])
        return;
    task->cgroup = cgroup_path(request->cgroup_parent, basename(task->scratch));
    journal_set_cgroup(tasks->config.journal, &request->assignment.id, task->cgroup);
}

void tasks_start(struct tasks *tasks, struct task_request request)
{
    const struct map *entries = journal_entries(tasks->config.journal);
    if (map_get(entries, attempt_id_key(&request.assignment.id))) {
        task_request_free(&request);
        return;
    }
    struct task *task = alloc_one(struct task);
    task->request = request;
    task->streams = tasks->config.streams;
    task->scratch =
        request.scratch[0] ? alloc_string(request.scratch) : scratch_choose(request.scratch_parent);
    vec_push(&tasks->all, task);
    if (tasks->closing)
        hand_back(task, HINDRANCE_NONE, "the runner is shutting down");
    else if (tasks->all.count > MAX_RUNNING_TASKS || entries->count >= MAX_JOURNAL_ENTRIES)
        hand_back(task, HINDRANCE_PASSING, "the runner holds too many tasks");
    else if (!has_files_for(tasks->all.count))
        hand_back(task, HINDRANCE_PASSING,
                  "too many tasks for the agent's hard limit on open files: raise it");
    else
        enter_in_journal(tasks, task);
}

/* The first reason stands, and a task that has exited by itself keeps that ending. */
static void stop(struct task *task, enum ending ending, int64_t grace_ms, const char *why)
{
    task->hurried = true;
    if (task->stage > STAGE_RUNNING)
        return;
    if (!task->stopped && !task->tree.reaped) {
        task->stopped = true;
        launch_describe_failure(&task->end, ending, -1, why);
    }
    if (task->stage == STAGE_RUNNING)
        tree_stop(&task->tree, clock_now_ms(), grace_ms);
    else if (ending == ENDING_AGENT_LEFT || ending == ENDING_VANISHED)
        hand_back(task, HINDRANCE_NONE,
                  why); /* which spares an at-most-once task from being lost */
    else
        task->stage = STAGE_DONE;
}

static struct task *find(const struct tasks *tasks, const struct attempt_id *id)
{
    vec_each (task, &tasks->all)
        if (!(*task)->forgotten && attempt_id_equal(&(*task)->request.assignment.id, id))
            return *task;
    return NULL;
}

void tasks_stop(struct tasks *tasks, const struct attempt_id *id, enum ending ending)
{
    struct task *task = find(tasks, id);
    if (task)
        stop(task, ending, task->request.grace_ms, "");
}

static void forget(struct task *task)
{
    stop(task, ENDING_CANCELLED, 0, "");
    task->forgotten = true;
}

void tasks_forget(struct tasks *tasks, const struct attempt_id *id)
{
    const struct journal_entry *entry =
        map_get(journal_entries(tasks->config.journal), attempt_id_key(id));
    struct task *task = entry && entry->ended ? NULL : find(tasks, id);
    if (task)
        forget(task);
    journal_forget(tasks->config.journal, id);
}

void tasks_discard(struct tasks *tasks)
{
    vec_each (task, &tasks->all)
        forget(*task);
    journal_discard(tasks->config.journal);
}

void tasks_close(struct tasks *tasks, bool with_grace, const char *why)
{
    tasks->closing = true;
    vec_each (task, &tasks->all)
        stop(*task, ENDING_VANISHED, with_grace ? (*task)->request.grace_ms : 0, why);
}

void tasks_reap(struct tasks *tasks)
{
    forest_reap(&tasks->forest);
}

/* Stops the task if its time or its lease is up. Returns when to look again. */
static int64_t judge(struct task *task, int64_t now_ms, int64_t heard_ms)
{
    const struct task_request *request = &task->request;
    int64_t lapse_ms = heard_ms + request->lease_ms;
    int64_t timeout_ms =
        request->timeout_ms ? task->started_us / 1000 + request->timeout_ms + 1 : NEVER;
    if (now_ms >= timeout_ms)
        stop(task, ENDING_TIMED_OUT, request->grace_ms, "");
    if (now_ms >= lapse_ms)
        stop(task, ENDING_VANISHED, 0, "its agent was gone or frozen for a whole lease");
    return MIN(lapse_ms > now_ms ? lapse_ms : NEVER, timeout_ms > now_ms ? timeout_ms : NEVER);
}

/* Kills the task if it is over its memory. Returns when to look again. */
static int64_t restrain(struct tasks *tasks, struct task *task)
{
    int64_t now_ms = clock_now_ms();
    int64_t due_ms = restraint_step(&task->restraint, &tasks->watcher, &task->tree, now_ms);
    if (restraint_exceeded(&task->restraint)) {
        stop(task, ENDING_OUT_OF_MEMORY, 0, "");
        tree_kill(&task->tree, now_ms);
    }
    return due_ms;
}

static void wind_up(struct tasks *tasks, struct task *task)
{
    task_wind_up(task, &tasks->watcher);
    if (task->stage == STAGE_DONE)
        cleaning_begin(task, tasks->config.workers);
}

static void report_done(struct tasks *tasks)
{
    size_t kept = 0;
    vec_each (item, &tasks->all) {
        struct task *task = *item;
        if (task->stage == STAGE_RUNNING && task->tree.gone && !restraint_busy(&task->restraint))
            wind_up(tasks, task);
        /* It was forgotten during its cleaning, so nobody will collect them. */
        if (task->stage == STAGE_DONE && task->forgotten && task->end.has_leftovers)
            cleaning_begin(task, tasks->config.workers);
        if (task->stage != STAGE_DONE) {
            tasks->all.items[kept++] = task;
            continue;
        }
        if (!task->forgotten) {
            const struct attempt_id *id = &task->request.assignment.id;
            journal_end(tasks->config.journal, id, &task->end);
            tasks->config.ended(tasks->config.context, id, &task->end);
        }
        workspace_free(&task->launch.workspace);
        task_free(task);
    }
    tasks->all.count = kept;
}

/* Returns when to step again. */
static int64_t launch_new(struct tasks *tasks, int64_t now_ms, int64_t heard_ms)
{
    const struct tasks_config *config = &tasks->config;
    struct error error;
    bool committed = journal_commit(tasks->config.journal, &error);
    int64_t next_ms = committed ? NEVER : now_ms + JOURNAL_RETRY_MS;
    vec_each (item, &tasks->all) {
        struct task *task = *item;
        if (task->stage != STAGE_NEW || task_awaits_input(task))
            continue;
        if (!committed || !task_launch(task, config->data_dir, config->epoll, &tasks->forest,
                                       config->workers, &error))
            hand_back(task, HINDRANCE_PASSING, error.text);
        int64_t due_ms = task->stage == STAGE_RUNNING ? judge(task, now_ms, heard_ms) : now_ms;
        next_ms = MIN(next_ms, due_ms);
    }
    return next_ms;
}

int64_t tasks_step(struct tasks *tasks, int64_t now_ms, int64_t heard_ms)
{
    int64_t next_ms = NEVER;
    vec_each (task, &tasks->all) {
        const char *unfed = (*task)->stage <= STAGE_RUNNING ? task_input_failure(*task) : NULL;
        if (unfed)
            stop(*task, ENDING_FILES, 0, unfed);
        if ((*task)->stage != STAGE_RUNNING)
            continue;
        int64_t judge_ms = judge(*task, now_ms, heard_ms);
        int64_t restrain_ms = restrain(tasks, *task);
        next_ms = MIN(next_ms, MIN(judge_ms, restrain_ms));
    }
    watcher_rest(&tasks->watcher, now_ms);
    int64_t forest_ms = forest_step(&tasks->forest, clock_now_ms());
    report_done(tasks);
    int64_t launch_ms = launch_new(tasks, now_ms, heard_ms);
    int64_t workers_ms = workers_step(tasks->config.workers, now_ms);
    return MIN(MIN(next_ms, workers_ms), MIN(forest_ms, launch_ms));
}
