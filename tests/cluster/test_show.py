"""What `show` and `why` tell of tasks: their chunks, their directories, and what holds them up."""

from harness import needs_root, wait_until
from harness.files import hiding, make_home
from harness.hung import HungMount, needs_fuse
from harness.namespaces import Namespace
from harness.rest import Rest


def task_of(agent, job):
    (task,) = agent.show(job)["tasks"]
    return task


def test_any_index_names_its_chunk(cluster, witness):
    solo = cluster.add("solo", "--http", 0, cpus=3)
    api = Rest(solo)
    gate = witness.gate()
    script = f"echo $SHOAL_TASK_INDEX; [ $SHOAL_TASK_INDEX = 1 ] || {gate}"
    job = solo.submit("--array=1-3,7-9", "--chunk=2", *witness.task("chunk", script))
    solo.wait(f"{job}:2")
    assert solo.shoal("logs", f"{job}:2").stdout == "1\n"
    assert api.get(f"/v1/jobs/{job}:2/logs?format=text") == b"1\n"
    for index, chunk in {1: (1, 2), 2: (1, 2), 3: (3, 7), 7: (3, 7), 9: (8, 9)}.items():
        for shown in solo.show(f"{job}:{index}"), api.get(f"/v1/jobs/{job}:{index}"):
            assert [(task["index"], task["last_index"]) for task in shown["tasks"]] == [chunk]
    for index in 0, 5, 10:
        assert f"has no task {index}" in solo.shoal("show", f"{job}:{index}", status=1).stderr

    solo.shoal("cancel", f"{job}:7")
    solo.wait(f"{job}:7", status=1)
    assert solo.show(f"{job}:8")["tasks"][0]["state"] != "cancelled"
    api.ask("DELETE", f"/v1/jobs/{job}:9")
    solo.wait(job, status=1)
    states = [task["state"] for task in solo.show(job)["tasks"]]
    assert states == ["succeeded", "cancelled", "cancelled"]


@needs_root
def test_show_gives_the_directory_of_each_attempt(cluster, witness):
    home = make_home(cluster)
    front = cluster.add("front")
    cluster.add("worker", prefix=hiding(home.parent))
    for node in "front", "worker":
        gate = witness.gate()
        job = front.submit("--require", f'name == "{node}"', "--retries=1",
                           *witness.task(node, f"pwd; {gate}; test $SHOAL_ATTEMPT = 2"), cwd=home)
        witness.await_starts(node)
        first = wait_until(lambda: front.shoal("logs", job).stdout.strip(), "it has printed")
        wait_until(lambda: task_of(front, job).get("directory") == first, "its holder has told")
        assert "activity" not in task_of(front, job)
        gate.open()
        front.wait(job)
        second = front.shoal("logs", job).stdout.strip()
        assert (first == second == str(home)) == (node == "front")
        assert [each["directory"] for each in task_of(front, job)["attempts"]] == [first, second]
        rows = front.shoal("show", job).stdout.splitlines()[-2:]
        assert [row.split()[-1] for row in rows] == [first, second]


def test_show_does_not_depend_on_a_silent_holder(cluster, front, witness):
    job = front.submit(*witness.task("job", witness.gate()))
    wait_until(lambda: "directory" in task_of(front, job), "its holder has told")
    cluster.agents[1].freeze()
    task = task_of(front, job)
    assert task["state"] == "running" and "directory" not in task
    assert front.json("why", job)["reason"] == "running"


def test_a_task_that_waits_for_inputs_names_the_missing_machine(cluster, witness):
    home = make_home(cluster)
    front = cluster.add("front", cpus=0, lease="2s")
    worker = cluster.add("worker", prefix=hiding(home.parent))
    bystander = cluster.add("bystander", cpus=0)
    maker = front.submit("--output=made", "--", "touch", "made", cwd=home)
    job = front.submit("--hold", "--after", maker, "--input=made", *witness.task("job"), cwd=home)
    front.wait(maker)
    front.stop()
    worker.shoal("release", job)

    doing = "fetching its inputs from front, which is not up"
    wait_until(lambda: task_of(bystander, job).get("activity") == doing, "show tells")
    wait_until(lambda: doing in bystander.shoal("show", job).stdout, "the table tells")
    wait_until(lambda: f"task 0 on worker is {doing}" in bystander.shoal("why", job).stdout,
               "why tells")
    handed_back = wait_until(lambda: task_of(bystander, job).get("handed_back"), "it gives up")
    assert handed_back["node"] == "worker" and "front" in handed_back["detail"]
    assert handed_back["detail"] in bystander.shoal("show", job).stdout
    assert not witness.starts()
    worker.shoal("cancel", job)


def test_show_says_that_a_task_failed_by_its_crashes(cluster, witness):
    front = cluster.add("front", cpus=0, lease="2s")
    worker = cluster.add("worker")
    job = front.submit("--max-crashes=1", *witness.task("job", witness.gate()))
    witness.await_starts("job")
    front.await_job(job, "running")
    worker.power_off()
    front.wait(job, status=1)
    assert "--max-crashes" in task_of(front, job)["detail"]
    for command in "show", "why":
        assert front.shoal(command, job).stdout.count("--max-crashes") == 1


@needs_fuse
def test_a_hung_path_is_named(cluster):
    home = make_home(cluster)
    front = cluster.add("front", cpus=0)
    machine = Namespace(cluster, "mount")
    cluster.add("worker", prefix=machine.prefix)
    hung = HungMount(cluster, machine, home.parent)
    job = front.submit("--cwd", home, "--", "true")
    for command in "show", "why":
        wait_until(lambda: f"{home} does not answer" in front.shoal(command, job).stdout,
                   f"{command} names the path")
    hung.end()
    front.wait(job)
