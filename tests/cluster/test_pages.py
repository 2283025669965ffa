"""The commands of the manual's reference pages. Arrays are shorter here than there."""

import json
import shlex

import pytest

from harness import wait_until
from harness.checks import await_attributes, await_log
from harness.files import tree, write
from harness.pages import Prompt, read_page, shown_files

LARGE = ("--memory", "64G")


@pytest.fixture
def program(cluster):
    """Makes a stand-in for a program of the reader's, in the submit directory and in the PATH."""
    cluster.environment["PATH"] = f"{cluster.work}:{cluster.environment['PATH']}"
    return lambda name, script: write(cluster.work / name, f"#!/bin/sh\n{script}\n", 0o755)


def open_page(name, client):
    """A prompt among the files that the page shows, and all of its blocks."""
    for path, text in shown_files(name).items():
        write(client.cluster.work / path, text)
    return Prompt(client), [block for blocks in read_page(name).values() for block in blocks]


def shorten(path, *arrays):
    text = path.read_text()
    for array in arrays:
        assert f'"{array}"' in text
        text = text.replace(f'"{array}"', '"1-3"')
    path.write_text(text)


def wait_for_all(agent):
    agent.wait(*agent.jobs())


def test_jobs(cluster, witness, program):
    for name in "render.sh", "assemble.sh", "clean.sh":
        program(name, witness.note(name))
    program("blender", 'echo "$@"')
    program("make", 'echo "$@" $CC')
    agent = cluster.add("solo", *LARGE, cpus=8)
    prompt, (file, chunks, after, film) = open_page("jobs.md", agent)

    render, make = prompt.run(file).split()[-2:]
    agent.wait(render, make)
    assert agent.shoal("logs", render).stdout == "-b a.blend\n" * 24
    assert agent.shoal("logs", make).stdout == "-j4 clang\n"

    job = prompt.run(chunks).strip()
    agent.wait(job)
    assert agent.shoal("logs", job).stdout.splitlines() == [
        f"-b a.blend -s {first} -e {first + 9} -a" for first in range(1, 240, 10)]

    prompt.run(after, scaled={"1-240": "1-3"})
    wait_for_all(agent)
    shorten(cluster.work / "film.jsonl", "1-240", "1-120")
    prompt.run(film._replace(shown=[]))
    wait_for_all(agent)
    assert witness.labels() == [*["render.sh"] * 3, "assemble.sh",
                                *["render.sh"] * 6, "assemble.sh", "clean.sh"]


def test_constraints_and_why(cluster, witness, program):
    program("render", witness.note("render"))
    alder = cluster.add("alder", "--memory", "16G", "--attr", "cpu_flags=[avx2]")
    cluster.add("birch", *LARGE, "--attr", "cpu_flags=[sse2]")
    prompt, (submit, match, evaluate, picky) = open_page("constraints.md", alder)
    prompt.watch(match)
    Prompt(cluster.offline).run(evaluate)
    prompt.run(submit)
    wait_for_all(alder)
    assert witness.nodes("render") == ["alder"]

    prompt, (why,) = open_page("why.md", alder)
    prompt.watch(why)

    night = cluster.add("night", *shlex.split(picky.script)[2:])
    night.shoal("queue", "set", "night")
    for queue, machines in ("default", []), ("night", ["night"]):
        found = night.shoal("match", "--require", "name=night", "--queue", queue, "--json",
                            status=None)
        assert [machine["name"] for machine in json.loads(found.stdout)] == machines


def test_policy(cluster, workload):
    workload.install(cluster.work / "frame")
    agent = cluster.add("solo", cpus=25)
    prompt, (block,) = open_page("policy.md", agent)
    prompt.run(block)
    workload.await_running(20)
    (job,) = agent.jobs()
    assert "maya" in agent.await_reason(job, "limit")
    assert {queue["name"]: queue["quota"] for queue in agent.json("queues")} == {
        "default": None, "render": 15, "dev": 10}
    assert workload.peak() == 20


def test_files(cluster, program):
    program("render.sh", "mkdir -p frames\n"
            "cat scene.blend > frames/$(printf %04d $SHOAL_TASK_INDEX).png")
    program("cut.sh", "ls frames > film.mp4")
    write(cluster.work / "scene.blend", "scene")
    write(cluster.work / "textures/wood")
    agent = cluster.add("solo", cpus=2)
    prompt, (frames, film) = open_page("files.md", agent)
    agent.wait(prompt.run(frames, scaled={"1-240": "1-2"}).strip())
    assert tree(cluster.work / "frames") == {"0001.png": "scene", "0002.png": "scene"}

    shorten(cluster.work / "film.jsonl", "1-240")
    prompt.run(film._replace(shown=[]))
    wait_for_all(agent)
    assert (cluster.work / "film.mp4").read_text() == "0001.png\n0002.png\n0003.png\n"


def test_tasks(cluster, program):
    program("render", "cat; echo $SHOAL_TASK_INDEX >&2")
    write(cluster.work / "scene.txt", "scene")
    (cluster.work / "logs").mkdir()
    agent = cluster.add("solo")
    prompt, (streams, _) = open_page("tasks.md", agent)
    job = prompt.run(streams, scaled={"1-240": "1-2"}).strip()
    agent.wait(job)
    assert tree(cluster.work / "logs") == {
        f"{job}.001.out": "scene", f"{job}.002.out": "scene", f"{job}.err": "1\n2\n"}


def test_moving(cluster, program):
    program("prepare.sh", "echo prepared")
    agent = cluster.add("solo", *LARGE, cpus=2)
    prompt, (files, dry_run, submit) = open_page("moving.md", agent)
    prompt.run(files)
    Prompt(cluster.offline).run(dry_run)
    prompt.run(submit)
    assert (cluster.work / "prepare.3.out").read_text() == "prepared\n"


def test_the_simulator(cluster):
    prompt, (study,) = open_page("simulator.md", cluster.offline)
    prompt.run(study)


def test_the_configuration_file_and_the_attribute_script(cluster):
    (file,) = read_page("agent.md")["The configuration file"]
    (script,) = read_page("machines.md")["Attributes from a script"]
    assert "alder, birch" in file.script
    seed = cluster.add("seed")
    write(cluster.root / "agent.conf", file.script.replace("alder, birch", seed.address))
    write(cluster.root / "attributes", script.script.replace("/scratch", "/tmp"), 0o755)
    agent = cluster.define("cedar")
    agent.options = ["--config", "agent.conf", "--attr-script", "attributes"]
    agent.key_file = None
    agent.start()
    cluster.await_converged()
    await_attributes(agent, seen_by=seed, cpus=30, dongle=2, site="oslo", rack=12)
    assert seed.nodes()["cedar"]["accept"].split() == (
        'job.owner == "ada" || job.priority >= 50'.split())
    wait_until(lambda: {"scratch_free", "has_data"} <= set(seed.nodes()["cedar"]["attributes"]),
               "the script has run")
    await_log(agent, "info: ready: cedar at ", ", socket ")
