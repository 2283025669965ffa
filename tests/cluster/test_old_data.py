"""A data directory of version 1 opens whole. tests/fixtures/make_data_dir.py made it."""

import os
import subprocess
from pathlib import Path

import pytest

ARCHIVE = Path(__file__).parents[1] / "fixtures/data-dir-v1.tar.xz"
COUNTS = {
    "succeeded": {"succeeded": 1},
    "failed": {"failed": 1},
    "array": {"succeeded": 5, "failed": 1},
    "cancelled": {"cancelled": 1},
    "held": {"held": 1},
    "pending": {"pending": 1},
    "pending-array": {"pending": 4, "cancelled": 1},
}


def open_archive(cluster, name):
    """Returns the agent, and its jobs' ids by name. Like any copy, it takes a new node id."""
    agent = cluster.define(name)
    agent.data_dir.mkdir(mode=0o700)
    subprocess.run(["tar", "-xf", ARCHIVE, "--no-same-owner", "-C", agent.data_dir], check=True)
    agent.start()
    assert "is a copy" in agent.log() and "damaged" not in agent.log()
    assert "unreadable" not in agent.log()
    return agent, {job["name"]: id for id, job in agent.jobs().items()}


def test_every_job_is_as_it_was(cluster):
    agent, ids = open_archive(cluster, "reader")
    jobs = {name: agent.show(id) for name, id in ids.items()}
    assert {name: {state: count for state, count in job["counts"].items() if count}
            for name, job in jobs.items()} == COUNTS
    assert [(task["attempt"], task["exit_code"]) for task in jobs["failed"]["tasks"]] == [(2, 3)]
    assert [task["exit_code"] for task in jobs["array"]["tasks"]] == [0, 0, 0, 1, 0, 0]
    assert [task["index"] for task in jobs["pending-array"]["tasks"]] == [1, 3, 5, 7, 9]
    assert jobs["held"]["priority"] == 7 and "team=lighting" in jobs["held"]["label"]
    assert (jobs["pending"]["memory"], jobs["pending"]["timeout"]) == (16, 3600)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, who owns the archive's jobs")
def test_its_unfinished_jobs_run_and_its_finished_ones_do_not(cluster):
    agent, ids = open_archive(cluster, "new")
    assert agent.submit("--idempotency-key", "kept", "--", "true") == ids["succeeded"]
    agent.shoal("release", ids["held"])
    agent.wait(ids["held"], ids["pending"])
    agent.shoal("wait", ids["pending-array"], status=1)
    assert agent.shoal("logs", ids["held"]).stdout == "held 0 on new\n"
    assert agent.shoal("logs", ids["pending"]).stdout == "pending 0 on new\n"
    assert agent.shoal("logs", ids["pending-array"]).stdout.splitlines() == [
        f"pending-array {index} on new" for index in (1, 3, 7, 9)]
    assert sorted(path.read_text().split()[0] for path in (agent.data_dir / "output").rglob("*")
                  if path.is_file() and "on new" in path.read_text()) \
        == ["held", "pending", *["pending-array"] * 4]
