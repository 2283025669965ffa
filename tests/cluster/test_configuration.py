"""The configuration file and SIGHUP, attributes that change, and the log."""

import re
import signal

from harness import is_running, wait_until
from harness.checks import await_attributes, await_log


def define_configured(cluster, text):
    """An agent whose only flag is --config, and that file."""
    agent = cluster.define("alder")
    file = cluster.root / "etc/agent.conf"
    file.parent.mkdir()
    fixed = (f"[agent]\nname = alder\ndata-dir = ../alder\nlisten = {agent.address}\n"
             "key-file = ../cluster.key\ncgroup = off\n")
    file.write_text(fixed + text)
    agent.arguments = lambda: ["agent", "--config", "etc/agent.conf"]

    def reload(text, outcome="reloaded the configuration"):
        count = agent.log().count(outcome)
        file.write_text(fixed + text)
        agent.signal(signal.SIGHUP)
        wait_until(lambda: agent.log().count(outcome) > count, f"it says {outcome}")
    return agent, reload


def write_script(path, text):
    """In one step, since it may be running."""
    draft = path.with_suffix(".new")
    draft.write_text(f"#!/bin/sh\n{text}\n")
    draft.chmod(0o755)
    draft.rename(path)


def test_sighup_changes_what_it_can_and_leaves_tasks_alone(cluster, witness):
    other = cluster.add("other", cpus=0)
    agent, reload = define_configured(cluster, "cpus = 1\nattr = site=oslo\nattr = old=1\n")
    await_attributes(agent.start(), cpus=1, site="oslo", old=1)
    gate = witness.gate()
    long = agent.submit(*witness.task("long", gate))
    (start,) = witness.await_starts("long")

    good = (f"cpus = 2\nattr = site=rome\nresource = dongle=1\njoin = {other.address}\n"
            "accept = job.priority > 0\n")
    reload(good + "transient = yes\n")
    await_log(agent, "info", "changed: join, cpus, resource, attr, accept")
    await_log(agent, "warning", "only a restart can change transient")
    cluster.await_converged()
    await_attributes(agent, seen_by=other, cpus=2, site="rome", old=None, dongle=1)
    refused = agent.submit(*witness.task("refused"))
    agent.shoal("run", "--priority", 1, "--resource", "dongle=1", "--", "true")
    assert not witness.starts("refused")

    reload("cpus = 0\nmemroy = 1G\n", "keeping the old configuration")
    await_log(agent, "warning", "agent.conf:8", "did you mean 'memory'")
    assert "memroy" in agent.shoal("restart", status=1).stderr
    reload(good + "cgroup = absent\n")
    assert "--cgroup: cannot find" in agent.shoal("restart", status=1).stderr
    reload("cpus = 0\nattr-script = absent\n", "keeping the old configuration")
    await_attributes(agent, cpus=2, site="rome")

    reload("cpus = 2\n")
    agent.wait(refused)
    reload("cpus = 0\n")
    await_attributes(agent, cpus=0)
    assert is_running(start.pid)
    gate.open()
    agent.wait(long)
    assert witness.labels() == ["long", "refused"]


def test_bad_configuration_stops_the_start_and_leaves_no_trace(cluster):
    data_dir = cluster.root / "data"
    (cluster.work / "bad.conf").write_text("cpus = 1\naccept = job.cpus <\n")
    for options, words in [(["--config", "bad.conf"], ["bad.conf:2: accept", "^"]),
                           (["--config", "absent.conf"], ["absent.conf"]),
                           (["--cgroup", "absent"], ["--cgroup"]),
                           (["--favor", "1 +* 2"], ["--favor", "^"])]:
        result = cluster.offline.shoal("agent", "--data-dir", data_dir, *options, status=2)
        assert all(word in result.stderr for word in words), result.stderr
    assert not data_dir.exists()


def test_a_script_gives_attributes_which_outlast_a_brief_failure(cluster):
    script = cluster.root / "etc/attributes"
    settings = "attr = level=0\nattr-script = attributes\nattr-period = 100ms\n"
    agent, reload = define_configured(cluster, settings)
    write_script(script, "echo level=1; echo 'tags = [a, b]'; echo cpus=3")
    await_attributes(agent.start(), level=1, tags=["a", "b"], cpus=3)

    for level, (text, words) in enumerate([
            ("echo level=9; echo no sensor >&2; exit 3", "status 3 (no sensor)"),
            ("echo level=9; echo nonsense", "line 2"),
            ("exec yes level=9", "more than 65536 bytes")], start=2):
        write_script(script, text)
        await_log(agent, "warning", "attribute script", words)
        await_attributes(agent, level=level - 1)
        write_script(script, f"echo level={level}")
        await_attributes(agent, level=level, tags=None)

    runs = cluster.root / "runs"
    write_script(script, f"echo >>{runs}; exit 4")
    wait_until(lambda: runs.exists() and len(runs.read_text()) >= 3, "it has failed three times")
    assert agent.log().count("status 4") == 1
    reload("attr = level=0\n")
    await_attributes(agent, level=0)


def test_nothing_that_a_script_starts_outlives_it(cluster):
    script, pids = cluster.root / "etc/attributes", cluster.root / "pids"
    agent, reload = define_configured(cluster, "attr-script = attributes\nattr-timeout = 1h\n")
    strays = (f"(setsid sleep 600 & echo $! >{pids}.new); sleep 600 & echo $! $$ >>{pids}.new\n"
              f"mv {pids}.new {pids}\n")

    def await_strays():
        wait_until(pids.exists, "the script has started its children")
        found = [int(word) for word in pids.read_text().split()]
        pids.unlink()
        return found

    def await_gone(found):
        wait_until(lambda: not any(map(is_running, found)), "the script's processes are gone")

    write_script(script, strays + "echo done=true")
    await_attributes(agent.start(), done=True)
    assert not any(map(is_running, await_strays()))

    write_script(script, strays + "wait")
    agent.signal(signal.SIGHUP)
    hung = await_strays()
    agent.shoal("run", "--", "true")
    write_script(script, "exec sleep 600")
    reload("attr-script = attributes\nattr-timeout = 200ms\n")
    await_gone(hung)
    await_log(agent, "did not finish within 200ms")

    write_script(script, strays + "wait")
    reload("attr-script = attributes\nattr-timeout = 1h\n")
    hung = await_strays()
    agent.kill()
    await_gone(hung)


def test_node_set_wins_changes_capacity_and_outlasts_a_restart(cluster):
    front = cluster.add("front", cpus=0)
    worker = cluster.add("worker", "--attr", "site=oslo", "--resource", "dongle=0", cpus=1)
    wide = front.submit("--cpus", 4, "--resource", "dongle=2", "--require", "site=rome", "true")
    front.shoal("node", "set", "worker", "site=rome", "cpus=4", "dongle=2")
    front.wait(wide)
    await_log(worker, "node set", "site=rome")

    worker.kill()
    await_attributes(worker.start(), site="rome", cpus=4, dongle=2)
    front.shoal("node", "set", "worker", "site=", "cpus=", "dongle=many")
    await_attributes(worker, seen_by=front, site="oslo", cpus=1, dongle=0)
    await_log(worker, "warning", "ignoring dongle=many")

    front.shoal("node", "drain", "worker")
    await_log(worker, "info: drained")
    front.shoal("node", "resume", "worker")
    await_log(worker, "info: resumed")


def test_the_log_names_failures_at_a_bounded_rate_and_all_tasks_on_request(cluster):
    agent, reload = define_configured(cluster, "cpus = 4\n")
    quiet = agent.start().submit("true")
    agent.wait(quiet)
    broken = agent.submit("--name", "broken", "--array", "1-30", "--", "sh", "-c", "exit 3")
    agent.wait(broken, status=1)
    named = re.findall(rf"warning: task {broken}:\d+ \(broken, of \S+\) failed after .*status 3",
                       agent.log())
    assert quiet not in agent.log() and named

    reload("cpus = 4\nlog-level = debug\n")
    loud = agent.submit("--", "/no/such\n\x1b[2Jprogram")
    agent.wait(loud, status=1)
    await_log(agent, f"debug: task {loud}", "starts")
    await_log(agent, f"warning: task {loud}", "cannot-start", r"\x0a\x1b[2J")
    agent.stop()
    (untold,) = re.findall(r"more tasks ended badly: (\d+) failed", agent.log())
    assert len(named) == 10 and int(untold) == 20
    for line in agent.log().splitlines():
        assert re.match(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z (debug|info|warning): ", line)
