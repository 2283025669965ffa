"""Compares two builds on arrays of several kinds. Its status is 1 if the target is missed."""

import os
import statistics
import sys
import time
from pathlib import Path
from typing import NamedTuple

from agents import cluster
from results import markdown, show
from rows import SLOTS

RUNS = 7
PLAIN_TARGET = 0.9  # of the earlier build's rate


class Kind(NamedTuple):
    title: str
    tasks: int
    arguments: list[str]
    is_shared: bool = True


KINDS = [
    Kind("`/bin/true`", 5000, ["--", "/bin/true"]),
    Kind("the same, in scratch directories", 3000, ["--", "/bin/true"], is_shared=False),
    Kind("a line of output", 3000, ["--", "/bin/echo", "line"]),
    Kind("an `#SBATCH` script", 2000, ["-f", "../script.sh"]),
    Kind("a small `--output`", 500, ["--output=%a", "--", "sh", "-c", "echo >$SHOAL_TASK_INDEX"]),
]


def rate(binary: Path, kind: Kind) -> float:
    """The job goes to an agent without slots, and runs on a second one."""
    with cluster(binary, [0, SLOTS]) as (front, _):
        home = front.folder.with_name("home")
        home.mkdir()
        home.with_name("script.sh").write_text("#!/bin/sh\n#SBATCH --output=/dev/null\n")
        os.chdir(home)
        job = front.ask("submit", "--hold", f"--array=1-{kind.tasks}", *kind.arguments).strip()
        os.chdir("/")
        if not kind.is_shared:
            home.rmdir()
        began_s = time.perf_counter()
        front.ask("release", job)
        front.ask("wait", job)
        return kind.tasks / (time.perf_counter() - began_s)


def main() -> int:
    binaries = [Path(path).resolve() for path in sys.argv[1:3]]
    table = [["each task is", "tasks/s, earlier", "now", "ratio"]]
    ratios = []
    for kind in KINDS:
        pairs = [[rate(binary, kind) for binary in binaries] for _ in range(RUNS)]
        ratios.append(statistics.median(now / earlier for earlier, now in pairs))
        table.append([kind.title, *(show(statistics.median(rates)) for rates in zip(*pairs)),
                      f"{ratios[-1]:.2f}"])
    print(markdown(table))
    is_met = ratios[0] >= PLAIN_TARGET
    print(f"\nThe first ratio should be at least {PLAIN_TARGET}: {'met' if is_met else 'MISSED'}")
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
