"""What `show` and `why` tell of tasks: their chunks, their directories, and what holds them up."""

from harness.rest import Rest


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
