"""Ports and names are reused, and members move."""

from harness import is_running, wait_until
from harness.checks import await_log, await_same_state, holds_for, node_id


def states_by_id(agent):
    return {node["id"]: node["state"] for node in agent.json("nodes")}


def test_a_port_reused_under_a_new_id_does_not_keep_the_old_member_alive(cluster, witness):
    front = cluster.add("front", cpus=0, lease="3s")
    old = cluster.add("old")
    gate = witness.gate()
    job = front.submit(*witness.task("job", gate))
    witness.await_starts("job")
    old.power_off()
    new = cluster.define("new")
    new.port, new.joins = old.port, [front.address]
    new.start()
    await_log(front, old.address, "reused", "shoal node forget old")
    front.await_node("old", "dead")
    gate.open()
    front.wait(job)
    assert witness.nodes("job") == ["old", "new"]


def test_a_member_moves_to_another_port_and_keeps_its_task(cluster, witness, front):
    worker = cluster.agents[1]
    members = states_by_id(front)
    gate = witness.gate()
    job = front.submit("--lease", "5m", *witness.task("job", f"{gate}; echo done"))
    (start,) = witness.await_starts("job")
    worker.kill()
    worker.port = cluster.port()
    worker.start()
    wait_until(lambda: front.nodes()["worker"]["address"] == worker.address, "the move is known")
    assert is_running(start.pid)
    gate.open()
    front.wait(job)
    assert front.shoal("logs", job).stdout == "done\n"
    assert states_by_id(front) == members and witness.starts() == [start]


def test_two_live_members_with_one_name_both_say_so_and_both_work(cluster, witness):
    first = cluster.add("twin")
    second = cluster.define("second")
    second.name, second.joins = "twin", [first.address]
    second.start()
    await_log(first, second.address, "same name", "--name")
    await_log(second, first.address, "same name", "--name")
    gate = witness.gate()
    job = first.submit("--array", "1-2", *witness.task("job", gate))
    starts = witness.await_starts("job", 2)
    assert all(len({start.pid for start in starts} & set(agent.processes())) == 1
               for agent in (first, second))
    gate.open()
    second.wait(job)


def test_a_reinstalled_machine_takes_its_old_name_and_port(cluster, witness):
    front = cluster.add("front", cpus=0, lease="3s")
    worker = cluster.add("worker")
    old_id = node_id(worker)
    worker.wipe()
    worker.start()
    members = {node_id(front): "alive", old_id: "dead", node_id(worker): "alive"}
    wait_until(lambda: states_by_id(front) == members, "the old id is dead and the new one alive")
    front.wait(front.submit("--require", "name=worker", *witness.task("job")))
    front.shoal("node", "forget", "worker")
    wait_until(lambda: states_by_id(front).get(old_id) != "dead", "the old id is forgotten")
    assert states_by_id(front)[node_id(worker)] == "alive"
    assert witness.nodes("job") == ["worker"] and "same name" not in worker.log()


def test_another_cluster_on_a_reused_port_stays_apart(cluster, witness):
    ours = cluster.add("ours", cpus=0, lease="3s")
    former = cluster.add("former", cpus=0)
    our_job = ours.submit("--require", "name=theirs", *witness.task("ours"))
    await_same_state([ours, former])
    former.power_off()
    ours.kill()
    ours.joins = [former.address]
    ours.start()

    theirs = cluster.define("theirs")
    theirs.port, theirs.key_file = former.port, cluster.new_key("other.key")
    theirs.start()
    their_job = theirs.submit(*witness.task("theirs"))
    await_log(ours, theirs.address, "key")
    await_log(theirs, "key")
    holds_for(3, lambda: list(theirs.nodes()) == ["theirs"] and "theirs" not in ours.nodes(),
              "they are apart")
    theirs.wait(their_job)
    assert (list(ours.jobs()), list(theirs.jobs())) == ([our_job], [their_job])
    assert ours.nodes()["former"]["state"] == "dead" and witness.labels() == ["theirs"]
