"""Outputs that cannot come back at once wait, and whatever needs them waits too."""

import shutil

import pytest

from harness import needs_root, wait_until
from harness.checks import holds_for, only_task
from harness.files import hiding, make_home, tree, write, write_noise
from harness.namespaces import Namespace

pytestmark = needs_root


@pytest.mark.parametrize("options", [[], ["--output=result"]])
def test_a_full_disk_at_home_reruns_nothing_and_holds_up_what_follows(cluster, witness, options):
    home = make_home(cluster)
    namespace = Namespace(cluster, "mount")
    disk = namespace.mount_tmpfs(home, "1m")
    front = cluster.add("front", "--retention=1s", cpus=0, prefix=namespace.prefix)
    worker = cluster.add("worker", prefix=hiding(home.parent))
    user = front.client([*namespace.prefix, "env", "-C", home])
    write(disk / "filler", "x" * (900 << 10))
    job = user.submit("--retries=2", *options, *witness.task("job", "truncate -s500K result"))
    after = user.submit("--after", job, *witness.task("after"))
    waiting = worker.spawn("wait", job)
    worker.await_reason(job, "undelivered")
    assert "No space left" in only_task(worker, job)["detail"]
    holds_for(3, lambda: job in front.jobs() and witness.labels() == ["job"]
              and waiting.poll() is None, "the job is kept, and nothing follows it")

    (disk / "filler").unlink()
    assert waiting.wait(60) == 0 and (disk / "result").stat().st_size == 500 << 10
    witness.await_starts("after")
    wait_until(lambda: not {job, after} & front.jobs().keys(), "both are dropped")
    assert witness.labels() == ["job", "after"]


def test_outputs_can_be_fetched_while_their_submit_machine_is_gone(cluster, witness):
    home = make_home(cluster)
    front = cluster.add("front", cpus=0)
    worker = cluster.add("worker", prefix=hiding(home.parent))
    other = cluster.add("other", cpus=0)
    gate = witness.gate()
    job = front.submit(*witness.task("job", f"{gate}; echo dear >result"), cwd=home)
    witness.await_starts("job")
    front.stop()
    gate.open()
    other.await_reason(job, "undelivered")
    worker.stop()
    other.shoal("fetch", job, cluster.work / "rescued")
    assert tree(cluster.work / "rescued") == {"result": "dear\n"}
    other.wait(job)


def test_outputs_that_pile_up_leave_room_for_other_jobs(cluster, witness):
    home = make_home(cluster)
    (home / "result").mkdir()  # in the way
    namespace = Namespace(cluster, "mount")
    namespace.mount_tmpfs(home.parent, "1m")
    (cluster.root / "worker/packs").mkdir(parents=True)
    disk = namespace.mount_tmpfs(cluster.root / "worker/packs", "64m")
    front = cluster.add("front", cpus=0)
    worker = cluster.add("worker", prefix=namespace.prefix)
    job = front.submit("--array=1-12", *witness.task("job", "truncate -s6M result"), cwd=home)
    assert "shoal fetch" in front.await_reason(job, "hindered")
    assert shutil.disk_usage(disk).free > 20 << 20
    write_noise(cluster.work / "big", 10)
    assert "one user may take only half" in worker.shoal("submit", "--input=big", "--", "true",
                                                         status=1).stderr
    front.shoal("run", "--scratch", "--output=other", "--", "truncate", "-s6M", "other")

    (home / "result").rmdir()
    front.wait(job, patience_s=120)
    assert len(witness.starts()) == 12
