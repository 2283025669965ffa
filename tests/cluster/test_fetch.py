"""Outputs that have not reached their owner: how the commands tell of them, and `fetch`."""

import json
import os

import pytest

from harness import needs_root, wait_until
from harness.files import hiding, packs, tree, write
from harness.rest import Rest

pytestmark = needs_root

LEAVE_A_FILE = "echo $SHOAL_TASK_INDEX >r$SHOAL_TASK_INDEX"


@pytest.fixture
def apart(cluster, home):
    """The worker lacks the submit directory."""
    return (cluster.add("front", cpus=0),
            cluster.add("worker", "--http", 0, cpus=2, prefix=hiding(home.parent)))


def end_while_away(front, worker, home, witness, *options):
    """Returns an array of two whose outputs are pending."""
    gate = witness.gate()
    job = front.submit("--array=1-2", *options, *witness.task("job", f"{gate}; {LEAVE_A_FILE}"),
                       cwd=home)
    witness.await_starts("job", 2)
    front.stop()
    gate.open()
    worker.await_job(job, "succeeded")
    return job


def test_wait_goes_on_until_the_outputs_are_home(apart, home, witness):
    front, worker = apart
    api = Rest(worker)
    write(home / "r1", "mine")
    job = end_while_away(front, worker, home, witness)
    cause = "front, where the job was submitted, is not up"

    assert worker.show(job)["undelivered"] == {"pending": 2, "withheld": 0}
    assert api.get(f"/v1/jobs/{job}") == worker.show(job)
    assert api.get("/v1/jobs") == worker.json("jobs") == [worker.jobs()[job]]
    assert "2 succeeded, 2 undelivered" in worker.shoal("jobs").stdout
    assert worker.shoal("show", job).stdout.count(cause) == 2
    assert cause in worker.await_reason(job, "undelivered")
    timed_out = worker.shoal("wait", job, "--timeout=0", "--json", status=124)
    assert json.loads(timed_out.stdout) == [{"id": job, "state": "undelivered"}]
    outcome = api.get(f"/v1/jobs/{job}/wait?timeout=0")
    assert (outcome["finished"], outcome["state"]) == (False, "undelivered")

    response = api.open("GET", f"/v1/jobs/{job}/wait")
    waiting = worker.spawn("wait", job)
    assert cause in waiting.stderr.readline() and waiting.poll() is None
    front.start()
    rest = waiting.stderr.read()
    assert waiting.wait() == 0 and cause not in rest
    assert json.load(response)["state"] == "succeeded"
    aside = home / f".shoal-replaced-{job}"
    assert tree(home) == {"r1": "1\n", "r2": "2\n", f"{aside.name}/1/r1": "mine"}
    assert f"{aside}, on front" in rest and str(aside) in worker.shoal("show", job).stdout
    assert api.get(f"/v1/jobs/{job}")["kept_aside"] == {"node": "front", "directory": str(aside)}
    assert "undelivered" not in worker.show(job) and worker.json("jobs") == []


def test_wait_gives_the_cause_that_the_submit_machine_has_met(apart, home, witness):
    front, worker = apart
    job = end_while_away(front, worker, home, witness, "--output=r%a=>out/%a")
    blocker = write(home / "out")
    front.start()
    wait_until(lambda: "Not a directory" in worker.show(job)["tasks"][0].get("obstacle", ""),
               "the worker has the new cause")
    waiting = worker.spawn("wait", job)
    assert "Not a directory" in waiting.stderr.readline()
    blocker.unlink()
    assert waiting.wait() == 0 and tree(home) == {"out/1": "1\n", "out/2": "2\n"}


def test_run_waits_for_outputs_and_says_where_replaced_files_are(apart, home):
    front, _ = apart
    blocker = write(home / "out")
    running = front.spawn("run", "--output=r0=>out/r0", "--", "sh", "-c", LEAVE_A_FILE, cwd=home)
    assert any("waiting for its outputs" in line for line in running.stderr)
    assert running.poll() is None
    blocker.unlink()
    assert running.wait() == 0 and tree(home) == {"out/r0": "0\n"}

    write(home / "r0", "mine")
    told = front.shoal("run", "--", "sh", "-c", LEAVE_A_FILE, cwd=home).stderr
    (aside,) = home.glob(".shoal-replaced-*")
    assert str(aside) in told and tree(aside) == {"r0": "mine"}


def test_owed_outputs_are_fetched_or_discarded_task_by_task(cluster, apart, home, witness):
    front, worker = apart
    job = end_while_away(front, worker, home, witness)
    place = os.fsdecode(b"not-utf8-\xff")
    worker.shoal("fetch", f"{job}:1", f"new/{place}")
    assert tree(cluster.work / "new") == {f"{place}/r1": "1\n"}
    worker.wait(f"{job}:1")
    for target in job, f"{job}:2":
        worker.shoal("wait", target, "--timeout=0", status=124)

    outcomes = [task["outcome"] for task in worker.json("fetch", job, "--discard")]
    assert outcomes == ["none", "discarded"]
    worker.wait(job)
    front.start()
    front.wait(job)
    assert tree(home) == {}


def test_too_much_waits_for_fetch(apart, home):
    front, worker = apart
    size = (1 << 30) + 1
    script = f"{LEAVE_A_FILE}; [ $SHOAL_TASK_INDEX = 1 ] || truncate -s {size} large"
    job = front.submit("--array=1-2", "--", "sh", "-c", script, cwd=home)
    for agent in apart:
        refusal = agent.shoal("wait", job, status=1, patience_s=300).stderr
        assert f"'shoal fetch {job}'" in refusal
    front.wait(f"{job}:1")
    outcome = Rest(worker).get(f"/v1/jobs/{job}/wait")
    assert (outcome["finished"], outcome["state"]) == (True, "undelivered")
    assert [task["delivery"] for task in front.show(job)["tasks"]] == ["done", "withheld"]

    write(home / "r1", "edited since")
    front.shoal("fetch", job, cwd=home, patience_s=300)
    assert sorted(os.listdir(home)) == ["large", "r1", "r2"]
    assert (home / "large").stat().st_size == size and (home / "r1").read_text() == "edited since"
    front.wait(job)


def test_a_large_array_without_a_submit_directory_is_fetched(cluster, apart):
    front, worker = apart
    script = f"[ $SHOAL_TASK_INDEX = 7 ] || {LEAVE_A_FILE}"
    (job,) = Rest(worker).submit({"command": ["sh", "-c", script], "array": "1-300"})
    front.wait(job, patience_s=300)
    told = front.shoal("fetch", job, "all").stderr
    assert tree(cluster.work / "all") == {f"r{i}": f"{i}\n" for i in range(1, 301) if i != 7}
    assert "tasks 1-6,8-300: fetched" in told and "task 7: nothing to bring" in told
    assert "undelivered" not in front.show(job)


def test_the_attempt_that_counts_is_fetched_again_while_a_copy_is_left(cluster, apart, home):
    front, worker = apart
    script = "echo $SHOAL_ATTEMPT >result; test $SHOAL_ATTEMPT = 2"
    job = front.submit("--retries=1", "--output=result", "--", "sh", "-c", script, cwd=home)
    front.wait(job)
    (home / "result").unlink()
    front.shoal("fetch", job, cwd=home)
    assert tree(home) == {"result": "2\n"}

    worker.stop()
    front.stop()
    for path in packs(front).values():
        path.unlink()
    front.start()
    told = front.shoal("fetch", job, "again", status=1).stderr
    assert "worker is not up" in told and f"delivered to {home} on front" in told


def test_fetch_says_why_there_is_nothing_to_bring(cluster, solo):
    job = solo.submit("--", "touch", "result")
    solo.wait(job)
    assert f"it ran in {cluster.work} on solo" in solo.shoal("fetch", job).stderr
    assert f"it ran in {cluster.work}" in solo.shoal("fetch", job, "other", status=1).stderr
    held = solo.submit("--hold", "--", "true")
    assert "not ended" in solo.shoal("fetch", held, status=1).stderr
    assert "Not a directory" in solo.shoal("fetch", job, "result", status=1).stderr
    assert "unknown job" in solo.shoal("fetch", f"{job}9", "never", status=1).stderr
    assert not (cluster.work / "never").exists()
    solo.shoal("fetch", job, "other", "--discard", status=2)


def test_fetch_is_for_the_owner_and_writes_with_the_callers_rights(cluster, accounts):
    solo = cluster.add("solo", "--http", 0, prefix=accounts.as_root())
    alice, bob = (solo.client(accounts.as_user(name)) for name in ("alice", "bob"))
    (job,) = Rest(solo).submit({"command": ["touch", "result"]},
                               token=alice.shoal("token").stdout.strip())
    alice.wait(job)
    for option in "theirs", "--discard":
        assert "permission denied" in bob.shoal("fetch", job, option, status=1).stderr
    closed = cluster.work / "closed"
    closed.mkdir()
    assert "not fetched" in alice.shoal("fetch", job, closed, status=1).stderr
    assert tree(closed) == {} and "undelivered" in solo.show(job)

    alice.shoal("fetch", job, "hers")
    solo.shoal("fetch", job, "roots")
    owners = [(cluster.work / name / "result").stat().st_uid for name in ("hers", "roots")]
    assert owners == [accounts.home("alice").stat().st_uid, 0]


def test_wait_outlasts_a_job_that_is_dropped_before_anothers_outputs_come(cluster, home, witness):
    front = cluster.add("front", "--retention=1s", cpus=0)
    cluster.add("worker", cpus=2, prefix=hiding(home.parent))
    blocker = write(home / "out")
    first, last = witness.gate(), witness.gate()
    early = front.submit(*witness.task("early", f"{first}; exit 3"), cwd=home)
    late = front.submit("--output=r0=>out/r0", *witness.task("late", f"{last}; {LEAVE_A_FILE}"),
                        cwd=home)
    waiting = front.spawn("wait", "--json", early, late)
    witness.await_starts("late")
    first.open()
    wait_until(lambda: early not in front.jobs(), "the first job is dropped")
    last.open()
    assert "waiting for its outputs" in waiting.stderr.readline()
    blocker.unlink()
    assert [job["state"] for job in json.load(waiting.stdout)] == ["failed", "succeeded"]
