"""`submit -f` with JSON and JSON Lines."""

import json

import pytest


def as_lines(jobs):
    return "".join(json.dumps(job, ensure_ascii=False) + "\n" for job in jobs)


@pytest.mark.parametrize("encode", [
    pytest.param(lambda jobs: json.dumps(jobs, indent=2).encode(), id="array"),
    pytest.param(lambda jobs: as_lines(jobs).encode(), id="lines"),
    pytest.param(lambda jobs: as_lines(jobs).replace("\n", "\r\n\r\n").encode("utf-8-sig"),
                 id="bom-crlf-blank-lines"),
    pytest.param(lambda jobs: as_lines(jobs).encode("utf-16"), id="utf-16"),
])
def test_a_file_gives_one_id_a_job_in_order(cluster, solo, witness, encode):
    (cluster.work / "jobs").write_bytes(encode([
        {"name": "één", "command": witness.command("one"), "priority": 5, "require": "cpus > 0"},
        {"name": "two", "command": witness.command("two"), "array": "1-2", "memory": "1M",
         "require": ["cpus > 0", "os=linux"], "timeout": "1h"},
    ]))
    jobs = solo.shoal("submit", "-f", "jobs").stdout.splitlines()
    solo.wait(*jobs)
    assert [(job["name"], job["priority"]) for job in map(solo.show, jobs)] == [
        ("één", 5), ("two", 0)]
    assert sorted(witness.labels()) == ["one", "two", "two"]


def test_one_object_with_options_beside_it(cluster, solo):
    (cluster.work / "job.json").write_text('{\n  "command": ["true"]\n}\n')
    job = solo.submit("-f", "job.json", "--hold", "--priority", "3")
    assert solo.show(job).items() >= {"state": "held", "priority": 3}.items()


@pytest.mark.parametrize("line, cause", [
    ('{"command": ["true"]', "jobs.jsonl"),
    ('{"command": ["true"], "prioirty": 1}', "prioirty"),
    ('{"command": ["true"], "priority": "high"}', "high"),
    ('{"command": ["true"], "require": "cpus >"}', "cpus >"),
    ('{"command": ["true"], "memory": "4X"}', "4X"),
    ('{"command": []}', "command"),
    ('{"name": "idle"}', "command"),
])
def test_one_bad_line_is_named_and_no_job_is_taken(cluster, solo, line, cause):
    good = '{"command": ["true"]}\n'
    (cluster.work / "jobs.jsonl").write_text(f"{good}{good}{line}\n{good}")
    result = solo.shoal("submit", "-f", "jobs.jsonl", status=2)
    assert cause in result.stderr
    assert "jobs.jsonl:3" in result.stderr or "line 3" in result.stderr
    assert result.stdout == "" and solo.jobs() == {}


def test_the_command_line_adds_to_lists_and_wins_over_single_values(cluster):
    file = as_lines([{"command": ["true"], "require": "a", "prefer": "b", "cpus": 4, "hold": True,
                      "name": "kept", "array": "1-9"}])
    typed = ["--require", "c", "--prefer", "d", "--cpus", "1", "--hold=no", "--array", "3"]
    merged = cluster.offline.shoal("submit", "--dry-run", "-f", "-", *typed, input=file)
    assert merged.stdout == cluster.offline.shoal(
        "submit", "--dry-run", "--require", "a", "--prefer", "b", "--name", "kept", *typed,
        "--", "true").stdout
