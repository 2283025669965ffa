/* Limits by cgroup. Most of it runs on plain folders that stand in for the kernel's. The last tests
 * use a real cgroup of their own making, where the machine lets them. */
#include "node/runner/cgroup.h"
#include "node/runner/folder.h"
#include "tests/unit/runner_rig.h"

#include <signal.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#define UNIT "fs/system.slice/shoal.service"
#define OWN "$(echo $TOP/fs/shoal-task-*)"

static void make_stand_in(struct rig *rig, const char *folder, const char *controllers)
{
    struct buf script = {0};
    buf_printf(&script, "mkdir -p %s; echo %s | tee fs/cgroup.controllers > %s/cgroup.controllers",
               folder, controllers, folder);
    rig_run(rig, buf_text(&script));
    buf_free(&script);
}

/* `folder` starts with "fs". */
static void put_us_in(struct rig *rig, const char *folder, const char *controllers)
{
    make_stand_in(rig, folder, controllers);
    struct buf script = {0};
    buf_printf(&script, "echo %d > %s/cgroup.procs; printf '1:cpu:/other\\n0::%s\\n' > membership",
               getpid(), folder, folder[2] ? folder + 2 : "/");
    rig_run(rig, buf_text(&script));
    buf_free(&script);
}

static void assert_chooses(struct rig *rig, const char *choice, const char *mode, const char *part)
{
    char *mount = alloc_string(rig_path(rig, "fs"));
    char *membership = alloc_string(rig_path(rig, "membership"));
    struct enforcement enforcement;
    assert_true(
        enforcement_set_up(&enforcement, choice, (struct cgroup_view){mount, membership}, NULL));
    assert_contains(enforcement.detail, part);
    assert_string_equal(enforcement.mode, mode);
    enforcement_free(&enforcement);
    free(membership);
    free(mount);
}

static void assert_leaves_alone(struct rig *rig, const char *choice, const char *why)
{
    assert_chooses(rig, choice, ENFORCEMENT_WATCH, why);
    assert_string_equal(rig_run(rig, "find . -name shoal-agent -o -name '*.subtree_control'"), "");
}

RIG_TEST(a_cgroup_that_is_not_clearly_ours_is_left_alone)
{
    assert_leaves_alone(rig, NULL, "no cgroup v2");
    put_us_in(rig, "fs", "cpu memory");
    assert_leaves_alone(rig, NULL, "the machine's or the container's own");
    put_us_in(rig, UNIT, "cpu memory");
    assert_leaves_alone(rig, NULL, "Delegate=yes");
    put_us_in(rig, "fs/shoal-task-1", "cpu memory");
    assert_leaves_alone(rig, NULL, "a task of another agent");
    put_us_in(rig, "fs/own", "cpu memory_like");
    assert_leaves_alone(rig, NULL, "no memory controller");
    put_us_in(rig, "fs/own", "cpu memory");
    assert_leaves_alone(rig, "Off", "turned off");
    rig_run(rig, "mkdir fs/own/other");
    assert_leaves_alone(rig, "auto", "other cgroups");
    rig_run(rig, "rmdir fs/own/other; echo 1 >> fs/own/cgroup.procs");
    assert_leaves_alone(rig, NULL, "other processes");
    rig_run(rig, ": > fs/own/cgroup.procs");
    assert_leaves_alone(rig, NULL, "does not show");
    if (geteuid() == 0) {
        put_us_in(rig, "fs/own", "cpu memory");
        rig_run(rig, "chown daemon fs/own");
        assert_leaves_alone(rig, NULL, "another user");
    }
}

RIG_TEST(our_own_cgroup_is_taken_and_found_again_after_a_restart)
{
    put_us_in(rig, "fs/own", "cpuset cpu memory");
    assert_chooses(rig, NULL, ENFORCEMENT_CGROUP, "/fs/own");
    assert_string_equal(rig_read(rig, "fs/own/cgroup.subtree_control"), "+memory+cpu");
    assert_int_equal(strtol(rig_read(rig, "fs/own/shoal-agent/cgroup.procs"), NULL, 10), getpid());

    put_us_in(rig, "fs/own/shoal-agent", "memory");
    rig_run(rig,
            "cd fs/own; : > cgroup.procs; echo memory > cgroup.controllers; mkdir shoal-task-1");
    assert_chooses(rig, NULL, ENFORCEMENT_CGROUP, "/fs/own, which has no cpu controller");
    assert_false(rig_exists(rig, "fs/own/shoal-agent/shoal-agent"));
}

RIG_TEST(a_unit_is_taken_if_systemd_has_delegated_it)
{
    put_us_in(rig, UNIT, "cpu memory");
    if (setxattr(rig_path(rig, UNIT), "user.delegate", "1", 1, 0) < 0) {
        print_message("skipped: /tmp has no extended attributes\n");
        skip();
    }
    assert_chooses(rig, NULL, ENFORCEMENT_CGROUP, UNIT);
}

RIG_TEST(a_named_cgroup_that_will_not_do_is_refused)
{
    make_stand_in(rig, "fs/busy", "memory");
    make_stand_in(rig, "fs/bare", "cpu");
    rig_write(rig, "fs/busy/cgroup.procs", "1\n", 0644);
    static const char *const cases[][2] = {{"absent", "cannot find"},
                                           {"data", "not a cgroup v2 folder"},
                                           {"fs/bare", "no memory controller"},
                                           {"fs/busy", "other processes"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct runner_config config = rig->config;
        config.cgroup = rig_path(rig, cases[i][0]);
        struct error error;
        assert_null(runner_client_open(&rig->loop, &config, &error));
        assert_int_equal(error.kind, ERROR_INPUT);
        assert_contains(error.text, cases[i][1]);
    }
}

static void reopen_with(struct rig *rig, const char *folder)
{
    rig_detach(rig);
    rig->config.cgroup = folder;
    rig_open(rig);
    rig->config.cgroup = "off";
    assert_string_equal(runner_client_enforcement(rig->client)->mode, ENFORCEMENT_CGROUP);
}

static void use_stand_in(struct rig *rig)
{
    make_stand_in(rig, "fs", "cpu memory");
    reopen_with(rig, rig_path(rig, "fs"));
}

RIG_TEST(a_task_gets_a_cgroup_with_its_limits)
{
    const char *show = "cd " OWN "; grep . *";
    use_stand_in(rig);
    rig->demand = (struct resources){3, 8192};
    assert_string_equal(rig_run(rig, show),
                        "cgroup.procs:0\ncpu.max:300000 100000\ncpu.weight:300\n"
                        "memory.max:8589934592\nmemory.oom.group:1\nmemory.swap.max:0\n");
    rig->demand = (struct resources){1};
    assert_string_equal(rig_run(rig, show), "cgroup.procs:0\ncpu.max:100000 100000\n");
}

RIG_TEST(the_cgroup_tells_what_was_used_and_why_it_was_killed)
{
    use_stand_in(rig);
    rig->demand.memory_mib = 1536;
    const struct attempt_end *end = rig_await_end(
        rig, rig_shell(rig, "cd " OWN "; printf 'usage_usec 7000000\\nuser_usec 1\\n' > cpu.stat;"
                            "printf 'max 9\\noom 1\\noom_kill 2\\n' > memory.events;"
                            "echo 1610612736 > memory.peak; kill -9 $$"));
    assert_int_equal(end->ending, ENDING_OUT_OF_MEMORY);
    assert_int_equal(end->cpu_us, 7000000);
    assert_int_equal(end->peak_memory_kib, 1536 << 10);
    assert_contains(rig_output(rig, rig->last_task, OUTPUT_STDERR), "memory limit of 1.5G");

    end = rig_await_end(
        rig, rig_shell(rig, "printf 'oom 0\\noom_kill 1\\n' > " OWN "/memory.events; kill -9 $$"));
    assert_int_equal(end->ending, ENDING_EXITED);
    assert_contains(end->detail, "the machine ran out of memory");
}

RIG_TEST(the_next_runner_removes_the_cgroups_of_one_that_was_killed)
{
    use_stand_in(rig);
    uint32_t task = rig_shell(rig, "ln -s " OWN " own; echo $$ > up; exec sleep 600");
    rig_await_pid(rig, "up");
    assert_true(rig_exists(rig, "own"));
    kill(runner_client_pid(rig->client), SIGKILL);
    assert_int_equal(rig_await_end(rig, task)->ending, ENDING_VANISHED);
    RIG_AWAIT(rig, !rig_exists(rig, "own"));
}

RIG_TEST(a_task_that_cannot_have_a_cgroup_is_watched)
{
    use_stand_in(rig);
    assert_true(folder_remove(rig_path(rig, "fs")));
    rig->demand.memory_mib = 16;
    assert_int_equal(rig_await_end(rig, rig_shell(rig, RIG_HOLD("32M")))->ending,
                     ENDING_OUT_OF_MEMORY);
}

/* Enough for one to pass its TMPDIR on to the next. */
RIG_TEST(many_short_tasks_never_share_a_cgroups_name)
{
    use_stand_in(rig);
    for (int i = 0; i < 120; i++)
        rig_run(rig, "test -d $TMPDIR && echo " OWN " >> names");
    assert_string_equal(rig_run(rig, "sort -u names | wc -l"), "120\n");
}

static char real[64];

static void make_real(void)
{
    const char *mount = SYSTEM_CGROUP_VIEW.mount;
    snprintf(real, sizeof(real), "%s/shoal-test-%d", mount, getpid());
    char *offered = cgroup_read(mount, "cgroup.subtree_control");
    bool usable = strstr(offered, "memory") && mkdir(real, 0755) == 0;
    free(offered);
    if (usable)
        return;
    print_message("skipped: it needs to make a cgroup v2 with the memory controller\n");
    real[0] = '\0';
    skip();
}

static int remove_real(void **state)
{
    int failed = rig_tear_down(state);
    if (real[0])
        cgroup_remove(real);
    return failed || access(real, F_OK) == 0;
}

RIG_TEST(the_kernel_kills_a_task_over_its_memory_across_a_restart)
{
    make_real();
    reopen_with(rig, real);
    rig->demand = (struct resources){1, 32};
    assert_contains(rig_run(rig, "cat /proc/self/cgroup"), "/shoal-task-");
    uint32_t hungry = rig_shell(rig, "echo $$ > a; until test -e go; do sleep 0.02; done;"
                                     "(setsid sh -c '" RIG_HOLD("20M") "' &);" RIG_HOLD("20M"));
    rig->spec.grace_ms = 100;
    uint32_t deaf = rig_shell(rig, "trap '' TERM; echo $$ > b;" RIG_HOLD("20M"));
    rig_await_pid(rig, "a");
    rig_await_pid(rig, "b");
    reopen_with(rig, real);
    rig_write(rig, "go", "", 0644);
    const struct attempt_end *end = rig_await_end(rig, hungry);
    assert_int_equal(end->ending, ENDING_OUT_OF_MEMORY);
    assert_true(end->cpu_us > 0);
    assert_contains(rig_output(rig, hungry, OUTPUT_STDERR), "memory limit of 32M");
    rig_stop(rig, deaf, ENDING_CANCELLED);
    assert_int_equal(rig_await_end(rig, deaf)->ending, ENDING_CANCELLED);
    assert_int_equal(rmdir(real), 0);
}

static bool takes_own_cgroup(void)
{
    struct enforcement enforcement;
    bool taken = enforcement_set_up(&enforcement, NULL, SYSTEM_CGROUP_VIEW, NULL) &&
                 enforcement.cgroup && strcmp(enforcement.cgroup, real) == 0;
    enforcement_free(&enforcement);
    return taken;
}

TEST(the_kernel_lets_an_agent_take_its_own_cgroup_twice)
{
    make_real();
    pid_t child = fork();
    if (child == 0) {
        bool first = cgroup_write(real, "cgroup.procs", "0") && takes_own_cgroup();
        _exit(first && takes_own_cgroup() ? 0 : 1);
    }
    int status = 1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    assert_true(cgroup_has(real, "shoal-agent/memory.max"));
}

#define REAL_CASE(name) cmocka_unit_test_setup_teardown(name, rig_set_up, remove_real)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        RIG_CASE(a_cgroup_that_is_not_clearly_ours_is_left_alone),
        RIG_CASE(our_own_cgroup_is_taken_and_found_again_after_a_restart),
        RIG_CASE(a_unit_is_taken_if_systemd_has_delegated_it),
        RIG_CASE(a_named_cgroup_that_will_not_do_is_refused),
        RIG_CASE(a_task_gets_a_cgroup_with_its_limits),
        RIG_CASE(the_cgroup_tells_what_was_used_and_why_it_was_killed),
        RIG_CASE(the_next_runner_removes_the_cgroups_of_one_that_was_killed),
        RIG_CASE(a_task_that_cannot_have_a_cgroup_is_watched),
        RIG_CASE(many_short_tasks_never_share_a_cgroups_name),
        REAL_CASE(the_kernel_kills_a_task_over_its_memory_across_a_restart),
        REAL_CASE(the_kernel_lets_an_agent_take_its_own_cgroup_twice),
    };
    return rig_main(argc, argv, tests, COUNT_OF(tests));
}
