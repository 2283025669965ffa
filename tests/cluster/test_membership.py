"""Joining, what spreads to whom, and catching up."""

import os
import platform
import socket

import pytest

from harness import wait_until


def has_ipv6_loopback():
    try:
        with socket.socket(socket.AF_INET6) as probe:
            probe.bind(("::1", 0))
    except OSError:
        return False
    return True


@pytest.mark.parametrize("host, seed", [
    ("127.0.0.1", "127.0.0.1"),
    ("127.0.0.1", "localhost"),
    pytest.param("::1", "[::1]",
                 marks=pytest.mark.skipif(not has_ipv6_loopback(), reason="this host has no ::1")),
])
def test_a_machine_joins_by_name_or_address(cluster, witness, host, seed):
    first = cluster.add("first", cpus=0, host=host)
    second = cluster.define("second", host=host)
    second.joins = [f"{seed}:{first.port}"]
    second.start()
    cluster.await_converged()
    assert first.nodes()["second"]["address"] == second.address
    first.wait(first.submit(*witness.task("job")))
    assert witness.nodes("job") == ["second"]


def test_any_member_lets_a_machine_in(cluster):
    last = cluster.add("n0")
    for index in range(1, 5):
        last = cluster.add(f"n{index}", via=last)
    addresses = {agent.name: agent.address for agent in cluster.agents}
    for agent in cluster.agents:
        assert {node["name"]: node["address"] for node in agent.json("nodes")} == addresses


def test_declared_and_detected_attributes_spread(cluster):
    first = cluster.add("first")
    cluster.add("second", "--memory", "3G", "--attr", "rack=7", "--attr", "ssd=true",
                "--attr", "site=Tromsø", "--attr", "tools=[gcc,clang]", cpus=3)
    late = cluster.add("late", via=first)
    for agent in cluster.agents:
        attributes = agent.nodes()["second"]["attributes"]
        assert attributes.items() >= {"cpus": 3, "memory": 3072, "rack": 7, "ssd": True,
                                      "site": "Tromsø", "tools": ["gcc", "clang"]}.items()
    detected = late.nodes()["first"]["attributes"]
    assert detected["os"].lower() == "linux"
    assert detected["arch"] == platform.machine()
    assert 0 < detected["memory"] <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") >> 20
    assert {"os_version", "disk", "cpu_model", "cpu_flags"} <= set(detected)


def test_load_spreads_and_can_be_required(front):
    wait_until(lambda: [match["name"] for match in front.json("match", "--require", "load >= 0")]
               == ["worker"], "the worker's load is known")
    assert front.nodes()["worker"]["attributes"]["load"] >= 0


def test_a_restart_with_new_attributes_spreads_them(cluster):
    first = cluster.add("first")
    second = cluster.add("second", "--attr", "release=1")
    second.stop()
    second.options = ["--attr", "release=2"]
    second.start()
    wait_until(lambda: first.nodes()["second"]["attributes"].get("release") == 2, "it has spread")
    assert sorted(node["name"] for node in first.json("nodes")) == ["first", "second"]


def test_a_seed_that_starts_later_is_found(cluster):
    seed = cluster.define("seed")
    early = cluster.define("early")
    early.joins = [seed.address]
    early.start()
    wait_until(lambda: seed.address in early.log(), "it warns of the silent seed")
    assert list(early.nodes()) == ["early"]
    seed.start()
    cluster.await_converged()


def test_another_key_does_not_join(cluster):
    member = cluster.add("member")
    job = member.submit("--hold", "--", "true")
    stranger = cluster.define("stranger")
    stranger.key_file = cluster.new_key("other.key")
    stranger.joins = [member.address]
    stranger.start()
    wait_until(lambda: any(member.address in line and "key" in line
                           for line in stranger.log().splitlines()), "it warns about the key")
    assert (list(member.nodes()), list(member.jobs())) == (["member"], [job])
    assert (list(stranger.nodes()), list(stranger.jobs())) == (["stranger"], [])


def test_without_a_key_an_agent_makes_and_keeps_one(cluster, witness):
    alone = cluster.define("alone")
    alone.key_file = None
    alone.start()
    alone.wait(alone.submit(*witness.task("job")))
    (key,) = alone.data_dir.glob("*key*")
    made = key.read_bytes()
    assert key.stat().st_mode & 0o777 == 0o600
    alone.stop()
    alone.start()
    assert key.read_bytes() == made
    assert witness.nodes("job") == ["alone"]


def test_a_late_joiner_learns_every_job(cluster, solo):
    solo.wait(solo.submit("--array", "1-20", "--", "true"))
    solo.wait(solo.submit("--", "false"), status=1)
    solo.shoal("cancel", solo.submit("--hold", "--", "true"))
    solo.submit("--hold", "--priority", "7", "--", "true")
    late = cluster.add("late")
    wait_until(lambda: late.jobs() == solo.jobs(), "both show the same jobs")
    assert sorted(job["state"] for job in late.jobs().values()) == [
        "cancelled", "failed", "held", "succeeded"]


@pytest.mark.parametrize("ending", ["stop", "power_off"])
def test_a_restarted_node_finds_its_peers_and_catches_up(cluster, witness, ending):
    first = cluster.add("first", cpus=0, lease="3s")
    second = cluster.add("second", lease="3s")
    cluster.add("third", cpus=0)
    before = first.submit(*witness.task("before"))
    first.wait(before)
    getattr(first, ending)()
    second.await_node("first", "left" if ending == "stop" else "dead")
    meanwhile = second.submit(*witness.task("meanwhile"))
    second.wait(meanwhile)

    assert first.joins == []
    first.start()
    cluster.await_converged()
    wait_until(lambda: first.jobs() == second.jobs(), "both show the same jobs")
    first.wait(before, meanwhile, first.submit(*witness.task("after")))
    assert witness.labels() == ["before", "meanwhile", "after"]
