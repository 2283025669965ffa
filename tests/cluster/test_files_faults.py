"""Inputs and outputs while machines go away, restart and damage what they store."""

from harness import is_running, wait_until
from harness.files import hiding, leftovers, make_home, packs, tree, write, write_noise


def test_inputs_outlive_the_machines_that_kept_them(cluster, witness):
    home = make_home(cluster)
    front, *others = (cluster.add(name, "--retention=1s", cpus=0) for name in ("front", "a", "b"))
    digest = write_noise(home / "big", 3)
    job = front.submit("--input=big", *witness.task("job", f"md5sum big | grep {digest}"), cwd=home)
    (keeper,) = (agent for agent in others if packs(agent))
    (spare,) = set(others) - {keeper}
    front.stop()
    wait_until(lambda: packs(spare), "there are two copies again")

    # The copy that comes first may be the bad one, and it has the right size.
    (path,) = packs(keeper).values()
    path.write_bytes(path.read_bytes()[::-1])
    worker = cluster.add("worker", "--retention=1s", prefix=hiding(home.parent))
    wait_until(lambda: not any(map(packs, (keeper, spare, worker))), "no copy is left")
    assert witness.nodes("job") == ["worker"] and "failed" not in worker.log()
    wait_until(lambda: job not in worker.jobs(), "the job is dropped")


def test_waiting_for_inputs_can_be_cancelled_survives_a_crash_and_never_fails(cluster, witness):
    solo = cluster.add("solo", cpus=3)
    jobs = {}
    for name, lease in ("cancelled", "1h"), ("patient", "1h"), ("hasty", "1s"):
        write(cluster.work / name, name)
        jobs[name] = solo.submit("--hold", "--at-most-once", "--timeout=4s", "--lease", lease,
                                 "--input", name, *witness.task(name))
    stored = {path: path.read_bytes() for path in packs(solo).values()}
    for path, data in stored.items():
        path.write_bytes(data[:-1] + b"!")
    solo.shoal("release", *jobs.values())
    assert "input hasty: no machine" in solo.await_reason(jobs["hasty"], "hindered")
    solo.shoal("cancel", jobs["cancelled"])
    solo.await_job(jobs["cancelled"], "cancelled")
    assert solo.show(jobs["patient"])["state"] == "running"

    solo.kill()
    for path, data in stored.items():
        path.write_bytes(data)
    solo.start()
    solo.wait(jobs["patient"], jobs["hasty"])
    assert sorted(witness.labels()) == ["hasty", "patient"]
    wait_until(lambda: not leftovers(cluster), "nothing is left of the scratch directories")


def test_outputs_wait_for_agents_that_are_away(cluster, witness):
    home = make_home(cluster)
    front = cluster.add("front", cpus=0)
    worker = cluster.add("worker", prefix=hiding(home.parent))
    keeper = cluster.add("keeper", cpus=0)
    write(home / "in")
    gate = witness.gate()
    script = f"{gate}; echo $SHOAL_ATTEMPT | tee out only.$SHOAL_ATTEMPT; test $SHOAL_ATTEMPT = 2"
    job = front.submit("--input=in", "--output=out", "--output=only.*", "--retries=1",
                       *witness.task("job", script), cwd=home)
    last = front.submit("--after", job, "--input=out", *witness.task("last", "grep 2 out"),
                        cwd=home)
    (start,) = witness.await_starts("job")
    front.stop()
    worker.kill()
    gate.open()
    wait_until(lambda: not is_running(start.pid), "the task has ended without its agent")
    worker.start()
    keeper.await_reason(job, "undelivered")
    keeper.shoal("wait", job, "--timeout=1", status=124)
    assert keeper.show(last)["state"] == "pending"
    assert tree(home) == {"in": ""}

    worker.stop()
    front.joins = [keeper.address]
    front.start()
    front.wait(job)
    assert tree(home) == {"in": "", "out": "2\n", "only.2": "2\n"}
    worker.start()
    front.wait(last)
    assert [(start.label, start.attempt) for start in witness.starts()] == [
        ("job", 1), ("job", 2), ("last", 1)]

    # The log still names them, but they are not brought a second time.
    (home / "out").unlink()
    front.stop()
    front.start()
    assert front.shoal("wait", job).stderr == "" and not (home / "out").exists()
