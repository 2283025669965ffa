"""Policy on real agents, judged by the tasks' own account. test_recipes.py has the common cases."""

import pytest

from harness import needs_root, wait_until
from harness.checks import await_log, await_same_state, by_name, holds_for


def test_a_wide_job_starts_when_the_tasks_that_ran_before_it_have_ended(cluster, workload):
    front = cluster.add("front", cpus=0)
    worker = cluster.add("worker", cpus=8)
    stream = front.submit("--array", "1-1000000", *workload.task())
    small = workload.await_running(8)
    wide = front.submit("--priority", "1", "--cpus", "8", *workload.task())
    for start in small:
        workload.finish(start)
        if start is small[0]:
            assert wide in worker.await_reason(stream, "reserved")
    (start,) = workload.await_running(1)
    assert start.job == wide and len(workload.started(stream)) == 8
    workload.finish(start)
    workload.await_running(8, stream)


def test_short_jobs_fill_in_behind_a_wide_one(cluster, workload):
    agent = cluster.add("solo", cpus=4)
    agent.submit("--timeout", "1h", *workload.task())
    (blocker,) = workload.await_running(1)
    wide = agent.submit("--priority", "1", "--cpus", "4", *workload.task())
    too_long = [agent.submit(*timeout, *workload.task()) for timeout in ([], ["--timeout", "2h"])]
    short = agent.submit("--timeout", "10m", "--array", "1-3", *workload.task())
    workload.finish(*workload.await_running(3, short))
    for job in too_long:
        assert wide in agent.await_reason(job, "reserved")
    workload.finish(blocker)
    workload.finish(*workload.await_running(1, wide))
    workload.await_running(2, *too_long)
    assert [start.job for start in workload.started()[1:5]] == [short] * 3 + [wide]


def test_a_machine_that_fails_everything_is_barred_and_eats_no_task(cluster, witness, workload):
    healthy, _, sick = (cluster.add(name) for name in ("healthy", "sound", "sick"))
    # The first task that fails there goes on to fail twice more, and so needs both its retries.
    script = f"""if test $SHOAL_NODE = sick; then
                     echo $SHOAL_TASK_INDEX >>unlucky; {witness.note('fail')}; exit 1
                 fi
                 ({workload.script()})
                 read -r unlucky <unlucky
                 test $SHOAL_TASK_INDEX != $unlucky || test $SHOAL_ATTEMPT = 4"""
    job = healthy.submit("--array", "1-30", "--retries", "2", "--", "sh", "-c", script)
    slow = workload.await_running(2)
    failures = witness.await_starts("fail", 5)
    assert failures[3].time_s - failures[2].time_s >= 0.99
    assert failures[4].time_s - failures[3].time_s >= 1.99
    assert not healthy.show(job)["bars"]  # so far, the job itself may be at fault

    workload.finish(slow[0])
    (bar,) = wait_until(lambda: healthy.show(job)["bars"], "a machine is barred")
    assert bar["node"] == "sick" and "barred" in healthy.shoal("nodes").stdout
    await_log(sick, "warning", job, "succeeds elsewhere")
    failed = len(witness.starts("fail"))
    workload.finish_all()
    healthy.wait(job)
    assert sorted(start.index for start in workload.started()) == sorted(
        [*range(1, 31), *[failures[0].index] * 2])
    assert len(witness.starts("fail")) <= failed + 1  # one may have been on its way

    hopeless = healthy.submit("--array", "1-6", "--retries", "1", *witness.task("bad", "false"))
    healthy.wait(hopeless, status=1)
    assert len(witness.starts("bad")) == 12 and not healthy.show(hopeless)["bars"]


@pytest.mark.parametrize("demand, tasks", [(["--cpus", "2"], 1), (["--array", "1-2"], 2)],
                         ids=["one-wide-task", "two-tasks"])
def test_a_quick_and_a_slow_victim_are_each_evicted_once(cluster, workload, demand, tasks):
    front = cluster.add("front", cpus=0)
    cluster.add("worker", cpus=4)
    front.shoal("queue", "set", "a", "--quota", "1")
    front.shoal("queue", "set", "b", "--quota", "3", "--preempt")
    borrower = front.submit("--queue", "a", "--array", "1-9", "--grace", "1h",
                            *workload.task(lingers=True))
    workload.await_running(4)
    owner = front.submit("--queue", "b", *demand, *workload.task())
    wait_until(lambda: len(workload.signalled()) >= 2, "two victims have the signal")
    quick, slow = (start for start in workload.running()
                   if start.pid in {victim.pid for victim in workload.signalled()})

    def is_calm():
        return len(workload.signalled()) == 2 and len(workload.started(borrower)) == 4
    workload.finish(quick)
    holds_for(3, is_calm, "the freed cpu is held, and nobody else is evicted")
    workload.finish(slow)
    starts = workload.await_running(tasks, owner)
    assert is_calm()
    workload.finish(*starts)
    assert {(start.index, start.attempt) for start in workload.await_running(4)[2:]} == {
        (quick.index, 2), (slow.index, 2)}
    assert len(workload.signalled()) == 2
    workload.finish_all()


def test_caps_hold_while_their_steward_dies_and_returns(cluster, workload):
    steward = cluster.add("steward", cpus=0, lease="3s")  # alone as yet, so it keeps both caps
    steward.shoal("limit", "set", "maya", "3")
    steward.shoal("queue", "set", "small", "--max", "cpus=2", "--order", "balanced")
    steward.shoal("queue", "set", "default", "--order", "balanced")  # so that jobs run side by side
    workers = [cluster.add(name, cpus=6, lease="3s") for name in ("one", "two")]
    caps = {most: [worker.submit(*options, "--array", "1-12", *workload.task())
                   for worker in workers * 2]
            for most, options in [(3, ["--limit", "maya"]), (2, ["--queue", "small"])]}

    def turn_over(count):
        """The oldest task runs throughout, and every steward must count it."""
        for _ in range(count):
            workload.finish(*workload.await_running(5)[1:])

    turn_over(2)
    steward.power_off()  # while the freed units are being asked for
    turn_over(3)
    steward.start()
    turn_over(2)
    workload.await_running(5)
    for worker in workers:
        wait_until(lambda: by_name(worker, "limits")["maya"]["used"] == 3, "no unit has leaked")
    assert {most: workload.peak(*jobs) for most, jobs in caps.items()} == {3: 3, 2: 2}
    tasks = [(start.job, start.index) for start in workload.started()]
    assert len(set(tasks)) == len(tasks)


@needs_root
def test_user_max_caps_each_user_across_jobs_leaves_and_machines(cluster, accounts, workload):
    agents = [cluster.add(name, cpus=4, prefix=accounts.as_root()) for name in ("one", "two")]
    agents[0].shoal("queue", "set", "lab", "--user-max", "3")
    for leaf in "lab.x", "lab.y":
        agents[0].shoal("queue", "set", leaf)
    jobs = {name: [agent.client(accounts.as_user(name)).submit(
                       "--queue", leaf, "--array", "1-9", *workload.task())
                   for agent, leaf in zip(agents, ("lab.x", "lab.y"))] for name in ("alice", "bob")}
    for _ in range(3):
        workload.finish(*workload.await_running(6))
    assert [workload.peak(*theirs) for theirs in jobs.values()] == [3, 3]


def test_a_queue_without_surplus_leaves_cpus_idle_and_follows_the_cluster(cluster, workload):
    agents = [cluster.add(name, cpus=4) for name in ("one", "two")]
    agents[0].shoal("queue", "set", "strict", "--quota", "50%", "--no-surplus")
    for agent in agents:
        agent.submit("--queue", "strict", "--array", "1-20", *workload.task())
    for _ in range(2):
        workload.finish(*workload.await_running(4))
    workload.await_running(4)
    assert workload.peak() == 4

    agents[1].shoal("node", "set", "two", "cpus=8")
    workload.finish(*workload.await_running(6))
    workload.await_running(6)
    assert workload.peak() == 6
    agents[1].shoal("queue", "set", "strict", "--surplus")
    workload.await_running(12)


def test_a_preemptible_job_yields_only_to_a_higher_priority(cluster, workload):
    front = cluster.add("front", cpus=0)
    cluster.add("worker", cpus=2)
    yielding = front.submit("--preemptible", "--priority", "5", *workload.task())
    workload.await_running(1)
    front.submit("--priority", "-5", *workload.task())  # lower and younger, but not preemptible
    workload.await_running(2)
    equal = front.submit("--priority", "5", *workload.task())
    front.await_reason(equal, "busy")
    holds_for(1, lambda: not workload.signalled(), "an equal priority evicts nothing")

    urgent = front.submit("--priority", "6", *workload.task())
    workload.await_running(1, urgent)
    workload.finish_all()
    front.wait(yielding, equal, urgent)  # although none of them has a retry
    assert [victim.job for victim in workload.signalled()] == [yielding]
    assert [attempt["state"] for attempt in front.show(yielding)["tasks"][0]["attempts"]] == [
        "preempted", "succeeded"]


def test_conflicting_queue_changes_settle_on_one_tree_and_lose_no_job(cluster, witness):
    left, right = cluster.add("left"), cluster.add("right")
    for name in "film", "old", "both":
        left.shoal("queue", "set", name)
    await_same_state([left, right])

    # They are never up together, so neither can refuse a change because of the other's.
    right.stop()
    left.shoal("queue", "set", "film.shots")
    left.shoal("queue", "remove", "old")
    left.shoal("queue", "set", "both", "--offset", "1", "--quota", "1")
    jobs = [left.submit("--hold", "--queue", "film.shots", *witness.task("job"))]
    left.stop()
    right.start()
    right.shoal("queue", "set", "both", "--offset", "2", "--fence")
    jobs += [right.submit("--hold", "--queue", queue, *witness.task("job"))
             for queue in ("film", "old")]
    left.start()
    cluster.await_converged()
    await_same_state([left, right])

    queues = by_name(left, "queues")
    assert queues == by_name(right, "queues")
    assert {name: queue["jobs"] for name, queue in queues.items() if queue["leaf"]} == {
        "default": 0, "both": 0, "film.default": 1, "film.shots": 1, "old": 1}
    both = queues["both"]
    assert both["offset"] in (1, 2) and both["quota"] == 1 and both["fence"]
    left.shoal("release", *jobs)
    right.wait(*jobs)
    assert sorted(start.job for start in witness.starts()) == sorted(jobs)
    for agent in left, right:
        wait_until(lambda: "old" not in by_name(agent, "queues"), "the removed queue has gone")


def test_a_drained_machine_finishes_its_tasks_and_stays_out_after_a_reboot(cluster, workload):
    stays, serviced = cluster.add("stays"), cluster.add("serviced", cpus=2)
    stays.submit("--array", "1-20", *workload.task())
    starts = workload.await_running(3)
    serviced.shoal("node", "drain", "serviced")
    workload.finish(*starts)
    wait_until(lambda: "alive,drained" in stays.shoal("nodes").stdout, "it is shown as drained")
    serviced.stop()
    serviced.start()
    await_same_state([stays, serviced])
    for _ in range(3):
        workload.finish(*workload.await_running(1))
    assert {start.node for start in workload.started()[3:]} == {"stays"}
    stays.shoal("node", "resume", "serviced")
    assert sorted(start.node for start in workload.await_running(3)) == [
        "serviced", "serviced", "stays"]
    assert not workload.signalled()
