"""What a job takes along from the shell that submits it."""

import json

import pytest
from harness.accounts import can_unshare
from harness.files import hiding, sh, write
from harness.rest import Rest

needs_root = pytest.mark.skipif(not can_unshare(), reason="needs root, to hide a folder")


def make_venv(cluster):
    """Its `awk` stands for a program that the system also has. Like a venv's python, it is a
    link."""
    venv = cluster.root / "front-only" / "venv"
    write(venv / "real", '#!/bin/sh\necho "$0"\n', 0o755)
    (venv / "bin").mkdir()
    (venv / "bin/awk").symlink_to("../real")
    return venv, {"PATH": f"{venv}/bin:/usr/bin:/bin", "VIRTUAL_ENV": str(venv), "TOKEN": "secret"}


@pytest.mark.parametrize("options, seen", [
    ([], ["VIRTUAL_ENV"]), (["--clean-env"], []), (["--all-env"], ["TOKEN", "VIRTUAL_ENV"])])
def test_which_variables_travel(cluster, front, options, seen):
    _, env = make_venv(cluster)
    job = front.submit(*options, "--", "env", env={**env, "SLURM_JOB_ID": "7"})
    front.wait(job)
    lines = front.shoal("logs", job).stdout.splitlines()
    assert sorted({line.split("=")[0] for line in lines}
                  & {"TOKEN", "VIRTUAL_ENV", "SLURM_JOB_ID"}) == seen
    assert "secret" not in front.shoal("show", job, "--json").stdout


def test_a_whole_environment_has_the_exported_functions(front):
    env = {"BASH_FUNC_module%%": "() { echo loaded $1; }"}
    result = front.shoal("run", "--all-env", "--", "bash", "-c", "module gcc", env=env)
    assert result.stdout == "loaded gcc\n"


def test_the_umask_and_the_limits_travel(front):
    shell = front.client(sh('umask 027; ulimit -S -s 4096; exec "$@"') + ["sh"])
    assert shell.shoal("run", "--", *sh("umask; ulimit -s")).stdout == "0027\n4096\n"


@needs_root
@pytest.mark.parametrize("command", [["awk"], ["env", "A=b", "awk"], ["./script"],
                                     ["/usr/bin/env", "-S awk -v a=1"],
                                     ["bash", "-ec", "cd . && A=b awk"], ["./job.sh"],
                                     ["sh", "job.sh"]])
def test_a_program_of_the_active_environment_is_never_replaced(cluster, command):
    venv, env = make_venv(cluster)
    write(cluster.work / "script", "#!/usr/bin/env awk\n", 0o755)
    write(cluster.work / "job.sh", "#!/bin/sh\n# Don't.\nif true; then\n  awk\nfi\n", 0o755)
    front = cluster.add("front", cpus=0)
    cluster.add("lacks", prefix=hiding(venv.parent))
    job = front.submit("--", *command, env=env)
    front.wait(job, status=1)
    assert f"{venv}/bin/awk" in front.shoal("show", job).stdout
    cluster.add("has")
    assert front.shoal("run", "--", *command, env=env).stdout == f"{venv}/bin/awk\n"


@needs_root
@pytest.mark.parametrize("options", [["--clean-env"], ["--env", "PATH=/usr/bin"]])
def test_a_job_can_ask_for_the_machine_s_own_program(cluster, options):
    venv, env = make_venv(cluster)
    solo = cluster.add("solo", prefix=hiding(venv.parent))
    assert solo.shoal("run", *options, "--", "awk", "BEGIN {print 1}", env=env).stdout == "1\n"


@needs_root
def test_a_batch_script_needs_the_active_environment_only_for_a_program_that_it_calls(cluster):
    venv, env = make_venv(cluster)
    solo = cluster.add("solo", prefix=hiding(venv.parent))
    write(cluster.work / "other/bin/activate", "")
    for lines, status in [("srun awk 'BEGIN {}'", 1), ("echo \"$(awk 'BEGIN {}')\"", 1),
                          ("echo awk 'a; awk' \\\n awk # ; awk", 0),
                          (". other/bin/activate\nawk 'BEGIN {}'", 0)]:
        job = solo.submit("-f", "-", env=env, input=f"#!/bin/bash\n#SBATCH -c1\n{lines}\n")
        solo.wait(job, status=status)
        assert (f"{venv}/bin/awk" in solo.shoal("show", job).stdout) == (status == 1)


def test_a_dry_run_keeps_the_script_and_shows_nothing_of_the_submitter(cluster, front):
    _, env = make_venv(cluster)
    text = json.dumps({"command": ["sh", "{script}"], "script": "echo $TOKEN", "all_env": True})
    printed = cluster.offline.shoal("submit", "--dry-run", "-f", "-", input=text, env=env).stdout
    assert printed == cluster.offline.shoal("submit", "--dry-run", "-f", "-", input=printed).stdout
    for options, output in ([], "secret\n"), (["--clean-env"], "\n"):
        job = front.submit("-f", "-", *options, input=printed, env=env)
        front.wait(job)
        assert front.shoal("logs", job).stdout == output
        assert "TOKEN" not in front.shoal("show", job, "--json").stdout


@pytest.mark.parametrize("keys, cause", [
    ({"clean_env": True, "all_env": True}, "--clean-env and --all-env contradict"),
    ({"scratch": True, "if_needed": True}, "--scratch and --if-needed contradict"),
    ({"script": "true"}, "{script}"),
    ({"script": "true", "command": ["sh", "-c", "sh {script}"]}, "word of its own"),
    ({"program": "/bin/true"}, "unknown key"),
])
def test_contradictions_are_refused(cluster, keys, cause):
    text = json.dumps({"command": ["true"], **keys})
    assert cause in cluster.offline.shoal("submit", "-f", "-", input=text, status=2).stderr


def test_the_new_keys_over_http(cluster):
    solo = cluster.add("solo", "--http", 0)
    rest = Rest(solo)
    for key, value in ("script", "true"), ("all_env", True):
        job = {"command": ["sh", "{script}"], key: value}
        assert f'"{key}" does not work over HTTP' in rest.refusal(400, "POST", "/v1/jobs", job)
    log = write(cluster.work / "log", "before\n")
    job = {"command": sh("ls -A; echo after"), "cwd": str(cluster.work), "stdout": str(log),
           "append": True, "max_crashes": 2}
    solo.wait(*rest.submit({**job, "command": ["echo", "in place"], "if_needed": True}))
    solo.wait(*rest.submit({**job, "cwd": None, "scratch": True, "clean_env": True}))
    assert log.read_text() == "before\nin place\nafter\n"
