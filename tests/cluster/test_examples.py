"""The READMEs of docs/examples, on machines that cannot see the submit directory (if run by root).

Where an example would work, it runs `sleep`. Here that is a task that the test holds.
"""

import itertools
import shutil
from pathlib import Path

import pytest

from harness import wait_until
from harness.checks import await_attributes
from harness.files import hiding, make_home, tree
from harness.pages import DOCS, Prompt, read_page


@pytest.fixture
def home(cluster, workload):
    workload.install(cluster.root / "stand-ins/sleep")
    cluster.environment["PATH"] = f"{cluster.root}/stand-ins:{cluster.environment['PATH']}"
    return make_home(cluster)


def open_example(name, front, home):
    """A prompt in a copy of its folder, and the blocks of its README."""
    shutil.copytree(DOCS / "examples" / name, home, dirs_exist_ok=True)
    (blocks,) = read_page(f"examples/{name}/README.md").values()
    return Prompt(front, home), blocks


def test_a_test_matrix(cluster, workload, home):
    front = cluster.add("front", cpus=0)
    lab1, lab2 = (cluster.add(name, cpus=9, prefix=hiding(home.parent))
                  for name in ("lab1", "lab2"))
    prompt, (describe, submit, waiting, equip, results) = open_example("test-matrix", front, home)
    prompt.run(describe)
    await_attributes(lab2, seen_by=lab1, booted="fedora40")
    prompt.run(submit)
    workload.await_running(8)
    workload.finish_all()
    prompt.watch(waiting)
    wait_until(lambda: len(front.json("jobs")) == 1, "one job is left")
    assert len(workload.started()) == 8
    prompt.run(equip)

    # Both can boot fedora40, so there the preference decides.
    machines = {"debian12": "lab1", "fedora40": "lab2", "freebsd14": "lab2"}
    assert prompt.run(results).splitlines() == [
        f"{program} on {os}: passed on {machines[os]}"
        for os, program in itertools.product(machines, ("disk", "net", "usb"))]
    assert len(workload.started()) == 9


def test_a_render_whose_files_travel(cluster, workload, home):
    front = cluster.add("front", cpus=0)
    for name, cpus in ("small", 1), ("large", 2):
        cluster.add(name, cpus=cpus, prefix=hiding(home.parent))
    prompt, (submit, waiting, film) = open_example("render", front, home)
    before = tree(home)
    prompt.run(submit)
    first, *rest = starts = workload.await_running(3)
    assert sorted(start.index for start in starts) == [1, 5, 9]
    assert sorted(start.node for start in starts) == ["large", "large", "small"]
    prompt.watch(waiting)

    workload.finish(*rest)
    wait_until(lambda: len(list(home.glob("frames/*.txt"))) == 8, "two chunks are back")
    front.await_reason(prompt["jobs"].split()[1], "dependency")
    workload.finish(first)
    prompt.run(film)
    frames = {f"frames/{i:02}.txt": f"{i:02}{' ' * i}><>\n" for i in range(1, 13)}
    assert tree(home) == {**before, **frames, "film.txt": "".join(frames.values())}


def device_of(start):
    variables = Path(f"/proc/{start.pid}/environ").read_text().split("\0")
    device = dict(text.split("=", 1) for text in variables[:-1])["CUDA_VISIBLE_DEVICES"]
    assert device and "," not in device
    return start.node, device


def test_a_sweep_with_gpus_retries_and_a_licence(cluster, workload, home):
    front = cluster.add("front", "--gpus", "0", cpus=4)
    for name in "gpu1", "gpu2":
        cluster.add(name, "--gpus", "2", cpus=4, prefix=hiding(home.parent))
    prompt, (declare, submit, waiting, best) = open_example("sweep", front, home)
    prompt.run(declare)
    prompt.run(submit)
    workload.await_running(3)
    prompt.watch(waiting)
    for _ in range(2):
        starts = workload.await_running(3)
        assert len(set(map(device_of, starts))) == 3
        workload.finish(*starts)
    workload.finish_all()
    prompt.run(best)

    assert workload.peak() == 3
    assert {start.node for start in workload.started()} == {"gpu1", "gpu2"}
    assert sorted((start.index, start.attempt) for start in workload.started()) == sorted(
        [*((index, 1) for index in range(1, 9)), (7, 2), (8, 2)])
    assert sorted(tree(home / "results")) == [f"{index}.txt" for index in range(1, 9)]
