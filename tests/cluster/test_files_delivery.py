"""Outputs that cannot come back at once wait, and whatever needs them waits too."""

import pytest

from harness import needs_root, wait_until
from harness.checks import holds_for, only_task
from harness.files import hiding, make_home, sh, tree, write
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


def test_past_a_gibibyte_the_rest_waits_for_fetch(cluster):
    home = make_home(cluster)
    front = cluster.add("front", cpus=0)
    cluster.add("worker", prefix=hiding(home.parent))
    script = "truncate -s $((SHOAL_TASK_INDEX == 1 ? 8 : 1020))M part$SHOAL_TASK_INDEX"
    job = front.submit("--array=1-2", "--", *sh(script), cwd=home)
    told = front.shoal("wait", job, status=1, patience_s=300).stderr
    assert f"shoal fetch {job}" in told and [path.name for path in home.iterdir()] == ["part1"]
    front.shoal("fetch", job, cwd=home, patience_s=300)
    assert (home / "part2").stat().st_size == 1020 << 20
    front.wait(job)
