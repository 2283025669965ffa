"""The commands of docs/recipes.md, with as many slots as it says, on few machines and in seconds.

Each test unpacks all the blocks of its recipe, so the page cannot gain one that is not run.
"""

import json
import time
from pathlib import Path

import pytest

from harness import needs_root, wait_until
from harness.pages import Prompt, read_page, shows

PAGE = read_page("recipes.md")
PRIORITY_TREE = Path(__file__).parents[1] / "data/priority-tree.json"


@pytest.fixture
def workload(cluster, workload):
    workload.install(cluster.work / "work")
    return workload


def machines(cluster, *slots, **settings):
    return [cluster.add(f"n{i}", cpus=cpus, **settings) for i, cpus in enumerate(slots)]


def turn_over(workload, slots, *jobs):
    """All the running tasks of these jobs end at once, and the cluster fills again."""
    workload.finish(*workload.running(*jobs))
    workload.await_running(slots)


def assert_shares(workload, jobs, expected):
    __tracebackhide__ = True
    shares = workload.shares(*jobs)
    assert all(abs(have - want) <= 1 for have, want in zip(shares, expected)), (shares, expected)


def test_every_recipe_has_a_test():
    tests = {"test_" + heading.lower().replace("'", "").replace(" ", "_")
             for heading, blocks in PAGE.items() if blocks}
    assert tests and tests <= globals().keys()


def test_shown_output_must_be_there_and_in_order():
    output = "ID  STATE\nk3f9x2m1q7-12   held  3s\nlast\n"
    assert shows(output, ["0123456789-1 held ...", "last"])
    for wrong in (["last", "ID STATE"], ["ID"], ["0123456789-1 running ..."], ["l.st"]):
        assert not shows(output, wrong)


def test_leave_room_for_others(cluster, workload):
    submit_big, why, submit_small, raise_cap, lower_cap = PAGE["Leave room for others"]
    first, second = machines(cluster, 40, 40)
    mine, theirs = Prompt(first), Prompt(second)
    mine.run(submit_big)
    big = mine["big"]
    workload.await_running(60)
    mine.watch(why)
    theirs.run(submit_small)
    workload.await_running(2, theirs["small"])
    assert workload.peak(big) == 60
    mine.run(raise_cap)
    workload.await_running(78, big)

    mine.run(lower_cap)
    wait_until(lambda: all(agent.jobs()[big]["cap"] == 60 for agent in cluster.agents), "all know")
    workload.finish(*workload.running(big)[:20])
    workload.await_running(60, big)
    wait_until(lambda: "60 running and 120 waiting" in first.await_reason(big, "max-running"),
               "it is at its cap again")
    assert len(workload.started(big)) == 80 and not workload.signalled()


@needs_root
def test_get_a_turn_behind_somebodys_big_job(cluster, accounts, workload):
    submit_big, submit_small, why = PAGE["Get a turn behind somebody's big job"]
    first, second = machines(cluster, 40, 40, prefix=accounts.as_root())
    alice = Prompt(first.client(accounts.as_user("alice")))
    bob = Prompt(second.client(accounts.as_user("bob")))
    alice.run(submit_big)
    workload.await_running(80)
    bob.run(submit_small)
    bob.watch(why)
    for node in "n0", "n1", "n0":
        workload.finish(next(start for start in workload.running(alice["big"])
                             if start.node == node))
        workload.await_running(80)
    assert [start.job for start in workload.started()[80:]] == [bob["small"]] * 2 + [alice["big"]]
    assert not workload.signalled()


def test_lend_idle_machines_and_get_them_back_at_once(cluster, workload):
    set_up, submit_small, queues = PAGE["Lend idle machines and get them back at once"]
    first, second = machines(cluster, 40, 40)
    a, b = Prompt(first), Prompt(second)
    a.run(set_up)
    starts = workload.await_running(80)
    youngest = set()  # the first 80 are of one age, so two of them make way for later ones
    for node in "n0", "n1":
        workload.finish(next(start for start in starts if start.node == node))
        youngest.add(workload.await_running(80)[-1].pid)
    b.run(submit_small)
    small = workload.await_running(2, b["small"])
    b.watch(queues)

    workload.finish(*small)
    again = workload.await_running(80)[-2:]
    victims = workload.signalled()
    assert len(victims) == 2 and {victim.pid for victim in victims} == youngest
    assert {(start.index, start.attempt) for start in again} == {
        (victim.index, 2) for victim in victims}


def test_split_a_cluster_between_teams(cluster, workload):
    set_up, queues_at_first, queues_later = PAGE["Split a cluster between teams"]
    prompt = Prompt(machines(cluster, 50, 30, 20)[0])
    prompt.run(set_up)
    jobs = prompt["cells"], prompt["rocks"]

    def check(queues, expected):
        """The page shows the exact shares, and these may be one off."""
        assert_shares(workload, jobs, expected)
        real = dict(zip(map(str, expected), map(str, workload.shares(*jobs))))
        if expected == [75, 25] and len(workload.started(prompt["rocks"])) < 65:
            real["-"] = "0"  # the one task that still waits gives its queue a priority
        prompt.watch(queues._replace(shown=[
            " ".join(real.get(word, word) for word in line.split()) for line in queues.shown]))
    workload.await_running(100)
    workload.finish(*workload.running(prompt["cells"])[:50])
    workload.await_running(100)
    check(queues_at_first, [60, 40])
    turn_over(workload, 100, prompt["rocks"])
    check(queues_later, [75, 25])


def weighted_shares(ages_s, slots):
    shares = [0] * len(ages_s)
    for _ in range(slots):
        shares[max(range(len(shares)), key=lambda job: 3 * ages_s[job] - 100 * shares[job])] += 1
    return shares


def test_keep_every_job_moving(cluster, workload):
    set_up, listing = PAGE["Keep every job moving"]
    agents = machines(cluster, 5, 5, 5)
    prompt = Prompt(agents[0])
    speed = 20
    jobs = prompt.run(set_up, {"sleep 20": "sleep 1",
                               "--buffer 0": f"--buffer 0 --age-weight {3 * speed}"}).split()
    # A busy machine stretches the pauses, so the shares that are due follow from the real ones.
    submitted = [agents[0].jobs()[job]["submitted"] for job in jobs]
    assert weighted_shares([60, 40, 20, 0], 15) == [5, 4, 3, 3]
    due = weighted_shares([speed * (submitted[-1] - time_s) for time_s in submitted], 15)
    workload.await_running(15)
    for _ in range(2):
        turn_over(workload, 15)
        assert_shares(workload, jobs, due)
    assert prompt.run(listing).count("weight=") == 4

    def shows_the_true_weights(agent):
        before_s, shown, after_s = time.time(), agent.jobs(), time.time()
        return all(before_s - 1 <= time_s + (shown[job]["weight"] + 100 * share) / (3 * speed)
                   <= after_s + 1 and shown[job]["counts"].get("running", 0) == share
                   for job, time_s, share in zip(jobs, submitted, workload.shares(*jobs)))
    for agent in agents:
        wait_until(lambda: shows_the_true_weights(agent), f"{agent.name} shows the true weights")


def test_put_most_machines_on_the_top_job(cluster, workload):
    set_up, listing = PAGE["Put most machines on the top job"]
    prompt = Prompt(machines(cluster, 8, 6, 6)[0])
    jobs = prompt.run(set_up).split()
    workload.await_running(20)
    for _ in range(2):
        turn_over(workload, 20)
        assert_shares(workload, jobs, [14, 4, 1, 1])
    prompt.watch(listing)


def test_stop_teams_from_outbidding_each_other(cluster, workload):
    set_up, submit, queues = PAGE["Stop teams from outbidding each other"]
    expected = json.loads(PRIORITY_TREE.read_text())
    front, worker = machines(cluster, 0, 1)
    prompt = Prompt(front)
    prompt.run(set_up)
    front.submit("--", "./work")
    workload.await_running(1)
    ids = prompt.run(submit).split()
    prompt.watch(queues)

    def priorities(agent):
        return {queue["name"]: queue["priority"] for queue in agent.json("queues")}
    for agent in front, worker:
        assert priorities(agent) == {
            "default": None, **{queue["name"]: queue["priority"] for queue in expected["queues"]}}
    for _ in range(3):
        turn_over(workload, 1)
    assert priorities(worker).items() >= {"system": -997, "system.high": None}.items()
    workload.finish_all()
    front.wait(*ids)
    jobs = front.jobs()
    assert [[jobs[start.job]["queue"], jobs[start.job]["priority"]]
            for start in workload.started(*ids)] == expected["order"]
    assert set(priorities(front).values()) == {None}


def test_wait_a_little_for_the_fast_machines(cluster, workload):
    label, submit, why = PAGE["Wait a little for the fast machines"]
    slow, fast = cluster.add("slow", cpus=2), cluster.add("fast")
    prompt = Prompt(slow)
    prompt.run(label)

    def start_of_job():
        return workload.await_running(1, prompt["job"])[0]
    prompt.run(submit)
    first = start_of_job()
    prompt.run(submit, {"30s": "1h"})
    prompt.watch(why)
    workload.finish(first)
    second = start_of_job()
    assert first.node == second.node == "fast"

    before_s = time.clock_gettime(time.CLOCK_BOOTTIME)
    prompt.run(submit, {"30s": "2s"})
    third = start_of_job()
    assert third.node == "slow" and third.time_s >= before_s + 2 - 0.01  # noted in hundredths

    slow.shoal("cancel", second.job)
    fast.stop()
    prompt.run(submit, {"30s": "1h"})
    assert start_of_job().node == "slow"
