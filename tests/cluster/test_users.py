"""A root agent runs each task as its owner."""

from harness import Accounts, needs_root

pytestmark = needs_root


def test_a_task_runs_as_its_owner_with_the_owners_groups(cluster, accounts):
    front = cluster.add("front", cpus=0, prefix=accounts.as_root())
    cluster.add("worker", prefix=accounts.as_root())
    script = 'id -un; id -run; id -gn; id -Gn; echo "$USER $HOME"; touch "by-$USER"'
    for name, groups in [("alice", "alice artists render"), ("bob", "bob")]:
        user = front.client(accounts.as_user(name))
        job = user.submit("--", "sh", "-c", script)
        user.wait(job)
        assert user.show(job)["owner"] == name
        assert user.shoal("logs", job).stdout.splitlines() == [
            name, name, name, groups, f"{name} {accounts.home(name)}"]
        assert (cluster.work / f"by-{name}").stat().st_uid == accounts.home(name).stat().st_uid


def test_a_task_has_only_its_owners_rights(cluster, accounts):
    agent = cluster.add("solo", prefix=accounts.as_root())
    bob = agent.client(accounts.as_user("bob"))
    bob.shoal("run", "--", "test", "-r", cluster.key_file, status=1)
    result = bob.shoal("run", "--cwd", accounts.home("alice"), "--", "pwd", status=None)
    assert result.returncode != 0 and result.stdout == ""
    assert str(accounts.home("alice")) in result.stderr


def test_a_task_fails_clearly_where_its_owner_is_unknown(cluster, accounts, witness):
    front = cluster.add("front", cpus=0, prefix=accounts.as_root())
    cluster.add("worker", prefix=Accounts(cluster.root / "fewer", ["bob"]).as_root())
    alice = front.client(accounts.as_user("alice"))
    job = alice.submit(*witness.task("job"))
    alice.wait(job, status=1)
    assert any("alice" in line and "user" in line and "worker" in line
               for line in alice.shoal("show", job).stdout.splitlines())
    assert witness.starts() == []
