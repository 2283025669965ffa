"""A file server that hangs while the runner starts a task, or cleans up after one."""

import signal
import subprocess

import pytest

from harness import is_running, wait_until
from harness.hung import HungMount, needs_fuse
from harness.keeper import proc_file
from harness.namespaces import Namespace

pytestmark = needs_fuse


class Machine:
    """An agent for which `folder` hangs. The client, which is outside, sees it empty."""

    def __init__(self, cluster, cpus):
        self.folder = cluster.root / "server"
        self.folder.mkdir()
        self.namespace = Namespace(cluster, "mount")
        self.agent = cluster.add("solo", cpus=cpus, prefix=self.namespace.prefix)
        self.mount = HungMount(cluster, self.namespace, self.folder)

    def make_unkillable(self, name):
        """Whoever looks up a name that another process is looking up waits through SIGKILL."""
        first = subprocess.Popen([*self.namespace.prefix, "stat", self.folder / name])
        self.agent.cluster.commands.append(first)
        wait_until(lambda: b"(stat) D" in proc_file(first.pid, "stat"), "the look-up hangs")

    def launches(self):
        """Processes that have yet to become tasks."""
        return sum(proc_file(pid, "comm") == b"shoal-runner\n"
                   for pid in self.agent.processes()) - 1

    def await_launches(self, count):
        wait_until(lambda: self.launches() == count, f"{count} launches hang")

    def await_mention(self, job, command):
        wait_until(lambda: f"{self.folder}/x" in self.agent.shoal(command, job).stdout,
                   f"{command} names the path")


def assert_leaves_before(mount, agent):
    runner = agent.runner()
    agent.signal(signal.SIGTERM)
    wait_until(lambda: not is_running(runner) and not agent.socket.exists(), "it has left")
    mount.end()  # the leak check at its exit waits for every thread
    agent.await_clean_exit()


@pytest.mark.parametrize("is_killable", [True, False])
def test_hung_launches_hold_up_no_other_task_nor_a_restart_nor_a_leave(
        cluster, witness, is_killable):
    machine = Machine(cluster, cpus=41)
    agent = machine.agent
    if not is_killable:
        machine.make_unkillable("x")
    agent.submit("--array", "1-40", "--grace", "1h", "--", machine.folder / "x")
    machine.await_launches(40)
    agent.wait(agent.submit(*witness.task("other")))
    agent.shoal("restart")
    assert_leaves_before(machine.mount, agent)


def test_a_timeout_ends_a_hung_launch_and_names_the_path(cluster):
    machine = Machine(cluster, cpus=4)
    path = machine.folder / "x"
    ways = [["--", path], ["--env", f"PATH={machine.folder}:/bin", "--", "x"],
            ["--stdin", path, "--", "true"], ["--stdout", path, "--", "true"]]
    jobs = [machine.agent.submit("--timeout", "1s", "--grace", "1h", *way) for way in ways]
    for job in jobs:
        machine.agent.wait(job, status=1)
        assert f"{path} does not answer" in machine.agent.shoal("show", job).stdout


@pytest.mark.parametrize("is_killable", [True, False])
def test_cancel_frees_the_cpu_of_a_hung_launch(cluster, witness, is_killable):
    machine = Machine(cluster, cpus=1)
    if not is_killable:
        machine.make_unkillable("x")
    job = machine.agent.submit("--grace", "1h", "--", machine.folder / "x")
    machine.await_launches(1)
    machine.agent.shoal("cancel", job)
    machine.agent.wait(machine.agent.submit(*witness.task("next")))
    assert machine.launches() == (0 if is_killable else 1)
    machine.mount.end()
    machine.await_launches(0)
    wait_until(lambda: not list((cluster.root / "tmp").iterdir()), "its TMPDIR is gone")


def test_a_hung_launch_is_handed_back_and_runs_once_the_server_is_back(cluster, witness):
    machine = Machine(cluster, cpus=1)
    agent = machine.agent
    job = agent.submit("--at-most-once", "--stdout", machine.folder / "x", *witness.task("job"))
    machine.await_launches(1)
    agent.wait(agent.submit(*witness.task("next")))
    machine.await_mention(job, "why")
    machine.mount.end()
    agent.wait(job)
    assert witness.labels() == ["next", "job"]


def test_a_task_ends_though_its_cleaning_hangs(cluster, witness):
    namespace = Namespace(cluster, "mount")
    agent = cluster.add("solo", prefix=namespace.prefix)
    gate = witness.gate()
    job = agent.submit(*witness.task("job", gate))
    witness.await_starts("job")
    mount = HungMount(cluster, namespace, cluster.root / "tmp")
    gate.open()
    agent.wait(job)
    assert_leaves_before(mount, agent)
