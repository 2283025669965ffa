"""A program that only some machines have, or none."""

import pytest

from harness import wait_until
from harness.accounts import can_unshare

pytestmark = pytest.mark.skipif(not can_unshare(), reason="needs root, to hide a folder")


@pytest.fixture
def tool(cluster, witness):
    """A submitter's environment, with a program in its PATH that waits at a gate."""
    folder = cluster.root / "tools"
    folder.mkdir()
    (folder / "tool").write_text(f"#!/bin/sh\n{witness.note('tool')}\n{witness.gate()}\n")
    (folder / "tool").chmod(0o755)
    return {"env": {"PATH": f"{folder}:{cluster.environment['PATH']}"}}


def add_without_tool(cluster, name):
    hide = 'mount -t tmpfs none "$0" && exec "$@"'
    prefix = ["unshare", "--mount", "sh", "-c", hide, cluster.root / "tools"]
    return cluster.add(name, prefix=prefix)


def test_tasks_wait_for_the_machine_that_has_their_program(cluster, witness, tool):
    fit = cluster.add("fit")
    bare = add_without_tool(cluster, "bare")
    job = fit.submit("--array", "1-20", "--at-most-once", "--", "tool", **tool)
    witness.await_starts("tool")
    wait_until(lambda: "could not start it was bare" in fit.json("why", job)["detail"],
               "the other machine has tried")
    bare.shoal("run", "--require", "name == 'bare'", "--", "true")
    witness.open_gates()
    fit.wait(job)
    assert witness.nodes("tool") == ["fit"] * 20
    assert bare.json("status")["claims"] < 10


def test_tasks_fail_with_the_cause_once_every_machine_has_tried(cluster, witness, tool):
    front = cluster.add("front", cpus=0)
    for name in ("ash", "birch"):
        add_without_tool(cluster, name)
    job = front.submit("--array", "1-20", "--", "tool", **tool)
    front.wait(job, status=1)
    assert str(cluster.root / "tools/tool") in front.await_reason(job, "finished")
    assert not witness.starts()
