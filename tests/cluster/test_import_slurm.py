"""An #SBATCH script's variables, bytes and privacy."""

import os
import sys

from harness import needs_root
from harness.checks import await_same_state
from harness.files import hiding, make_home, write

SECRETS = ["token-in-the-script", "token-in-the-environment"]
VARIABLES = {"A": "a", "B": "b", "PYTHONPATH": "p", "BASH_FUNC_module%%": '() { echo "$1ed"; }'}
EXPORTS = {
    "": "a b p loaded",
    "--export=ALL": "a b p loaded",
    "--export=ALL,A=1": "1 b p loaded",
    "--export=NONE": "- - -",
    "--export=NIL": "- - -",
    "--export=A,B=2": "a 2 -",
}


def test_a_script_takes_the_variables_that_export_names(cluster, solo):
    for option, expected in EXPORTS.items():
        script = (f"#!/bin/bash\n#SBATCH -o %j/out -e /dev/null {option}\n"
                  "echo ${A--} ${B--} ${PYTHONPATH--} $(module load)")
        job = solo.submit("-f", "-", input=script, env=VARIABLES)
        solo.wait(job)
        assert (cluster.work / job / "out").read_text() == f"{expected}\n", option


def test_open_mode_append_keeps_what_earlier_attempts_wrote(cluster, solo):
    write(cluster.work / "shared", "before\n")
    job = solo.submit("-f", "-", "--retries", 1, input=(
        "#!/bin/sh\n#SBATCH --open-mode=append -o %j.out -e shared -N1 -n1\n"
        "echo $SHOAL_ATTEMPT; echo $SHOAL_ATTEMPT >&2; test $SHOAL_ATTEMPT = 2"))
    solo.wait(job)
    assert (cluster.work / f"{job}.out").read_text() == "1\n2\n"
    assert (cluster.work / "shared").read_text() == "before\n1\n2\n"


def test_several_tasks_on_one_node_are_counted(cluster):
    agent = cluster.add("wide", cpus=6)
    agent.wait(agent.submit("-f", "-", input=(
        "#!/bin/sh\n#SBATCH -N1 -n3 -c2 -o out\necho $SLURM_NTASKS $SLURM_CPUS_PER_TASK")))
    assert (cluster.work / "out").read_text() == "3 2\n"


def test_a_script_and_its_arguments_are_bytes(cluster, solo):
    script = b'#!/bin/sh\n# J\xf6rg\n#SBATCH -o caf\xe9.out # \xff\necho "$1" \xe9; cat "$0"\n'
    (cluster.work / "latin.sh").write_bytes(script)
    solo.wait(solo.submit("-f", "latin.sh", "--", os.fsdecode(b"\xfe")))
    assert (cluster.work / os.fsdecode(b"caf\xe9.out")).read_bytes() == b"\xfe \xe9\n" + script


@needs_root
def test_a_script_and_its_environment_are_private(cluster, accounts):
    front, worker = [cluster.add(name, cpus=cpus, prefix=accounts.as_root())
                     for name, cpus in [("front", 0), ("worker", 1)]]
    alice, bob = (front.client(accounts.as_user(name)) for name in ("alice", "bob"))
    home = accounts.home("alice")
    write(cluster.root / "tmp/json.py", "print('imported from the folder that all can write')")
    script = (f"#!{sys.executable}\n#SBATCH -o out\n# {SECRETS[0]}\nimport json, os, sys\n"
              "folder = os.stat(sys.path[0])\n"
              "print(folder.st_uid == os.getuid(), folder.st_mode & 0o077, os.environ['TOKEN'])")
    job = alice.submit("-f", "-", input=script, cwd=home, env={"TOKEN": SECRETS[1]})
    alice.wait(job)
    assert (home / "out").read_text() == f"True 0 {SECRETS[1]}\n"

    await_same_state([front, worker])
    seen = "".join(bob.shoal(*command).stdout for command in [
        ["show", job], ["show", job, "--json"], ["jobs", "--all", "--json"]]).encode()
    stored = b"".join(path.read_bytes() for agent in (front, worker)
                      for path in agent.data_dir.glob("store.db*"))
    assert job.encode() in seen and os.fsencode(home) in stored
    assert not [secret for secret in SECRETS if secret.encode() in seen + stored]


@needs_root
def test_a_script_never_runs_under_another_interpreter_of_that_name(cluster):
    venv = make_home(cluster)
    write(venv / "bin/sh", '#!/bin/sh\nexec /bin/sh "$@"\n', 0o755)
    front = cluster.add("front", cpus=0)
    cluster.add("far", prefix=hiding(venv.parent))
    active = {"VIRTUAL_ENV": str(venv), "PATH": f"{venv}/bin:{cluster.environment['PATH']}"}
    job = front.submit("-f", "-", input="#!/usr/bin/env sh\n#SBATCH -c1\ntouch ran", env=active)
    front.wait(job, status=1)
    assert f"{venv}/bin/sh" in front.shoal("show", job).stdout
    assert not (cluster.work / "ran").exists()
