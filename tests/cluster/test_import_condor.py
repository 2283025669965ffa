"""Where an HTCondor job runs, what comes back from there, and which variables it has."""

import pytest

from harness import needs_root
from harness.files import hiding, make_home, tree, write

PROGRAM = """\
#!/bin/sh
mkdir results
cat >results/answer.txt
ls unlisted >top.txt 2>/dev/null || echo scratch >top.txt
echo said
"""
# The program and the input lie outside initialdir.
FILE = """\
executable = bin/solve.sh
initialdir = {name}
input = ../question
output = logs/out
requirements = Machine == "{machine}"
{more}
queue
"""
IN_PLACE = {"unlisted": "", "logs/out": "said\n", "top.txt": "unlisted\n",
            "results/answer.txt": "42"}
TOP_ONLY = {"unlisted": "", "logs/out": "said\n", "top.txt": "scratch\n"}
LISTED = "transfer_output_files = top.txt, results/answer.txt"
CASES = [
    ("front", "", IN_PLACE),
    ("front", LISTED, IN_PLACE),
    ("front", "should_transfer_files = NO", IN_PLACE),
    ("front", "should_transfer_files = YES", TOP_ONLY),
    ("front", 'transfer_output_remaps = "top.txt = moved"',
     {"unlisted": "", "logs/out": "said\n", "moved": "scratch\n", "results/answer.txt": "42"}),
    ("far", "", {**TOP_ONLY, "results/answer.txt": "42"}),
    ("far", LISTED, {**TOP_ONLY, "answer.txt": "42"}),
    ("far", "should_transfer_files = YES", TOP_ONLY),
]


@needs_root
def test_files_are_transferred_as_should_transfer_files_says(cluster):
    home = make_home(cluster)
    front = cluster.add("front")
    cluster.add("far", prefix=hiding(home.parent))
    write(home / "bin/solve.sh", PROGRAM, 0o755)
    write(home / "question", "42")
    jobs = []
    for name, (machine, more, _) in enumerate(CASES):
        write(home / f"{name}/unlisted")
        text = FILE.format(name=name, machine=machine, more=more)
        jobs.append(front.submit("-f", "-", input=text, cwd=home))
    front.wait(*jobs)
    for name, (machine, more, expected) in enumerate(CASES):
        assert tree(home / str(name)) == expected, (machine, more)

    needs_home = ('executable = /bin/true\nshould_transfer_files = NO\n'
                  'requirements = Machine == "far"\nqueue')
    front.wait(front.submit("-f", "-", input=needs_home, cwd=home), status=1)


def test_yes_is_scratch_even_with_nothing_to_send(cluster, solo):
    write(cluster.work / "here/mine")
    solo.wait(solo.submit("-f", "-", cwd=cluster.work / "here", input=(
        "shell = ls; touch made\noutput = ../seen\nshould_transfer_files = YES\nqueue")))
    assert (cluster.work / "seen").read_text() == ""
    assert tree(cluster.work / "here") == {"mine": "", "made": ""}


def test_a_program_that_is_not_executable_runs_as_a_copy(cluster, solo):
    write(cluster.work / "x", "#!/bin/sh\nmkdir d; echo 1 >d/f\n")
    submitted = solo.shoal("submit", "-f", "-", input="executable = x\nqueue")
    assert "chmod +x" in submitted.stderr
    solo.wait(submitted.stdout.strip())
    assert tree(cluster.work / "d") == {"f": "1\n"}


@pytest.mark.parametrize("line, expected", [("", "- -"), ("getenv = TOKEN", "hunter2 -"),
                                            ("getenv = !PYTHON*", "hunter2 -"),
                                            ("getenv = tok*, PY*, !TOKEN", "- /lib"),
                                            ("getenv = UNSET", "- -"),
                                            ("getenv = true", "hunter2 /lib")])
def test_only_getenv_takes_variables_along(solo, line, expected):
    submitted = solo.shoal("submit", "-f", "-", env={"TOKEN": "hunter2", "PYTHONPATH": "/lib"},
                           input=f"shell = echo ${{TOKEN--}} ${{PYTHONPATH--}}\n{line}\nqueue")
    job = submitted.stdout.strip()
    solo.wait(job)
    assert solo.shoal("logs", job).stdout == f"{expected}\n" and "getenv" not in submitted.stderr
    assert "hunter2" not in solo.shoal("show", job, "--json").stdout


def test_each_queue_statement_has_its_own_getenv_also_after_a_dry_run(solo):
    env = {"A": "hunter1", "B": "hunter2"}
    text = "shell = echo ${A--} ${B--}\n" + "".join(
        f"getenv = {names}\nqueue\n" for names in ("A", "B", "false", "true", "A"))
    printed = solo.shoal("submit", "--dry-run", "-f", "-", env=env, input=text).stdout
    assert "hunter" not in printed
    jobs = solo.shoal("submit", "-f", "-", env=env, input=printed).stdout.split()
    solo.shoal("wait", *jobs)
    assert [solo.shoal("logs", job).stdout for job in jobs] == [
        "hunter1 -\n", "- hunter2\n", "- -\n", "hunter1 hunter2\n", "hunter1 -\n"]


def test_too_many_jobs_are_refused_before_they_are_made(cluster):
    """Making the second job would be refused for its priority."""
    text = "executable = x\npriority = $CHOICE(Process,0,none)\nqueue 600000\nqueue 400001"
    refusal = cluster.offline.shoal("submit", "--dry-run", "-f", "-", input=text.replace(
        "600000\nqueue 400001", "1000001"), status=2).stderr
    assert "line 3: queue: one submission takes at most 1000000 jobs" in refusal
    refusal = cluster.offline.shoal("submit", "--dry-run", "-f", "-", input=text, status=2).stderr
    assert "line 4: queue: one submission takes at most 1000000 jobs" in refusal
