"""Arguments, variables and paths that are not UTF-8."""

import functools
import json
import os
import traceback

import pytest
from harness.files import hiding, make_home, sh, write
from harness.rest import Rest

# Latin-1, a lone continuation byte, an encoded surrogate, and valid text that looks like an escape.
BYTES = b"caf\xe9 \x80\xed\xb3\xa9 \x01e9 \\udce9 \xc3\xa9 \xf0\x9f\x92\xa9"
WORD = os.fsdecode(BYTES)
PRINT = sh('printf "%s|" "$1" "$OWN" "$GIVEN" "${PWD##*/}"') + ["sh", WORD]


def fails_in_ascii(test):
    """pytest-xdist cannot pass on a failure whose text holds such bytes, and ends the whole run."""
    @functools.wraps(test)
    def run(**fixtures):
        try:
            return test(**fixtures)
        except Exception:
            text = traceback.format_exc().encode("ascii", "backslashreplace").decode()
        pytest.fail(text, pytrace=False)
    return run


def output_of(agent, job):
    agent.wait(job)
    return agent.shoal("logs", job, text=False).stdout


@fails_in_ascii
def test_they_reach_the_task_from_the_command_line_and_from_a_dry_run(cluster, front):
    folder = cluster.work / WORD
    folder.mkdir()
    options = ["--env", "OWN", "--env", f"GIVEN={WORD}", "--cwd", ".", "--name", WORD, "--", *PRINT]
    here = {"cwd": folder, "env": {"OWN": WORD}}
    job = front.submit(*options, **here)
    assert output_of(front, job) == (BYTES + b"|") * 4
    printed = front.shoal("submit", "--dry-run", *options, **here).stdout
    assert output_of(front, front.submit("-f", "-", input=printed)) == (BYTES + b"|") * 4

    shown = front.show(job)
    assert (shown["command"], shown["cwd"]) == (PRINT, str(folder))
    assert shown["name"].startswith("caf\\xe9")
    for view in ["show", job], ["jobs", "--all"], ["events"]:
        assert "xe9" in front.shoal(*view).stdout


@fails_in_ascii
def test_a_job_file_may_hold_the_bytes_themselves(cluster, front):
    (cluster.work / "job").write_bytes(
        b'# caf\xe9\n{"command": ["sh", "{script}", "\xe9"], "env": {"N\xe9": "\xff"},\n'
        b'"script": "# \xe9\\necho $1; grep -az ^N\xe9 /proc/$$/environ"}')
    assert output_of(front, front.submit("-f", "job")) == b"\xe9\nN\xe9=\xff\0"


@fails_in_ascii
def test_files_travel_from_such_a_directory_under_such_names(cluster):
    home = make_home(cluster) / WORD
    write(home / "in\udce9", "data")
    front = cluster.add("front", cpus=0)
    cluster.add("worker", prefix=hiding(home.parents[1]))
    job = front.submit("--input", "in\udce9", "--output", "out\udce9", "--stdout", "log\udce9",
                       "--", "cp", "in\udce9", "out\udce9", cwd=home)
    front.wait(job)
    assert sorted(os.listdir(home)) == ["in\udce9", "log\udce9", "out\udce9"]
    assert front.show(job)["directory"] == str(home)


@fails_in_ascii
def test_http_reads_and_writes_the_same_form(cluster):
    solo = cluster.add("solo", "--http", 0)
    rest = Rest(solo)
    (job,) = rest.submit({"command": ["printf", "%s", WORD]})
    assert output_of(solo, job) == BYTES
    assert rest.get(f"/v1/jobs/{job}")["command"][2] == WORD
    assert "\\xe9" in rest.refusal(400, "POST", "/v1/jobs", {"command": ["a"], "cpus": WORD})


@fails_in_ascii
def test_a_surrogate_that_stands_for_no_byte_is_refused(cluster):
    for word in "\udc41", "\ud800":
        text = json.dumps({"command": [word]})
        assert "JSON" in cluster.offline.shoal("submit", "-f", "-", input=text, status=2).stderr
