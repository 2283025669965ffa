"""Sends one large file from a machine to a task on another, and back, on loopback.

Meanwhile it asks both agents for their members, to see whether either stalls or suspects the other.
"""

import argparse
import filecmp
import os
import subprocess
import time
from pathlib import Path

from agents import Agent, cluster


class Watch:
    def __init__(self, agents: list[Agent]) -> None:
        self.agents = agents
        self.slowest_s = 0.0
        self.states: set[str] = set()

    def run(self, command: list[str], folder: Path) -> tuple[str, float]:
        """Returns what the command printed, and how long it took."""
        began_s = time.monotonic()
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
            while process.poll() is None:
                for agent in self.agents:
                    asked_s = time.monotonic()
                    self.states |= {node["state"] for node in agent.json("nodes")}
                    self.slowest_s = max(self.slowest_s, time.monotonic() - asked_s)
                time.sleep(0.5)
            if process.returncode:
                raise SystemExit(f"bench: shoal {command[1]} failed")
            return process.communicate()[0].strip(), time.monotonic() - began_s


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench/files", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--mib", type=int, default=2048, help="the file's size (2048)")
    options = parser.parse_args()
    with cluster((options.build / "shoal").resolve(), [0, 1]) as agents:
        front = agents[0]
        home = front.folder.with_name("home")
        home.mkdir()
        noise = os.urandom(1 << 20)
        with (home / "in").open("wb") as file:
            for _ in range(options.mib):
                file.write(noise)
        before = [agent.peak_mib() for agent in agents]
        watch = Watch(agents)
        job, submit_s = watch.run(
            front.command("submit", "--input=in", "--output=out", "--", "mv", "in", "out"), home)
        print(f"{options.mib} MiB are on two disks after {submit_s:.1f} s", flush=True)
        _, wait_s = watch.run(front.command("wait", job), home)
        print(f"the output is back {wait_s:.1f} s later", flush=True)
        if not filecmp.cmp(home / "in", home / "out", shallow=False):
            raise SystemExit("bench: the file came back changed")
        for agent, idle_mib in zip(agents, before):
            print(f"{agent.folder.name}: peak RSS {agent.peak_mib():.1f} MiB, from {idle_mib:.1f}")
        print(f"slowest `shoal nodes`: {1000 * watch.slowest_s:.0f} ms")
        if watch.states != {"alive"} or any("suspect" in agent.log.read_text() for agent in agents):
            raise SystemExit("bench: an agent was suspected")
        print("no agent was suspected")


if __name__ == "__main__":
    main()
