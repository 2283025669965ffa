"""Wrong wall clocks change displayed times, and nothing else."""

import time

import pytest

from harness import is_running, needs_root
from harness.checks import await_same_state, holds_for, repeated, submit_stewarded_by
from harness.clocks import DAY_S, YEAR_S, Clock, needs_faketime

pytestmark = [needs_root, needs_faketime]

LEASE_S = 3


@pytest.fixture
def skewed(cluster):
    """Three machines, each with a `clock`."""
    for name, years in [("right", 0), ("future", 10), ("past", -10)]:
        agent = cluster.define(name, cpus=2, lease=LEASE_S)
        agent.joins = [seed.address for seed in cluster.running()[:1]]
        agent.clock = Clock(agent, years * YEAR_S)
        agent.start()
    cluster.await_converged()
    return cluster.agents


def error_s(agent):
    """How wrong the time is that it puts on a new job."""
    return agent.show(agent.submit("--hold", "--", "true"))["submitted"] - time.time()


def test_a_clock_years_ahead_drags_no_other_along(skewed, witness):
    right, future, past = skewed
    jobs = [agent.submit("--array", "1-20", *witness.task("job")) for agent in skewed]
    past.wait(*jobs)
    await_same_state(skewed)
    assert len(witness.starts()) == 60 and not repeated(witness.starts())
    assert error_s(future) > 9 * YEAR_S and abs(error_s(right)) < DAY_S


def test_the_later_change_wins_whatever_the_clocks_say(skewed, witness):
    right, future, past = skewed
    job = future.submit("--hold", *witness.task("job"))
    for priority, agent in enumerate([future, right, past], 1):
        await_same_state(skewed)
        agent.shoal("set", job, "--priority", priority)
    past.shoal("release", job)
    future.wait(job)
    await_same_state(skewed)
    assert future.show(job)["priority"] == 3 and witness.labels() == ["job"]


def test_a_jump_ends_no_lease_timeout_or_retention(skewed, witness):
    finished = [submit_stewarded_by(agent, "--", "true") for agent in skewed]
    skewed[0].wait(*finished)
    gate = witness.gate()
    jobs = [submit_stewarded_by(agent, "--timeout", "1h", "--array", "1-2",
                                *witness.task("long", gate)) for agent in skewed]
    starts = witness.await_starts("long", 6)
    for years in (20, -20):
        for agent in skewed:
            agent.clock.set(years * YEAR_S)
        holds_for(LEASE_S + 1, lambda: all(is_running(start.pid) for start in starts), "all run on")
        if years > 0:
            assert error_s(skewed[0]) > 19 * YEAR_S
    gate.open()
    skewed[0].wait(*finished, *jobs)
    assert witness.starts() == starts


def test_a_jump_back_delays_no_timeout_or_takeover(skewed, witness):
    right, future, past = skewed
    gate = witness.gate()
    moved = submit_stewarded_by(future, "--cpus", 2, "--prefer", "name=future",
                                "--prefer-wait", "1h", *witness.task("moved", gate))
    (first,) = witness.await_starts("moved")
    timed = right.submit("--timeout", "3s", "--require", "name=past", *witness.task("timed", gate))
    witness.await_starts("timed")
    await_same_state(skewed)
    right.clock.set(-20 * YEAR_S)
    past.clock.set(-30 * YEAR_S)
    future.power_off()
    right.wait(timed, status=1)
    witness.await_starts("moved", 2)
    gate.open()
    right.wait(moved)
    assert first.node == "future" and len(witness.starts()) == 3
