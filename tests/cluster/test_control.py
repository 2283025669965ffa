"""Changing a job after it was submitted, and asking why it waits."""

from harness import is_running, wait_until


def occupy(front, witness):
    """Fills the worker's slot until the gate is opened."""
    gate = witness.gate()
    job = front.submit(*witness.task("blocker", gate))
    witness.await_starts("blocker")
    return job, gate


def test_a_held_job_is_passed_over_until_it_is_released(cluster, front, witness):
    _, gate = occupy(front, witness)
    born_held = front.submit("--hold", "--priority", "2", *witness.task("born-held"))
    held = front.submit("--priority", "1", *witness.task("held"))
    free = front.submit(*witness.task("free"))
    worker = cluster.agents[1]
    worker.shoal("hold", held)
    gate.open()
    front.wait(free)
    assert witness.labels() == ["blocker", "free"]
    assert [front.show(job)["state"] for job in (born_held, held)] == ["held", "held"]
    front.shoal("release", born_held, held)
    front.wait(born_held, held)
    assert witness.labels() == ["blocker", "free", "born-held", "held"]


def test_holding_an_array_lets_its_running_task_finish(front, witness):
    gate = witness.gate()
    job = front.submit("--array", "1-3", *witness.task("job", gate))
    witness.await_starts("job")
    front.shoal("hold", job)
    gate.open()
    front.wait(front.submit(*witness.task("later")))
    assert [task["state"] for task in front.show(job)["tasks"]] == ["succeeded", "held", "held"]
    assert witness.labels() == ["job", "later"]


def test_set_priority_reorders_the_queue(cluster, front, witness):
    _, gate = occupy(front, witness)
    jobs = {label: front.submit(*witness.task(label)) for label in ("a", "b", "c")}
    front.shoal("set", jobs["c"], "--priority", "5")
    cluster.agents[1].shoal("set", jobs["a"], "--priority=-5")
    assert [front.show(job)["priority"] for job in jobs.values()] == [-5, 0, 5]
    gate.open()
    front.wait(*jobs.values())
    assert witness.labels() == ["blocker", "c", "b", "a"]


def test_a_cancelled_job_never_starts(front, witness):
    _, gate = occupy(front, witness)
    doomed = [front.submit(*witness.task("doomed")) for _ in range(2)]
    last = front.submit(*witness.task("last"))
    front.shoal("cancel", *doomed)
    gate.open()
    front.wait(last)
    front.wait(*doomed, status=1)
    assert witness.labels() == ["blocker", "last"]


def test_one_task_of_an_array_can_be_cancelled(solo, witness):
    gate = witness.gate()
    job = solo.submit("--array", "1-4", *witness.task("job", gate))
    pids = {start.index: start.pid for start in witness.await_starts("job", 2)}
    solo.shoal("cancel", f"{job}:3", f"{job}:1")
    wait_until(lambda: not is_running(pids[1]), "task 1 is gone")
    gate.open()
    solo.wait(job, status=1)
    assert [task["state"] for task in solo.show(job)["tasks"]] == [
        "cancelled", "succeeded", "cancelled", "succeeded"]
    assert sorted(start.index for start in witness.starts()) == [1, 2, 4]


def test_why_gives_each_reason(front, witness):
    running, gate = occupy(front, witness)
    jobs = {
        "running": running,
        "busy": front.submit("--", "true"),
        "held": front.submit("--hold", "--", "true"),
        "no-match": front.submit("--require", "os=plan9", "--", "true"),
        "too-large": front.submit("--cpus", "64", "--", "true"),
    }
    for reason, job in jobs.items():
        detail = front.await_reason(job, reason)
        assert detail and detail in front.shoal("why", job).stdout
    gate.open()
    front.await_reason(running, "finished")


def test_wait_tells_success_failure_and_timeout_apart(solo):
    good, bad = solo.submit("--", "true"), solo.submit("--", "false")
    held = solo.submit("--hold", "--", "true")
    assert solo.shoal("wait", good).stdout == ""
    assert bad in solo.shoal("wait", good, bad, status=1).stderr
    solo.shoal("wait", good, held, "--timeout", "200ms", status=124)
    assert solo.show(held)["state"] == "held"


def test_every_node_knows_an_id_as_soon_as_submit_returns(cluster):
    agents = [cluster.add(f"n{index}") for index in range(4)]
    for index in range(8):
        job = agents[index % 4].submit("--hold", "--", "true")
        assert agents[(index + 1 + index // 4) % 4].show(job)["id"] == job
