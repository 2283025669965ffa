"""The program of an earlier release, built from the project's history and kept for later runs."""

import fcntl
import shutil
import subprocess
from pathlib import Path

import pytest

COMMIT = "075e064"
ROOT = Path(__file__).parents[3]
FOLDER = ROOT / f"build-{COMMIT}"


def _build():
    """Unoptimised, which is several times quicker to build."""
    source = FOLDER / "source"
    shutil.rmtree(source, ignore_errors=True)
    source.mkdir()
    archive = subprocess.run(["git", "-C", ROOT, "archive", COMMIT], stdout=subprocess.PIPE,
                             check=True).stdout
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    subprocess.run(["cmake", "-S", source, "-B", source / "build",
                    "-DCMAKE_BUILD_TYPE=None", "-DCMAKE_C_FLAGS=-O0"], check=True)
    subprocess.run(["cmake", "--build", source / "build", "--parallel", "2", "--target", "shoal"],
                   check=True)
    (source / "build/shoal").rename(FOLDER / "shoal")
    shutil.rmtree(source)


def release_binary():
    known = ["git", "-C", ROOT, "cat-file", "-e", f"{COMMIT}^{{commit}}"]
    if not (FOLDER / "shoal").exists() and (
            not shutil.which("git") or subprocess.run(known, capture_output=True).returncode != 0):
        pytest.skip(f"needs the git history back to {COMMIT}, to build that release")
    FOLDER.mkdir(exist_ok=True)
    with (FOLDER / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (FOLDER / "shoal").exists():
            _build()
    return FOLDER / "shoal"
