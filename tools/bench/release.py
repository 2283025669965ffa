"""Compares two builds, in turns. Its status is 1 if the second is over 10% worse in any figure."""

import os
import statistics
import sys
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Callable, Iterator, NamedTuple, TypeVar

from agents import cluster
from measure import Bench, Samples
from results import markdown, show
from rows import ROWS, SHOAL, SLOTS, Sizes

RUNS = 12
TOLERANCE = 0.1

Figures = dict[str, float]
Result = TypeVar("Result")


class Comparison(NamedTuple):
    title: str
    pairs: list[list[float]]  # the earlier build's figure, and the later one's
    is_cost: bool

    def ratio(self) -> float:
        return statistics.median(now / earlier for earlier, now in self.pairs)

    def is_met(self) -> bool:
        return self.ratio() <= 1 + TOLERANCE if self.is_cost else self.ratio() >= 1 - TOLERANCE


class Kind(NamedTuple):
    title: str
    tasks: int
    arguments: list[str]
    is_shared: bool = True


KINDS = [
    Kind("`/bin/true`", 5000, ["--", "/bin/true"]),
    Kind("`/bin/true` in scratch directories", 3000, ["--", "/bin/true"], is_shared=False),
    Kind("a line of output", 3000, ["--", "/bin/echo", "line"]),
    Kind("an `#SBATCH` script", 2000, ["-f", "../script.sh"]),
    Kind("a small `--output`", 500, ["--output=%a", "--", "sh", "-c", "echo >$SHOAL_TASK_INDEX"]),
]


def in_turns(measure: Callable[[Path], Result], builds: list[Path],
             runs: int) -> list[list[Result]]:
    """Each build goes first in every other pair, so that a drift in speed favours neither."""
    steps = [-1 if run % 2 else 1 for run in range(runs)]
    return [[measure(build) for build in builds[::step]][::step] for step in steps]


def rate(kind: Kind, build: Path) -> float:
    """The job goes to an agent without slots, and runs on a second one."""
    with cluster(build / "shoal", [0, SLOTS]) as (front, _):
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


def compare_arrays(builds: list[Path]) -> Iterator[Comparison]:
    for kind in KINDS:
        pairs = in_turns(partial(rate, kind), builds, RUNS)
        yield Comparison(f"tasks/s, {kind.title}", pairs, is_cost=False)


class BenchWithoutFloor(Bench):
    """The other build is the reference here, and the floor would take as long as the row."""

    def floor(self, row: str) -> Samples:
        yield from ()


def medians(samples: Samples) -> Figures:
    values = defaultdict(list)
    for figure, whose, value in samples:
        if whose == SHOAL:
            values[figure].append(value)
    return {figure: statistics.median(each) for figure, each in values.items()}


def figures_of(row: str, build: Path) -> Figures:
    return medians(BenchWithoutFloor(build, Sizes()).runs()[row]())


def idle_cpu_of(build: Path) -> Figures:
    return medians(Bench(build, Sizes()).idle_cpu())


def idle_figures(builds: list[Path]) -> list[Figures]:
    """What a wake-up costs varies from one minute to the next, so CPU is measured at once."""
    with ProcessPoolExecutor(len(builds)) as pool:
        cpus = list(pool.map(idle_cpu_of, builds))
    return [cpu | medians(Bench(build, Sizes()).idle_memory()) for build, cpu in zip(builds, cpus)]


def compare_row(builds: list[Path], row: str) -> Iterator[Comparison]:
    runs = ([idle_figures(builds)] if row == "idle"
            else in_turns(partial(figures_of, row), builds, RUNS if ROWS[row].is_repeated else 1))
    for line in ROWS[row].lines:
        pairs = [[figures.pop(line.figure, 0) for figures in run] for run in runs]
        # A zero has no ratio. It is a count of faults, or a figure that an earlier line took.
        if all(earlier for earlier, _ in pairs):
            yield Comparison(f"{row}: {line.title.format(**Sizes()._asdict())}", pairs,
                             line.is_cost)


def main() -> int:
    builds = [Path(path).resolve() for path in sys.argv[1:3]]
    parts = {"arrays": partial(compare_arrays, builds),
             **{row: partial(compare_row, builds, row) for row in Bench(builds[1], Sizes()).runs()}}
    table = [["figure", "earlier", "now", "ratio", "verdict"]]
    for name in sys.argv[3:] or parts:
        if name not in parts:
            raise SystemExit(f"release: no row is called '{name}': choose from {', '.join(parts)}")
        for each in parts[name]():
            table.append([each.title, *(show(statistics.median(side)) for side in zip(*each.pairs)),
                          f"{each.ratio():.2f}", "met" if each.is_met() else "MISSED"])
            print(" | ".join(table[-1]), file=sys.stderr, flush=True)
    print(markdown(table))
    return int(any(verdict == "MISSED" for *_, verdict in table))


if __name__ == "__main__":
    sys.exit(main())
