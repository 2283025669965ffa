"""An agent's data directory is on a small file system, which fills up."""

import errno

import pytest

from harness import is_running, needs_root, wait_until
from harness.checks import await_same_state, holds_for, submit_stewarded_by
from harness.namespaces import Namespace

pytestmark = needs_root

LEASE_S = 3


class SmallDisk:
    """For an agent that has not started."""

    def __init__(self, agent):
        namespace = Namespace(agent.cluster, "mount")
        agent.data_dir.mkdir()
        inside = namespace.mount_tmpfs(agent.data_dir, "16m")
        agent.agent_prefix += namespace.prefix
        agent.socket = inside / "agent.sock"
        self._ballast = inside / "ballast"

    def fill(self):
        with pytest.raises(OSError) as raised, self._ballast.open("ab", buffering=0) as file:
            for _ in range(1000):
                file.write(bytes(1 << 20))
        assert raised.value.errno == errno.ENOSPC

    def make_room(self):
        self._ballast.unlink()


@pytest.fixture
def small(cluster):
    agent = cluster.define("small", lease=LEASE_S)
    agent.disk = SmallDisk(agent)
    return agent.start()


def disk_failure(agent):
    return agent.json("status")["disk_failure"]


def test_a_full_machine_refuses_jobs_claims_nothing_and_recovers(cluster, small, witness):
    front = cluster.add("front", cpus=0, lease=LEASE_S)
    small.disk.fill()
    refusal = small.shoal("submit", *witness.task("refused"), status=1)
    assert "full" in refusal.stderr and refusal.stdout == ""
    assert "full" in small.shoal("status").stdout and "full" in small.log()
    job = front.submit("--array", "1-3", *witness.task("waiting"))
    holds_for(LEASE_S, lambda: not witness.starts(), "it claims nothing")

    small.disk.make_room()
    front.wait(job)
    wait_until(lambda: not disk_failure(small), "it has recovered")
    small.wait(small.submit(*witness.task("taken")))
    await_same_state(cluster.agents)
    assert witness.labels() == ["waiting"] * 3 + ["taken"] and len(front.jobs()) == 2


def test_a_full_disk_is_not_counted_as_a_jobs_second_copy(cluster, small):
    front = cluster.add("front", cpus=0)
    small.disk.fill()
    warning = front.shoal("submit", "--hold", "--", "true").stderr
    assert "warning" in warning and "disk" in warning
    small.disk.make_room()


def test_a_task_that_ends_on_a_full_disk_keeps_its_result(cluster, small, witness):
    gate = witness.gate()
    job = small.submit(*witness.task("job", f"{gate}; seq 100000; exit 7"))
    (start,) = witness.await_starts("job")
    small.disk.fill()
    gate.open()
    wait_until(lambda: not is_running(start.pid) and disk_failure(small), "the result is held up")
    assert "results are missing" in small.shoal("show", job).stderr
    small.disk.make_room()
    wait_until(lambda: not disk_failure(small), "it has recovered")
    small.wait(job, status=1)
    (task,) = small.show(job)["tasks"]
    assert task["exit_code"] == 7 and "output" in task["detail"]
    assert witness.starts() == [start]


def test_the_jobs_of_a_steward_with_a_full_disk_go_on_elsewhere(cluster, small, witness):
    front = cluster.add("front", cpus=0, lease=LEASE_S)
    job = submit_stewarded_by(small, "--require", "name=worker", "--array", "1-5",
                              *witness.task("job"))
    await_same_state(cluster.agents)
    small.disk.fill()
    cluster.add("worker")
    front.wait(job)
    small.disk.make_room()
    await_same_state(cluster.agents)
    assert sorted(start.index for start in witness.starts()) == [1, 2, 3, 4, 5]


def test_a_crash_on_a_full_disk_loses_no_job(small, witness):
    job = small.submit("--hold", *witness.task("job"))
    small.disk.fill()
    small.shoal("submit", *witness.task("refused"), status=1)
    small.power_off()
    small.disk.fill()
    said = len(small.log())
    small.start(wait=False)
    assert small.await_exit() == 1 and "full" in small.log()[said:]

    small.disk.make_room()
    small.start()
    small.shoal("release", job)
    small.wait(job)
    assert list(small.jobs()) == [job] and witness.labels() == ["job"]
    assert "damaged" not in small.log()


def test_a_restart_on_a_full_disk_is_refused_and_the_tasks_run_on(small, witness):
    gate = witness.gate()
    job = small.submit(*witness.task("job", gate))
    (start,) = witness.await_starts("job")
    small.disk.fill()
    refusal = small.shoal("restart", status=1).stderr
    assert "would not start again" in refusal and "full" in refusal

    small.disk.make_room()
    wait_until(lambda: small.shoal("restart", status=None).returncode == 0, "it restarts")
    gate.open()
    small.wait(job)
    assert witness.starts() == [start]
