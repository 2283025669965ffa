"""The commands of docs/operations.md, on one cluster from first to last."""

import shutil
import subprocess

from harness import wait_until
from harness.checks import await_same_state
from harness.pages import Prompt, read_page


def test_the_page_of_operations(cluster):
    page = {heading: blocks for heading, blocks in read_page("operations.md").items() if blocks}
    prompts = []
    for name in ("alder", "birch"):
        agent = cluster.define(name)
        folder = cluster.work / name
        folder.mkdir()
        agent.key_file = shutil.copy(cluster.key_file, folder)
        agent.joins = [other.address for other in cluster.running()]
        prompts.append(Prompt(agent.start(), folder))
    cluster.await_converged()
    alder, birch = cluster.agents
    here = prompts[0]
    here.run(*page.pop("The doctor"), scaled={"doctor": "doctor --timeout 30"})

    make, *steps = page.pop("Rotating the key")
    here.run(make)
    new_key = shutil.copy(cluster.work / "alder/new.key", cluster.work / "birch")
    with open(new_key) as file:
        new_text = file.read()
    for step in steps:
        for prompt in prompts:
            prompt.run(step)
    assert (cluster.work / "birch/cluster.key").read_text() == new_text
    for block in page.pop("Upgrades"):
        here.run(block)

    alder.wait(alder.submit("--name", "render", "--array", "1-3", "true"))
    here.watch(*page.pop("Monitoring"))
    here.watch(*page.pop("Usage"))

    held = alder.submit("--hold", "--lease", "3s", "true")
    await_same_state(cluster.agents)
    backup = cluster.work / "alder/backup"
    try:
        assert held in here.run(*page.pop("Backups"), scaled={
            "--join alder --listen :0": f"--join {alder.address} --listen 127.0.0.1:0 --cgroup off",
            "sleep 1": "sleep 0.1"})
    finally:
        if (backup / "agent.sock").exists():
            alder.shoal("leave", "--socket", backup / "agent.sock", status=None)
    usage = alder.json("usage")
    for agent in (alder, birch):
        agent.wipe()

    restored = cluster.define("restored", lease="3s")
    restored.key_file = alder.key_file
    subprocess.run(["cp", "-a", backup, restored.data_dir], check=True)
    restored.start()
    wait_until(lambda: restored.json("status")["synced"], "it has given up on its peers")
    assert restored.json("usage") == usage
    Prompt(restored).run(*page.pop("Restoring"))
    restored.shoal("release", held)
    restored.wait(held)
    assert not page, "every block has been run"
