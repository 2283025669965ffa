"""Inputs and outputs between machines that share no folder, while nothing goes wrong with them."""

import json
import os
import stat
import subprocess
import sys

from harness import needs_root, wait_until
from harness.checks import only_task
from harness.files import hiding, leftovers, make_home, packs, sh, tree, write, write_noise
from harness.namespaces import Namespace

ASK = """import socket, sys
agent = socket.socket(socket.AF_UNIX)
agent.connect(sys.argv[1])
agent.sendall(sys.argv[2].encode() + b"\\n")
print(agent.makefile().readline())"""


def job_file(*jobs):
    return "".join(json.dumps(job) + "\n" for job in jobs)


def check_inputs_arrive(front, worker, home):
    write(home / "tool.sh", "#!/bin/sh\nfind . -type f -printf '%p %m\\n' | sort\n"
                            "ls -d data/empty; cat data/link note; md5sum <big; echo new >note\n")
    write(home / "data/deep/a", "a\n", 0o751)
    (home / "data/empty").mkdir()
    (home / "data/link").symlink_to("deep/a")
    (home / "data/broken").symlink_to("nowhere")
    write(home / "spread/s", mode=0o400)
    write(home.parent / "elsewhere/note", "as submitted\n")
    digest = write_noise(home / "big", 20)
    inputs = [f"--input={path}" for path in
              ("tool.sh", "data", "data/deep/a", "spread/", "../elsewhere/note", home / "big",
               "spread/s=>re/named")]
    submitted = front.shoal("submit", "--hold", "--array=1-2", *inputs, "--", "./tool.sh", cwd=home)
    job = submitted.stdout.strip()
    assert "left out" in submitted.stderr and "data/broken" in submitted.stderr
    assert len(packs(front)) == 7 and packs(front).keys() == packs(worker).keys()
    write(home.parent / "elsewhere/note", "changed since\n")
    (home / "big").unlink()
    front.shoal("release", job)
    front.wait(job)
    expected = ["./big 644", "./data/deep/a 751", "./data/link 751", "./note 644",
                "./re/named 400", "./s 400", "./tool.sh 744", "data/empty", "a", "as submitted",
                f"{digest}  -"]
    assert front.shoal("logs", job).stdout.splitlines() == expected * 2
    assert sum(path.stat().st_size for path in front.data_dir.glob("*") if path.is_file()) < 5 << 20


def check_outputs_come_back(front, home):
    write(home / "out/kept", "at home")
    write(home / "in/old", "sent")
    script = ("i=$SHOAL_TASK_INDEX; mkdir -p out/$i; echo $i | tee out/$i/f one.$i a$i.png b$i.tmp "
              "same; chmod 750 one.$i; ln -s f out/$i/link; touch in/new; echo oops >&2")
    outputs = [f"--output={path}" for path in ("out", "one.%a", "*.png", "in", "same=>by/%j.%2a")]
    job = front.submit("--hold", "--array=1-2", "--input=in", *outputs, "--stdout=logs/%a",
                       "--stderr", home / "err.%a", "--", *sh(script), cwd=home)
    write(home / "in/old", "edited meanwhile")
    front.shoal("release", job)
    front.wait(job)
    expected = {"out/kept": "at home", "in/old": "edited meanwhile", "in/new": ""}
    for i in 1, 2:
        names = f"out/{i}/f out/{i}/link one.{i} a{i}.png by/{job}.0{i} logs/{i}".split()
        expected |= dict.fromkeys(names, f"{i}\n") | {f"err.{i}": "oops\n"}
    assert tree(home) == expected
    assert stat.S_IMODE((home / "one.1").stat().st_mode) == 0o750


def check_all_new_files_and_no_inputs(front, home):
    write(home / "a", "a")
    write(home / "b", "b")
    front.shoal("run", "--input=a", "--input=b=>c", "--input=b=>d", "--output=*", "--",
                *sh("mkdir sub; touch sub/x .new; mv a moved; echo more >>d"), cwd=home)
    front.shoal("run", "--output=alone", "--", *sh("echo 1 >alone"), cwd=home)
    front.shoal("run", "--stdout=said", "--", "echo", "2", cwd=home)
    assert tree(home) == {"a": "a", "b": "b", "moved": "a", ".new": "", "d": "bmore\n",
                          "alone": "1\n", "said": "2\n"}


def check_tasks_share_a_stream(front, home):
    write(home / "logs/all", "earlier\n")
    say = sh("echo $SHOAL_TASK_INDEX; echo e >&2")
    front.shoal("run", "--array=1-3", "--stdout=logs/all", "--stderr=errors", "--", *say, cwd=home)
    front.shoal("run", "--array=4-5", "--stdout=logs/all", "--input=logs", "--output=.", "--",
                *say, cwd=home)
    first, *lines = (home / "logs/all").read_text().splitlines()
    assert (first, sorted(lines)) == ("earlier", list("12345"))
    assert tree(home).keys() == {"logs/all", "errors"} and tree(home)["errors"] == "e\n" * 3


def check_what_a_start_needs_is_sent(front, home):
    write(home / "tool.sh", "#!/bin/sh\ncat - in\n")
    write(home / "in", "named\n")
    write(home / "d/typed", "typed\n")
    assert front.shoal("run", "--input=in", "--stdin=d/typed", "--", "./tool.sh",
                       cwd=home).stdout == "typed\nnamed\n"
    assert "-f tool.sh" in front.shoal("submit", "--dry-run", "tool.sh", cwd=home).stderr
    far = front.cluster.work / "far"
    assert "stays on the task's machine" in front.shoal(
        "run", "--input=in", "--stdout", far, "--", "true", cwd=home).stderr


def check_failures_are_told(front, home):
    write(home / "in")
    missing = front.shoal("run", "--input=in", "--output=made", "--output=*.absent", "--",
                          "touch", "made", cwd=home, status=1)
    assert "output is missing" in missing.stderr and "*.absent" in missing.stderr
    front.shoal("run", "--input=in", "--output=report", "--output=absent", "--",
                *sh("echo why >report; exit 3"), cwd=home, status=3)
    front.wait(front.submit("--input=in", "--output=tries", "--retries=1", "--",
                            *sh("echo $SHOAL_ATTEMPT >tries; test $SHOAL_ATTEMPT = 2"), cwd=home))
    assert tree(home) == {"in": "", "made": "", "report": "why\n", "tries": "2\n"}

    witness = front.cluster.witness
    job = front.submit("--input=in", "--stdout=said", "--", *sh('echo so far; exec "$@"'), "",
                       *witness.command("cancelled", witness.gate()), cwd=home)
    witness.await_starts("cancelled")
    front.shoal("cancel", job)
    wait_until((home / "said").exists, "what it printed is back")
    assert (home / "said").read_text() == "so far\n"


def check_links_lead_nowhere(front, home):
    outside = write(front.cluster.work / "outside/secret", "secret").parent
    write(home / "in")
    (home / "planted").symlink_to(outside)
    (home / "replaced").symlink_to(outside / "secret")
    jobs = front.shoal("submit", "--input=in", "-f", "-", cwd=home, input=job_file(
        {"output": "stolen", "command": ["ln", "-s", str(outside / "secret"), "stolen"]},
        {"output": "up/secret", "command": ["ln", "-s", "../../work/outside", "up"]},
        {"output": "planted", "command": sh("mkdir planted; echo x >planted/secret")},
        {"output": ["replaced", "d"],
         "command": sh(f"echo x >replaced; mkdir d; ln -s {outside} d/l; mkfifo d/pipe")},
    )).stdout.split()
    front.wait(*jobs[:2], status=1)
    front.await_reason(jobs[2], "undelivered")
    front.wait(jobs[3])
    tasks = [only_task(front, job) for job in jobs]
    assert [task["ending"] for task in tasks] == ["files"] * 2 + ["exited"] * 2
    assert all("a link on its way" in task["detail"] for task in tasks)
    assert tree(outside) == {"secret": "secret"} and not list((home / "d").iterdir())
    assert sorted(os.listdir(home)) == ["d", "in", "planted", "replaced"]
    assert not (home / "replaced").is_symlink()


def check_refusals(front, home):
    write(home / "a/x", "1")
    write(home / "b/x", "2")
    os.mkfifo(home / "pipe")
    before = front.jobs().keys()
    for options, said in ((["--input=absent"], "does not exist"),
                          (["--input=a/", "--input=b/"], "clash at x"),
                          (["--input=a", "--input=b/x=>a"], "clash at a"),
                          (["--input=pipe"], "neither a file nor a folder"),
                          (["--output=../up"], "below it"),
                          (["--input=a", "--stdout=../up"], "outside the scratch")):
        assert said in front.shoal("submit", *options, "--", "true", cwd=home, status=2).stderr
    assert front.jobs().keys() == before
    shown = front.cluster.offline.shoal("submit", "--dry-run", "--input=absent", "--", "true")
    assert json.loads(shown.stdout)["input"] == ["absent"] and "digest" not in shown.stdout


def check_shared_inputs_are_captured_once(front, home):
    write(home / "common", "for all")
    before = packs(front).keys()
    jobs = [{"input": "common", "hold": True, "command": ["echo", str(i)]} for i in range(200)]
    front.shoal("submit", "-f", "-", cwd=home, input=job_file(*jobs))
    assert len(packs(front).keys() - before) == 1


def test_files_travel_with_tasks(cluster):
    top = make_home(cluster)
    front = cluster.add("front", cpus=0)
    worker = cluster.add("worker", cpus=2, prefix=hiding(top.parent))

    def fresh(name):
        (top / name).mkdir()
        return top / name
    check_inputs_arrive(front, worker, fresh("inputs"))
    for check in (check_outputs_come_back, check_all_new_files_and_no_inputs,
                  check_failures_are_told, check_links_lead_nowhere, check_refusals,
                  check_tasks_share_a_stream, check_what_a_start_needs_is_sent,
                  check_shared_inputs_are_captured_once):
        check(front, fresh(check.__name__))
    wait_until(lambda: not leftovers(cluster), "nothing is left of the scratch directories")


def test_a_pipeline_gets_what_its_earlier_steps_made(cluster):
    home = make_home(cluster)
    front = cluster.add("front", cpus=0)
    for name in "painter", "cutter":
        cluster.add(name, cpus=2, prefix=hiding(home.parent))
    write(home / "scene", "scene")
    write(home / "frames/1", "stale")
    render = ("mkdir frames; for i in $(seq $SHOAL_TASK_INDEX $((SHOAL_TASK_INDEX + 1))); do "
              "echo $(cat scene) $i >frames/$i; done")
    jobs = front.shoal("submit", "-f", "-", cwd=home, input=job_file(
        {"name": "render", "array": "1-6", "chunk": 2, "input": "scene", "output": "frames",
         "require": "name == 'painter'", "command": sh(render)},
        {"name": "film", "after": "render", "input": "frames", "output": "film",
         "require": "name == 'cutter'", "command": sh("cat frames/* >film")},
        {"after": "film", "input": ["film", "frames/1"], "output": "poster",
         "command": sh("tail -qn1 film frames/1 >poster")},
        {"after": "render", "input": "never-made", "command": ["true"]},
    )).stdout.split()
    front.wait(*jobs[:3])
    assert (home / "film").read_text() == "".join(f"scene {i}\n" for i in range(1, 7))
    assert (home / "poster").read_text() == "scene 6\nscene 1\n"
    front.wait(jobs[3], status=1)
    assert "never-made: No such file" in only_task(front, jobs[3])["detail"]


def test_outputs_in_a_shared_directory_stay_as_they_are(cluster, front):
    front.shoal("run", "--output=made", "--", *sh("echo 1 >made; stat -c %i made >inode"))
    assert (cluster.work / "made").stat().st_ino == int((cluster.work / "inode").read_text())
    assert "missing" in front.shoal("run", "--output=absent", "--", "true", status=1).stderr


@needs_root
def test_files_are_their_owners_alone(cluster, accounts):
    agent = cluster.add("solo", prefix=accounts.as_root())
    alice, bob = (agent.client(accounts.as_user(name)) for name in ("alice", "bob"))
    home = accounts.home("alice")
    os.chown(write(home / "secret", "alice's", 0o600), 4201, 4201)
    job = alice.submit("--input=secret", "--output=d/copy", "--output=owner", "--",
                       *sh("mkdir d; cp secret d/copy; stat -c %U . secret >owner"), cwd=home)
    alice.wait(job)
    assert tree(home) == {"secret": "alice's", "d/copy": "alice's", "owner": "alice\nalice\n"}
    assert {path.stat().st_uid for path in home.rglob("*")} == {4201}
    assert stat.S_IMODE((agent.data_dir / "packs").stat().st_mode) == 0o700

    refusal = bob.shoal("submit", "--input", home / "secret", "--", "true", status=2)
    assert "Permission denied" in refusal.stderr
    closed = cluster.root / "closed"
    write(closed / "in")
    (cluster.work / "late").symlink_to(home / "secret")
    first = bob.submit("--", "true")
    jobs = [bob.submit("--input=in", "--output=out", "--", "touch", "out", cwd=closed),
            bob.submit("--after", first, "--input=later", "--hold", "--", "cat", "later")]
    (cluster.work / "late").rename(cluster.work / "later")
    bob.shoal("release", jobs[1])
    bob.await_reason(jobs[0], "undelivered")
    bob.wait(jobs[1], status=1)
    assert all("Permission denied" in only_task(bob, job)["detail"] for job in jobs)
    assert tree(closed) == {"in": ""}

    (digest,) = (name for name, path in packs(agent).items() if b"secret" in path.read_bytes())
    job = {"command": ["cat", "secret"], "input": "secret", "input_digest": digest, "lease": 1}
    request = json.dumps({"op": "submit", "jobs": [job], "directory": str(cluster.work)})
    reply = subprocess.run([*bob.prefix, sys.executable, "-Ic", ASK, agent.socket, request],
                           stdout=subprocess.PIPE, check=True, timeout=60).stdout
    (thief,) = json.loads(reply)["result"]["ids"]
    assert "no machine that is up has a copy" in bob.await_reason(thief, "hindered")


@needs_root
def test_with_run_as_the_task_is_one_user_and_the_outputs_anothers(cluster, accounts):
    agent = cluster.add("solo", "--run-as=bob", prefix=accounts.as_root())
    home = accounts.home("alice")
    write(home / "in")
    agent.client(accounts.as_user("alice")).shoal("run", "--input=in", "--output=out", "--",
                                                  *sh("stat -c %U in >out"), cwd=home)
    assert (home / "out").read_text() == "bob\n" and (home / "out").stat().st_uid == 4201


@needs_root
def test_a_full_disk_is_named(cluster):
    front = cluster.add("front", cpus=0)
    small = cluster.define("small")
    namespace = Namespace(cluster, "mount")
    (small.data_dir / "packs").mkdir(parents=True)
    disk = namespace.mount_tmpfs(small.data_dir / "packs", "2m")
    small.agent_prefix, small.joins = namespace.prefix, [front.address]
    small.start()
    cluster.await_converged()
    write_noise(cluster.work / "big", 3)
    write(cluster.work / "little")
    assert "no space left" in small.shoal("submit", "--input=big", "--", "true", status=1).stderr
    told = front.shoal("run", "--input=big", "--", "true", status=1).stderr
    assert "only on this machine's disk for now (small: the files are larger than the whole" in told
    assert "cannot fetch the input big: the files are larger than the whole disk" in told

    job = front.submit("--input=little", "--output=o", "--", "truncate", "-s3M", "o")
    front.wait(job, status=1)
    task = only_task(front, job)
    assert f"cannot collect its outputs, which stay in {task['directory']}" in task["detail"]
    small.shoal("restart")
    front.shoal("run", "--input=little", "--", "true")
    assert os.stat(f"{task['directory']}/o").st_size == 3 << 20

    filler = write(disk / ".filler", "x" * (1 << 20))
    job = front.submit("--input=little", "--output=late", "--", "truncate", "-s1200K", "late")
    wait_until(lambda: "waiting to collect its outputs: no space left"
               in front.shoal("why", job).stdout, "it says what it waits for")
    filler.unlink()
    front.wait(job)
    assert only_task(front, job)["attempt"] == 1
    assert (cluster.work / "late").stat().st_size == 1200 << 10
