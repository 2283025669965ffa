"""Arrays, dependencies and retries, as their user sees them."""

import json
import os
import pty
import select

from harness import PATIENCE_S


def submit_file(agent, *jobs):
    return agent.shoal("submit", "-f", "-", input=json.dumps(jobs)).stdout.split()


def test_a_file_runs_in_the_order_of_its_dependencies(cluster, front, witness):
    gate = witness.gate()
    film, *shots, broken, skipped, also_skipped, clean = submit_file(
        front,
        {"name": "film", "command": witness.command("film"), "after": "shot", "priority": 9},
        {"name": "shot", "command": witness.command("shot", gate), "array": "1-5", "chunk": 2},
        {"name": "shot", "command": witness.command("shot")},
        {"name": "broken", "command": ["false"], "after": "film"},
        {"name": "skipped", "command": witness.command("skipped"), "after": ["film", "broken"]},
        {"command": witness.command("skipped"), "after": "skipped"},
        {"command": witness.command("clean"), "after_any": "skipped"})
    witness.await_starts("shot")
    front.await_reason(film, "dependency")
    assert sorted(other["id"] for other in front.show(film)["dependencies"]) == sorted(shots)
    assert f"{shots[0]} (shot): " in front.shoal("show", film).stdout
    gate.open()
    front.wait(film, clean)
    front.wait(skipped, also_skipped, status=1)
    assert witness.labels() == [*["shot"] * 4, "film", "clean"]
    assert [(task["index"], task["last_index"]) for task in front.show(shots[0])["tasks"]] == [
        (1, 2), (3, 4), (5, 5)]
    assert front.show(skipped).items() >= {"state": "cancelled",
                                           "failed_dependency": broken}.items()
    assert f"dependency {broken} did not succeed" in front.shoal("show", skipped).stdout

    elsewhere = cluster.agents[1].submit("--", "true")
    front.shoal("run", "--after", f"{film},{elsewhere}", "--after-any", broken, "--", "true")
    for array in [], ["--array", "1-2"]:
        cancelled = front.shoal("run", *array, "--after", broken, "--", "true", status=1)
        assert f"cancelled, because its dependency {broken} did not succeed" in cancelled.stderr
    before = set(front.jobs())
    unknown = film.split("-")[0] + "-999999"
    assert unknown in front.shoal("submit", "--after", unknown, "--", "true", status=2).stderr
    assert set(front.jobs()) == before


def test_every_attempt_is_shown_and_retry_runs_only_what_failed(cluster, witness):
    agent = cluster.add("solo")
    script = 'test $SHOAL_TASK_INDEX != 3 || test $SHOAL_ATTEMPT = 3 || exit 7'
    job = agent.submit("--array", "5-1x2", "--retries", "1", *witness.task("frame", script))
    agent.wait(job, status=1)
    assert [start.index for start in witness.starts() if start.attempt == 1] == [5, 3, 1]
    agent.shoal("retry", job)
    agent.wait(job)
    assert sorted(start.index for start in witness.starts()) == [1, 3, 3, 3, 5]
    attempts = agent.show(f"{job}:3")["tasks"][0]["attempts"]
    assert [(each["attempt"], each["state"], each["exit_code"], each["node"]) for each in attempts
            ] == [(1, "failed", 7, "solo"), (2, "failed", 7, "solo"), (3, "succeeded", 0, "solo")]
    assert all(each["peak_memory"] > 0 and each["start"] <= each["end"] for each in attempts)
    rows = agent.shoal("show", f"{job}:3").stdout.splitlines()[-3:]
    assert [row.split()[1] for row in rows] == ["(failed)", "(failed)", "succeeded"]

    result = agent.shoal("run", "--array", "4", "--stdout", "out.%a", "--", "echo", "hello")
    assert result.stdout == "" and "out.4, on solo" in result.stderr
    assert (cluster.work / "out.4").read_text() == "hello\n"
    assert "out.4, on solo" in agent.shoal("logs", list(agent.jobs())[-1]).stderr


def test_a_retry_that_a_dependency_would_cancel_again_is_refused(cluster, solo, witness):
    last, middle, first, clean = submit_file(
        solo,
        {"command": witness.command("last"), "after": "middle"},
        {"name": "middle", "command": witness.command("middle"), "after": "first"},
        {"name": "first", "command": ["test", "-e", "mended"]},
        {"command": witness.command("clean"), "after_any": "first", "hold": True})
    solo.wait(last, middle, first, status=1)
    for jobs, cause in ([last], middle), ([middle], first), ([last, middle], first):
        refusal = solo.shoal("retry", *jobs, status=1).stderr
        assert f"waits for job {cause}, which did not succeed: retry that job too" in refusal
        assert [solo.show(job)["failed_dependency"] for job in (last, middle)] == [middle, first]
    assert "0 of the 2 were changed" in refusal
    solo.shoal("cancel", clean)
    solo.shoal("retry", clean)  # any end will do for it

    (cluster.work / "mended").touch()
    solo.shoal("retry", last, middle, first)
    solo.wait(last)
    assert witness.labels() == ["middle", "last"]


def read_until(terminal, text):
    seen = ""
    while text not in seen:
        assert select.select([terminal], [], [], PATIENCE_S)[0], f"{text!r} is not in {seen!r}"
        seen += os.read(terminal, 4096).decode()


def test_wait_draws_its_progress_only_on_a_terminal(solo, witness):
    gates = [witness.gate(), witness.gate()]
    jobs = [solo.submit(*witness.task("step", gate)) for gate in gates]
    terminal, device = pty.openpty()
    try:
        drawing = solo.spawn("wait", *jobs, stderr=device)
        plain = solo.spawn("wait", *jobs)
        read_until(terminal, "-] 0/2")
        gates[0].open()
        read_until(terminal, " left")
        solo.shoal("wait", *jobs, "--timeout", "100ms", stderr=device, status=124)
        gates[1].open()
        assert plain.communicate(timeout=PATIENCE_S) == ("", "")
        assert drawing.wait(PATIENCE_S) == 0 and plain.returncode == 0
    finally:
        os.close(terminal)
        os.close(device)
