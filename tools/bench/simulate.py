"""Runs trials of bench-fleet, and makes tables and plots from the files that they leave.

The full set takes about an hour of one core and 13 GiB, most of both at 11,000 nodes.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from results import markdown, show
from simulate_plots import Figures, draw

TRIALS = {
    "farm-100": "--nodes 100",
    "farm-1000": "--nodes 1000",
    "farm-11000": "--nodes 11000",
    "rate-10x": "--nodes 1000 --rate 57.87 --minutes 0.5 --power-cut 0",
    "rate-100x": "--nodes 1000 --rate 578.7 --minutes 0.1 --power-cut 0",
    "busy-100": "--nodes 100 --load 0.9 --power-cut 0",
    "busy-1000": "--nodes 1000 --load 0.9 --power-cut 0",
    "array": "--nodes 32 --array 1000000 --minutes 1440",
    "array-wide": "--nodes 1000 --array 1000000 --task-s 10 --minutes 0.4",
    "joins": "--nodes 100 --joiners 1000 --minutes 0.1 --power-cut 0",
}
# The simulator waits for memory most of the time, and huge pages shorten that.
MALLOC = "glibc.malloc.hugetlb=1:glibc.malloc.tcache_count=1000"

# A title, the figure's name, and its target: at most that, or at least its size if it is negative.
Row = tuple[str, str, float | None]
FLOW: list[Row] = [
    ("minutes measured", "minutes", None),
    ("tasks running at first", "running_at_first", None),
    ("starts", "starts", None),
    ("submit to start, if a machine had room: median, ms", "submit_to_start_ms_p50", 50),
    ("the same: p99, ms", "submit_to_start_ms_p99", 1000),
    ("a record is on every node's disk: p99, ms", "on_every_disk_ms_p99", 2000),
    ("sent plus received by a node: mean, KB/s", "traffic_kb_s", 20),
    ("the busiest node, times the mean", "busiest_to_mean", 10),
    ("refused claims for each start", "refused_per_start", 0.5),
    ("starts with preferences on a best machine that had room, %", "on_best_percent", -99),
]
CUT: list[Row] = [
    ("a tenth lose power: tasks cut", "tasks_cut", None),
    ("those that ran again", "tasks_run_again", None),
    ("until the last did, s", "cut_to_rerun_s_max", 90),
    ("other tasks that restarted", "needless_restarts", 0),
]
BUSY: list[Row] = [
    ("cpus in use, %", "use_percent", None),
    ("the same, ideal", "ideal_use_percent", None),
    ("less by, %", "use_shortfall_percent", 2),
    ("mean wait, s", "mean_wait_s", None),
    ("the same, ideal", "ideal_mean_wait_s", None),
    ("mean time from submit to end, s", "mean_completion_s", None),
    ("the same, ideal", "ideal_mean_completion_s", None),
    ("longer by, %", "completion_excess_percent", 5),
]
ARRAY: list[Row] = [
    ("nodes", "nodes", None),
    ("a task takes, s", "task-s", None),
    ("seconds measured", "array_s", None),
    ("tasks started", "starts", None),
    ("90% of the cpus are busy after, s", "nearly_full_after_s", None),
    ("cpus in use, %", "use_percent", None),
    ("refused claims for each start", "refused_per_start", None),
    ("a record is on every node's disk: p99, ms", "on_every_disk_ms_p99", None),
    ("sent plus received by a node: mean, KB/s", "traffic_kb_s", None),
]
JOINS: list[Row] = [
    ("nodes at first", "nodes", None),
    ("nodes that join in a minute", "joiners", None),
    ("from the last join until all know all and have the log, s", "last_join_to_all_synced_s",
     None),
    ("sent plus received by a node meanwhile: mean, KB/s", "traffic_while_joining_kb_s", None),
    ("tasks that restarted", "needless_restarts", 0),
]
COST: list[Row] = [
    ("the simulator's CPU time, s", "simulator_cpu_s", None),
    ("the simulator's memory, MiB", "simulator_mib", 20 << 10),
]
# How the names of a table's trials begin, and its rows.
TABLES: list[tuple[str, list[Row]]] = [
    ("farm-", FLOW + CUT + COST),
    ("rate-", [(title, name, None) for title, name, _ in FLOW]),
    ("busy-", BUSY),
    ("array", ARRAY),
    ("joins", JOINS),
]


def load(path: Path) -> Figures:
    run: Figures = json.loads(path.read_text())
    if run.get("ideal_use_percent") and run.get("ideal_mean_completion_s"):
        run["use_shortfall_percent"] = 100 - 100 * run["use_percent"] / run["ideal_use_percent"]
        run["completion_excess_percent"] = (
            100 * run["mean_completion_s"] / run["ideal_mean_completion_s"] - 100)
    return run


def cell(value: float | None, target: float | None) -> str:
    if value is None:
        return "not measured"
    is_met = target is None or (value >= -target if target < 0 else value <= target)
    return show(value) if is_met else f"{show(value)} (missed)"


def table(rows: list[Row], runs: dict[str, Figures]) -> str:
    lines = [["figure, simulated", "target", *runs]]
    lines += [[title, "" if target is None else show(abs(target)),
               *(cell(run.get(name), target) for run in runs.values())]
              for title, name, target in rows]
    return markdown(lines)


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/bench/simulate", description=__doc__)
    parser.add_argument("trials", nargs="*", metavar="TRIAL",
                        help=f"any of {', '.join(TRIALS)} (all)")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--out", type=Path, default=Path("build/simulated"),
                        help="where the figures and the plots go (%(default)s)")
    parser.add_argument("--minutes", help="measure each trial for this long instead")
    parser.add_argument("--report", action="store_true",
                        help="run nothing, and use the figures that are there")
    options = parser.parse_args()
    for name in options.trials:
        if name not in TRIALS:
            parser.error(f"there is no trial '{name}'; choose from {', '.join(TRIALS)}")

    options.out.mkdir(parents=True, exist_ok=True)
    failed = False
    for name in [] if options.report else options.trials or TRIALS:
        print(f"== {name}", flush=True)
        command = [options.build / "bench-fleet", *TRIALS[name].split(),
                   "--json", options.out / f"{name}.json",
                   *(["--minutes", options.minutes] if options.minutes else [])]
        failed |= subprocess.run(command, stdout=subprocess.DEVNULL,
                                 env={"GLIBC_TUNABLES": MALLOC, **os.environ}).returncode != 0

    paths = {name: options.out / f"{name}.json" for name in TRIALS}
    runs = {name: load(path) for name, path in paths.items() if path.exists()}
    for prefix, rows in TABLES:
        if chosen := {name: run for name, run in runs.items() if name.startswith(prefix)}:
            print(table(rows, chosen), end="\n\n")
    for name, drawing in draw(runs).items():
        (options.out / name).write_text(drawing)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
