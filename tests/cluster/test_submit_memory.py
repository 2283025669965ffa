"""Memory follows the size of the input, and a limit is refused by name."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from harness.client import BINARY, Client
from harness.files import sh

LONG = "BIG=" + "x" * 30_000


@pytest.fixture
def capped(cluster):
    """A prompt with 200 MiB of address space, unless ASan, which maps terabytes, is built in."""
    has_asan = b"__asan_init" in BINARY.read_bytes()
    prefix = [] if has_asan else sh('ulimit -v 204800; exec "$@"') + ["sh"]
    return Client(cluster, cluster.offline.socket, prefix)


def write_jobs(cluster, jobs):
    (cluster.work / "jobs").write_text("".join(json.dumps(job) + "\n" for job in jobs))


def peak_mib(agent):
    status = Path(f"/proc/{agent.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) >> 10


@pytest.mark.parametrize("variable", [LONG, "BIG"], ids=["given", "own"])
def test_a_long_variable_for_many_jobs_is_refused(cluster, capped, variable):
    write_jobs(cluster, [{"command": ["true"]}] * 100_000)
    result = capped.shoal("submit", "-f", "jobs", "--env", variable, env={"BIG": LONG}, status=2)
    assert "512 MiB for one submission" in result.stderr


def test_the_client_keeps_a_long_variable_once(cluster, capped):
    write_jobs(cluster, ({"command": ["echo", str(n)], "env": [f"A={n}", f"Z={n}"]}
                         for n in range(8000)))
    process = capped.spawn("submit", "--dry-run", "-f", "jobs", "--env", LONG,
                           stderr=subprocess.DEVNULL)
    for n in range(8000):
        assert json.loads(process.stdout.readline())["env"] == [f"A={n}", LONG, f"Z={n}"]
    assert process.wait() == 0


@pytest.mark.parametrize("text, cause", [
    (lambda: b'{"command": ["' + b"x" * (95 << 20) + b'"]}', "16 MiB"),
    (lambda: b'{"command": [' + b'"",' * (30 << 20) + b'""]}', "1100000 values"),
    (lambda: b'{"command": [' + b"{}," * (1 << 20) + b"]}", "1000 lists"),
    (lambda: b'{"command": ["true"]}\n' * 1_000_001, "1000000 jobs"),
    (lambda: b'{"command": ["true"]\n' + b'{"command": ["true"]}\n' * 2000, "line 2: not valid"),
    (lambda: b'{"command": ["true"], "array": "1-4000000x7,1-4000000x11"}', "100000 indexes"),
], ids=["word", "words", "lists", "jobs", "unclosed", "interleaved"])
def test_a_huge_input_is_refused_in_little_memory(cluster, capped, text, cause):
    (cluster.work / "jobs").write_bytes(text())
    assert cause in capped.shoal("submit", "-f", "jobs", status=2).stderr


@pytest.mark.parametrize("keys", [
    {"array": "1-1999999x2"}, {"array": "199999801-1x200"}, {"array": "1-10000000", "chunk": 10}],
    ids=["steps", "falling", "chunks"])
def test_arrays_with_steps_are_cheap_on_every_agent(cluster, front, keys):
    write_jobs(cluster, [{"command": ["true"], "hold": True, **keys}] * 50)
    before = [peak_mib(agent) for agent in cluster.agents]
    jobs = front.shoal("submit", "-f", "jobs").stdout.split()
    worker = cluster.agents[1]
    worker.await_job(jobs[-1], "held")
    assert {job["counts"]["held"] for job in worker.jobs().values()} == {1_000_000}
    front.shoal("cancel", *jobs)
    worker.await_job(jobs[-1], "cancelled")
    for agent, mib in zip(cluster.agents, before):
        assert peak_mib(agent) - mib < 100


def test_an_array_with_steps_runs_each_index_once(cluster, solo):
    job = solo.submit("--array", "5-6000x5,12", "--chunk", 2, "--",
                      *sh("echo $SHOAL_CHUNK_INDEXES >> seen"))
    solo.wait(job)
    seen = sorted(map(int, (cluster.work / "seen").read_text().split()))
    assert seen == sorted([*range(5, 6001, 5), 12])
