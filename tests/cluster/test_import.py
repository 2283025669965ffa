"""`submit -f` with HTCondor submit files and #SBATCH scripts."""

import sys

SUBMIT_FILE = """\
executable = bin/count.sh
arguments = "$(word) 'two words'"
transfer_input_files = data/text
output = out.$(Process)
requirements = OpSys == "LINUX" && TARGET.Memory >= 1
log = events
transfer_output_remaps = "$(word).count = data/$(word)"
queue word in (red, green)
"""

SCRIPT = f"""\
#!{sys.executable} -I
#SBATCH --job-name=sweep --array=3,5 --time=10
#SBATCH -o %x-%A-%a.txt
import os, sys
print(os.environ["SLURM_ARRAY_TASK_ID"], sys.flags.isolated, "it's $HOME", flush=True)
print(len("{'é' * 100000}"), file=sys.stderr)
"""


def test_a_file_of_each_kind_runs(cluster, solo):
    work = cluster.work
    for name, text in {"bin/count.sh": '#!/bin/sh\necho "$2"\ngrep -c "$1" text >"$1.count"\n',
                       "data/text": "red\ngreen\nred\n",
                       "count.sub": SUBMIT_FILE,
                       "sweep.sh": SCRIPT}.items():
        (work / name).parent.mkdir(exist_ok=True)
        (work / name).write_text(text, encoding="utf-8")

    sweep = solo.submit("-f", "sweep.sh", "--hold")
    (work / "sweep.sh").unlink()
    solo.shoal("release", sweep)
    counts = solo.shoal("submit", "-f", "count.sub")
    assert counts.stderr.count("\n") == 1 and "line 6: log" in counts.stderr
    solo.wait(sweep, *counts.stdout.split())

    for index in 3, 5:
        output = work / f"sweep-{sweep}-{index}.txt"
        assert output.read_text() == f"{index} 1 it's $HOME\n100000\n"
    assert [(work / name).read_text() for name in ("data/red", "data/green", "out.1")] == [
        "2\n", "1\n", "two words\n"]
    assert not list(work.glob("*.count"))


STEPS = """\
#!/bin/{shell} -eu
#SBATCH -o {shell}.out
srun echo "$@"
srun -u -n1 -N 1 --cpus-per-task 2 --mem=1G --exclusive -D / pwd
srun -- sh -c 'exit 3' || echo $?
tasks=2
srun -n $tasks echo twice || echo refused
"""


def test_srun_runs_its_command_and_a_script_takes_arguments(cluster, solo):
    for shell in "sh", "bash":
        solo.wait(solo.shoal("submit", "-f", "-", "--", "it's", "$HOME",
                             input=STEPS.format(shell=shell)).stdout.strip())
        assert (cluster.work / f"{shell}.out").read_text().splitlines() == [
            "it's $HOME", "/", "3", "shoal: srun -n 2: here, srun only runs its command, once",
            "refused"]


def test_a_dry_run_needs_no_files_and_reads_back(cluster):
    for text in SUBMIT_FILE, SCRIPT:
        saved = text.replace("\n", "\r\n").encode("utf-16")
        (cluster.work / "saved").write_bytes(saved)
        jobs = cluster.offline.shoal("submit", "--dry-run", "-f", "-", input=text).stdout
        assert jobs and cluster.offline.shoal("submit", "--dry-run", "-f", "saved").stdout == jobs
        assert cluster.offline.shoal("submit", "--dry-run", "-f", "-", input=jobs).stdout == jobs
