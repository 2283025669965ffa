"""Limits that bite, and what a task is given. The many small cases are unit tests of the runner."""

HOG = ["sh", "-c", "echo filling >&2; dd if=/dev/zero count=1 bs=48M | sleep 600"]


def test_a_task_over_its_memory_fails_and_is_told_why(cluster):
    agent = cluster.add("solo", "--memory", "1G")
    assert "process-tree" in agent.shoal("status").stdout
    job = agent.submit("--memory", "32M", "--", *HOG)
    agent.wait(job, status=1)
    (task,) = agent.show(job)["tasks"]
    assert (task["state"], task["exit_code"]) == ("failed", 137)
    assert "memory limit of 32M" in agent.shoal("show", job).stdout
    first, last = agent.shoal("logs", job, "--stderr").stdout.splitlines()
    assert first == "filling" and "memory limit of 32M" in last and "--memory" in last


def test_chunks_and_gpus_reach_the_tasks_and_their_output_reaches_its_files(cluster):
    agent = cluster.add("solo", "--gpus", "2", cpus=2)
    folder = cluster.root / "render"
    folder.mkdir()
    (folder / "in").write_text("fed\n")
    # Each waits for the other, so that they hold their GPUs at the same time.
    script = """cat; echo $SHOAL_CHUNK_FIRST-$SHOAL_CHUNK_LAST: $SHOAL_CHUNK_INDEXES
                echo $CUDA_VISIBLE_DEVICES >&2
                until test $(wc -l <err) = 2; do sleep 0.05; done"""
    job = agent.submit("--array", "1-9x2", "--chunk", "3", "--gpus", "1", "--cwd", folder,
                       "--env", "CUDA_VISIBLE_DEVICES=7", "--stdin", "in", "--stdout", "%j.%02a",
                       "--stderr", "err", "--", "sh", "-c", script)
    agent.wait(job)
    assert (folder / f"{job}.01").read_text() == "fed\n1-5: 1 3 5\n"
    assert (folder / f"{job}.07").read_text() == "fed\n7-9: 7 9\n"
    devices = set((folder / "err").read_text().split())
    assert len(devices) == 2 and "7" not in devices
