"""Real Unix users cannot touch each other's jobs, or the cluster."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import is_running, needs_root, wait_until
from harness.checks import await_same_state

pytestmark = needs_root

SECRET = "hunter2-of-alice"
CHANGES = [["cancel"], ["hold"], ["release"], ["retry"], ["set", "--priority", "9"]]
# Opens as many connections as it is told to, and says nothing on them until its input closes.
HOARDER = """
import socket, sys
ends = [socket.socket(socket.AF_UNIX) for _ in range(int(sys.argv[2]))]
for end in ends:
    end.connect(sys.argv[1])
print("connected", flush=True)
sys.stdin.read()
"""
ASKER = """
import socket, sys
end = socket.socket(socket.AF_UNIX)
end.connect(sys.argv[1])
end.sendall(sys.argv[2].encode() + b"\\n")
print(end.makefile().readline())
"""


@pytest.fixture
def pair(cluster, accounts):
    return [cluster.add(name, cpus=cpus, prefix=accounts.as_root())
            for name, cpus in [("front", 0), ("worker", 2)]]


def assert_denied(user, *arguments):
    __tracebackhide__ = True
    result = user.shoal(*arguments, status=1)
    assert "permission denied" in result.stderr and result.stdout == ""


def test_only_the_owner_and_root_change_a_job(pair, accounts, witness):
    front, worker = pair
    alice = front.client(accounts.as_user("alice"))
    gate = witness.gate()
    failed = alice.submit(*witness.task("failed", "test $SHOAL_ATTEMPT = 2"))
    alice.wait(failed, status=1)
    running = alice.submit("--array", "1-1", *witness.task("running", gate))
    held = alice.submit("--hold", *witness.task("held"))
    (start,) = witness.await_starts("running")
    own = front.client(accounts.as_user("bob")).submit("--hold", "--", "true")
    await_same_state(pair)
    before = front.jobs()

    for agent in pair:
        bob = agent.client(accounts.as_user("bob"))
        for job in (failed, running, held):
            for verb, *options in CHANGES:
                assert_denied(bob, verb, job, *options)
        assert_denied(bob, "cancel", f"{running}:1")
        assert_denied(bob, "cancel", own, running)
        bob.shoal("cancel", running, env={"USER": "alice", "LOGNAME": "alice"}, status=1)
    await_same_state(pair)
    assert all(front.jobs()[job] == before[job] for job in (failed, running, held))
    assert is_running(start.pid) and witness.labels() == ["failed", "running"]

    worker.client(accounts.as_user("alice")).shoal("retry", failed)
    worker.shoal("release", held)
    gate.open()
    alice.wait(failed, running, held)


def test_only_the_owner_and_root_read_a_jobs_output_and_variables(pair, accounts):
    front, worker = pair
    alice = front.client(accounts.as_user("alice"))
    job = alice.submit("--env", f"TOKEN={SECRET}", "--", "sh", "-c", "echo $TOKEN; echo $TOKEN >&2")
    alice.wait(job)
    await_same_state(pair)
    (task,) = alice.show(job)["tasks"]
    for agent in pair:
        for reader in (agent, agent.client(accounts.as_user("alice"))):
            assert SECRET in reader.shoal("logs", job).stdout
            assert SECRET in reader.shoal("show", job, "--json").stdout
        bob = agent.client(accounts.as_user("bob"))
        for options in ([], ["--stderr"], ["--follow"], ["--json"]):
            assert_denied(bob, "logs", job, *options)
        for command in (["show", job], ["why", job], ["jobs", "--all"], ["wait", job]):
            for form in ([], ["--json"]):
                assert SECRET not in bob.shoal(*command, *form).stdout

        # `show` tells everybody where the output is, but that must not be enough to get it.
        own = bob.submit("--", "true")
        bob.wait(own)
        for named in (job, own):
            request = {"op": "read", "ids": [named], "locator": task["locator"],
                       "stdout": 0, "stderr": 0}
            reply = json.loads(subprocess.run(
                [*bob.prefix, sys.executable, "-c", ASKER, agent.socket, json.dumps(request)],
                capture_output=True, check=True).stdout)
            assert "error" in reply or not reply["result"].get("stdout")
        search = ["grep", "-rls", SECRET, agent.data_dir]
        assert subprocess.run(search, capture_output=True).stdout
        assert not subprocess.run([*bob.prefix, *search], capture_output=True).stdout


def test_a_job_cannot_be_given_or_taken_by_its_file_or_its_key(pair, accounts):
    alice, bob = [pair[0].client(accounts.as_user(name)) for name in ("alice", "bob")]
    bob.shoal("submit", "-f", "-", input='{"command": ["id"], "owner": "alice"}', status=2)
    jobs = [user.submit("--idempotency-key", "same", "--", "id", "-un") for user in (alice, bob)]
    alice.wait(*jobs)
    assert [pair[0].shoal("logs", job).stdout for job in jobs] == ["alice\n", "bob\n"]


def test_only_root_leaves_restarts_and_forgets(pair, accounts):
    front, worker = pair
    worker.power_off()
    front.await_node("worker", "dead")
    before = front.json("status")
    bob = front.client(accounts.as_user("bob"))
    for command in (["leave"], ["restart"], ["node", "forget", "worker"]):
        assert_denied(bob, *command)
    after = front.json("status")
    assert after["started"] == before["started"] and not after["leaving"]
    assert front.nodes()["worker"]["state"] == "dead"
    front.shoal("node", "forget", "worker")


def test_a_user_who_hoards_connections_shuts_out_nobody_else(cluster, accounts, witness):
    agent = cluster.add("solo", prefix=[*accounts.as_root(), "prlimit", "--nofile=512:512"])
    alice, bob = [agent.client(accounts.as_user(name)) for name in ("alice", "bob")]
    with subprocess.Popen([*bob.prefix, sys.executable, "-c", HOARDER, agent.socket, "800"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as hoarder:
        assert hoarder.stdout.readline() == b"connected\n"
        assert "connections" in bob.shoal("status", status=1).stderr
        alice.shoal("run", *witness.task("alice"))
        agent.shoal("run", *witness.task("root"))
    wait_until(lambda: bob.shoal("status", status=None).returncode == 0, "bob is served again")
    assert witness.labels() == ["alice", "root"]


def test_the_account_that_runs_all_tasks_reaches_neither_key_nor_socket(cluster, accounts):
    agent = cluster.add("solo", "--run-as", "bob", prefix=accounts.as_root())
    alice = agent.client(accounts.as_user("alice"))
    assert alice.shoal("run", "--", "id", "-un").stdout == "bob\n"
    alice.shoal("run", "--", "test", "-r", cluster.key_file, status=1)
    inner = alice.shoal("run", "--", cluster.binary, "jobs", "--socket", agent.socket, status=1)
    assert "permission denied" in inner.stderr


def test_an_unprivileged_agent_serves_and_works_for_only_its_user(cluster, accounts, witness):
    front = cluster.add("front", cpus=0, prefix=accounts.as_root())
    own = cluster.define("own", prefix=accounts.as_user("alice"))
    own.data_dir = accounts.home("alice") / "shoal"
    own.socket = own.data_dir / "agent.sock"
    own.key_file = Path(shutil.copy(cluster.key_file, accounts.home("alice")))
    os.chown(own.key_file, accounts.home("alice").stat().st_uid, -1)
    own.joins = [front.address]
    own.start()
    cluster.await_converged()
    own.client(accounts.as_user("bob")).shoal("jobs", status=1)
    front.client(accounts.as_user("bob")).submit("--priority", 9, *witness.task("bob"))
    front.client(accounts.as_user("alice")).shoal("run", *witness.task("alice"))
    assert witness.labels() == ["alice"]
