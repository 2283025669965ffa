"""One run of each of Shoal's rows, on fresh agents.

A run gives samples: a figure's name, whose it is, and a value. Its floor is measured just before
it, so that the ratio holds when the machine's speed drifts.
"""

import json
import random
import re
import resource
import subprocess
import time
from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Callable, Iterator

from agents import (Agent, Failure, cluster, own_cpu_s, pss_kib, reaped_cpu_s, scratch, stop,
                    wait_until)
from rows import FLOOR, SHOAL, SLOTS, Sizes
from slow_disk import SlowDisk

SYNC_DELAY_MS = 5
LATENCY_SAMPLES = 15
SUBMIT_COMMANDS = 100
SETTLE_S = 5
START_UPS = 5
CROWD_ARRAYS = 20
DEATH_COUNT_DELAY_S = 7  # an agent counts the deaths that it had no lines left for every 5 s
FILE_JOBS = 100_000
ARRAY_TASKS = 1_000_000
TRUE = "/bin/true"

Samples = Iterator[tuple[str, str, float]]


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def commands_cpu_s() -> float:
    """Of all that this process has started and waited for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cpu_s_by_part(agents: list[Agent], runners: list[int]) -> dict[str, float]:
    return {"tasks": sum(map(reaped_cpu_s, runners)), "runners": sum(map(own_cpu_s, runners)),
            "agents": sum(agent.cpu_s() for agent in agents), "commands": commands_cpu_s()}


def drain(agent: Agent, ids: list[str]) -> None:
    """`wait` fails unless every task of every job has succeeded."""
    agent.ask("wait", "--timeout", "10m", *ids)


def start_delays_ms(start: Callable[[list[str]], object]) -> Iterator[float]:
    """From just before `start` is called until the clock as its command reads it."""
    with scratch() as folder:
        for index in range(LATENCY_SAMPLES):
            stamp = folder / str(index)
            time.sleep(random.uniform(0.05, 0.25))  # so as not to lock on to a timer
            began_ns = time.time_ns()
            start(["/bin/sh", "-c", 'date +%s%N >"$0"', str(stamp)])
            wait_until(lambda: stamp.exists() and stamp.stat().st_size, "a task to start")
            yield (int(stamp.read_text()) - began_ns) / 1e6


def shell_loop_rate(command: list[str]) -> float:
    """As the peers' scripts run their commands."""
    loop = f'for _ in {{1..{SUBMIT_COMMANDS}}}; do "$@"; done'
    return SUBMIT_COMMANDS / seconds(lambda: subprocess.run(
        ["bash", "-ec", loop, "bash", *command], check=True, stdout=subprocess.DEVNULL))


def deaths_in(log: str) -> int:
    return log.count(") is dead: ") + sum(map(int, re.findall(r" joined, (\d+) died, ", log)))


def not_started_once(record: list[str], expected: list[str]) -> int:
    starts = Counter(record)
    return sum(starts[task] != 1 for task in expected) + len(starts.keys() - set(expected))


@dataclass
class Bench:
    build: Path
    sizes: Sizes

    @property
    def binary(self) -> Path:
        return self.build / "shoal"

    def spawn(self, count: int, slots: int, command: list[str]) -> None:
        subprocess.run([str(self.build / "spawn_floor"), str(count), str(slots), *command],
                       check=True)

    def floor(self, row: str) -> Samples:
        tasks, began_cpu_s = self.sizes.tasks, commands_cpu_s()
        yield row, FLOOR, tasks / seconds(lambda: self.spawn(tasks, SLOTS, [TRUE]))
        yield f"{row}.cpu", FLOOR, 1e6 * (commands_cpu_s() - began_cpu_s) / tasks

    def batch(self, row: str, agents: list[Agent], as_array: bool, *flags: str) -> Samples:
        first, runners = agents[0], [agent.runner() for agent in agents]
        tasks = self.sizes.tasks if as_array else self.sizes.jobs
        arguments = ["--array", f"1-{tasks}", "--", TRUE]
        if not as_array:
            file = first.folder.with_suffix(".jsonl")
            file.write_text((json.dumps({"command": [TRUE]}) + "\n") * tasks)
            arguments = ["-f", str(file)]
        before = cpu_s_by_part(agents, runners)
        elapsed = seconds(lambda: drain(first, first.ask("submit", *flags, *arguments).split()))
        after = cpu_s_by_part(agents, runners)
        done = sum(job["counts"].get("succeeded", 0) for job in first.json("jobs", "--all"))
        if done != tasks + len(agents):
            raise Failure(f"{done - len(agents)} of {tasks} tasks succeeded")
        yield row, SHOAL, tasks / elapsed
        for part in after:
            yield f"{row}.cpu", part, 1e6 * (after[part] - before[part]) / tasks

    def throughput(self, row: str, machines: int, as_array: bool) -> Samples:
        yield from self.floor(row)
        with cluster(self.binary, [SLOTS // machines] * machines) as agents:
            yield from self.batch(row, agents, as_array)

    def slow_sync(self, row: str, as_array: bool, *flags: str) -> Samples:
        yield from self.floor(row)
        with scratch() as folder:
            disk = SlowDisk(folder, SYNC_DELAY_MS)
            with cluster(self.binary, [SLOTS // 4] * 4, environment=disk.environment) as agents:
                pids = {"agents": [agent.process.pid for agent in agents],
                        "runners": [agent.runner() for agent in agents]}
                before = {part: sum(map(disk.syncs, pids[part])) for part in pids}
                samples = list(self.batch(row, agents, as_array, *flags))
                for part in pids:
                    for pid in pids[part]:
                        disk.check(pid)
                    yield f"{row}.syncs", part, sum(map(disk.syncs, pids[part])) - before[part]
                yield from samples

    def latency(self) -> Samples:
        for delay_ms in start_delays_ms(partial(self.spawn, 1, 1)):
            yield "latency", FLOOR, delay_ms
        with cluster(self.binary, [0, SLOTS]) as (front, _):
            for delay_ms in start_delays_ms(lambda task: front.ask("submit", "--", *task)):
                yield "latency", SHOAL, delay_ms

    def submit(self) -> Samples:
        yield "submit", FLOOR, shell_loop_rate([TRUE])
        with cluster(self.binary, [0, SLOTS]) as (front, _):
            yield "submit", SHOAL, shell_loop_rate(front.command("submit", "--", TRUE))

    def idle_memory(self) -> Samples:
        """Alone, since agents on one host would share their pages and look smaller."""
        with cluster(self.binary, [SLOTS]) as (agent,):
            time.sleep(2 * SETTLE_S)
            yield "idle-memory", SHOAL, pss_kib(agent.process.pid) / 1024

    def idle_cpu(self) -> Samples:
        """In a cluster, since an agent that is alone has no gossip to pay for."""
        with cluster(self.binary, [SLOTS // 4] * 4) as agents:
            machines = [(agent.process.pid, agent.runner()) for agent in agents]
            time.sleep(SETTLE_S)
            before = [sum(map(own_cpu_s, pids)) for pids in machines]
            elapsed = seconds(lambda: time.sleep(self.sizes.idle_s))
            for pids, began_s in zip(machines, before):
                yield "idle-cpu", SHOAL, 100 * (sum(map(own_cpu_s, pids)) - began_s) / elapsed

    def start_up(self) -> Samples:
        for _ in range(START_UPS):
            with scratch() as folder:
                began_s = time.perf_counter()
                agent = Agent(self.binary, folder / "n0", [])
                try:
                    wait_until(agent.address, "an agent to start", 0.001)
                    agent.ask("status")
                    yield "start-up", SHOAL, 1000 * (time.perf_counter() - began_s)
                finally:
                    stop([agent])

    def crowd(self) -> Samples:
        """The arrays go in through different agents, and each task notes its own start."""
        with cluster(self.binary, [1] * self.sizes.crowd, warm=False) as agents:
            record = agents[0].folder.with_name("starts")
            task = ["/bin/sh", "-c", 'echo "$SHOAL_TASK_INDEX $SHOAL_NODE" >>"$0"', str(record)]
            tasks = range(self.sizes.crowd_tasks)
            step = -(-len(tasks) // CROWD_ARRAYS)
            began_s, began_cpu_s = time.perf_counter(), sum(agent.cpu_s() for agent in agents)
            drain(agents[0], [
                agents[index % len(agents)].ask(
                    "submit", "--array", f"{low}-{tasks[low:low + step][-1]}", "--", *task).strip()
                for index, low in enumerate(tasks[::step])])
            yield "crowd-rate", SHOAL, len(tasks) / (time.perf_counter() - began_s)
            time.sleep(DEATH_COUNT_DELAY_S)
            for agent in agents:
                agent.check_running()
            cpu_s = sum(agent.cpu_s() for agent in agents) - began_cpu_s
            indexes, nodes = zip(*(line.split() for line in record.read_text().splitlines()))
            yield "crowd-starts", SHOAL, not_started_once(list(indexes), list(map(str, tasks)))
            yield "crowd-deaths", SHOAL, sum(deaths_in(agent.log.read_text()) for agent in agents)
            yield "crowd-busy", SHOAL, len(set(nodes))
            yield "crowd-cpu", SHOAL, 1e6 * cpu_s / len(tasks) / len(agents)

    def intake(self, row: str, as_array: bool) -> Samples:
        """One large submission, whose first tasks start meanwhile, to one of two machines."""
        with cluster(self.binary, [SLOTS // 2] * 2) as (first, _):
            arguments = ["--name", "big", "--array", f"1-{ARRAY_TASKS}", "--", "sleep", "600"]
            if not as_array:
                file = first.folder.with_suffix(".jsonl")
                file.write_text("".join(
                    json.dumps({"name": f"big-{i}", "command": ["sleep", str(600 + i)],
                                "priority": i % 100, "require": f"memory > {i % 50}"}) + "\n"
                    for i in range(FILE_JOBS)))
                arguments = ["-f", str(file)]
            cost, ids = first.measure("submit", *arguments)
            if len(ids.split()) != (1 if as_array else FILE_JOBS):
                raise Failure(f"{len(ids.split())} jobs were accepted")
        yield row, SHOAL, cost.wall_ms
        yield f"{row}-cpu", SHOAL, cost.cpu_ms
        yield f"{row}-peak", SHOAL, cost.peak_mib

    def runs(self) -> dict[str, Callable[[], Samples]]:
        """By row. `membership` is not here, since it is measured by the same script as Serf's."""
        return {
            "array-1": partial(self.throughput, "array-1", 1, True),
            "array-4": partial(self.throughput, "array-4", 4, True),
            "jobs-1": partial(self.throughput, "jobs-1", 1, False),
            "jobs-4": partial(self.throughput, "jobs-4", 4, False),
            "slow-sync": partial(self.slow_sync, "slow-sync", True),
            "slow-jobs": partial(self.slow_sync, "slow-jobs", False),
            "slow-prefer": partial(self.slow_sync, "slow-prefer", True, "--prefer", "cpus > 0"),
            "latency": self.latency,
            "submit": self.submit,
            "idle": lambda: chain(self.idle_memory(), self.idle_cpu()),
            "start-up": self.start_up,
            "crowd": self.crowd,
            "file": partial(self.intake, "file", False),
            "million": partial(self.intake, "million", True),
        }
