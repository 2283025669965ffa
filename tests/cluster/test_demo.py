"""tools/demo tells its story, and leaves nothing behind however it ends."""

import contextlib
import re
import signal
import subprocess
import time
from http.client import HTTPConnection
from pathlib import Path

import pytest

from harness import PATIENCE_S, is_running, wait_until

DEMO = Path(__file__).parents[2] / "tools/demo"


def launch_demo(cluster, *arguments):
    machine = cluster.define("demo")
    machine.agent_env = {"SHOAL_BINARY": str(cluster.binary), "TMPDIR": str(cluster.work)}
    machine.launch([DEMO, *arguments])
    return machine


def assert_nothing_is_left(cluster, machine):
    wait_until(lambda: not machine.processes(), "the demo's processes are gone")
    assert not list(cluster.work.glob("shoal-demo*"))


def test_keep_leaves_a_cluster_that_works_and_stops_as_it_says(cluster):
    machine = launch_demo(cluster, "--keep")
    assert machine.await_exit(3 * PATIENCE_S) == 0
    assert re.search(r"alder -> \w+", machine.log())
    advice = machine.log().partition("The cluster is yours")[2]
    address, token = re.search(r"http://(127\.0\.0\.1:\d+)/#token=(\S+)", advice).groups()
    connection = HTTPConnection(address, timeout=PATIENCE_S)
    connection.request("GET", "/v1/map", headers={"Authorization": f"Bearer {token}"})
    assert connection.getresponse().status == 200
    connection.close()
    commands = "\n".join(line for line in advice.splitlines() if line.startswith("  "))
    output = subprocess.check_output(["bash", "-ec", commands], env=cluster.environment, text=True,
                                     timeout=PATIENCE_S)
    assert output.splitlines()[-1] in ("cedar", "elm")
    assert_nothing_is_left(cluster, machine)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_demo_cleans_up(cluster, number):
    machine = launch_demo(cluster)
    wait_until(lambda: list(cluster.work.glob("shoal-demo*/started")), "a task has started")
    deadline = time.monotonic() + PATIENCE_S
    while is_running(machine.pid) and time.monotonic() < deadline:
        with contextlib.suppress(ProcessLookupError):
            machine.signal(number)  # again and again: bash can lose one that comes as a child ends
        time.sleep(1)
    assert machine.await_exit() == 128 + number
    assert_nothing_is_left(cluster, machine)
