"""Measures real agents beside bare posix_spawn, Slurm, HTCondor, Nomad and Serf.

It prints each figure's median with its target, and saves the samples and the plots. Its status is
1 if a measurement failed, and 0 if targets were only missed or peers skipped.
"""

import argparse
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from agents import Failure
from measure import Bench
from peer_scripts import PeerScripts
from plots import beside_peers, cpu_for_a_task
from results import Results, load, report
from rows import PEERS, ROWS, SHOAL, SLOTS, Sizes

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


def progress(words: str) -> None:
    print(f"== {words}", file=sys.stderr, flush=True)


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
    scripts = PeerScripts(Path(__file__).with_name("peers"), {
        "SHOAL_BINARY": str(bench.binary), "SLOTS": str(SLOTS), "RUNS": str(sizes.runs),
        "IDLE_S": str(sizes.idle_s), "MEMBERS": str(sizes.members)}, results)
    wanted = {(peer, ROWS[row].metric) for row in results.rows for peer in ROWS[row].peers
              if peer in (SHOAL, *options.peers)}
    for peer in sorted({peer for peer, _ in wanted}):
        progress(f"{peer}: installing what is missing")
        scripts.run(peer, ["install"])
    began_s = time.monotonic()
    for row in results.rows:
        progress(f"{row}, at {time.monotonic() - began_s:.0f} s")
        if row in bench.runs():
            measure_row(bench, row, results)
        # Right after Shoal's row, since a machine's speed drifts within minutes.
        for peer in ROWS[row].peers:
            if (peer, ROWS[row].metric) in wanted:
                wanted.remove((peer, ROWS[row].metric))
                progress(f"{peer}'s script, at {time.monotonic() - began_s:.0f} s")
                scripts.run(peer, [ROWS[row].metric])
        results.save(file)
    progress(f"done in {time.monotonic() - began_s:.0f} s; the files are in {options.out}\n")
    return results


def main() -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that a peer is stopped
    options = parse_arguments()
    file = options.out / "figures.json"
    if options.report and not file.exists():
        raise SystemExit(f"bench: there is no {file}: run without --report first")
    options.out.mkdir(parents=True, exist_ok=True)
    results = load(file) if options.report else measure(options, file)
    print(report(results))
    for name, draw in ("peers", beside_peers), ("cpu", cpu_for_a_task):
        (options.out / f"{name}.svg").write_text(draw(results), encoding="utf-8")
    return int(bool(results.failed))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
