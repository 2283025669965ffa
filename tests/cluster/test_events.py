"""`shoal events` and `shoal usage`, on real agents."""

import json

from harness import needs_root, wait_until
from harness.waiting import PATIENCE_S


def events(client, *options):
    return [json.loads(line) for line in client.shoal("events", *options).stdout.splitlines()]


def types(some):
    return [event["type"] for event in some]


class Follower:
    def __init__(self, client, *options):
        self._path = client.cluster.root / "followed"
        with self._path.open("w") as file:
            self.process = client.spawn("events", "--follow", *options, stdout=file)

    def seen(self):
        return [json.loads(line) for line in self._path.read_text().split("\n")[:-1]]

    def await_event(self, **fields):
        return wait_until(lambda: [event for event in self.seen()
                                   if fields.items() <= event.items()], f"an event has {fields}")[0]


def test_a_follower_sees_jobs_tasks_machines_and_settings_and_rides_out_a_restart(cluster):
    front = cluster.add("front", cpus=0)
    follower = Follower(front)
    worker = cluster.add("worker")
    follower.await_event(type="node.joined", node="worker")
    front.shoal("queue", "set", "lab.a", "--offset", 3)
    follower.await_event(type="setting.queue", queue="lab.a", field="offset", value="3")
    front.shoal("limit", "set", "maya", 2)
    follower.await_event(type="setting.limit", limit="maya", field="max", value="2")
    front.shoal("node", "set", "worker", "rack=7")
    follower.await_event(type="setting.node", node="worker", field="attr.rack")
    follower.await_event(type="node.changed", node="worker")

    job = front.submit("--hold", "--name", "a\nb", "--queue", "lab.a", "--array", "0-2", "--",
                       "sh", "-c", "exit $SHOAL_TASK_INDEX")
    front.shoal("set", job, "--priority", 5)
    front.shoal("cancel", f"{job}:2")
    front.shoal("release", job)
    follower.await_event(type="job.finished", job=job, state="failed", name="a\nb", queue="lab.a")
    follower.await_event(type="job.changed", job=job, priority=5)
    follower.await_event(type="job.cancelled", job=job, indexes="2")
    for index, state in enumerate(["succeeded", "failed"]):
        follower.await_event(type="task.started", job=job, index=index, node="worker")
        follower.await_event(type="task.ended", job=job, index=index, state=state, exit_code=index)
    assert types(events(front, "--type", "job", "--job", job)) == [
        "job.submitted", "job.changed", "job.cancelled", "job.released", "job.finished"]
    assert len(events(front, "--type=task.ended,agent", "--queue=lab", "--node=WORKER")) == 2
    assert not events(front, "--user", "nobody-at-all") and not events(front, "--name", "z*")

    worker.stop()
    follower.await_event(type="node.left", node="worker")
    recent = events(front)
    wait_until(lambda: follower.seen()[:len(recent)] == recent, "the follower has seen the same")
    assert all(event["time"] > 0 for event in recent)
    assert events(front, "--after", recent[2]["cursor"])[:2] == recent[3:5]
    assert len(events(front, "--last", 2)) == 2

    front.shoal("restart")
    follower.await_event(type="events.missed", cause="restart", count=None)
    follower.await_event(type="job.submitted", job=front.submit("--hold", "--", "true"))
    assert types(follower.seen()).count("agent.started") == 2
    assert not events(front, "--job", job, "--type", "task"), "what is on disk is no news"

    unread = front.spawn("events", "--follow", "--last", 0)
    unread.stdout.close()
    unread.wait(PATIENCE_S)


def test_a_filter_that_names_nothing_gets_a_warning_and_a_malformed_one_an_error(cluster):
    agent = cluster.add("solo")
    job = agent.submit("--hold", "--", "true")
    for *command, warning in [("events", "--node", "slo", "did you mean 'solo'"),
                              ("events", "--job", job + "0", "unknown job"),
                              ("events", "--queue", "lab", "no queue 'lab'"),
                              ("usage", "--queue", "lab", "no queue 'lab'")]:
        assert warning in agent.shoal(*command).stderr
    sound = agent.shoal("events", "--node", "SOLO", "--job", job, "--queue", "default")
    assert "job.submitted" in sound.stdout and not sound.stderr
    assert types(events(agent, "--type", "events.missed", "--after", "1.0")) == ["events.missed"]
    for option, value in [("--type", "jobs"), ("--job", f"{job}:0"), ("--after", "7"),
                          ("--last", "-1"), ("--queue", "a..b"), ("--user", "")]:
        assert option in agent.shoal("events", option, value, status=2).stderr


@needs_root
def test_events_hold_no_secret_of_another_user(cluster, accounts):
    agent = cluster.add("solo", prefix=accounts.as_root())
    alice, bob = (agent.client(accounts.as_user(name)) for name in ("alice", "bob"))
    alice.shoal("token", "revoke")
    job = alice.submit("--env", "WORD=swordfish", "--", "sh", "-c", "echo $WORD")
    alice.wait(job)
    seen = events(bob)
    assert types(event for event in seen if event.get("owner") == "alice") == [
        "job.submitted", "task.started", "task.ended", "job.finished"]
    assert "swordfish" not in json.dumps(seen) and not events(bob, "--type", "setting")
    assert [row["user"] for row in bob.json("usage")] == ["alice"]


def test_usage_sums_every_attempt_and_outlives_the_jobs_on_every_node(cluster):
    first = cluster.add("first", "--gpus", 1, cpus=2)
    first.shoal("queue", "set", "lab.a")
    jobs = [first.submit("--queue", "lab.a", "--cpus", 2, "--gpus", 1, "--retries", 1, "--",
                         "sh", "-c", "sleep 0.1; exit $((2 - SHOAL_ATTEMPT))"),
            first.submit("--array", "1-3", "--", "true")]
    first.wait(*jobs)
    default, lab = rows = first.json("usage")
    attempts = first.show(jobs[0])["tasks"][0]["attempts"]
    assert (lab["queue"], lab["jobs"], lab["attempts"], lab["failed"]) == ("lab.a", 1, 2, 1)
    assert abs(lab["run_time"] - sum(attempt["elapsed"] for attempt in attempts)) < 0.005
    assert abs(lab["cpu_time"] - sum(attempt["cpu_time"] for attempt in attempts)) < 0.005
    assert lab["allocated_cpu_time"] == 2 * lab["run_time"] == 2 * lab["gpu_time"] >= 0.4
    assert (default["succeeded"], default["gpu_time"]) == (3, 0)
    assert first.json("usage", "--queue", "LAB") == [lab]
    (total,) = first.json("usage", "--by", "user")
    assert (total["queue"], total["jobs"], total["attempts"]) == (None, 2, 5)
    assert "give user or queue" in first.shoal("usage", "--by", "day", status=2).stderr

    first.stop()
    first.options += ["--retention", "1s"]
    first.start()
    wait_until(lambda: not first.jobs(), "the jobs are dropped")
    first.shoal("restart")
    assert first.json("usage") == rows
    second = cluster.add("second")
    wait_until(lambda: second.json("usage") == rows, "a new machine shows the same")
