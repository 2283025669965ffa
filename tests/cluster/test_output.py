"""`logs` and `run`, from a machine other than the task's."""

import json
import os
import random
import select
import signal

import pytest

from harness import PATIENCE_S, is_running, wait_until


def next_output(process):
    assert select.select([process.stdout], [], [], PATIENCE_S)[0], "no output came"
    return os.read(process.stdout.fileno(), 4096).decode()


def test_any_node_shows_each_stream_of_each_task(cluster, front):
    script = "echo out $SHOAL_TASK_INDEX; echo err $SHOAL_TASK_INDEX >&2"
    job = front.submit("--array", "1-2", "--", "sh", "-c", script)
    front.wait(job)
    cluster.add("late", cpus=0)
    for agent in cluster.agents:
        assert agent.shoal("logs", f"{job}:2").stdout == "out 2\n"
        assert agent.shoal("logs", f"{job}:1", "--stderr").stdout == "err 1\n"


def test_large_binary_output_arrives_whole(cluster, front):
    data = random.Random(1).randbytes(3_000_000)
    (cluster.work / "data").write_bytes(data)
    job = front.submit("--", "cat", "data")
    front.wait(job)
    assert front.shoal("logs", job, text=False).stdout == data
    assert front.shoal("run", "--", "cat", "data", text=False).stdout == data


def test_logs_show_the_last_attempt(front):
    job = front.submit("--retries", "1", "--", "sh", "-c",
                       "echo try $SHOAL_ATTEMPT; test $SHOAL_ATTEMPT = 2")
    front.wait(job)
    assert front.shoal("logs", job).stdout == "try 2\n"


def test_follow_waits_for_the_start_and_streams_until_the_end(front, witness):
    gate = witness.gate()
    job = front.submit("--hold", *witness.task("job", f"echo early; {gate}; echo late"))
    follower = front.spawn("logs", job, "--follow")
    front.shoal("release", job)
    assert next_output(follower) == "early\n"
    assert front.shoal("logs", job).stdout == "early\n"
    gate.open()
    assert follower.communicate(timeout=PATIENCE_S)[0] == "late\n"
    assert follower.returncode == 0


def test_logs_on_a_machine_that_is_gone_name_it(cluster, front):
    job = front.submit("--", "echo", "hello")
    front.wait(job)
    cluster.agents[1].stop()
    result = front.shoal("logs", job, status=1)
    assert result.stdout == "" and "worker" in result.stderr


@pytest.mark.parametrize("ending, status", [
    ("exit 0", 0), ("exit 42", 42), ("kill -TERM $$", 128 + signal.SIGTERM),
])
def test_run_passes_on_both_streams_and_the_exit_status(front, ending, status):
    script = f"echo out; echo err >&2; {ending}"
    result = front.shoal("run", "--", "sh", "-c", script, status=status)
    assert result.stdout == "out\n"
    assert "err" in result.stderr.splitlines()


def test_ctrl_c_cancels_a_run(front, witness):
    run = front.spawn("run", *witness.task("job", "echo begun; exec sleep 600"))
    assert next_output(run) == "begun\n"
    run.send_signal(signal.SIGINT)
    assert run.wait(PATIENCE_S) in (128 + signal.SIGINT, -signal.SIGINT)
    (start,) = witness.starts()
    front.await_job(start.job, "cancelled")
    wait_until(lambda: not is_running(start.pid), "the task is gone")


def test_ctrl_c_cancels_a_run_that_has_not_started(front):
    run = front.spawn("run", "--require", "absent", "--", "true")
    (job,) = wait_until(front.jobs, "the job is submitted")
    run.send_signal(signal.SIGINT)
    assert run.wait(PATIENCE_S) in (128 + signal.SIGINT, -signal.SIGINT)
    front.await_job(job, "cancelled")


def test_logs_name_each_task_whose_machine_is_away_and_print_the_rest(cluster, front, witness):
    gate = witness.gate()
    script = f"if [ $SHOAL_TASK_INDEX = 3 ]; then {gate}; fi; echo out $SHOAL_TASK_INDEX"
    job = front.submit("--array", "1-3", *witness.task("job", script))
    witness.await_starts("job", 3)
    cluster.agents[1].stop()
    gate.open()
    cluster.add("spare")
    front.wait(job)
    plain = front.shoal("logs", job, status=1)
    assert plain.stdout == "out 3\n" and "index 1-2" in plain.stderr
    items = json.loads(front.shoal("logs", job, "--json", status=1).stdout)
    assert [(item["index"], item["text"]) for item in items] == [
        (1, None), (2, None), (3, "out 3\n")]
    assert ["worker" in item.get("unavailable", "") for item in items] == [True, True, False]


def test_logs_of_a_command_that_could_not_start_point_to_stderr(solo):
    job = solo.submit("--", "no-such-program")
    solo.wait(job, status=1)
    assert "--stderr" in solo.shoal("logs", job).stderr
    result = solo.shoal("logs", job, "--stderr")
    assert "no-such-program" in result.stdout and result.stderr == ""


def test_logs_count_the_tasks_that_have_not_started(solo):
    held = solo.submit("--hold", "--array", "1-1000000", "--", "true")
    assert "1000000 tasks have not started" in solo.shoal("logs", held).stderr
    assert "1 task has not started" in solo.shoal("logs", f"{held}:9").stderr
    job = solo.submit("--hold", "--array", "1-2100", "--", "sh", "-c", "echo $SHOAL_TASK_INDEX")
    solo.shoal("cancel", *(f"{job}:{index}" for index in range(2, 2101) if index != 2090))
    solo.shoal("release", job)
    solo.wait(job, status=1)
    result = solo.shoal("logs", job)
    assert result.stdout == "1\n2090\n" and "2098 tasks have not started" in result.stderr


@pytest.mark.parametrize("first, second", [
    (["--array", "1-2"], ["--array", "1"]), (["--array", "2"], []), ([], ["--array", "5-6"]),
])
def test_run_with_a_reused_key_follows_the_job_that_exists(solo, first, second):
    key = ["--idempotency-key", "k"]
    script = "exit $((SHOAL_TASK_INDEX != 1))"
    created = solo.shoal("submit", *key, *first, "--", "sh", "-c", script)
    solo.wait(created.stdout.strip(), status=1)
    assert created.stderr == ""
    result = solo.shoal("run", *key, *second, "--", "true", status=1)
    assert f"{created.stdout.strip()} already existed" in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_run_says_once_why_it_waits(solo):
    run = solo.spawn("run", "--hold", "--", "echo", "hello")
    (job,) = wait_until(solo.jobs, "the job is submitted")
    assert f"{job} has not started (held)" in run.stderr.readline()
    solo.shoal("release", job)
    assert run.communicate(timeout=PATIENCE_S) == ("hello\n", "") and run.returncode == 0
