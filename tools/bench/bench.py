"""Measures real agents beside bare posix_spawn, Slurm, HTCondor, Nomad and Serf.

It prints each figure's median with its target, and saves the samples and the plots. Its status is
1 if a measurement failed, and 0 if targets were only missed or peers skipped.
"""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from agents import Failure
from measure import Bench
from results import Results, load, report
from rows import PEERS, ROWS, SHOAL, Sizes

SIZE_HELP = {
    "runs": "runs of each row", "tasks": "tasks in an array", "jobs": "separate jobs in a batch",
    "idle_s": "seconds over which idle CPU is counted", "members": "agents in `membership`",
    "crowd": "agents in `crowd`", "crowd_tasks": "tasks in `crowd`"}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    usual = [name for name, row in ROWS.items() if row.is_default]
    others = [name for name in ROWS if name not in usual]
    parser = argparse.ArgumentParser(prog="tools/bench/run", description=__doc__,
                                     epilog="example: tools/bench/run --peers none array-1 jobs-4")
    parser.add_argument("rows", nargs="*", metavar="ROW", default=usual,
                        help=f"by default {', '.join(usual)}; on request {', '.join(others)}")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--peers", default=",".join(PEERS), metavar="LIST",
                        help="which peers to run, or none (%(default)s)")
    parser.add_argument("--out", type=Path, default=Path("build/measured"), metavar="FOLDER",
                        help="where the figures and the plots go (%(default)s)")
    parser.add_argument("--report", action="store_true",
                        help="run nothing, and use the figures that are there")
    for name, default in Sizes()._asdict().items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=positive, default=default,
                            metavar="N", help=f"{SIZE_HELP[name]} ({default})")
    options = parser.parse_intermixed_args()
    options.peers = [] if options.peers == "none" else options.peers.lower().split(",")
    for kind, names, known in ("row", options.rows, ROWS), ("peer", options.peers, PEERS):
        for name in names:
            if name not in known:
                parser.error(f"no {kind} is called '{name}': choose from {', '.join(known)}")
    if options.members < 2:
        parser.error("--members must be at least 2")
    return options


def describe_machine() -> str:
    return (f"{len(os.sched_getaffinity(0))} cores, {platform.machine()}, Linux "
            f"{platform.release()}, load {os.getloadavg()[0]:.1f} at the start, data in "
            f"{tempfile.gettempdir()}")


def measure_row(bench: Bench, row: str, results: Results) -> None:
    """A row that fails is noted, and does not cost the others their figures."""
    try:
        for _ in range(bench.sizes.runs if ROWS[row].is_repeated else 1):
            for sample in bench.runs()[row]():
                results.add(*sample)
    except (Failure, OSError, subprocess.CalledProcessError) as failure:
        results.failed[row] = str(failure).strip()


def measure(options: argparse.Namespace, file: Path) -> Results:
    sizes = Sizes(*(getattr(options, name) for name in Sizes._fields))
    bench = Bench(options.build.resolve(), sizes)
    results = Results(describe_machine(), sizes._asdict(),
                      [row for row in ROWS if row in options.rows])
    results.versions[SHOAL] = subprocess.check_output([bench.binary, "--version"],
                                                      text=True).split()[1]
    began_s = time.monotonic()
    for row in results.rows:
        print(f"== {row}, at {time.monotonic() - began_s:.0f} s", file=sys.stderr, flush=True)
        if row in bench.runs():
            measure_row(bench, row, results)
        results.save(file)
    return results


def main() -> int:
    options = parse_arguments()
    file = options.out / "figures.json"
    if options.report and not file.exists():
        raise SystemExit(f"bench: there is no {file}: run without --report first")
    options.out.mkdir(parents=True, exist_ok=True)
    results = load(file) if options.report else measure(options, file)
    print(report(results))
    return int(bool(results.failed))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
