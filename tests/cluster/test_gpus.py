"""Finding GPUs, with a stand-in for NVIDIA's library on the loader's path."""

import fcntl
import signal
import subprocess
from pathlib import Path

import pytest

from harness import wait_until
from harness.checks import await_attributes, await_log
from harness.keeper import proc_file

UUIDS = [f"GPU-{letter * 8}-0000-0000-0000-000000000000" for letter in "abd"]


@pytest.fixture(scope="session")
def library_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nvml")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", folder / "libnvidia-ml.so.1",
                    Path(__file__).with_name("nvml_stand_in.c")], check=True)
    return folder


@pytest.fixture
def mode(cluster):
    (cluster.root / "mode").touch()
    return cluster.root / "mode"


@pytest.fixture
def agent(cluster, library_folder, mode):
    agent = cluster.define("agent", cpus=8)
    agent.agent_env = {"LD_LIBRARY_PATH": str(library_folder), "NVML_STAND_IN": str(mode)}
    return agent


def devices_of(agent, gpus):
    result = agent.shoal("run", "--gpus", gpus, "--", "printenv", "CUDA_VISIBLE_DEVICES")
    return sorted(result.stdout.strip().split(","))


def test_unlike_gpus_are_described_by_the_least_and_a_lost_one_is_left_out(agent):
    await_attributes(agent.start(), gpus=3, gpu_model="mixed", gpu_memory=15360,
                     gpu_capability=7.5, gpu_driver="535.129.03", cuda_version=12.2)
    await_log(agent, "warning", "left out 1")
    assert devices_of(agent, 3) == UUIDS


def test_the_agents_own_devices_bound_those_of_tasks(agent):
    agent.agent_env["CUDA_VISIBLE_DEVICES"] = "1,GPU-aaaa"
    await_attributes(agent.start(), gpus=2, gpu_model="NVIDIA A100-SXM4-40GB", gpu_memory=40960,
                     gpu_capability=8.0)
    assert devices_of(agent, 2) == ["1", "GPU-aaaa"]


def test_a_card_that_mig_has_split_is_not_offered_whole(agent, mode):
    mode.write_text("mig")
    await_attributes(agent.start(), gpus=2)
    await_log(agent, "warning", "left out 1", "MIG")
    assert devices_of(agent, 2) == UUIDS[1:]
    agent.shoal("node", "set", "agent", "gpus=3")
    assert "0" not in devices_of(agent, 3)

    agent.stop()
    agent.agent_env["CUDA_VISIBLE_DEVICES"] = "0,MIG-5c89852c,1"
    agent.start().shoal("node", "set", "agent", "gpus=")
    await_attributes(agent, gpus=2)
    assert devices_of(agent, 2) == ["1", "MIG-5c89852c"]


def test_a_library_that_fails_or_crashes_is_tried_again(agent, mode):
    mode.write_text("fail")
    await_log(agent.start(), "warning", "Driver Not Loaded")
    await_attributes(agent, gpus=0, gpu_model=None)
    mode.write_text("crash")
    agent.signal(signal.SIGHUP)
    await_log(agent, "warning", "cannot detect GPUs", "status 137")
    mode.write_text("")
    agent.signal(signal.SIGHUP)
    await_attributes(agent, gpus=3)


def test_a_library_that_hangs_holds_nothing_up(agent, mode):
    agent.options += ["--gpus", 2]
    with mode.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        await_log(agent.start(), "has not answered")
        assert devices_of(agent, 2) == ["0", "1"]
        agent.stop()

        agent.start().kill()
        wait_until(lambda: not any(b"probe" in proc_file(pid, "cmdline")
                                   for pid in agent.processes()), "no probe outlives the agent")
        agent.start()
    await_attributes(agent, gpus=2, gpu_memory=40960)
    assert devices_of(agent, 2) == UUIDS[:2]
