"""What other accounts are not shown of a job."""

import json

import pytest

from harness import needs_root
from harness.files import write
from harness.rest import Rest

pytestmark = needs_root

SECRET = "hunter2-of-alice"
SCRIPT = f"#!/bin/sh\n#SBATCH --job-name=private\ntoken={SECRET}\n"
# How clients used to put a script into the command.
OLD_LAUNCHER = ('f=$(command -p mktemp) && printf %s "$@" >"$f" && exec 9<"$f" && '
                'command -p rm "$f" && exec \'/bin/sh\' /proc/$$/fd/9')


def test_other_accounts_see_no_script_and_no_environment(cluster, accounts):
    front = cluster.add("front", "--http", 0, cpus=0, prefix=accounts.as_root())
    other = cluster.add("other", cpus=0, prefix=accounts.as_root())
    alice, bob = (front.client(accounts.as_user(name)) for name in ("alice", "bob"))
    tools = cluster.work / SECRET
    (tools / "bin").mkdir(parents=True)
    (tools / "bin/tool").symlink_to("/bin/true")
    env = {"TOKEN": SECRET, "VIRTUAL_ENV": str(tools), "PATH": f"{tools}/bin:/usr/bin:/bin"}
    old = {"command": ["/bin/sh", "-c", OLD_LAUNCHER, "sbatch", SCRIPT[:20], SCRIPT[20:]]}
    scripts = [alice.submit("-f", "-", input=text, env=env) for text in (SCRIPT, json.dumps(old))]
    plain = [alice.submit(option, "--", "tool", env=env) for option in ("--all-env", "--env=TOKEN")]

    api = Rest(front)
    token = bob.shoal("token").stdout.strip()
    seen = [bob.shoal("events").stdout, bob.shoal("jobs").stdout, bob.json("jobs"),
            api.get("/v1/jobs", token=token)]
    for job in *scripts, *plain:
        seen += [bob.shoal("show", job).stdout, bob.show(job), bob.json("why", job),
                 api.get(f"/v1/jobs/{job}", token=token),
                 api.get(f"/v1/jobs/{job}?from=1", token=token)]
    assert SECRET not in str(seen) and "#SBATCH" not in str(seen)
    assert api.get(f"/v1/jobs?search={SECRET}", token=token) == []

    for job in scripts:
        assert bob.show(job)["has_script"]
        denied = bob.shoal("show", "--script", job, status=1)
        assert "permission denied" in denied.stderr and denied.stdout == ""
        assert alice.shoal("show", "--script", job).stdout == SCRIPT
        assert other.json("show", "--script", job) == {"script": SCRIPT}
    assert "has no script" in alice.shoal("show", "--script", plain[0], status=1).stderr


@pytest.mark.parametrize("folder", ["venv", "long" * 50], ids=["whole", "cut"])
def test_other_accounts_are_not_told_where_a_missing_program_was(cluster, accounts, folder):
    tools = cluster.work / SECRET / folder
    tool = write(tools / "bin/tool", "#!/bin/sh\n", 0o755)
    solo = cluster.add("solo", prefix=accounts.as_root())
    alice, bob = (solo.client(accounts.as_user(name)) for name in ("alice", "bob"))
    env = {"VIRTUAL_ENV": str(tools), "PATH": f"{tools}/bin:/usr/bin:/bin"}
    job = alice.submit("--hold", "--", "tool", env=env)
    tool.unlink()
    alice.shoal("release", job)
    alice.wait(job, status=1)
    for command in "show", "why":
        assert SECRET in str(alice.json(command, job))
        assert SECRET not in str(bob.json(command, job))
