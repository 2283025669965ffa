"""Compares memory, disk and throughput after few and after many finished and dropped tasks.

Work comes in equal rounds, half as single jobs and half as small arrays. Each round is dropped
before the next begins, so the live state is the same at both marks, and only history differs.
A mark sums up the rounds of its last --early tasks: memory and disk by their peak, since journals
grow and are compacted in turn, and throughput by its median. That is judged per second of the
agents' own CPU time, which other work on the machine disturbs far less than the wall clock.
"""

import argparse
import json
import statistics
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from agents import Agent, cluster, pss_kib, wait_until

ARRAY_TASKS = 10
TOLERANCE = 0.2


class Round(NamedTuple):
    wall_s: float
    cpu_s: float
    memory_mib: float
    disk_mib: float


def cpu_s(agents: list[Agent]) -> float:
    """Without the runners, whose time goes into starting processes, and which keep no history."""
    return sum(agent.cpu_s() for agent in agents)


def disk_mib(agents: list[Agent]) -> float:
    """`du` may complain of a file that vanishes under it, and still gives the sum."""
    command = ["du", "--summarize", "--total", "-k", *(str(agent.folder) for agent in agents)]
    return int(subprocess.run(command, capture_output=True).stdout.split()[-2]) / 1024


def job_counts(agent: Agent) -> dict[str, int]:
    return {state: count for state, count in agent.json("status")["jobs"].items() if count}


def run_round(agents: list[Agent], taker: Agent, tasks: int) -> Round:
    """Each task adds a byte to a tally, and prints a line so that there is output to remove."""
    tally = taker.folder.with_name("tally")
    tally.write_text("")
    command = ["/bin/sh", "-c", 'echo >>"$0"; echo done', str(tally)]
    arrays = tasks // 2 // ARRAY_TASKS
    jobs = [{"command": command, "array": f"1-{ARRAY_TASKS}"}] * arrays
    jobs += [{"command": command}] * (tasks - arrays * ARRAY_TASKS)
    job_file = taker.folder.with_name("round.json")
    job_file.write_text(json.dumps(jobs))

    began_s, began_cpu_s = time.monotonic(), cpu_s(agents)
    taker.ask("submit", "-f", str(job_file))
    wait_until(lambda: tally.stat().st_size >= tasks, "a round's tasks")
    wall_s = time.monotonic() - began_s
    for agent in agents:
        wait_until(lambda: not any((agent.folder / "output").glob("*")), "output to be removed")
        wait_until(lambda: not job_counts(agent), "jobs to be dropped")
    if tally.stat().st_size != tasks:
        raise SystemExit(f"soak: {tasks} tasks started {tally.stat().st_size} times")
    return Round(wall_s, cpu_s(agents) - began_cpu_s,
                 sum(pss_kib(agent.process.pid) for agent in agents) / 1024, disk_mib(agents))


def summarise(latest: list[Round], tasks: int) -> dict[str, float]:
    return {
        "memory (MiB)": max(one.memory_mib for one in latest),
        "disk (MiB)": max(one.disk_mib for one in latest),
        "tasks per CPU second": tasks / statistics.median(one.cpu_s for one in latest),
        "tasks per second": tasks / statistics.median(one.wall_s for one in latest),
    }


def report(marks: dict[int, dict[str, float]]) -> bool:
    """Returns whether nothing got worse beyond the tolerance."""
    (few, early), (many, late) = marks.items()
    print(f"{'after tasks':22}{few:>12,}{many:>12,}{'ratio':>8}")
    flat = True
    for name in early:
        ratio = late[name] / early[name]
        worse = ratio < 1 - TOLERANCE if name.startswith("tasks") else ratio > 1 + TOLERANCE
        judged = name != "tasks per second"
        verdict = "not judged" if not judged else "FAILED" if worse else "ok"
        print(f"{name:22}{early[name]:12,.1f}{late[name]:12,.1f}{ratio:8.2f}  {verdict}")
        flat &= not (judged and worse)
    return flat


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/soak", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    for name, default, meaning in [("early", 50_000, "tasks at the first mark"),
                                   ("late", 500_000, "tasks at the second mark"),
                                   ("round", 5_000, "tasks in a round"),
                                   ("agents", 3, "agents, with four slots each")]:
        parser.add_argument(f"--{name}", type=int, default=default, metavar="N",
                            help=f"{meaning} ({default})")
    options = parser.parse_args()
    if not 0 < options.round <= options.early < options.late or options.agents < 1:
        parser.error("give 0 < --round <= --early < --late, and at least one agent")
    if options.early % options.round or options.late % options.round:
        parser.error("--early and --late must be multiples of --round")
    return options


def main() -> None:
    options = parse_arguments()
    rounds: list[Round] = []
    marks = {}
    binary = options.build.resolve() / "shoal"
    with cluster(binary, [4] * options.agents, ["--retention", "1s"]) as agents:
        for done in range(options.round, options.late + 1, options.round):
            rounds.append(run_round(agents, agents[len(rounds) % len(agents)], options.round))
            if done % options.early == 0 or done == options.late:
                figures = summarise(rounds[-options.early // options.round:], options.round)
                print(f"{done:,}:", ", ".join(f"{n} {v:,.1f}" for n, v in figures.items()),
                      flush=True)
                if done in (options.early, options.late):
                    marks[done] = figures
    raise SystemExit(0 if report(marks) else 1)


if __name__ == "__main__":
    main()
