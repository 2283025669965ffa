"""The data directory of an agent that has left is a whole backup."""

import subprocess

from harness import wait_until


def test_a_backup_holds_the_script_and_environment_of_a_waiting_job(cluster):
    machines = [cluster.add(name, lease="3s") for name in ("alder", "birch")]
    (cluster.work / "job.sh").write_text(
        '#!/bin/sh\n#SBATCH --hold\necho "$GREETING from the script" >greeting\n')
    job = machines[0].client(["env", "GREETING=hello"]).submit("-f", "job.sh")
    (cluster.work / "job.sh").unlink()
    backup = cluster.add("backup", "--transient", cpus=0)
    wait_until(lambda: job in backup.jobs() and backup.json("status")["synced"], "it has caught up")
    backup.stop()
    assert "no whole backup" not in backup.log()
    for agent in machines:
        agent.wipe()

    restored = cluster.define("restored", lease="3s")
    subprocess.run(["cp", "-a", backup.data_dir, restored.data_dir], check=True)
    restored.start()
    wait_until(lambda: restored.json("status")["synced"], "it has given up on its peers")
    for agent in machines:
        restored.shoal("node", "forget", agent.name)
    restored.shoal("release", job)
    restored.wait(job)
    assert (cluster.work / "greeting").read_text() == "hello from the script\n"
