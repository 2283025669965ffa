"""Loads one real agent with a large cluster's members and a day's jobs, on loopback.

bench-crowd writes the day into the agent's store, and then plays all the other machines.
"""

import argparse
import json
import os
import shutil
import signal
import socket
import statistics
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Iterator

from agents import Agent, Failure, scratch, stop, wait_until

REPEATS = 5
MATCHES = 200  # enough different ones to fill the cache of verdicts, as a long run would
# One of the farm's kinds, so that the agent too has to judge and rank jobs.
MACHINE = ["--cpus", "4", "--attr", "oses=[linux, debian-12]", "--attr", "pool=1", "--attr",
           "gpu=none", "--attr", "speed=5", "--attr",
           "programs=[" + ", ".join(f"suite{n:02}" for n in range(0, 64, 4)) + "]"]


def report(name: str, value: float, unit: str, target: float | None = None) -> None:
    line = f"{name:<58}{value:>9.2f} {unit:<4}"
    if target is not None:
        line += f"  target {target:g}: {'met' if value < target else 'MISSED'}"
    print(line.rstrip(), flush=True)


def is_idle(agent: Agent) -> bool:
    before_s = agent.cpu_s()
    time.sleep(3)
    return agent.cpu_s() - before_s < 0.03


class Trial:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options = options
        self.shoal = (options.build / "shoal").resolve()
        self.folder = folder / "agent"
        self.key = folder / "key"
        self.news = folder / "crowd.log"
        with self.key.open("w") as file:
            subprocess.run([self.shoal, "keygen"], stdout=file, check=True)

    def crowd(self, verb: str, *words: Path) -> list[str]:
        return [str(self.options.build / "bench-crowd"), verb, str(self.options.machines),
                str(self.options.jobs), *map(str, words)]

    def last_news(self) -> Any:
        lines = self.news.read_text().split("\n")[:-1]
        return json.loads(lines[-1]) if lines else {}

    @contextmanager
    def agent(self, *flags: str) -> Iterator[Agent]:
        agent = Agent(self.shoal, self.folder,
                      ["--key-file", str(self.key), "--max-finished-jobs", str(self.options.jobs),
                       *MACHINE, *flags])
        try:
            wait_until(agent.address, "the agent to start")
            agent.ask("status")
            yield agent
        finally:
            stop([agent])

    def write_the_day(self) -> None:
        """The agent itself makes its journal first, and the summaries last."""
        with self.agent():
            pass
        subprocess.run(self.crowd("fill", self.folder), check=True)
        with socket.socket() as silent:  # while it waits for this peer, it writes no records
            silent.bind(("127.0.0.1", 0))
            join = f"127.0.0.1:{silent.getsockname()[1]}"
            with self.agent("--join", join, "--lease", "1d") as agent:
                report("a start without summaries, once: CPU time", agent.cpu_s(), "s")
                wait_until(lambda: is_idle(agent), "the summaries")
                report("a start without summaries, once: peak memory", agent.peak_mib(), "MiB")

    def prepare(self) -> None:
        cache = self.options.cache
        day = cache / f"{self.options.machines}-{self.options.jobs}" if cache else None
        if day and day.exists():
            shutil.copytree(day, self.folder)
        else:
            self.write_the_day()
            if day:
                shutil.copytree(self.folder, day, ignore=shutil.ignore_patterns("socket"))
        os.sync()
        report("the store", (self.folder / "store.db").stat().st_size / 2**20, "MiB")

    @contextmanager
    def playing(self) -> Iterator[subprocess.Popen[bytes]]:
        with self.news.open("w") as news, subprocess.Popen(
                self.crowd("play", self.folder, self.key), stdout=news) as crowd:
            try:
                wait_until(self.last_news, "the other machines")
                yield crowd
            finally:
                crowd.terminate()

    def has_joined(self, agent: Agent) -> bool:
        """A machine matches only once its attributes have come."""
        status = agent.json("status")
        return bool(status["synced"] and status["members"]["alive"] > self.options.machines
                    and len(agent.json("match")) > self.options.machines)

    def measure_cold_start(self, join: str) -> None:
        """As after a reboot: the store is not in the page cache."""
        with (self.folder / "store.db").open("rb") as store:
            os.posix_fadvise(store.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        began_s = time.monotonic()
        with self.agent("--join", join) as agent:
            report("start-up from a cold disk, until it answers", time.monotonic() - began_s, "s")
            agent.process.kill()

    def measure_start(self, stack: ExitStack, join: str) -> Agent:
        """After a crash, with the members remembered."""
        with self.agent("--join", join) as agent:
            wait_until(lambda: self.has_joined(agent), "the agent to join", 0.3)
            wait_until(lambda: (self.folder / "peers").stat().st_size > 20 * self.options.machines,
                       "the agent to remember its peers")
            agent.process.kill()
        began_s = time.monotonic()
        agent = stack.enter_context(self.agent("--join", join))
        report("start-up, until it answers", time.monotonic() - began_s, "s", 3)
        report("  of which CPU time", agent.cpu_s(), "s")
        wait_until(lambda: self.has_joined(agent), "the agent to join again", 0.3)
        report("  until it is synced and has all attributes", time.monotonic() - began_s, "s")
        return agent

    def measure_steady_load(self, agent: Agent) -> None:
        began_s, began_cpu_s = time.monotonic(), agent.cpu_s()
        submitted = self.last_news().get("submitted", 0)
        time.sleep(self.options.seconds)
        took_s = time.monotonic() - began_s
        report("CPU under load", 100 * (agent.cpu_s() - began_cpu_s) / took_s, "%", 5)
        report("  new jobs", (self.last_news()["submitted"] - submitted) / took_s, "/s")

    def check(self, agent: Agent, crowd: subprocess.Popen[bytes]) -> None:
        crowd.send_signal(signal.SIGUSR1)
        wait_until(lambda: agent.json("status")["log_digest"] == self.last_news()["log_digest"],
                   "the agent to hold every record", 0.5)
        wait_until(lambda: self.last_news()["granted"] == self.last_news()["stewarded"],
                   "the agent to grant its jobs")
        status = agent.json("status")
        if status["members"]["alive"] != self.options.machines + 1:
            raise Failure(f"not all members are alive: {status['members']}")
        counts = ", ".join(f"{count} {state}" for state, count in status["jobs"].items() if count)
        print(f"it has {status['members']['alive']} live members and every record ({counts}), "
              f"and granted {self.last_news()['granted']} jobs as their steward")


def time_command(agent: Agent, name: str, commands: list[list[str]],
                 target: float | None = None) -> None:
    costs = [agent.measure(*command)[0] for command in commands]
    report(f"{name}, median of {len(costs)}", statistics.median(c.wall_ms for c in costs), "ms",
           target)
    report("  CPU time, with the client's", statistics.median(c.cpu_ms for c in costs), "ms")


def match_for(number: int) -> list[str]:
    return ["match", "--require", "oses in ['linux']", "--require",
            f"programs in ['suite{number % 64:02}']", "--prefer", f"speed > {number // 64}"]


def some_ids(agent: Agent, state: str) -> list[str]:
    """From the middle, since the oldest are about to be dropped."""
    jobs = agent.json("jobs", "--state", state)
    return [job["id"] for job in jobs[len(jobs) // 2:][:REPEATS]]


def measure_commands(agent: Agent) -> None:
    jobs = {state: some_ids(agent, state) for state in ("pending", "running", "failed")}
    time_command(agent, "jobs", [["jobs"]] * REPEATS, 200)
    time_command(agent, "jobs --json", [["jobs", "--json"]] * REPEATS, 200)
    for state, ids in jobs.items():
        time_command(agent, f"why, of a {state} job", [["why", id] for id in ids], 200)
    time_command(agent, "match, with constraints", [match_for(n) for n in range(MATCHES)], 200)
    time_command(agent, "match, of all machines", [["match"]] * REPEATS, 200)
    time_command(agent, "status", [["status"]] * REPEATS)
    time_command(agent, "show, of an old job", [["show", id] for id in jobs["failed"]])
    time_command(agent, "jobs --all --name, a search of all",
                 [["jobs", "--all", "--name", "none*"]] * REPEATS)
    time_command(agent, "jobs --all", [["jobs", "--all"]])


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench/large", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--machines", type=int, default=11000, help="other members (11000)")
    parser.add_argument("--jobs", type=int, default=500000, help="finished jobs (500000)")
    parser.add_argument("--seconds", type=int, default=120, help="for which CPU is measured (120)")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the day for later runs")
    parser.add_argument("--stay", action="store_true",
                        help="keep the agent under load until Enter is pressed, to profile it")
    options = parser.parse_args()
    with scratch() as folder, ExitStack() as stack:
        trial = Trial(options, folder)
        trial.prepare()
        crowd = stack.enter_context(trial.playing())
        trial.measure_cold_start(trial.last_news()["address"])
        agent = trial.measure_start(stack, trial.last_news()["address"])
        if options.stay:
            input(f"the agent is process {agent.process.pid}, at {trial.folder}/agent.sock\n")
        trial.measure_steady_load(agent)
        measure_commands(agent)
        report("peak memory of the agent", agent.peak_mib(), "MiB", 300)
        trial.check(agent, crowd)


if __name__ == "__main__":
    main()
