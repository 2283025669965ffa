"""The machine's own NVIDIA GPUs, judged by nvidia-smi and by CUDA. Skipped where there are none."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import wait_until
from harness.checks import await_attributes, holds_for, only_task

LONGEST_LOOK_S = 2  # between two looks at a task's memory
LOADER = {"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")}
CUDA_TASK = ["--env", f"LD_LIBRARY_PATH={LOADER['LD_LIBRARY_PATH']}", "--", sys.executable,
             Path(__file__).with_name("cuda_task.py")]


def nvidia_smi(*options):
    if not shutil.which("nvidia-smi"):
        return ""
    result = subprocess.run(["nvidia-smi", *options], capture_output=True, text=True)
    return result.stdout if result.returncode == 0 else ""


def column(name):
    return nvidia_smi(f"--query-gpu={name}", "--format=csv,noheader,nounits").splitlines()


UUIDS = sorted(column("uuid"))
pytestmark = pytest.mark.skipif(not UUIDS, reason="needs an NVIDIA GPU")


@pytest.fixture
def agent(cluster):
    agent = cluster.define("agent", cpus=4)
    agent.agent_env = dict(LOADER)
    await_attributes(agent.start(), gpus=len(UUIDS))
    return agent


def used_by(agent, job):
    return json.loads(wait_until(lambda: agent.shoal("logs", job, status=None).stdout,
                                 f"{job} has used its GPUs"))


def test_the_attributes_are_what_nvidia_smi_shows(agent):
    model, *others = set(column("name"))
    await_attributes(agent, gpu_model="mixed" if others else model,
                     gpu_memory=min(map(int, column("memory.total"))),
                     gpu_capability=min(map(float, column("compute_cap"))),
                     gpu_driver=column("driver_version")[0],
                     cuda_version=float(re.search(r"CUDA Version *: (\S+)", nvidia_smi("-q"))[1]))


def test_cuda_shows_a_task_its_own_gpus_and_no_others(agent):
    for count in 0, 1, len(UUIDS):
        used = json.loads(agent.shoal("run", "--gpus", count, *CUDA_TASK).stdout)
        assert len(used) == count and set(used) <= set(UUIDS)


def test_a_gpu_stays_with_its_task_while_the_agent_restarts(agent, cluster):
    release = cluster.work / "release"
    holder = agent.submit("--gpus", len(UUIDS), *CUDA_TASK, release)
    assert used_by(agent, holder) == UUIDS
    waiter = agent.submit("--gpus", 1, *CUDA_TASK)
    agent.kill()
    await_attributes(agent.start(), gpus=len(UUIDS))
    agent.await_why(waiter, "busy")
    release.touch()
    agent.wait(holder, waiter)
    assert len(only_task(agent, holder)["attempts"]) == 1
    assert len(used_by(agent, waiter)) == 1


def test_device_memory_does_not_count_against_the_memory_limit(agent, cluster):
    release = cluster.work / "release"
    job = agent.submit("--gpus", 1, "--memory", "768M", *CUDA_TASK, release)
    assert len(used_by(agent, job)) == 1
    holds_for(LONGEST_LOOK_S, lambda: agent.show(job)["state"] == "running", "the task runs")
    release.touch()
    agent.wait(job)
