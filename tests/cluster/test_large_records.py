"""What would not fit in one record of the log."""

from harness import wait_until
from harness.checks import await_dead

TASKS = 750000  # each takes three bytes to name, as they are 200 apart


def await_all(agent, job, state):
    wait_until(lambda: job in agent.jobs() and agent.jobs()[job]["counts"][state] == TASKS,
               f"all tasks are {state}")


def test_scattered_tasks_are_lost_and_retried_and_their_steward_leaves(cluster):
    steward = cluster.add("steward", cpus=0)
    job = steward.submit("--at-most-once", "--array", f"1-{TASKS * 200}x200", "--", "true")
    heir = cluster.add("heir", cpus=0)
    await_all(heir, job, "pending")
    steward.power_off()
    await_dead([heir], [steward])
    heir.shoal("node", "forget", "steward")
    await_all(heir, job, "lost")
    heir.shoal("retry", job)
    await_all(heir, job, "pending")
    last = cluster.add("last", cpus=0)
    await_all(last, job, "pending")
    heir.shoal("leave")
    heir.await_clean_exit()
