"""The tables and plots of docs/performance.md are those that the saved samples give."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def tables_of(script, folder):
    report = subprocess.run([sys.executable, "-B", ROOT / "tools/bench" / script, "--build", "none",
                             "--report", "--out", folder],
                            check=True, encoding="utf-8", stdout=subprocess.PIPE).stdout
    return [part for part in report.strip().split("\n\n") if part.startswith("|")]


def plots_in(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.svg")}


@pytest.mark.parametrize("script, folder, count", [("bench.py", "measured", 2),
                                                   ("simulate.py", "simulated", 5)])
def test_the_page_shows_what_was_measured(script, folder, count, tmp_path):
    for path in (ROOT / "docs" / folder).glob("*.json"):
        shutil.copy(path, tmp_path)
    tables = tables_of(script, tmp_path)
    assert len(tables) == count
    for table in tables:
        assert table in (ROOT / "docs/performance.md").read_text(encoding="utf-8")
    assert plots_in(tmp_path) == plots_in(ROOT / "docs" / folder)


def test_a_missed_target_and_an_unfinished_trial_are_marked(tmp_path):
    (tmp_path / "farm-100.json").write_text(
        '{"nodes": 100, "traffic_kb_s": 21, "on_best_percent": 98, "busiest_to_mean": 9}')
    table, = tables_of("simulate.py", tmp_path)
    assert "21 (missed)" in table and "98 (missed)" in table and table.count("(missed)") == 2
    assert "not measured" in table
