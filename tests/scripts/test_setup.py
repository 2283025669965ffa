"""The scripts install only what is missing. apt and sudo are stand-ins that note their calls."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def install(folder, absent, known_to_apt="", apt_status=0):
    stand_ins = {
        "pkg-config": f'case " {absent} " in *" $2 "*) exit 1; esac',
        "apt-cache": f'test "$2" = "{known_to_apt}" && echo "  Candidate: 6.0"',
        "apt-get": f'echo "apt-get $*"; exit {apt_status}',
        "sudo": 'echo sudo; exec "$@"',
    }
    for name, script in stand_ins.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    return subprocess.run(
        ["bash", "-euc", ". tools/lib/setup.sh; install_missing build demo"], cwd=ROOT,
        env={"PATH": f"{folder}:{os.environ['PATH']}"}, capture_output=True, text=True)


@pytest.mark.parametrize("absent", ["", "msgpack-c", "cmocka"])
def test_apt_is_left_alone_when_nothing_needed_is_missing(tmp_path, absent):
    result = install(tmp_path, absent)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.parametrize("package", ["libmsgpack-dev", "libmsgpack-c-dev"])
def test_what_is_missing_is_installed_under_this_releases_name(tmp_path, package):
    result = install(tmp_path, "msgpack msgpack-c libuv", package)
    lines = result.stderr.splitlines()
    assert result.returncode == 0
    assert [word for word in lines[-1].split() if word.startswith("lib")] == [package, "libuv1-dev"]
    assert ("sudo" in lines) == (os.geteuid() != 0)


def test_a_failed_installation_stops_the_script(tmp_path):
    result = install(tmp_path, "libuv", apt_status=100)
    assert result.returncode == 1 and "could not install libuv1-dev" in result.stderr
