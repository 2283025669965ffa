"""The agent as a process: restarts, signals, ports and keys."""

import os
import re
import shlex
import signal
import socket

import pytest

from harness import BINARY, is_running, wait_until


def ready_addresses(agent):
    return re.findall(r"ready: \S+ at (\S+),", agent.log())


def restart(agent):
    starts = len(ready_addresses(agent))
    agent.shoal("restart")
    wait_until(lambda: len(ready_addresses(agent)) > starts and agent.answers(), "it is back")


def reload_keys(agent, text, outcome="reloaded"):
    count = agent.log().count(outcome)
    agent.key_file.write_text(text)
    agent.signal(signal.SIGHUP)
    wait_until(lambda: agent.log().count(outcome) > count, f"{agent.name} says {outcome}")


def test_a_restart_keeps_the_tasks_and_a_freely_picked_port(cluster, witness):
    agent = cluster.define("agent")
    agent.port = 0
    agent.start()
    gate = witness.gate()
    job = agent.submit(*witness.task("long", gate))
    (start,) = witness.await_starts("long")
    restart(agent)
    restart(agent)
    assert is_running(start.pid)
    assert len(set(ready_addresses(agent))) == 1
    gate.open()
    agent.wait(job)
    assert witness.labels() == ["long"]


def test_a_restart_runs_the_program_that_is_at_its_path_now(cluster):
    cluster.share_binary()
    agent = cluster.add("agent")
    program, cluster.binary = cluster.binary, BINARY
    program.unlink()
    assert str(program) in agent.shoal("restart", status=1).stderr

    program.write_text(f'#!/bin/sh\necho upgraded >&2\nexec {shlex.quote(str(BINARY))} "$@"\n')
    program.chmod(0o755)
    restart(agent)
    assert "upgraded" in agent.log()


def test_a_restart_that_would_fail_is_refused_and_old_keys_are_kept(cluster, front):
    reload_keys(front, "not a key\n", "keeping the old keys")
    assert "line 1" in front.shoal("restart", status=1).stderr
    front.shoal("run", "--", "true")


@pytest.mark.parametrize("key", ["listen", "http"])
def test_a_restart_is_refused_while_a_new_port_is_taken(cluster, key):
    agent = cluster.define("solo")
    file = cluster.root / "agent.conf"
    file.write_text(f"listen = {agent.address}\n")
    agent.launch([BINARY, "agent", "--config", file, "--data-dir", agent.data_dir,
                  "--cgroup", "off"])
    wait_until(agent.answers, "it answers")
    with socket.create_server(("127.0.0.1", cluster.port())) as other:
        address = f"127.0.0.1:{other.getsockname()[1]}"
        file.write_text(f"{file.read_text()}{key} = {address}\n")
        refusal = agent.shoal("restart", status=1).stderr
        assert "would not start again" in refusal and address in refusal
    agent.shoal("restart")
    agent.shoal("restart")  # now it holds that port itself
    assert address in agent.shoal("status").stdout


def test_a_second_signal_exits_at_once(solo, witness):
    script = f"trap '' TERM; touch deaf; {witness.gate()}"
    solo.submit("--grace", "1h", *witness.task("deaf", script))
    wait_until((solo.cluster.work / "deaf").exists, "the task ignores SIGTERM")
    solo.signal(signal.SIGTERM)
    wait_until(lambda: "leaving" in solo.log(), "it is leaving")
    solo.signal(signal.SIGINT)
    assert solo.await_exit() == 1


def test_agents_without_options_live_side_by_side_on_loopback(cluster):
    agents = [cluster.define(name) for name in ("one", "two")]
    for agent in agents:
        agent.launch([cluster.binary, "agent", "--data-dir", agent.data_dir, "--cgroup", "off"])
        wait_until(agent.answers, f"{agent.name} answers")
        agent.shoal("run", "--", "true")
        assert len(agent.json("nodes")) == 1
    addresses = {ready_addresses(agent)[0] for agent in agents}
    assert len(addresses) == 2 and all(text.startswith("127.0.0.1:") for text in addresses)


def test_keys_rotate_one_machine_at_a_time(cluster, front):
    old = cluster.key_file.read_text()
    new = cluster.new_key("new.key").read_text()
    for keys in (old + new, new + old, new):
        for agent in cluster.running():
            reload_keys(agent, keys)
            result = front.shoal("run", "--", "seq", "20000")
            assert result.stdout.split()[-1] == "20000"
    assert not any("cluster key" in agent.log() for agent in cluster.running())

    stale = cluster.define("stale")
    stale.key_file = cluster.new_key("old.key")
    stale.key_file.write_text(old)
    stale.joins = [front.address]
    stale.start()
    wait_until(lambda: "cluster key" in stale.log() and "cluster key" in front.log(), "both warn")
    assert "stale" not in front.nodes()


def test_the_agents_files_are_private_whatever_the_umask(cluster):
    os.umask(0)
    agent = cluster.define("agent")
    agent.key_file = None
    agent.start()
    agent.shoal("run", "--", "echo", "secret")
    modes = {path.name: path.stat().st_mode for path in agent.data_dir.iterdir()}
    assert {name for name, mode in modes.items() if mode & 0o066} <= {"agent.sock"}
    assert "store.db-wal" in modes and not agent.data_dir.stat().st_mode & 0o022
