"""Old finished jobs are only summaries in memory, and users cannot tell."""

import json
import sqlite3
from contextlib import closing

from harness import wait_until

# With so many later ones finished, a job is in the archive.
FILLERS = 5000


def count_summaries(agent):
    """Of an agent that is stopped."""
    with closing(sqlite3.connect(agent.data_dir / "store.db")) as store:
        return store.execute("SELECT count(*) FROM summaries").fetchone()[0]


def damage_summaries(agent):
    """Every other one, and each in one of three ways."""
    with closing(sqlite3.connect(agent.data_dir / "store.db")) as store, store:
        for place, change in enumerate(["sum = sum + 1", "bytes = x''", "bytes = x'c1c1'"]):
            store.execute(f"UPDATE summaries SET {change} WHERE seq % 6 = {2 * place}")


def test_archived_jobs_are_shown_retried_and_waited_for_across_restarts(cluster, witness):
    agent = cluster.add("solo")
    keyed = ["--idempotency-key", "once", "--name", "keyed", "--priority", 7]
    good = agent.submit(*keyed, *witness.task("good", "echo hello"))
    bad = agent.submit("--name", "bad", *witness.task("bad", "exit 3"))
    agent.wait(good, bad, status=1)
    shown = [agent.show(good), agent.show(bad)]
    listed = agent.json("jobs", "--all")

    filler = json.dumps({"command": ["true"], "after": bad}) + "\n"
    fillers = agent.shoal("submit", "-f", "-", input=filler * FILLERS).stdout.split()
    wait_until(lambda: agent.json("status")["jobs"]["cancelled"] == FILLERS, "all are cancelled")

    def is_archived():
        agent.stop()
        count = count_summaries(agent)
        damage_summaries(agent)
        agent.start()
        return count > 0

    wait_until(is_archived, "there are summaries on disk")
    everything = agent.json("jobs", "--all")
    assert everything[:2] == listed
    assert [job["id"] for job in everything[2:]] == fillers
    assert agent.json("jobs", "--all", "--name", "key*") == listed[:1]
    assert agent.json("status")["jobs"]["succeeded"] == 1
    assert [agent.show(good), agent.show(bad)] == shown
    assert not agent.shoal("events", "--job", good).stdout, "reading it back is no news"
    assert agent.shoal("logs", good).stdout == "hello\n"
    assert agent.submit(*keyed, *witness.task("good")) == good
    agent.wait(agent.submit("--after", good, *witness.task("next")))
    agent.shoal("retry", bad)
    witness.await_starts("bad", 2)
    assert sorted(witness.labels()) == ["bad", "bad", "good", "next"]
