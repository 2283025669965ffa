"""Full, damaged, newer and copied data directories."""

import resource
import shutil

import pytest

from harness import is_running, wait_until
from harness.checks import node_id

USER_VERSION_OFFSET = 60  # in SQLite's file header


def limit_file_size(agent, size):
    resource.prlimit(agent.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def frames_of(wal):
    """Without the zeros that the agent writes ahead."""
    return wal.read_bytes().rstrip(b"\0")


def spoil(store, marker):
    """Changes, in place, one byte of each copy of the marker."""
    contents = store.read_bytes()
    assert marker in contents
    with store.open("r+b") as file:
        file.write(contents.replace(marker, marker[:-1] + b"?"))


def test_a_disk_that_takes_no_more_refuses_jobs_and_recovers(solo, witness):
    limit_file_size(solo, len(frames_of(solo.data_dir / "store.db-wal")))
    padding = "PAD=" + "x" * 100_000
    result = solo.shoal("submit", "--env", padding, *witness.task("refused"), status=1)
    assert "disk" in result.stderr
    assert "store.db" in solo.json("status")["disk_failure"]

    limit_file_size(solo, resource.RLIM_INFINITY)
    wait_until(lambda: not solo.json("status")["disk_failure"], "it has recovered")
    solo.wait(solo.submit(*witness.task("taken")))
    assert witness.labels() == ["taken"]


@pytest.mark.parametrize("damage", [
    pytest.param(lambda store: store.write_bytes(b"no database" * 1000), id="overwritten"),
    pytest.param(lambda store: store.write_bytes(store.read_bytes()[:5000]), id="cut"),
    pytest.param(lambda store: spoil(store, b"a-marked-job"), id="one-byte"),
])
def test_a_damaged_store_is_set_aside_and_refilled_from_remembered_peers(cluster, damage):
    sound = cluster.add("sound")
    sick = cluster.add("sick")
    job = sick.submit("--hold", "--name", "a-marked-job", "--", "true")
    old_id = node_id(sick)
    sick.stop()
    damage(sick.data_dir / "store.db")
    damaged = (sick.data_dir / "store.db").read_bytes()
    sick.joins = []
    sick.start()
    assert "store.db.damaged-1" in sick.log() and node_id(sick) != old_id
    assert (sick.data_dir / "store.db.damaged-1").stat().st_size == len(damaged)
    sick.await_job(job, "held")
    sound.await_node("sick", "alive")


def test_damage_that_shows_while_running_is_mended_too(cluster):
    cluster.add("sound", cpus=0)
    sick = cluster.add("sick")
    job = sick.submit("--", "true")
    sick.wait(job)
    sick.stop()
    sick.start()
    old_id = node_id(sick)
    store = sick.data_dir / "store.db"
    with store.open("r+b") as file:
        file.write(b"\xff" * store.stat().st_size)
    sick.shoal("show", job, status=None)
    wait_until(lambda: "store.db.damaged-1" in sick.log() and sick.answers(), "it starts over")
    assert node_id(sick) != old_id
    sick.await_job(job, "succeeded")


def test_a_newer_store_is_refused_untouched(cluster, solo):
    solo.stop()
    store = solo.data_dir / "store.db"
    with store.open("r+b") as file:
        file.seek(USER_VERSION_OFFSET)
        file.write((2).to_bytes(4, "big"))
    before = store.read_bytes()
    assert "newer version" in cluster.offline.shoal(*solo.arguments(), status=1).stderr
    assert store.read_bytes() == before and list(solo.data_dir.glob("store*")) == [store]


def test_a_copy_takes_a_new_id_and_leaves_the_originals_task_alone(cluster, solo, witness):
    gate = witness.gate()
    job = solo.submit(*witness.task("long", gate))
    (start,) = witness.await_starts("long")
    clone = cluster.define("clone")
    solo.freeze()
    shutil.copytree(solo.data_dir, clone.data_dir, ignore=shutil.ignore_patterns("*sock*"))
    solo.thaw()
    clone.joins = [solo.address]
    clone.start()
    assert "is a copy" in clone.log() and node_id(clone) != node_id(solo)
    cluster.await_converged()
    assert is_running(start.pid)
    gate.open()
    clone.wait(job)
    assert witness.nodes("long") == ["solo"]


def test_a_moved_directory_keeps_its_id(cluster, solo):
    old_id = node_id(solo)
    solo.stop()
    moved = cluster.define("moved")
    solo.data_dir.rename(moved.data_dir)
    assert node_id(moved.start()) == old_id


def test_without_its_journal_a_node_keeps_its_jobs_under_a_new_id(solo):
    job = solo.submit("--hold", "--", "true")
    old_id = node_id(solo)
    solo.power_off()
    shutil.rmtree(solo.data_dir / "runner")
    solo.start()
    new_id = node_id(solo)
    assert "journal" in solo.log() and new_id != old_id and job in solo.jobs()
    solo.power_off()
    assert node_id(solo.start()) == new_id


def flip_last_byte(path):
    contents = bytearray(frames_of(path))
    contents[-1] ^= 1
    with path.open("r+b") as file:
        file.write(contents)


@pytest.mark.parametrize("damage", [
    pytest.param(flip_last_byte, id="one-bit"),
    pytest.param(lambda wal: wal.write_bytes(frames_of(wal)[:-1]), id="cut"),
    pytest.param(lambda wal: wal.unlink(), id="removed"),
])
def test_a_wal_that_loses_a_result_gives_a_new_id_and_no_second_start(solo, witness, damage):
    solo.wait(solo.submit("--at-most-once", *witness.task("once")))
    old_id = node_id(solo)
    solo.power_off()
    damage(solo.data_dir / "store.db-wal")
    solo.start()
    new_id = node_id(solo)
    assert "lost its latest writes" in solo.log() and new_id != old_id
    solo.wait(solo.submit(*witness.task("later")))
    assert witness.labels() == ["once", "later"]
    solo.power_off()
    assert node_id(solo.start()) == new_id
