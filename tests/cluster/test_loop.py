"""What hangs holds up only those who need it, and never the agent's loop."""

import fcntl
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from harness import PATIENCE_S, needs_root, wait_until
from harness.checks import holds_for
from harness.rest import Rest
from harness.sticky import StickyAccounts


@pytest.mark.parametrize("is_local", [True, False])
def test_an_agent_works_while_a_read_of_output_hangs(cluster, front, is_local):
    worker = cluster.agents[1]
    asker = worker if is_local else front
    job, other = (front.submit("--", "echo", word) for word in ("hello", "other"))
    front.wait(job, other)
    (stored,) = (worker.data_dir / "output" / job).glob("*.out")
    with stored.open() as file:
        # Whoever else opens the file waits until this lease on it has been given up.
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        logs = asker.spawn("logs", job)
        wait_until(lambda: fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_WRLCK, "the read hangs")
        holds_for(2.5, lambda: logs.poll() is None, "it waits, and a peer asks again and again")
        assert asker.shoal("logs", other).stdout == "other\n"
        assert logs.poll() is None
    assert logs.communicate(timeout=PATIENCE_S) == ("hello\n", "")


@needs_root
def test_an_agent_works_while_accounts_cannot_be_looked_up(cluster, accounts):
    agent = cluster.define("solo", "--http", 0, prefix=accounts.as_root())
    directory = StickyAccounts(agent)
    api = Rest(agent.start())
    alice = agent.client(accounts.as_user("alice"))
    token = alice.shoal("token").stdout.strip()
    with ThreadPoolExecutor() as threads, closing(api.connect()) as impatient:
        with directory.stuck():
            submit = alice.spawn("submit", "--hold", "true")
            request = threads.submit(api.get, "/v1/token", token=token)
            impatient.sendall(api.head("GET /v1/jobs").replace(api.token.encode(), token.encode()))
            wait_until(lambda: directory.calls_held_up() == 3, "all three wait")
            impatient.close()
            agent.shoal("token", "revoke", "--user=bob")
            assert api.get("/v1/jobs") == [] and submit.poll() is None
        assert request.result()["user"] == "alice"
    assert submit.wait(PATIENCE_S) == 0
    assert [job["owner"] for job in agent.jobs().values()] == ["alice"]


@needs_root
def test_an_agent_stops_while_accounts_cannot_be_looked_up(cluster, accounts):
    agent = cluster.define("solo", prefix=accounts.as_root())
    directory = StickyAccounts(agent)
    alice = agent.start().client(accounts.as_user("alice"))
    with directory.stuck():
        submit = alice.spawn("submit", "--hold", "true")
        wait_until(directory.calls_held_up, "the look-up hangs")
        agent.stop()
    assert submit.wait(PATIENCE_S) == 1
