"""Stored output: what is cut, what gives way on a small disk, and how `logs` tells."""

import http.client
import json
import os

import pytest

from harness import PATIENCE_S, needs_root
from harness.disks import SmallDisk
from harness.printing import MIB, print_mib, printed, stored_bytes
from harness.rest import Rest


def logs(agent, *arguments, status):
    result = agent.shoal("logs", *arguments, status=status, text=False)
    return result.stdout, result.stderr.decode()


def has_both_ends(kept, whole):
    """And nothing else."""
    step = 4096
    head = next((at for at in range(0, len(kept), step)
                 if kept[at:at + step] != whole[at:at + step]), len(kept))
    return 0 < head < len(kept) < len(whole) and whole.endswith(kept[head:])


def run_to_end(client, script, *options):
    job = client.submit(*options, "--", "sh", "-c", script)
    client.wait(job)
    return job


def test_a_long_stream_keeps_both_ends_and_logs_fail(cluster):
    front = cluster.add("front", "--http", 0, cpus=0)
    cluster.add("worker")
    job = run_to_end(front, f"{print_mib(70)}; echo fine >&2")
    whole = printed(70)
    kept, said = logs(front, job, status=1)
    is_exact = kept == whole[:32 * MIB] + whole[-32 * MIB:]
    assert is_exact and f"was cut: {6 * MIB} bytes" in said
    assert logs(front, job, "--stderr", status=0) == (b"fine\n", "")
    (item,) = json.loads(logs(front, job, "--json", status=1)[0])
    assert "was cut" in item["cut"] and item["missing_bytes"] == 70 * MIB - len(item["text"])

    api = Rest(front)
    path = f"/v1/jobs/{job}/logs"
    (item,) = api.get(f"{path}?offset={32 * MIB - 10}")
    assert item["missing_bytes"] == 6 * MIB and item["text"].startswith(".........\n0/38.")
    assert str(38 * MIB) in api.refusal(409, "GET", f"{path}?format=text&offset={32 * MIB}")
    for query, size in ("", len(kept)), (f"&offset={32 * MIB - 10}", 10):
        with api.open("GET", f"{path}?format=text{query}") as response:
            with pytest.raises(http.client.IncompleteRead) as broken:
                response.read()
        assert len(broken.value.partial) == size


def test_a_stream_of_exactly_the_limit_is_whole(solo):
    job = run_to_end(solo, f"head -c {64 * MIB} /dev/zero")
    assert len(logs(solo, job, status=0)[0]) == 64 * MIB


def test_output_that_a_crash_took_is_noticed(solo):
    job = run_to_end(solo, "echo 0123456789")
    (file,) = (solo.data_dir / "output" / job).glob("*.out")
    os.truncate(file, 4)
    kept, said = logs(solo, job, status=1)
    assert kept == b"0123" and "7 bytes" in said


def test_logs_show_any_attempt(cluster):
    front = cluster.add("front", "--http", 0, cpus=0)
    cluster.add("worker")
    script = ("echo $SHOAL_TASK_INDEX.$SHOAL_ATTEMPT; echo why $SHOAL_ATTEMPT >&2;"
              "test $SHOAL_ATTEMPT = $SHOAL_TASK_INDEX")
    job = front.submit("--hold", "--array", "1-4", "--chunk", 2, "--retries", 2, "--", "sh", "-c",
                       script)
    follower = front.spawn("logs", f"{job}:3", "--attempt", 2, "--follow")
    front.shoal("release", job)
    front.wait(job)
    assert follower.communicate(timeout=PATIENCE_S) == ("3.2\n", "")
    assert front.shoal("logs", f"{job}:4").stdout == "3.3\n"
    assert front.shoal("logs", job, "--attempt", 1).stdout == "1.1\n3.1\n"
    assert front.shoal("logs", f"{job}:4", "--attempt", 2, "--stderr").stdout == "why 2\n"
    second = front.shoal("logs", job, "--attempt", 2)
    assert second.stdout == "3.2\n" and "1 task has had no attempt 2" in second.stderr
    assert "no attempt 4" in front.shoal("logs", job, "--attempt", 4, status=1).stderr

    api = Rest(front)
    assert api.get(f"/v1/jobs/{job}/logs?attempt=2") == front.json("logs", job, "--attempt", 2) == [
        {"index": 3, "node": "worker", "attempt": 2, "text": "3.2\n"}]
    assert "no attempt 2" in api.refusal(404, "GET", f"/v1/jobs/{job}:1/logs?attempt=2")
    assert "attempt" in api.refusal(400, "GET", f"/v1/jobs/{job}/logs?attempt=0")


def add_small(cluster, name, size, prefix=(), **settings):
    agent = cluster.define(name, **settings)
    agent.joins = [peer.address for peer in cluster.running()[:1]]
    agent.disk = SmallDisk.for_data(agent, size)
    agent.agent_prefix += prefix
    agent.socket = cluster.root / f"{name}.sock"  # where other users can reach it
    agent.options += ["--socket", agent.socket]
    return agent.start()


@needs_root
def test_a_chatty_array_fills_no_disk(cluster):
    agents = [add_small(cluster, name, "300m", cpus=2) for name in ("a", "b", "c")]
    cluster.await_converged()
    quiet = run_to_end(agents[0], "echo precious")
    job = run_to_end(agents[0], print_mib(70), "--array", "1-15")
    for agent in agents:
        assert stored_bytes(agent.disk.path) <= 75 * MIB
        agent.shoal("cancel", agent.submit("--hold", "--", "true"))
    assert agents[1].shoal("logs", quiet).stdout == "precious\n"
    for index in 1, 15:
        kept, said = logs(agents[2], f"{job}:{index}", status=1)
        is_sound = has_both_ends(kept, printed(70, index))
        assert is_sound and "was cut" in said


@needs_root
def test_the_oldest_output_of_the_user_who_holds_most_gives_way(cluster, accounts):
    agent = add_small(cluster, "small", "48m", prefix=accounts.as_root())
    alice, bob = (agent.client(accounts.as_user(name)) for name in ("alice", "bob"))
    oldest = run_to_end(bob, print_mib(3))
    first = run_to_end(alice, print_mib(1), "--array", "1-8")
    # A new runner has to find out from the disk whose it all is.
    agent.stop()
    agent.start()
    second = run_to_end(alice, print_mib(1), "--array", "1-12")
    assert stored_bytes(agent.disk.path) <= 15 * MIB
    assert logs(bob, oldest, status=0)[0] == printed(3)
    assert logs(alice, f"{second}:12", status=0)[0] == printed(1, 12)
    kept, said = logs(alice, f"{first}:1", status=1)
    assert kept == b"" and "was removed" in said


@needs_root
def test_output_leaves_the_reserve_of_a_disk_that_others_have_filled(cluster, witness):
    agent = add_small(cluster, "small", "100m")
    gate = witness.gate()
    job = agent.submit(*witness.task("job", f"{gate}; {print_mib(20)}"))
    follower = agent.spawn("logs", job, "--follow", text=False)
    witness.await_starts("job")

    def free_mib():
        disk = os.statvfs(agent.disk.path)
        return disk.f_bavail * disk.f_frsize // MIB
    agent.disk.take(free_mib() - 4)
    gate.open()
    agent.wait(job)
    assert free_mib() >= 3 and stored_bytes(agent.disk.path) < 1000
    assert f"{20 * MIB} bytes" in logs(agent, job, status=1)[1]
    assert b"was cut" in follower.communicate(timeout=PATIENCE_S)[1] and follower.returncode == 1
