"""Runs trials of bench-fleet, and makes a table and a plot from the files that they leave.

The full set takes hours of one core, nearly all of it at 11,000 nodes.
"""

import argparse
import json
import math
import os
import subprocess
import sys
from pathlib import Path

Figures = dict[str, float]

TRIALS = {
    "farm-100": "--nodes 100",
    "farm-1000": "--nodes 1000",
    "farm-11000": "--nodes 11000",
    "rate-100x": "--nodes 1000 --rate 578.7 --minutes 0.05 --power-cut 0",
    "busy": "--nodes 100 --load 0.9 --power-cut 0",
    "joins": "--nodes 100 --joiners 1000 --minutes 0.1 --power-cut 0",
    "array": "--nodes 12 --array 1000000",
}
# A title, the figure's name, and its target.
PLOTTED = [
    ("submit to start, median, ms", "submit_to_start_ms_p50", 50),
    ("submit to start, p99, ms", "submit_to_start_ms_p99", 1000),
    ("a record on every disk, p99, ms", "on_every_disk_ms_p99", 2000),
    ("sent and received by a node, KB/s", "traffic_kb_s", 20),
    ("the busiest node, times the mean", "busiest_to_mean", 10),
    ("refused claims for each start", "refused_per_start", 0.5),
]
PANEL_WIDTH, PANEL_HEIGHT, COLUMNS = 280, 180, 3
# The simulator waits for memory most of the time, and huge pages shorten that.
MALLOC = "glibc.malloc.hugetlb=1:glibc.malloc.tcache_count=1000"


def show(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table(runs: dict[str, Figures]) -> str:
    names = list(dict.fromkeys(name for figures in runs.values() for name in figures))
    rows = [["simulated", *runs]]
    rows += [[name, *(show(run[name]) if name in run else "" for run in runs.values())]
             for name in names]
    return "\n".join(row[0].ljust(28) + "".join(cell.rjust(14) for cell in row[1:]) for row in rows)


def panel(title: str, points: list[tuple[float, float]], target: float) -> str:
    """Nodes from 100 to 11,000 on a logarithmic axis, against a linear one from zero."""
    left, right, top, bottom = 40, PANEL_WIDTH - 40, 45, PANEL_HEIGHT - 35
    most = max([target] + [value for _, value in points])

    def place(nodes: float, value: float) -> tuple[int, int]:
        return (round(left + (right - left) * math.log(nodes / 100, 110)),
                round(bottom - (bottom - top) * value / most))

    limit = place(100, target)[1]
    line = " ".join("%d,%d" % place(*point) for point in points)
    parts = [f'<text x="{PANEL_WIDTH // 2}" y="20" font-weight="bold">{title}</text>',
             f'<path d="M{left} {bottom}H{right}" stroke="#888"/>',
             f'<path d="M{left} {limit}H{right}" stroke="#b33" stroke-dasharray="4"/>',
             f'<text x="{PANEL_WIDTH // 2}" y="{limit - 5}" fill="#b33">'
             f'target {show(target)}</text>',
             f'<polyline points="{line}" fill="none" stroke="#26a" stroke-width="2"/>']
    for nodes, value in points:
        x, y = place(nodes, value)
        parts += [f'<circle cx="{x}" cy="{y}" r="3" fill="#26a"/>',
                  f'<text x="{x}" y="{y - 8}">{show(value)}</text>',
                  f'<text x="{x}" y="{bottom + 16}" fill="#555">{show(nodes)} nodes</text>']
    return "\n".join(parts)


def plot(runs: list[Figures]) -> str:
    width, height = COLUMNS * PANEL_WIDTH, math.ceil(len(PLOTTED) / COLUMNS) * PANEL_HEIGHT
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
             'font-family="sans-serif" font-size="12" text-anchor="middle">',
             '<rect width="100%" height="100%" fill="white"/>']
    for index, (title, name, target) in enumerate(PLOTTED):
        points = sorted((run["nodes"], run[name]) for run in runs if name in run)
        x, y = index % COLUMNS * PANEL_WIDTH, index // COLUMNS * PANEL_HEIGHT
        parts += [f'<g transform="translate({x} {y})">', panel(title, points, target), "</g>"]
    return "\n".join([*parts, "</svg>\n"])


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/bench/simulate", description=__doc__)
    parser.add_argument("trials", nargs="*", metavar="TRIAL",
                        help=f"any of {', '.join(TRIALS)} (all)")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--out", type=Path, default=Path("build/simulated"),
                        help="where the figures and the plot go (%(default)s)")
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
    runs = {name: json.loads(path.read_text()) for name, path in paths.items() if path.exists()}
    print(table(runs))
    farms = [figures for name, figures in runs.items() if name.startswith("farm-")]
    (options.out / "growth.svg").write_text(plot(farms))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
