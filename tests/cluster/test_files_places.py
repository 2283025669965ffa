"""A result does not depend on which machine took the task, or on what it has of the directory."""

import os
import shutil
import stat

import pytest

from harness import needs_root, wait_until
from harness.checks import only_task
from harness.files import leftovers, make_home, sh, tree, write
from harness.hung import needs_fuse
from harness.namespaces import Namespace

pytestmark = needs_root


def add_worker(cluster, home, view):
    """A worker that sees the submit directory in one of several ways."""
    namespace = Namespace(cluster, "mount")
    if view == "absent":
        namespace.mount_tmpfs(home.parent, "8m")
    elif view == "namesake":
        shutil.copytree(home, namespace.mount_tmpfs(home, "8m"), dirs_exist_ok=True)
    elif view in ("clone", "served clone"):
        clone = shutil.copytree(home, cluster.root / "clone")
        if view == "clone":
            namespace.run("mount", "--bind", clone, home)
        else:
            namespace.serve(cluster, clone, home)
    elif view == "served":
        (cluster.root / "export").mkdir()
        namespace.run("mount", "--bind", home, cluster.root / "export")
        namespace.serve(cluster, cluster.root / "export", home)
    return cluster.add("worker", cpus=2, prefix=namespace.prefix)


def served(view):
    return pytest.param(view, marks=needs_fuse)


@pytest.mark.parametrize(
    "view", ["same", served("served"), "absent", "namesake", "clone", served("served clone")])
def test_results_are_the_same_whatever_the_worker_has_of_the_directory(cluster, view):
    home = make_home(cluster)
    write(home / "result.txt", "stale")
    front = cluster.add("front", cpus=0)
    add_worker(cluster, home, view)
    write(home / "result.txt", "new")

    job = front.submit("--array=1-8", "--", *sh("echo 1 >r$SHOAL_TASK_INDEX.csv"), cwd=home)
    front.wait(job)
    expected = {"result.txt": "new"} | {f"r{i}.csv": "1\n" for i in range(1, 9)}
    assert tree(home) == expected
    in_place = {task["directory"] == str(home) for task in front.show(job)["tasks"]}
    assert in_place == {view in ("same", "served")}

    told = front.shoal("run", "--output=result.txt", "--", "true", cwd=home, status=1).stderr
    assert "an output is missing" in told
    front.shoal("run", "--array=0-3", "--output=result.txt=>results/%a.txt", "--",
                *sh("echo $SHOAL_TASK_INDEX >result.txt"), cwd=home)
    expected |= {f"results/{i}.txt": f"{i}\n" for i in range(4)}
    front.shoal("run", "--array=1-4", "--chunk=2", "--output=f%02a.png", "--",
                *sh("for i in $SHOAL_CHUNK_INDEXES; do echo $i >f0$i.png; done"), cwd=home)
    expected |= {f"f0{i}.png": f"{i}\n" for i in range(1, 5)}
    told = front.shoal("run", "--array=5-6", "--chunk=2", "--output=f%02a.png", "--",
                       "touch", "f05.png", cwd=home, status=1).stderr
    assert "f06.png" in told
    front.shoal("run", "--scratch", "--", "touch", "junk", cwd=home)
    assert tree(home) == expected | {"f05.png": ""}
    wait_until(lambda: not leftovers(cluster), "nothing is left of the scratch directories")


def test_what_a_task_leaves_lands_as_on_a_shared_folder(apart, home):
    script = ("mkdir -p deep/er empty; mkdir -m 700 private; echo 1 >deep/er/a; "
              "touch private/b .c; "
              "ln -s /etc/hostname far; ln -s deep/er/a near; chmod 750 deep/er/a; "
              "touch $TMPDIR/temporary")
    apart.shoal("run", "--", *sh(script), cwd=home)
    assert sorted(os.listdir(home)) == [".c", "deep", "empty", "far", "near", "private"]
    assert [os.readlink(home / name) for name in ("far", "near")] == ["/etc/hostname", "deep/er/a"]
    assert [stat.S_IMODE((home / name).stat().st_mode) for name in ("private", "deep/er/a")] == [
        0o700, 0o750]

    apart.shoal("run", "--stdout=logs/out", "--", *sh("mkdir sub; touch sub/d; echo 1"), cwd=home,
                umask=0o077)
    assert [stat.S_IMODE((home / name).stat().st_mode)
            for name in ("sub", "sub/d", "logs", "logs/out")] == [0o700, 0o600, 0o700, 0o600]


def test_a_file_that_is_replaced_unseen_is_kept_aside(apart, home):
    write(home / "sub/table", "mine\n")
    write(home / "same", "same\n")
    script = "mkdir sub; echo $SHOAL_TASK_INDEX >sub/table; echo same >same"
    told = apart.shoal("run", "--array=1-6", "--", *sh(script), cwd=home).stderr
    (aside,) = home.glob(".shoal-replaced-*")
    job = aside.name.removeprefix(".shoal-replaced-")
    assert str(aside) in told and str(aside) in apart.shoal("wait", job).stderr
    assert str(aside) in apart.shoal("show", job).stdout
    assert sorted([*tree(aside).values(), (home / "sub/table").read_text()]) == [
        *(f"{i}\n" for i in range(1, 7)), "mine\n"]
    assert stat.S_IMODE(aside.stat().st_mode) == 0o700


def test_inputs_come_back_only_if_the_task_changed_them(apart, home):
    for name in "data/read", "data/edited", "named":
        write(home / name, "sent")
    jobs = [apart.submit("--hold", "--input=data", "--", *sh("echo >>data/edited; touch new"),
                         cwd=home),
            apart.submit("--hold", "--input=named", "--output=named", "--", "true", cwd=home)]
    for name in "data/read", "named":
        write(home / name, "newer")
    apart.shoal("release", *jobs)
    apart.wait(*jobs)
    assert tree(home) == {"data/read": "newer", "named": "newer", "data/edited": "sent\n",
                          "new": "", f".shoal-replaced-{jobs[0]}/data/edited": "sent"}


def test_files_come_back_after_a_cancel_and_a_crash_of_the_agent(cluster, apart, home, witness):
    worker = cluster.agents[1]
    gate = witness.gate()
    cancelled = apart.submit("--", *sh('echo 1 >checkpoint; exec "$@"'), "",
                             *witness.command("job", witness.gate()), cwd=home)
    finished = apart.submit(*witness.task("job", f"{gate}; echo 2 >result"), cwd=home)
    witness.await_starts("job", 2)
    apart.shoal("cancel", cancelled)
    wait_until((home / "checkpoint").exists, "the cancelled task's file is back")
    worker.kill()
    gate.open()
    worker.start()
    apart.wait(finished)
    assert tree(home) == {"checkpoint": "1\n", "result": "2\n"} and len(witness.starts()) == 2


def test_appended_output_outlives_a_preemption(apart, home, witness):
    gate = witness.gate()
    job = apart.submit("--preemptible", "--cpus=4", "--append", "--stdout=log.%j", "--",
                       *sh('echo attempt $SHOAL_ATTEMPT; exec "$@"'), "",
                       *witness.command("low", gate), cwd=home)
    witness.await_starts("low")
    apart.shoal("run", "--priority=9", "--", "true", cwd=home)
    gate.open()
    apart.wait(job)
    assert tree(home) == {f"log.{job}": "attempt 1\nattempt 2\n"}


def test_streams_outside_the_submit_directory_come_back(apart, home):
    logs = home.parent / "logs"
    script = sh("echo out; echo err >&2; touch made")
    apart.shoal("run", "--stdout=../logs/plain", "--stderr=../logs/plain", "--", *script, cwd=home)
    apart.shoal("run", "--if-needed", "--array=1-2", f"--stdout={logs}/%a/out",
                f"--stderr={logs}/err", "--", *script, cwd=home)
    job = apart.submit("-f", "-", cwd=home, input=(
        "shell = echo condor\noutput = ../logs/condor\nshould_transfer_files = YES\nqueue"))
    apart.wait(job)
    assert tree(logs) == {"plain": "out\nerr\n", "1/out": "out\n", "2/out": "out\n",
                          "err": "err\nerr\n", "condor": "condor\n"}
    assert os.listdir(home) == ["made"]

    apart.shoal("fetch", job, "copy", cwd=home)
    assert tree(home / "copy") == {f".shoal-outside{logs}/condor": "condor\n"}
    # No other file takes that way out.
    apart.shoal("run", "--stdout=../logs/plain", "--", "touch", f".shoal-outside{logs}/stray",
                cwd=home)
    assert not (logs / "stray").exists()


def test_a_named_directory_sends_only_what_the_task_wrote(cluster, home):
    write(home / "old", "stale")
    front = cluster.add("front", cpus=0)
    add_worker(cluster, home, "namesake")
    write(home / "old", "new")
    front.shoal("run", "--cwd", home, "--output=.", "--", *sh("cp -p old copy"))
    told = front.shoal("run", "--cwd", home, "--output=old", "--", "true", status=1).stderr
    assert "the task did not write old" in told and tree(home) == {"old": "new", "copy": "stale"}


def test_a_directory_that_is_made_again_is_still_shared(cluster, front, home):
    script = sh("cat data")
    write(home / "data", "first")
    assert front.shoal("run", "--", *script, cwd=home).stdout == "first"
    job = front.submit("--hold", "--", *script, cwd=home)
    home.rename(home.parent / "former")
    write(home / "data", "second")
    front.shoal("release", job)
    front.wait(job)
    assert front.shoal("logs", job).stdout == "second" and os.listdir(home) == ["data"]
    assert only_task(front, job)["directory"] == str(home)
