"""Which machine a task runs on, and in which order tasks go."""

import json
import random
import time
from collections import Counter

from harness import PATIENCE_S, wait_until


def test_tasks_run_only_where_their_requirements_hold(cluster, witness):
    front = cluster.add("front", cpus=0)
    cluster.add("old", "--memory", "2G", "--attr", "tools=[gcc,make]", "--attr", "rack=1", cpus=4)
    cluster.add("new", "--memory", "2G", "--attr", "tools=[clang,make]", "--attr", "rack=2")
    cluster.add("big", "--memory", "64G", "--attr", "tools=[]", "--attr", "ssd=true")
    cases = [
        (["--require", "tools=gcc"], {"old"}),
        (["--require", "tools=rustc,CLANG"], {"new"}),
        (["--require", "'make' in tools", "--require", "rack > 1"], {"new"}),
        (["--require", "'make' not in tools"], {"big"}),
        (["--require", "rack in [1, 2, 3]"], {"old", "new"}),
        (["--require", "ssd and memory >= 16G"], {"big"}),
        (["--require", "rack == job.rack", "--label", "rack=1"], {"old"}),
        (["--cpus", "3"], {"old"}),
        (["--memory", "8G"], {"big"}),
    ]
    for options, allowed in cases:
        assert {match["name"] for match in front.json("match", *options)} == allowed, options
    front.wait(*[front.submit("--array", "1-4", *options, *witness.task(index))
                 for index, (options, _) in enumerate(cases)])
    for index, (options, allowed) in enumerate(cases):
        nodes = witness.nodes(str(index))
        assert len(nodes) == 4 and set(nodes) <= allowed, options


def check_two_at_a_time(agent, witness, *demand):
    """Each task counts those that run beside it, itself included."""
    gate = witness.gate()
    script = f"touch on.$$; {gate}; ls on.* 2>/dev/null | wc -l >>widths; rm on.$$"
    job = agent.submit("--array", "1-8", *demand, *witness.task("job", script))
    witness.await_starts("job", 2)
    agent.await_reason(agent.submit(*demand, *witness.task("behind")), "busy")
    assert witness.labels() == ["job", "job"]
    gate.open()
    agent.wait(job)
    widths = [int(width) for width in (agent.cluster.work / "widths").read_text().split()]
    assert len(widths) == 8 and max(widths) <= 2


def test_cpus_are_not_overcommitted(cluster, witness):
    check_two_at_a_time(cluster.add("solo", cpus=5), witness, "--cpus", "2")


def test_memory_is_not_overcommitted(cluster, witness):
    check_two_at_a_time(cluster.add("solo", "--memory", "5G", cpus=8), witness, "--memory", "2G")


def test_the_most_preferred_machine_with_room_wins(cluster, witness):
    front = cluster.add("front", cpus=0)
    cluster.add("slow", "--attr", "speed=1")
    cluster.add("best", "--attr", "speed=2", "--attr", "ssd=true")
    cluster.add("good", "--attr", "speed=2")
    wishes = ["--prefer", "speed", "--prefer", "ssd"]
    assert [(match["name"], match["score"]) for match in front.json("match", *wishes)] == [
        ("best", 3), ("good", 2), ("slow", 1)]

    gate = witness.gate()
    idle = ["best", "good", "slow"]
    for count in (1, 2, 3):
        before_s = time.clock_gettime(time.CLOCK_BOOTTIME)
        front.submit(*wishes, *witness.task("job", gate))
        start = witness.await_starts("job", count)[-1]
        # The next in rank leaves it half a second, which a busy machine may miss.
        assert start.node == idle[0] or start.time_s >= before_s + 0.5 - 0.01
        idle.remove(start.node)
        for agent in cluster.agents:
            wait_until(lambda: sum(not match["has_room"] for match in agent.json("match")) == count,
                       f"{agent.name} knows which machines are full")


def test_a_job_without_a_match_warns_blocks_nobody_and_runs_when_one_joins(cluster, witness):
    plain = cluster.add("plain", "--attr", "licence=none")
    result = plain.shoal("submit", "--priority", "9", "--require", "cpus > 0",
                         "--require", "licence=maya", *witness.task("picky"))
    assert "warning" in result.stderr and "licence=maya" in result.stderr
    job = result.stdout.strip()
    assert "licence=maya" in plain.await_reason(job, "no-match")
    plain.wait(plain.submit(*witness.task("easy")))
    assert witness.labels() == ["easy"]

    cluster.add("licensed", "--attr", "licence=maya")
    plain.wait(job)
    assert witness.nodes("picky") == ["licensed"]


def test_a_misspelt_attribute_gets_the_nearest_name(solo):
    assert "memory" in solo.shoal("submit", "--require", "memroy > 1", "--", "true").stderr


def test_a_job_too_large_for_every_machine_waits_for_a_larger_one(cluster, witness, solo):
    result = solo.shoal("submit", "--cpus", "3", *witness.task("wide"))
    assert "warning" in result.stderr and "cpus" in result.stderr
    solo.await_reason(result.stdout.strip(), "too-large")
    solo.wait(solo.submit(*witness.task("narrow")))
    cluster.add("large", cpus=3)
    solo.wait(result.stdout.strip())
    assert witness.nodes("wide") == ["large"]


def test_equal_priorities_go_oldest_first(cluster, witness, front):
    gate = witness.gate()
    front.submit(*witness.task("blocker", gate))
    witness.await_starts("blocker")
    jobs = [front.submit(*witness.task(index)) for index in range(10)]
    gate.open()
    front.wait(*jobs)
    assert witness.labels() == ["blocker", *map(str, range(10))]


def test_100_shuffled_priorities_through_three_nodes_run_in_exact_order(cluster, witness):
    doors = [cluster.add(f"door{index}", cpus=0) for index in range(3)]
    worker = cluster.add("worker")
    gate = witness.gate()
    worker.submit(*witness.task("blocker", gate))
    witness.await_starts("blocker")
    priorities = random.Random(1).sample(range(-50, 50), 100)
    jobs = [doors[index % 3].submit(f"--priority={priority}", *witness.task(priority))
            for index, priority in enumerate(priorities)]
    wait_until(lambda: len(worker.jobs()) == 101, "the worker has heard of every job")
    gate.open()
    worker.wait(*jobs)
    assert witness.labels() == ["blocker", *map(str, range(49, -51, -1))]


def test_1000_short_tasks_on_four_agents_each_start_exactly_once(cluster, witness):
    agents = [cluster.add(f"n{index}", cpus=2) for index in range(4)]
    lines = "".join(json.dumps({"command": witness.command(index)}) + "\n" for index in range(500))
    (cluster.work / "jobs.jsonl").write_text(lines)
    jobs = agents[0].shoal("submit", "-f", "jobs.jsonl").stdout.split()
    jobs.append(agents[1].submit("--array", "1-500", *witness.task("array")))
    agents[2].wait(*jobs, patience_s=3 * PATIENCE_S)

    for agent in agents:
        wait_until(lambda: agent.jobs() == agents[2].jobs(), f"{agent.name} shows the same jobs")
    expected = [(str(index), 0) for index in range(500)] + [("array", n) for n in range(1, 501)]
    assert Counter((start.label, start.index) for start in witness.starts()) == Counter(expected)
    assert {start.node for start in witness.starts()} == {agent.name for agent in agents}
