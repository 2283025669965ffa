""".ci/run runs every part, and fails if any does. The parts are stand-ins."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PARTS = ["build", "test", "demo", "lint"]


def start_ci(folder, **scripts):
    (folder / "tools/lib").mkdir(parents=True)
    (folder / "tools/lib/setup.sh").write_text(
        (ROOT / "tools/lib/setup.sh").read_text() + "install_missing() { :; }\n")
    shutil.copytree(ROOT / ".ci", folder / ".ci")
    for part in PARTS:
        script = folder / "tools" / part
        script.write_text(f"#!/bin/sh\necho {part} spoke\n{scripts.get(part, '')}\n")
        script.chmod(0o755)
    return subprocess.Popen(["bash", folder / ".ci/run"], stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT, text=True, start_new_session=True)


@pytest.mark.parametrize("failing", [None, *PARTS])
def test_every_part_runs_and_any_failure_fails_the_whole(tmp_path, failing):
    ci = start_ci(tmp_path, **({failing: "exit 3"} if failing else {}))
    output, _ = ci.communicate(timeout=60)
    for part in PARTS:
        assert f"{part} spoke" in output and f"tools/{part} took" in output
    assert ci.returncode == (1 if failing else 0)
    assert not failing or output.endswith(f"failed: {failing}\n")


def test_ending_it_ends_what_runs_aside(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    ci = start_ci(tmp_path, lint="(echo up; sleep 120; echo survived) >pipe", test="sleep 120")
    with ci, (tmp_path / "pipe").open() as pipe:
        assert pipe.readline() == "up\n"
        while ci.stdout.readline() not in ("test spoke\n", ""):
            pass
        os.killpg(ci.pid, signal.SIGTERM)
        assert pipe.read() == ""
