"""The commands for queues, limits and machines, and what `jobs` and `why` show of them."""

import json

from harness import needs_root, wait_until
from harness.checks import by_name

SETTINGS = [["queue", "set", "mine"], ["queue", "remove", "theirs"], ["limit", "set", "maya", "9"],
            ["limit", "remove", "maya"], ["node", "drain", "solo"], ["node", "resume", "solo"],
            ["node", "set", "solo", "pool=mine"]]


def refusal(agent, *arguments):
    __tracebackhide__ = True
    result = agent.shoal(*arguments, status=2)
    assert result.stdout == ""
    return result.stderr


def test_queues_are_set_shown_and_removed(solo, witness):
    solo.shoal("queue", "set", "Film.Final", "--quota=50%", "--offset", "-5", "--preempt",
               "--no-surplus", "--max", "cpus=8", "--max", "memory=4G", "--require", "cpus > 0",
               "--require", "os=linux", "--min-runtime", "90", "--order", "cascade")
    solo.shoal("queue", "set", "film", "--quota", "2", "--fence", "--offset", "7")
    job = solo.submit("--queue", "film.final", "--array", "1-3", "--priority", "20",
                      *witness.task("shot", witness.gate()))
    witness.await_starts("shot")
    queues = by_name(solo, "queues")
    assert list(queues) == ["default", "film", "film.final"]
    assert queues["default"].items() >= {"priority": None, "quota": None, "usage": 0}.items()
    assert queues["film"].items() >= {"priority": 7, "quota": 2, "usage": 1, "fence": True}.items()
    assert queues["film.final"].items() >= {
        "priority": 15, "quota": 1, "declared_quota": "50%", "usage": 1, "pending": 2,
        "parent": "film", "surplus": False, "require": ["cpus > 0", "os=linux"],
        "max": {"cpus": 8, "gpus": None, "memory": 4096}}.items()
    leaf = solo.shoal("queues").stdout.splitlines()[-1]
    assert leaf.startswith("  film.final ") and leaf.endswith(
        "--offset -5 --quota 50% --no-surplus --max cpus=8,memory=4G --preempt --min-runtime 1m30s "
        "--order cascade --require 'cpus > 0' --require os=linux")
    assert solo.jobs()[job].items() >= {"queue": "film.final", "due": 1, "weight": None}.items()

    solo.shoal("queue", "set", "film.final", "--surplus", "--no-max", "--quota", "none",
               "--order", "weighted", "--age-weight", "0")
    witness.await_starts("shot", 2)
    assert by_name(solo, "queues")["film.final"].items() >= {
        "quota": None, "offset": -5, "max": {"cpus": None, "gpus": None, "memory": None}}.items()
    assert solo.jobs()[job].items() >= {"due": None, "weight": 1800}.items()
    assert "weight=1800" in solo.shoal("jobs").stdout

    before = solo.json("queues")
    for arguments, cause in [
            (["submit", "--queue", "flim", "--", "true"], "flim"),
            (["match", "--queue", "flim"], "flim"),
            (["submit", "--queue", "film", "--", "true"], "film"),
            (["submit", "--limit", "maya", "--", "true"], "maya"),
            (["queue", "set", "a b"], "cannot name a queue"),
            (["queue", "set", "new", "--fence", "--quota", "101%"], "--quota"),
            (["queue", "set", "new", "--top-share=-1%"], "--top-share"),
            (["queue", "remove", "default"], "default"),
            (["limit", "set", "maya", "-1"], "-1"),
            (["node", "set", "solo", "cpus=many"], "many"),
            (["set", job, "--max-running", "200%"], "100%"),
            (["jobs", "--state", "busy"], "pending")]:
        assert cause in refusal(solo, *arguments), arguments
    for name in ["film.final", "film"]:
        assert f"'{name}' is in use" in solo.shoal("queue", "remove", name, status=1).stderr
    assert "'film.final', which holds" in solo.shoal("queue", "set", "film.final.cut",
                                                     status=1).stderr
    assert solo.json("queues") == before and list(solo.jobs()) == [job]

    witness.open_gates()
    solo.wait(job)
    solo.shoal("queue", "remove", "film.final")
    solo.shoal("queue", "remove", "film")
    assert list(by_name(solo, "queues")) == ["default"]


def test_caps_move_while_a_job_runs(cluster, witness):
    agent = cluster.add("solo", cpus=4)
    agent.shoal("limit", "set", "Maya", "3")
    job = agent.submit("--array", "1-6%1", "--limit", "maya", *witness.task("a", witness.gate()))
    witness.await_starts("a")
    assert agent.jobs()[job].items() >= {"max_running": 1, "cap": 1}.items()
    agent.shoal("set", job, "--max-running", "50%", "--priority", "3")
    witness.await_starts("a", 2)
    assert agent.show(job).items() >= {"max_running": "50%", "cap": 2, "priority": 3}.items()
    agent.shoal("set", job, "--max-running", "none")
    witness.await_starts("a", 3)
    assert agent.show(job)["max_running"] is None
    assert agent.json("limits") == [{"name": "maya", "max": 3, "used": 3, "jobs": 1}]
    assert agent.shoal("limits").stdout.splitlines()[1].split() == ["maya", "3", "3", "1"]
    assert "in use" in agent.shoal("limit", "remove", "maya", status=1).stderr

    agent.shoal("queue", "set", "small", "--user-max", "1", "--require", "cpus > 0")
    agent.shoal("queue", "set", "far", "--require", "site == 'oslo'")
    for options, cause in [(["--limit", "maya:4"], "the limit is 3"),
                           (["--queue", "small", "--cpus", "2"], "--user-max allows 1"),
                           (["--resource", "fpga=1"], "fpga"), (["--queue", "far"], "oslo")]:
        result = agent.shoal("submit", *options, "--", "true")
        assert "warning" in result.stderr and cause in result.stderr
    far = result.stdout.strip()
    why = agent.json("why", far)
    assert why["clauses"] == [
        {"clause": "site == 'oslo'", "queue": "far", "rules_out": 1, "rules_out_alone": 1}]
    assert why["nearest_miss"]["node"] == "solo"
    assert "(from queue far)" in agent.shoal("why", far).stdout


def test_jobs_are_filtered(solo):
    solo.shoal("queue", "set", "a.b")
    solo.shoal("queue", "set", "ab")
    jobs = [{"name": "shot-1", "queue": "a.b", "hold": True}, {"name": "shot[2]", "hold": True},
            {"name": "shot-3", "queue": "ab", "command": ["false"]}]
    ids = solo.shoal("submit", "-f", "-", input=json.dumps(
        [{"command": ["true"], **job} for job in jobs])).stdout.split()
    solo.wait(ids[2], status=1)
    owner = solo.show(ids[0])["owner"]
    for filters, expected in [
            (["--state", "Failed"], [2]), (["--state", "held,failed"], [0, 1, 2]),
            (["--all", "--queue", "A"], [0]), (["--queue", "default", "--queue", "a.b"], [0, 1]),
            (["--name", "shot-*"], [0]), (["--name", "shot[2]"], [1]), (["--name", "shot"], []),
            (["--user", owner, "--all", "--name", "*3"], [2]), (["--user", "nobody-else"], [])]:
        assert [ids.index(job["id"]) for job in solo.json("jobs", *filters)] == expected, filters
    assert "no queue 'b'" in solo.shoal("jobs", "--queue", "b").stderr


def test_a_machine_is_drained_and_changed_from_another(cluster, witness):
    front = cluster.add("front", cpus=0)
    worker = cluster.add("worker", "--resource", "fpga=2", "--gpus", "0", "--attr", "pool=day")
    worker.shoal("queue", "set", "fresh")
    worker.shoal("limit", "set", "fresh", "1")
    gate = witness.gate()
    first = front.submit("--queue", "fresh", "--limit", "fresh", "--resource", "fpga=1",
                         *witness.task("first", gate))
    wait_until(lambda: front.nodes()["worker"]["used"]["resources"] == {"fpga": 1}, "it runs")
    front.shoal("node", "drain", "Worker")
    assert front.nodes()["worker"]["drained"]
    row = front.shoal("nodes").stdout.splitlines()[-1].split()
    assert "alive,draining" in row and "fpga=1/2" in row
    status = front.json("status")
    assert status["drained"] == ["worker"] and status["used"]["resources"] == {"fpga": 1}
    assert status["enforcement"] in front.shoal("status").stdout

    wait_until(lambda: worker.nodes()["worker"]["drained"], "the worker knows")
    second = front.submit("--require", "pool=night", *witness.task("second"))
    front.shoal("node", "set", "worker", "pool=night", "cpus=3")
    changed = front.nodes()["worker"]
    assert changed["attributes"]["pool"] == "night" and changed["capacity"]["cpus"] == 3
    gate.open()
    front.wait(first)
    assert witness.labels() == ["first"]
    front.shoal("node", "resume", "worker")
    front.wait(second)
    front.shoal("node", "set", "worker", "pool = ")
    assert front.nodes()["worker"]["attributes"]["pool"] == "day"


@needs_root
def test_only_administrators_change_the_settings(cluster, accounts):
    agent = cluster.add("solo", prefix=accounts.as_root())
    alice = agent.client(accounts.as_user("alice"))
    agent.shoal("queue", "set", "theirs")
    agent.shoal("limit", "set", "maya", "1")
    digest = agent.json("status")["log_digest"]
    for command in SETTINGS:
        assert "permission denied" in alice.shoal(*command, status=1).stderr, command
    assert agent.json("status")["log_digest"] == digest
    assert "theirs" in by_name(alice, "queues") and "maya" in by_name(alice, "limits")
    job = alice.submit("--hold", "--queue", "theirs", "--", "true")
    alice.shoal("set", job, "--max-running", "2")
    bob = agent.client(accounts.as_user("bob"))
    assert "permission denied" in bob.shoal("set", job, "--max-running", "9", status=1).stderr
    assert [job["max_running"] for job in bob.json("jobs", "--user", "alice")] == [2]
