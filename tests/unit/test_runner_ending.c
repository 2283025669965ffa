/* However a task ends, all of its processes go, and nobody else's. */
#include "node/io/clock.h"
#include "tests/unit/runner_rig.h"

#include <signal.h>
#include <unistd.h>

/* Forks twice, leaves the session, clears its environment, and writes its id to a file. */
#define ESCAPE(file, first)                                                                        \
    "(setsid env -i /bin/sh -c '" first "; echo $$ > " file "; exec /bin/sleep 600' &); "          \
    "until test -s " file "; do sleep 0.02; done; "
#define ESCAPEE(file) ESCAPE(file, ":")
#define STUBBORN(file) ESCAPE(file, "trap \"\" TERM")
#define IDLE "exec sleep 600"

RIG_TEST(a_stop_ends_the_whole_tree_and_no_other)
{
    rig->spec.grace_ms = RIG_FOREVER_MS;
    uint32_t doomed = rig_shell(rig, ESCAPEE("a") IDLE);
    uint32_t spared = rig_shell(rig, ESCAPEE("b") IDLE);
    pid_t a = rig_await_pid(rig, "a");
    pid_t b = rig_await_pid(rig, "b");
    rig_stop(rig, doomed, ENDING_SUPERSEDED);
    rig_stop(rig, doomed, ENDING_CANCELLED);
    const struct attempt_end *end = rig_await_end(rig, doomed);
    assert_int_equal(end->ending, ENDING_SUPERSEDED);
    assert_int_equal(end->signal, SIGTERM);
    assert_false(process_runs(a));
    assert_true(process_runs(b));
    assert_null(rig_end(rig, spared));
}

RIG_TEST(what_ignores_sigterm_is_killed_after_the_grace)
{
    rig->spec.grace_ms = 200;
    uint32_t task = rig_shell(rig, STUBBORN("a") "trap '' TERM; echo $$ > main;" IDLE);
    pid_t a = rig_await_pid(rig, "a");
    rig_await_pid(rig, "main");
    int64_t stopped_ms = clock_now_ms();
    rig_stop(rig, task, ENDING_CANCELLED);
    assert_int_equal(rig_await_end(rig, task)->signal, SIGKILL);
    assert_true(clock_now_ms() - stopped_ms >= 200);
    assert_false(process_runs(a));
}

RIG_TEST(an_orphan_keeps_its_grace_while_other_tasks_come_and_go)
{
    rig_write(rig, "saver",
              "trap 'echo $$ > termed; until test -e go; do sleep 0.02; done; echo saved; exit' "
              "TERM\necho $$ > a; while :; do sleep 0.02; done\n",
              0644);
    rig->spec.grace_ms = RIG_FOREVER_MS;
    uint32_t slow = rig_shell(rig, "(setsid env -i PATH=$PATH sh saver &);" IDLE);
    pid_t a = rig_await_pid(rig, "a");
    rig_stop(rig, slow, ENDING_CANCELLED);
    rig_await_pid(rig, "termed");

    rig->spec.grace_ms = 0;
    rig_run(rig, "true");
    rig_run(rig, STUBBORN("b"));
    assert_false(process_runs(rig_await_pid(rig, "b")));
    assert_true(process_runs(a));
    assert_null(rig_end(rig, slow));

    rig_write(rig, "go", "", 0644);
    assert_int_equal(rig_await_end(rig, slow)->ending, ENDING_CANCELLED);
    assert_string_equal(rig_output(rig, slow, OUTPUT_STDOUT), "saved\n");
}

RIG_TEST(a_preempted_task_that_exits_cleanly_has_not_succeeded)
{
    rig->spec.grace_ms = RIG_FOREVER_MS;
    uint32_t polite =
        rig_shell(rig, "trap 'exit 0' TERM; echo $$ > a; while :; do sleep 0.02; done");
    rig->spec.grace_ms = 100;
    uint32_t deaf = rig_shell(rig, "trap '' TERM; echo $$ > b;" IDLE);
    rig_await_pid(rig, "a");
    rig_await_pid(rig, "b");
    rig_stop(rig, polite, ENDING_PREEMPTED);
    rig_stop(rig, deaf, ENDING_PREEMPTED);
    const struct attempt_end *end = rig_await_end(rig, polite);
    assert_int_equal(end->ending, ENDING_PREEMPTED);
    assert_int_equal(end->exit_code, 0);
    assert_false(attempt_succeeded(end) || attempt_failed(end));
    end = rig_await_end(rig, deaf);
    assert_int_equal(end->ending, ENDING_PREEMPTED);
    assert_int_equal(end->signal, SIGKILL);
}

RIG_TEST(a_suspended_task_hears_sigterm)
{
    rig->spec.grace_ms = RIG_FOREVER_MS;
    uint32_t task = rig_shell(rig, "trap 'exit 5' TERM; echo $$ > main; kill -STOP $$");
    pid_t main = rig_await_pid(rig, "main");
    RIG_AWAIT(rig, process_state(main) == 'T');
    rig_stop(rig, task, ENDING_CANCELLED);
    assert_int_equal(rig_await_end(rig, task)->exit_code, 5);
}

RIG_TEST(a_timeout_ends_the_whole_tree)
{
    rig->spec.grace_ms = 50;
    /* On a busy machine, the time may be up before the escape. */
    for (rig->spec.timeout_ms = 200; !rig_exists(rig, "escaped"); rig->spec.timeout_ms *= 2) {
        const struct attempt_end *end =
            rig_await_end(rig, rig_shell(rig, "rm -f a;" STUBBORN("a") ": > escaped;" IDLE));
        assert_int_equal(end->ending, ENDING_TIMED_OUT);
        assert_true(end->elapsed_us >= (uint64_t)rig->spec.timeout_ms * 1000);
    }
    assert_false(process_runs(rig_await_pid(rig, "a")));
}

RIG_TEST(leftovers_go_with_the_main_process_which_keeps_its_status)
{
    rig->spec.grace_ms = 50;
    uint32_t task = rig_shell(rig, ESCAPEE("a") STUBBORN("b") "sleep 600 & echo $! > c; exit 3");
    const struct attempt_end *end = rig_await_end(rig, task);
    assert_int_equal(end->ending, ENDING_EXITED);
    assert_int_equal(end->exit_code, 3);
    assert_false(process_runs(rig_await_pid(rig, "a")));
    assert_false(process_runs(rig_await_pid(rig, "b")));
    assert_false(process_runs(rig_await_pid(rig, "c")));
}

RIG_TEST(a_leftover_without_its_mark_goes_too)
{
    rig_run(rig, ESCAPE("a", "/usr/bin/prlimit --pid $$ --locks=99: || exit"));
    assert_false(process_runs(rig_await_pid(rig, "a")));
}

RIG_TEST(a_process_that_keeps_changing_its_id_goes_too)
{
    rig->spec.grace_ms = 0;
    /* It holds a lock for as long as any of its generations lives. */
    rig_run(rig, "trap '' TERM; exec 9> lock; flock 9;"
                 "hop() { if test $1 -lt 900; then hop $(($1 + 1)) & else exec sleep 60; fi; };"
                 "hop 0");
    rig_run(rig, "flock -n lock true");
}

RIG_TEST(another_users_tree_is_ended)
{
    rig_need_root();
    rig_set_text(&rig->spec.owner, "nobody");
    rig->spec.grace_ms = 50;
    uint32_t task = rig_shell(rig, STUBBORN("a") IDLE);
    pid_t a = rig_await_pid(rig, "a");
    rig_stop(rig, task, ENDING_CANCELLED);
    rig_await_end(rig, task);
    assert_false(process_runs(a));
}

RIG_TEST(a_stop_can_come_at_any_moment_of_a_start)
{
    rig->spec.grace_ms = RIG_FOREVER_MS;
    for (int i = 0; i < 60; i++) {
        uint32_t task = rig_start(rig, (const char *[]){"sleep", "600", NULL});
        for (int turns = 0; turns < i % 4 * 10; turns++)
            uv_run(&rig->loop, UV_RUN_NOWAIT);
        rig_stop(rig, task, ENDING_CANCELLED);
    }
    for (uint32_t task = 1; task <= 60; task++)
        assert_int_equal(rig_await_end(rig, task)->ending, ENDING_CANCELLED);
}

RIG_TEST(a_stop_after_the_exit_changes_nothing)
{
    uint32_t task = rig_shell(rig, "echo $$ > main; until test -e go; do sleep 0.02; done");
    pid_t main = rig_await_pid(rig, "main");
    rig_write(rig, "go", "", 0644);
    AWAIT(!process_runs(main));
    rig_stop(rig, task, ENDING_CANCELLED);
    assert_true(attempt_succeeded(rig_await_end(rig, task)));
}

RIG_TEST(a_forgotten_task_is_killed_unreported)
{
    uint32_t task = rig_shell(rig, STUBBORN("a") IDLE);
    pid_t a = rig_await_pid(rig, "a");
    rig_forget(rig, task);
    RIG_AWAIT(rig, !process_runs(a));
    rig_leave_idle(rig);
    assert_null(rig_end(rig, task));
    rig_open(rig);
    assert_int_equal(rig_listed(rig), 0);
}

static void assert_lapses(struct rig *rig, bool gone)
{
    rig->spec.grace_ms = RIG_FOREVER_MS;
    uint32_t patient = rig_shell(rig, ESCAPEE("b") IDLE);
    pid_t b = rig_await_pid(rig, "b");
    rig->spec.lease_ms = 2 * (int64_t)MIN_LEASE_MS;
    uint32_t task = rig_shell(rig, STUBBORN("a") IDLE);
    pid_t a = rig_await_pid(rig, "a");
    if (gone)
        rig_detach(rig);
    AWAIT(!process_runs(a));
    if (gone)
        rig_open(rig);
    assert_int_equal(rig_await_end(rig, task)->ending, ENDING_VANISHED);
    assert_true(process_runs(b));
    assert_null(rig_end(rig, patient));
}

RIG_TEST(a_task_dies_a_lease_after_its_agent)
{
    assert_lapses(rig, true);
}

RIG_TEST(a_task_dies_a_lease_after_its_agent_freezes)
{
    assert_lapses(rig, false);
}

RIG_TEST(a_frozen_runner_listens_before_it_judges)
{
    rig->spec.lease_ms = 2 * (int64_t)MIN_LEASE_MS;
    uint32_t task = rig_shell(rig, "echo $$ > main; until test -e go; do sleep 0.05; done");
    rig_await_pid(rig, "main");
    pid_t runner = runner_client_pid(rig->client);
    kill(runner, SIGSTOP);
    int64_t lapsed_ms = clock_now_ms() + rig->spec.lease_ms + RUNNER_HEARTBEAT_MS;
    RIG_AWAIT(rig, clock_now_ms() > lapsed_ms);
    kill(runner, SIGCONT);
    rig_run(rig, "touch go");
    assert_true(attempt_succeeded(rig_await_end(rig, task)));
}

RIG_TEST(a_killed_runners_tasks_are_swept_and_it_is_replaced)
{
    rig_set_text(&rig->spec.cwd, NULL);
    if (geteuid() == 0)
        rig_set_text(&rig->spec.owner, "nobody");
    uint32_t task = rig_shell(
        rig, "ln -s $PWD $TOP/scratch; touch file; cd $TOP;" STUBBORN("a") "echo $$ > main;" IDLE);
    pid_t a = rig_await_pid(rig, "a");
    pid_t main = rig_await_pid(rig, "main");
    pid_t runner = runner_client_pid(rig->client);
    kill(runner, SIGKILL);
    /* Nothing but its mark now ties the escapee to the task. */
    AWAIT(!process_runs(runner));
    kill(main, SIGKILL);
    AWAIT(!process_runs(main));
    assert_int_equal(rig_await_end(rig, task)->ending, ENDING_VANISHED);
    assert_false(process_runs(a));
    assert_true(rig->warnings > 0);
    assert_string_equal(rig_run(rig, "echo again"), "again\n");
    char target[256] = "";
    assert_true(readlink(rig_path(rig, "scratch"), target, sizeof(target) - 1) > 0);
    RIG_AWAIT(rig, access(target, F_OK) < 0);
    RIG_AWAIT(rig, process_state(runner) == 'X');
}

RIG_TEST(the_next_agent_sweeps_if_both_were_killed)
{
    uint32_t task = rig_shell(rig, STUBBORN("a") IDLE);
    pid_t a = rig_await_pid(rig, "a");
    kill(runner_client_pid(rig->client), SIGKILL);
    rig_leave_idle(rig);
    assert_true(process_runs(a));
    rig_open(rig);
    assert_false(process_runs(a));
    assert_false(runner_client_damaged(rig->client));
    assert_int_equal(rig_await_end(rig, task)->ending, ENDING_VANISHED);
}

RIG_TEST(the_agent_sweeps_if_no_runner_can_start)
{
    uint32_t task = rig_shell(rig, STUBBORN("a") IDLE);
    pid_t a = rig_await_pid(rig, "a");
    rig_run(rig, "cd data/runner; rm socket; mkdir socket");
    kill(runner_client_pid(rig->client), SIGKILL);
    assert_int_equal(rig_await_end(rig, task)->ending, ENDING_VANISHED);
    assert_false(process_runs(a));
    const struct attempt_end *end = rig_await_end(rig, rig_shell(rig, "touch ran"));
    assert_int_equal(end->ending, ENDING_UNSTARTED);
    assert_contains(end->detail, "cannot start the runner");

    assert_int_equal(rmdir(rig_path(rig, "data/runner/socket")), 0);
    rig_run(rig, "test ! -e ran");
}

RIG_TEST(a_terminated_runner_stops_its_tasks)
{
    uint32_t task = rig_shell(rig, ESCAPEE("a") IDLE);
    pid_t a = rig_await_pid(rig, "a");
    pid_t runner = runner_client_pid(rig->client);
    assert_int_equal(getsid(runner), runner);
    kill(runner, SIGHUP);
    kill(runner, SIGINT);
    rig_run(rig, "true");
    assert_null(rig_end(rig, task));
    kill(runner, SIGTERM);
    const struct attempt_end *end = rig_await_end(rig, task);
    assert_int_equal(end->ending, ENDING_VANISHED);
    assert_int_equal(end->signal, SIGTERM);
    assert_false(process_runs(a));
}

RIG_TEST(shutting_down_leaves_no_process)
{
    rig_shell(rig, STUBBORN("a") IDLE);
    pid_t a = rig_await_pid(rig, "a");
    pid_t runner = runner_client_pid(rig->client);
    runner_client_shutdown(rig->client);
    rig->client = NULL;
    AWAIT(!process_runs(a) && !process_runs(runner));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        RIG_CASE(a_stop_ends_the_whole_tree_and_no_other),
        RIG_CASE(what_ignores_sigterm_is_killed_after_the_grace),
        RIG_CASE(an_orphan_keeps_its_grace_while_other_tasks_come_and_go),
        RIG_CASE(a_preempted_task_that_exits_cleanly_has_not_succeeded),
        RIG_CASE(a_suspended_task_hears_sigterm),
        RIG_CASE(a_timeout_ends_the_whole_tree),
        RIG_CASE(leftovers_go_with_the_main_process_which_keeps_its_status),
        RIG_CASE(a_leftover_without_its_mark_goes_too),
        RIG_CASE(a_process_that_keeps_changing_its_id_goes_too),
        RIG_CASE(another_users_tree_is_ended),
        RIG_CASE(a_stop_can_come_at_any_moment_of_a_start),
        RIG_CASE(a_stop_after_the_exit_changes_nothing),
        RIG_CASE(a_forgotten_task_is_killed_unreported),
        RIG_CASE(a_task_dies_a_lease_after_its_agent),
        RIG_CASE(a_task_dies_a_lease_after_its_agent_freezes),
        RIG_CASE(a_frozen_runner_listens_before_it_judges),
        RIG_CASE(a_killed_runners_tasks_are_swept_and_it_is_replaced),
        RIG_CASE(the_next_agent_sweeps_if_both_were_killed),
        RIG_CASE(the_agent_sweeps_if_no_runner_can_start),
        RIG_CASE(a_terminated_runner_stops_its_tasks),
        RIG_CASE(shutting_down_leaves_no_process),
    };
    return rig_main(argc, argv, tests, COUNT_OF(tests));
}
