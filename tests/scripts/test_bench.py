"""What tools/bench/run makes of its samples. No agent and no peer is started."""

import os
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

BENCH = Path(__file__).parents[2] / "tools/bench"
sys.path.insert(0, str(BENCH))

from agents import Failure  # noqa: E402
from measure import Bench, deaths_in, not_started_once  # noqa: E402
from peer_scripts import PeerScripts  # noqa: E402
from results import Results, report  # noqa: E402
from rows import ROWS, SHOAL, Sizes  # noqa: E402
from slow_disk import SlowDisk  # noqa: E402


def results_of(rows, samples=None):
    return Results("a machine", Sizes()._asdict(), rows, samples or {})


def table(results):
    head, _, *body = [[cell.strip() for cell in line.split("|")[1:-1]]
                      for line in report(results).split("\n\n")[1].splitlines()]
    return [dict(zip(head, cells, strict=True)) for cells in body]


@pytest.mark.parametrize("row, samples, ratio, verdict", [
    ("array-4", {"array-4": {"shoal": [1, 600, 9999], "posix_spawn": [1000]}}, "0.6", "met"),
    ("array-4", {"array-4": {"shoal": [599], "posix_spawn": [1000]}}, "0.599", "MISSED"),
    ("latency", {"latency": {"shoal": [16], "posix_spawn": [4]}}, "4", "met"),
    ("latency", {"latency": {"shoal": [17], "posix_spawn": [4]}}, "4.25", "MISSED"),
    ("slow-sync", {"slow-sync": {"shoal": [550], "posix_spawn": [5]},
                   "throughput": {"slurm": [50]}}, "11", "met"),
    ("slow-sync", {"slow-sync": {"shoal": [550]}}, None, "not judged"),
    ("membership", {"join": {"shoal": [0.5], "serf": [0.4]}}, "1.25", "MISSED"),
    ("idle", {"idle-memory": {"shoal": [8.1], "slurm": [99]}}, None, "MISSED"),
    ("crowd", {"crowd-starts": {"shoal": [0]}}, None, "met"),
    ("crowd", {"crowd-starts": {"shoal": [1]}}, None, "MISSED"),
    ("crowd", {}, None, "not judged"),
])
def test_a_median_is_judged_by_its_target(row, samples, ratio, verdict):
    line = table(results_of([row], samples))[0]
    assert (line.get("ratio"), line["verdict"]) == (ratio, verdict)


def test_a_row_that_failed_is_not_met_by_its_earlier_runs():
    results = results_of(["array-4"], {"array-4": {"shoal": [9], "posix_spawn": [9]}})
    results.failed["array-4"] = "3 of 9 tasks succeeded"
    assert table(results)[0]["verdict"] == "FAILED"
    assert "array-4 failed: 3 of 9 tasks succeeded" in report(results)


def test_a_peer_gives_samples_or_is_skipped_or_fails_alone(tmp_path):
    for peer, script in {
        "slurm": "echo slurm version 22.05; echo slurm submit 90 /s; echo slurm submit 110 /s",
        "htcondor": "echo noise >&2; echo 'htcondor: it needs root' >&2; exit 77",
        "nomad": "echo 'nomad: a daemon has ended' >&2; exit 1",
    }.items():
        (tmp_path / f"{peer}.sh").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / f"{peer}.sh").chmod(0o755)
    results = results_of(["submit"], {"submit": {"shoal": [250]}})
    scripts = PeerScripts(tmp_path, {}, results)
    for peer in ROWS["submit"].peers:
        scripts.run(peer, ["submit"])
    assert results.samples == {"submit": {"shoal": [250], "slurm": [90, 110]}}
    line, = table(results)
    assert [line[column] for column in ("Slurm", "HTCondor", "Nomad", "ratio", "verdict")] == [
        "100", "skipped", "failed", "2.5", "met"]
    for note in "Slurm 22.05", "HTCondor was skipped: it needs root", "failed: a daemon has ended":
        assert note in report(results)


def test_every_row_has_a_way_to_be_measured():
    by_script = {name for name, row in ROWS.items() if SHOAL in row.peers}
    assert set(Bench(Path(), Sizes()).runs()) | by_script == set(ROWS)


@pytest.mark.parametrize("record, faults",
                         [("1 3 2", 0), ("1 2", 1), ("1 2 2 3", 1), ("1 1 3", 2), ("1 2 3 4", 1)])
def test_a_task_that_starts_never_or_twice_is_counted(record, faults):
    assert not_started_once(record.split(), ["1", "2", "3"]) == faults


def test_deaths_are_counted_from_the_lines_that_agents_write():
    source = (BENCH.parents[1] / "gossip/swim/notice.c").read_text()
    for words in '"member %s (%s) %s"', '"is dead: ', "%zu joined, %zu died, %zu left":
        assert words in source
    assert deaths_in("member n1 (127.0.0.1:1) joined\nmember n2 (127.0.0.1:2) is dead: it stopped\n"
                     "more members changed: 7 joined, 12 died, 5 left: see 'shoal nodes'\n") == 13


def test_the_slow_disk_delays_each_sync_and_notices_what_escapes_it(tmp_path):
    disk = SlowDisk(tmp_path, 50)
    program = ("import os, sys; fd = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT)\n"
               "os.fsync(fd); os.fdatasync(fd); print(flush=True); input()\n"
               "os.open(sys.argv[1], os.O_WRONLY | os.O_DSYNC); print(flush=True); input()")
    began_s = time.monotonic()
    with subprocess.Popen([sys.executable, "-c", program, tmp_path / "file"], env=disk.environment,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        process.stdout.readline()
        assert disk.syncs(process.pid) == 2 and time.monotonic() - began_s >= 0.1
        disk.check(process.pid)
        process.stdin.write(b"\n")
        process.stdout.readline()
        with pytest.raises(Failure, match="O_DSYNC"):
            disk.check(process.pid)
        process.stdin.write(b"\n")
    with pytest.raises(Failure, match="no sync"):
        disk.check(os.getpid())


@pytest.mark.parametrize("samples, shown", [
    ({}, {}),
    ({"array-1": {"shoal": [1500], "posix_spawn": [2000]}, "throughput": {"slurm": [58]},
      "idle-cpu": {"nomad": [0]},
      "array-1.cpu": {"posix_spawn": [900], "tasks": [700], "runners": [300], "agents": [100]}},
     {"peers": {"1,500", "2,000", "58", "0"}, "cpu": {"900", "1,100"}}),
])
def test_saved_figures_give_the_same_table_and_the_plots(tmp_path, samples, shown):
    results = results_of(list(ROWS), samples)
    results.save(tmp_path / "figures.json")
    output = subprocess.check_output(
        [sys.executable, "-B", BENCH / "bench.py", "--build", "none", "--report", "--out",
         tmp_path], encoding="utf-8", env={**os.environ, "PYTHONUTF8": "1"})
    assert output == report(results) + "\n"
    for name in "peers", "cpu":
        labels = set(ElementTree.parse(tmp_path / f"{name}.svg").getroot().itertext())
        assert labels >= shown.get(name, set())
