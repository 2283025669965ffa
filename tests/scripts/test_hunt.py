"""tools/hunt, on a stand-in for the hunter."""

import runpy
import subprocess
from pathlib import Path

import pytest

HUNT = Path(__file__).parents[2] / "tools/hunt"


@pytest.mark.parametrize("missed, failed, status", [(0, 0, 0), (1, 0, 1), (0, 1, 1)])
def test_it_fails_for_a_missed_branch_or_a_failed_seed(tmp_path, missed, failed, status):
    script = runpy.run_path(str(HUNT))
    branches = sorted(script["named_branches"]() - script["EXCEPTIONS"])
    assert "lease: took over" in branches and "holder: hands back a stale grant" in branches
    (tmp_path / "tally").write_text("".join(f"{7:10}  {branch}\n" for branch in branches[missed:])
                                    + f"{2 - failed} passed, {failed} failed\n")
    program = tmp_path / "hunter"
    program.write_text(f"#!/bin/sh\ncat '{tmp_path}/tally'\n")
    program.chmod(0o755)
    done = subprocess.run([HUNT, "--program", program, "--seeds", "2"], text=True,
                          capture_output=True, timeout=60)
    assert done.returncode == status, done.stderr
    assert (f"never reached: {branches[0]}" in done.stderr) == bool(missed)
