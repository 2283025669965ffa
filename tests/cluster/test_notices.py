"""What a user is told without asking: a cause, a file that was left out, a machine's real use."""

from harness import wait_until
from harness.checks import only_task


def test_wait_gives_the_cause_of_a_failure(solo):
    job = solo.submit("--", "no-such-program")
    assert "no such command: no-such-program" in solo.shoal("wait", job, status=1).stderr


def test_run_names_a_file_that_could_not_come_back(solo):
    told = solo.shoal("run", "--scratch", "--output=.", "--", "mkfifo", "pipe").stderr
    assert "warning" in told and "left out" in told and "pipe" in told


def test_an_obstacle_is_no_longer_shown_once_the_outputs_have_arrived(cluster, solo):
    (cluster.work / "out").mkdir()
    job = solo.submit("--scratch", "--output=out", "--", "touch", "out")
    solo.await_reason(job, "undelivered")
    assert "cannot write out" in only_task(solo, job)["detail"]
    (cluster.work / "out").rmdir()
    solo.wait(job)
    assert "detail" not in only_task(solo, job)


def test_a_draining_machine_shows_what_it_runs_beyond_its_offer(solo, witness):
    solo.submit("--array=1-2", *witness.task("job", witness.gate()))
    witness.await_starts("job", 2)
    solo.shoal("node", "set", "solo", "cpus=0")
    solo.shoal("node", "drain", "solo")
    wait_until(lambda: " 2/0 " in solo.shoal("nodes").stdout, "both tasks are shown")
