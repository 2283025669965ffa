"""The checks that end every test do catch what they are for."""

import os
import signal
import subprocess

import pytest

from harness import Cluster, is_running, wait_until


@pytest.fixture
def inner():
    """A cluster whose end the test checks for itself."""
    cluster = Cluster()
    yield cluster
    cluster.destroy()


def test_a_sanitizer_report_from_any_process_fails_the_test(inner):
    source = inner.work / "leak.c"
    source.write_text("#include <stdlib.h>\n"
                      "int main(void) { for (int i = 0; i < 9; i++) malloc(7); return 0; }\n")
    subprocess.run(["cc", "-w", "-fsanitize=address", source], cwd=inner.work, check=True)
    subprocess.run([inner.work / "a.out"], env=inner.environment)
    with pytest.raises(AssertionError, match="LeakSanitizer"):
        inner.finish()


def test_a_dead_agent_fails_the_test_and_detached_processes_are_ended(inner):
    machine = inner.define("machine")
    machine.launch(["sh", "-c", "(setsid sleep 600 &)"])
    wait_until(lambda: not is_running(machine.pid), "the command has ended")
    (stray,) = machine.processes()
    with pytest.raises(AssertionError, match="agents died"):
        inner.finish()
    machine.power_off()
    assert not is_running(stray)


def test_a_crash_of_a_runner_fails_the_test(inner):
    agent = inner.add("solo")
    os.kill(agent.runner(), signal.SIGKILL)
    agent.shoal("run", "--", "true")
    with pytest.raises(AssertionError, match="a runner died"):
        inner.finish()
