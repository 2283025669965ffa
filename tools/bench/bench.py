"""Measures throughput, latency and memory, beside a floor that only starts the processes.

Every figure is the median of its runs. Each run has fresh agents, and measures its floor just
before them, so that the ratio holds when the machine's speed drifts.
"""

import argparse
import json
import os
import platform
import random
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Callable, NamedTuple

from agents import Agent, Cost, cluster, pss_kib, wait_until

SLOTS = 8
LATENCY_SAMPLES = 20
SUBMIT_COMMANDS = 200
IDLE_S = 10
FILE_JOBS = 100_000
ARRAY_TASKS = 1_000_000
TRUE = "/bin/true"


class Sample(NamedTuple):
    shoal: float
    floor: float | None


class Metric(NamedTuple):
    name: str
    title: str
    unit: str
    measure: Callable[[], Sample]


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def drain(agent: Agent, ids: list[str]) -> None:
    """`wait` fails unless every task of every job has succeeded."""
    agent.ask("wait", "--timeout", "10m", *ids)


def start_delay_ms(start: Callable[[list[str]], object]) -> float:
    """From just before `start` is called until the clock as its command reads it."""
    delays = []
    with tempfile.TemporaryDirectory() as folder:
        for index in range(LATENCY_SAMPLES):
            stamp = Path(folder, str(index))
            time.sleep(random.uniform(0.05, 0.25))  # so as not to lock on to a timer
            began_ns = time.time_ns()
            start(["/bin/sh", "-c", 'date +%s%N >"$0"', str(stamp)])
            wait_until(lambda: stamp.exists() and stamp.stat().st_size, "a task to start")
            delays.append((int(stamp.read_text()) - began_ns) / 1e6)
    return statistics.median(delays)


@dataclass
class Bench:
    build: Path
    tasks: int

    @property
    def binary(self) -> Path:
        return self.build / "shoal"

    def spawn(self, count: int, slots: int, command: list[str]) -> None:
        subprocess.run([str(self.build / "spawn_floor"), str(count), str(slots), *command],
                       check=True, stdout=subprocess.DEVNULL)

    def spawn_rate(self, count: int, slots: int, command: list[str]) -> float:
        return count / seconds(lambda: self.spawn(count, slots, command))

    def throughput(self, machines: int, as_array: bool) -> Sample:
        floor = self.spawn_rate(self.tasks, SLOTS, [TRUE])
        with cluster(self.binary, [SLOTS // machines] * machines) as (first, *_):
            arguments = ["--array", f"1-{self.tasks}", "--", TRUE]
            if not as_array:
                file = first.folder.with_suffix(".jsonl")
                file.write_text((json.dumps({"command": [TRUE]}) + "\n") * self.tasks)
                arguments = ["-f", str(file)]
            elapsed = seconds(lambda: drain(first, first.ask("submit", *arguments).split()))
            done = sum(job["counts"].get("succeeded", 0) for job in first.json("jobs", "--all"))
            if done != self.tasks + machines:
                raise SystemExit(f"bench: {done - machines} of {self.tasks} tasks succeeded")
        return Sample(self.tasks / elapsed, floor)

    def latency(self) -> Sample:
        floor = start_delay_ms(partial(self.spawn, 1, 1))
        with cluster(self.binary, [0, SLOTS]) as (front, _):
            return Sample(start_delay_ms(lambda task: front.ask("submit", "--", *task)), floor)

    def submit_rate(self) -> Sample:
        floor = self.spawn_rate(SUBMIT_COMMANDS, 1, [TRUE])
        with cluster(self.binary, [0, SLOTS]) as (front, _):
            command = front.command("submit", "--", TRUE)
            return Sample(self.spawn_rate(SUBMIT_COMMANDS, 1, command), floor)

    def idle_memory(self) -> Sample:
        # Alone, since agents on one host would share their pages and look smaller.
        with cluster(self.binary, [SLOTS]) as (agent,):
            time.sleep(IDLE_S)
            return Sample(pss_kib(agent.process.pid) / 1024, None)

    def intake(self, as_array: bool, figure: Callable[[Cost], float]) -> Sample:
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
                raise SystemExit(f"bench: {len(ids.split())} jobs were accepted")
        return Sample(figure(cost), None)

    def metrics(self) -> list[Metric]:
        throughputs = [
            Metric(f"{form}-{machines}", f"{machines} x {SLOTS // machines} slots, {title}",
                   "tasks/s", partial(self.throughput, machines, form == "array"))
            for machines in (1, 4)
            for form, title in (("array", "one array"), ("jobs", "separate jobs"))]
        return throughputs + [
            Metric("latency", "submit to start, two nodes", "ms", self.latency),
            Metric("submit", "shoal submit, one at a time", "commands/s", self.submit_rate),
            Metric("file", f"accept {FILE_JOBS:,} jobs", "ms",
                   partial(self.intake, False, lambda cost: cost.wall_ms)),
            Metric("file-cpu", "its CPU, client and agent", "ms",
                   partial(self.intake, False, lambda cost: cost.cpu_ms)),
            Metric("file-rss", "its peak, client and agent", "MiB",
                   partial(self.intake, False, lambda cost: cost.peak_mib)),
            Metric("million", f"accept {ARRAY_TASKS:,} tasks", "ms",
                   partial(self.intake, True, lambda cost: cost.wall_ms)),
            Metric("memory", "idle agent and runner, PSS", "MiB", self.idle_memory)]


def print_row(*cells: str) -> None:
    print("{:<8} {:<28} {:>8} {:<10} {:>17} {:>8} {:>6}".format(*cells).rstrip(), flush=True)


def report(metric: Metric, samples: list[Sample]) -> None:
    values = [sample.shoal for sample in samples]
    floors = [sample.floor for sample in samples if sample.floor]
    ratios = [value / floor for value, floor in zip(values, floors)]
    print_row(metric.name, metric.title, f"{statistics.median(values):.1f}", metric.unit,
              f"{min(values):.1f} - {max(values):.1f}",
              f"{statistics.median(floors):.1f}" if floors else "",
              f"{statistics.median(ratios):.2f}" if floors else "")


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench/run", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--tasks", type=positive, default=5000, help="tasks in a batch (5000)")
    parser.add_argument("--runs", type=positive, default=3, help="runs of each metric (3)")
    parser.add_argument("metric", nargs="*", help="as in the table's first column (all)")
    options = parser.parse_args()
    metrics = {m.name: m for m in Bench(options.build.resolve(), options.tasks).metrics()}
    for name in set(options.metric) - set(metrics):
        parser.error(f"no metric is called {name}: choose from {', '.join(metrics)}")

    print(f"{len(os.sched_getaffinity(0))} cores, {platform.machine()}, Linux {platform.release()},"
          f" load {os.getloadavg()[0]:.1f}; data in {tempfile.gettempdir()};"
          f" batches of {options.tasks} x {TRUE}; median of {options.runs}\n")
    print_row("metric", "", "shoal", "", "range", "floor", "ratio")
    for name in options.metric or metrics:
        report(metrics[name], [metrics[name].measure() for _ in range(options.runs)])
    print("\nThe floor is bare posix_spawn, and the ratio is shoal / floor.")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
