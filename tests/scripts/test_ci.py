""".ci/run runs every part, and fails if any does. The parts are stand-ins."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PARTS = ["build", "test", "demo", "lint"]


def start_ci(folder, **scripts):
    (folder / "tools/lib").mkdir(parents=True)
    (folder / "tools/lib/setup.sh").write_text(
        (ROOT / "tools/lib/setup.sh").read_text() + "install_missing() { :; }\n")
    shutil.copy(ROOT / "tools/lib/failures.py", folder / "tools/lib")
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


PROGRAM = """
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>
#include <cmocka.h>
void passes(void **state) {}
void differs(void **state) { assert_string_equal("left", "right"); }
void dies(void **state) { fputs("last words\\n", stderr); _exit(1); }
int main(int argc, char **argv) {
    struct CMUnitTest tests[] = {
        cmocka_unit_test(passes), cmocka_unit_test(differs), cmocka_unit_test(dies)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
"""
CTESTS = """
add_test(unit_fine true)
add_test(unit_sample ./a.out)
add_test(sim_plain sh -c "seq 50; echo seed 7 broke a promise; exit 1")
"""
PYTESTS = """
def test_fine():
    pass
def test_shares():
    print("noise\\n" * 50)
    assert [54, 46] == [60, 40], "too far off"
"""


def test_the_last_lines_name_each_failure_and_its_cause(tmp_path):
    for name, text in {"sample.c": PROGRAM, "CTestTestfile.cmake": CTESTS,
                       "test_sample.py": PYTESTS}.items():
        (tmp_path / name).write_text(text)
    ci = start_ci(tmp_path, lint="echo 'a.c:1:2: error: untidy'; seq 50; exit 1", demo="seq 500",
                  test=f"cc -w sample.c -lcmocka; ctest --output-on-failure\n"
                       f"{sys.executable} -m pytest -q test_sample.py")
    end = ci.communicate(timeout=600)[0].partition("CI took")[2]
    for words in ["unit_sample (Failed) differs", '"left" != "right"', "sample.c:10",
                  "unit_sample (Failed) dies\n    last words", "sim_plain", "seed 7 broke",
                  "test_shares, at test_sample.py:6\n    AssertionError: too far off",
                  "a.c:1:2: error: untidy"]:
        assert words in end, end
    assert not any(word in end for word in ("fine", "passes", "noise")), end


def test_ending_it_ends_what_runs_aside(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    ci = start_ci(tmp_path, lint="(echo up; sleep 120; echo survived) >pipe", test="sleep 120")
    with ci, (tmp_path / "pipe").open() as pipe:
        assert pipe.readline() == "up\n"
        while ci.stdout.readline() not in ("test spoke\n", ""):
            pass
        os.killpg(ci.pid, signal.SIGTERM)
        assert pipe.read() == ""
