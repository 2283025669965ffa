"""How a task is started, what it sees, and how it ends."""

import signal

import pytest

from harness import is_running, wait_until
from harness.checks import only_task

# Leaves a grandchild with no parent, in a session of its own, and deaf to SIGTERM.
DAEMONISE = """(setsid sh -c 'trap "" TERM; echo $$ >daemon; exec sleep 600' &); sleep 600"""


def await_number(path):
    return int(wait_until(lambda: path.exists() and path.read_text(), f"{path.name} is written"))


@pytest.mark.parametrize("array, indexes", [
    ("3-6", [3, 4, 5, 6]), ("0-0", [0]), ("1,5,9-11", [1, 5, 9, 10, 11]), ("1-10x4", [1, 5, 9]),
])
def test_an_array_runs_each_index_once(solo, witness, array, indexes):
    job = solo.submit("--array", array, *witness.task("job"))
    solo.wait(job)
    assert sorted(start.index for start in witness.starts()) == indexes
    assert [task["index"] for task in solo.show(job)["tasks"]] == indexes


def test_one_failed_task_fails_its_array_but_not_the_others(front):
    script = "exit $((SHOAL_TASK_INDEX == 2 ? 7 : 0))"
    job = front.submit("--array", "1-3", "--", "sh", "-c", script)
    front.wait(job, status=1)
    shown = front.show(job)
    assert shown["state"] == "failed"
    assert [(task["state"], task["exit_code"]) for task in shown["tasks"]] == [
        ("succeeded", 0), ("failed", 7), ("succeeded", 0)]


def test_retries_go_on_until_a_success_with_growing_pauses(front, witness):
    job = front.submit("--retries", "5", *witness.task("job", "test $SHOAL_ATTEMPT = 3"))
    front.wait(job)
    first, second, third = witness.starts()
    assert (first.attempt, second.attempt, third.attempt) == (1, 2, 3)
    assert second.time_s - first.time_s > 0.9 and third.time_s - second.time_s > 1.9
    assert only_task(front, job)["attempt"] == 3


@pytest.mark.parametrize("options, starts", [([], 1), (["--retries", "1"], 2)])
def test_retries_run_out(front, witness, options, starts):
    job = front.submit(*options, *witness.task("job", "exit 3"))
    front.wait(job, status=1)
    assert len(witness.starts()) == starts
    assert only_task(front, job).items() >= {"state": "failed", "exit_code": 3}.items()


def test_a_timeout_fails_the_task_and_ends_its_whole_tree(cluster, front, witness):
    noted = cluster.work / "daemon"
    for timeout_s in 1, 4, 16:  # on a busy machine, the time may be up before there is a daemon
        job = front.submit("--timeout", timeout_s, "--grace", "500ms",
                           *witness.task("job", DAEMONISE))
        front.wait(job, status=1)
        assert only_task(front, job)["state"] == "failed"
        assert "time" in front.shoal("show", job).stdout
        if noted.exists() and noted.read_text():
            break
    assert not is_running(int(noted.read_text())) and not is_running(witness.starts()[-1].pid)


def test_cancel_ends_the_whole_tree_and_no_other(cluster, solo, witness):
    gate = witness.gate()
    bystander = solo.submit(*witness.task("bystander", gate))
    job = solo.submit("--grace", "500ms", "--retries", "3", *witness.task("job", DAEMONISE))
    tree = [await_number(cluster.work / "daemon"), witness.starts("job")[0].pid]
    cluster.add("other", cpus=0).shoal("cancel", job)
    wait_until(lambda: not any(map(is_running, tree)), "the tree is gone")
    solo.await_job(job, "cancelled")
    gate.open()
    solo.wait(bystander)
    assert sorted(witness.labels()) == ["bystander", "job"]


def test_the_agents_death_ends_the_whole_tree_after_a_lease(cluster, witness):
    agent = cluster.add("solo", lease="2s")
    agent.submit("--grace", "500ms", *witness.task("job", DAEMONISE))
    daemon = await_number(cluster.work / "daemon")
    assert daemon in agent.processes()
    agent.kill()
    wait_until(lambda: not agent.processes(), "the tree and the runner are gone")
    assert not cluster.sanitizer_reports()


def test_what_a_finished_task_leaves_behind_is_ended(cluster, solo, witness):
    gate = witness.gate()
    script = DAEMONISE.removesuffix("sleep 600") + str(gate)
    job = solo.submit("--grace", "500ms", *witness.task("job", script))
    daemon = await_number(cluster.work / "daemon")
    gate.open()
    solo.wait(job)
    wait_until(lambda: not is_running(daemon), "the daemon is gone")


def test_grace_lets_a_task_tidy_up(cluster, solo, witness):
    tidying = witness.gate()
    script = (f"trap 'echo 1 >warned; {tidying}; echo 1 >tidied; exit' TERM; echo 1 >ready;"
              " sleep 600 & wait")
    job = solo.submit("--grace", "1h", *witness.task("job", script))
    await_number(cluster.work / "ready")
    solo.shoal("cancel", job)
    await_number(cluster.work / "warned")
    assert is_running(witness.starts()[0].pid)
    tidying.open()
    await_number(cluster.work / "tidied")
    solo.await_job(job, "cancelled")


def test_a_deaf_task_keeps_its_slot_until_it_is_killed_after_its_grace(cluster, front, witness):
    script = "trap '' TERM; echo $$ >ready; exec sleep 600"
    deaf = front.submit("--grace", "2s", *witness.task("deaf", script))
    pid = await_number(cluster.work / "ready")
    following = front.submit(*witness.task("next", f"! test -e /proc/{pid}"))
    with open("/proc/uptime") as uptime:
        cancelled_s = float(uptime.read().split()[0])
    front.shoal("cancel", deaf)
    front.wait(following)
    assert witness.starts("next")[0].time_s - cancelled_s > 1.9


def test_a_task_sees_its_own_variables_and_only_those_named(cluster):
    agent = cluster.define("box", cpus=2)
    agent.agent_env = {"AGENTS_SECRET": "1"}
    agent.start()
    job = agent.submit("--array", "7-7", "--cpus", "2", "--env", "GIVEN=a b=c", "--env", "PASSED",
                       "--", "env", env={"PASSED": "é", "USERS_SECRET": "1"})
    agent.wait(job)
    seen = dict(line.split("=", 1) for line in agent.shoal("logs", f"{job}:7").stdout.splitlines())
    assert seen.items() >= {
        "SHOAL_JOB_ID": job, "SHOAL_TASK_INDEX": "7", "SHOAL_ATTEMPT": "1", "SHOAL_NODE": "box",
        "SHOAL_CPUS": "2", "CUDA_VISIBLE_DEVICES": "", "GIVEN": "a b=c", "PASSED": "é",
        "PATH": cluster.environment["PATH"]}.items()
    assert not {"AGENTS_SECRET", "USERS_SECRET"} & set(seen)


def test_a_task_inherits_no_descriptor_or_signal_setting(solo):
    assert solo.shoal("run", "--", "sh", "-c", "ls /proc/$$/fd").stdout.split() == ["0", "1", "2"]
    masks = solo.shoal("run", "--", "grep", "-E", "Sig(Blk|Ign)", "/proc/self/status").stdout
    assert [int(mask, 16) & 0x7fffffff for mask in masks.split()[1::2]] == [0, 0]
    assert solo.shoal("run", "--", "cat").stdout == ""


def test_arguments_arrive_as_given(front):
    words = ["two words", "", "$HOME", "*", "a;b", "--json", "--", "naïve", "new\nline"]
    assert front.shoal("run", "--", "printf", "%s|", *words).stdout == "|".join(words) + "|"


def test_the_command_is_looked_up_in_the_tasks_path(cluster, solo):
    tool = cluster.work / "own-tool"
    tool.write_text("#!/bin/sh\necho found\n")
    tool.chmod(0o755)
    assert solo.shoal("run", "--env", f"PATH={cluster.work}", "--", tool.name).stdout == "found\n"
    assert tool.name in solo.shoal("run", "--", tool.name, status=127).stderr
    tool.chmod(0o644)
    assert tool.name in solo.shoal("run", "--", tool, status=126).stderr


def test_a_task_runs_where_it_was_submitted_or_where_it_is_told(cluster, front):
    folder = cluster.work / "a folder"
    folder.mkdir()
    assert front.shoal("run", "--", "pwd", cwd=folder).stdout == f"{folder}\n"
    assert front.shoal("run", "--cwd", "a folder", "--", "pwd").stdout == f"{folder}\n"
    result = front.shoal("run", "--cwd", folder / "absent", "--", "pwd", status=None)
    assert result.returncode != 0 and str(folder / "absent") in result.stderr


def test_without_that_folder_a_task_gets_an_empty_scratch_one(cluster, solo):
    folder = cluster.work / "fleeting"
    folder.mkdir()
    job = solo.submit("--hold", "--", "sh", "-c", "ls -A && touch made && pwd", cwd=folder)
    folder.rmdir()
    solo.shoal("release", job)
    wait_until(lambda: only_task(solo, job)["state"] == "succeeded", "the task has run")
    folder.mkdir()
    solo.wait(job)
    assert (folder / "made").exists()
    (scratch,) = solo.shoal("logs", job).stdout.splitlines()
    assert scratch.startswith("/") and scratch not in ("/", str(folder), str(cluster.root))


def test_a_task_killed_by_a_signal_fails(solo):
    job = solo.submit("--", "sh", "-c", "kill -KILL $$")
    solo.wait(job, status=1)
    assert only_task(solo, job)["exit_code"] == 128 + signal.SIGKILL
