/* Drives the client against the real runner, which is the test program executed again. */
#pragma once

#include "node/io/clock.h"
#include "node/runner/client.h"
#include "node/runner/output.h"
#include "node/runner/protocol.h"
#include "tests/check.h"

enum {
    RIG_PATIENCE_MS = 60000,
    RIG_FOREVER_MS = 600000,
};

struct rig {
    char *top; /* which every user may write to; tasks start in it, and have it as $TOP */
    char *data_dir;
    uv_loop_t loop;
    uv_timer_t tick;
    struct runner_config config;
    struct runner_client *client;
    struct job_spec spec;        /* with the next three, for the next start */
    struct task_setting setting; /* but its directory is the spec's */
    struct resources demand;
    uint64_t gpus;
    uint32_t last_task;
    struct map ends; /* of struct attempt_end */
    size_t warnings;
    struct buf text; /* what the last call that returns text returned */
};

#define RIG_TEST(name)                                                                             \
    static void name##_body(struct rig *rig);                                                      \
    static void name(void **state)                                                                 \
    {                                                                                              \
        name##_body(*state);                                                                       \
    }                                                                                              \
    static void name##_body(struct rig *rig)
#define RIG_CASE(name) cmocka_unit_test_setup_teardown(name, rig_set_up, rig_tear_down)

/* A shell command that fills this much memory, and keeps it. */
#define RIG_HOLD(size) "dd if=/dev/zero count=1 bs=" size " | sleep 600"

/* Turns the agent's loop until the condition holds. */
#define RIG_AWAIT(rig, condition)                                                                  \
    for (int64_t since_ms = clock_now_ms(); !(condition);)                                         \
    rig_turn(rig, since_ms, #condition)
/* The same, with the agent frozen. */
#define AWAIT(condition) RIG_AWAIT(NULL, condition)

/* Runs the tests; if we are root, then again as nobody. */
int rig_main(int argc, char **argv, const struct CMUnitTest *tests, size_t count);
int rig_set_up(void **state);
int rig_tear_down(void **state);
void rig_turn(struct rig *rig, int64_t since_ms, const char *awaited);
/* Skips the test, and says why, unless we are root. */
void rig_need_root(void);

void rig_open(struct rig *rig);
void rig_detach(struct rig *rig);
/* Detaches, and waits for the runner to exit. */
void rig_leave_idle(struct rig *rig);
size_t rig_listed(const struct rig *rig);

struct attempt_id rig_attempt(uint32_t task);
void rig_set_text(char **field, const char *text);
/* These return the task's index. `command` ends with NULL. */
uint32_t rig_start(struct rig *rig, const char *const *command);
uint32_t rig_shell(struct rig *rig, const char *script);
void rig_stop(struct rig *rig, uint32_t task, enum ending ending);
void rig_forget(struct rig *rig, uint32_t task);
/* NULL if it has not been reported. */
const struct attempt_end *rig_end(const struct rig *rig, uint32_t task);
const struct attempt_end *rig_await_end(struct rig *rig, uint32_t task);
const char *rig_output(struct rig *rig, uint32_t task, enum output_stream stream);
/* Runs a script that must succeed, and returns what it printed. */
const char *rig_run(struct rig *rig, const char *script);

/* Names are relative to the top. */
const char *rig_path(struct rig *rig, const char *name);
bool rig_exists(struct rig *rig, const char *name);
const char *rig_read(struct rig *rig, const char *name);
void rig_write(struct rig *rig, const char *name, const char *text, mode_t mode);
/* Waits for a task to write a process id and a newline to the file. */
pid_t rig_await_pid(struct rig *rig, const char *name);
/* The letter of /proc/PID/stat; 'X' if there is no such process. */
char process_state(pid_t pid);
bool process_runs(pid_t pid);
void assert_contains(const char *text, const char *part);
