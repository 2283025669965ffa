"""`shoal doctor` finds real faults, and names a remedy for each."""

import json
import signal
import socket
import subprocess
import threading

from harness import needs_root, wait_until
from harness.clocks import DAY_S, Clock, needs_faketime
from harness.namespaces import RULES, Namespace, needs_network
from harness.waiting import PATIENCE_S


def examine(client, *options):
    """Each finding as a line."""
    result = client.shoal("doctor", "--json", *options, status=None)
    report = json.loads(result.stdout)
    findings = report["findings"]
    assert report["ok"] == all(finding["level"] != "problem" for finding in findings)
    assert result.returncode == (0 if report["ok"] else 1)
    assert all((finding["level"] == "ok") != bool(finding["remedy"]) for finding in findings)
    return ["{level} {check}: {text} -> {remedy}".format(**finding) for finding in findings]


def await_finding(client, start, *parts, options=(), alone=False):
    """A short timeout may blame a peer that is only slow, so it asks until the answer is right."""
    lines = []

    def is_found():
        lines[:] = examine(client, "--timeout", "500ms", *options)
        alike = [line for line in lines if line.startswith(start)]
        return (any(all(part in line for part in parts) for line in alike)
                and (len(alike) == 1 or not alone))
    try:
        wait_until(is_found, f"the doctor says {start} {parts}")
    except AssertionError as error:
        raise AssertionError("\n".join([str(error), *lines])) from None


def test_a_sound_cluster_passes_and_faults_of_keys_and_peers_do_not(cluster):
    first = cluster.add("first")
    second = cluster.define("second")
    second.key_file = cluster.root / "second.key"
    second.key_file.touch(0o600)
    second.key_file.write_text(old := cluster.key_file.read_text())
    second.joins = [first.address, second.address]
    second.start()
    cluster.await_converged()
    text = second.shoal("doctor", "--timeout", PATIENCE_S / 2).stdout
    assert f"first ({first.address}): UDP and TCP work both ways" in text
    assert "is this machine" in text and "Delegate=yes" in text and "Nothing is wrong" in text
    assert "unknown node 'third'" in second.shoal("doctor", "third", status=1).stderr

    second.key_file.chmod(0o644)
    await_finding(second, "problem key", "mode 0644", "chmod 600")
    second.key_file.chmod(0o600)
    new = cluster.new_key("new.key").read_text()
    second.key_file.write_text(new + old)
    await_finding(second, "problem key", "has changed", "SIGHUP")
    cluster.key_file.write_text(old + new)
    for agent in cluster.agents:
        agent.signal(signal.SIGHUP)
    await_finding(first, "note key", "second seals with another", options=["second"])
    cluster.key_file.write_text(old)
    second.key_file.write_text(new)
    for agent in cluster.agents:
        agent.signal(signal.SIGHUP)
    await_finding(first, "problem key", "second (", "has another cluster key")
    await_finding(second, "problem key", f"--join {first.address} has another cluster key")

    second.freeze()
    await_finding(first, "problem peer", "does not answer as an agent", "frozen")
    second.power_off()
    await_finding(first, "problem peer", "refuses TCP", "shoal node forget")


def test_without_an_agent_it_checks_what_one_would_start_with(cluster):
    member = cluster.add("member")
    own = ["--data-dir", cluster.root / "new", "--key-file", cluster.key_file]
    closed = f"127.0.0.1:{cluster.port()}"
    await_finding(cluster.offline, "problem agent", "no agent is listening", "shoal agent",
                  options=[*own, "--listen", closed])
    lines = "\n".join(examine(cluster.offline, *own, "--listen", member.address, "--timeout", 30,
                              "--join", member.address, "--join", closed))
    assert "problem port" in lines and "the port is in use" in lines
    assert f"problem join: --join {closed} refuses TCP" in lines
    assert not (cluster.root / "new").exists()
    await_finding(cluster.offline, "ok join", "and this key",
                  options=[*own, "--listen", closed, "--join", member.address])

    with socket.create_server(("127.0.0.1", cluster.port())) as server:
        server.settimeout(PATIENCE_S)

        def refuse_the_version():
            with server.accept()[0] as caller:
                caller.recv(100)
                caller.sendall(b"\xa2")
        thread = threading.Thread(target=refuse_the_version)
        thread.start()
        lines = examine(cluster.offline, *own, "--listen", closed, "--timeout", 30,
                        "--join", "%s:%d" % server.getsockname())
        thread.join()
    assert [line for line in lines if line.startswith("problem version")]

    (cluster.root / "agent.conf").write_text("cpus = many\n")
    await_finding(cluster.offline, "problem config", "agent.conf:1: cpus",
                  options=["--config", cluster.root / "agent.conf"])


def test_it_examines_the_agent_the_key_and_the_directory_that_its_options_name(cluster):
    member = cluster.add("member")
    file = cluster.root / "agent.conf"
    file.write_text(f"data-dir = {member.data_dir}\nlisten = {member.address}\n")
    await_finding(cluster.offline, "ok agent", "member answers", options=["--config", file])
    file.write_text("cpuz = 1\n")
    await_finding(member, "problem config", "agent.conf:1", "-> did you mean 'cpus'",
                  options=["--config", file])

    outsider = cluster.define("outsider")
    outsider.key_file = cluster.new_key("other.key")
    outsider.start()
    await_finding(member, "problem key", "another cluster key",
                  options=["--join", outsider.address])
    await_finding(member, "ok join", "and this key",
                  options=["--join", outsider.address, "--key-file", outsider.key_file])
    assert "it is a URL" in member.shoal("doctor", "--join", "http://a", status=2).stderr
    assert "did you mean 'member'" in member.shoal("doctor", "membr", status=1).stderr

    await_finding(cluster.offline, "ok join", "takes TCP connections",
                  options=["--data-dir", cluster.root / "new", "--join", member.address])
    await_finding(cluster.offline, "problem disk", "Not a directory", "--data-dir",
                  options=["--data-dir", file, "--listen", "127.0.0.1:0"])


@needs_network
def test_it_tells_which_protocol_a_firewall_stops_and_in_which_direction(cluster, network):
    hosts = {}
    for name in ("near", "far"):
        address, hosts[name] = network.plug_in()
        cluster.add(name, host=address, prefix=hosts[name].prefix)
    near, far = cluster.agents
    prompt = near.client(hosts["near"].prefix)
    for name, rule, *parts in [
            ("far", "udp length > 1000", "large datagrams to far", "MTU"),
            ("far", f"udp dport {far.port}", "UDP to far", f"let UDP in to {far.address}"),
            ("near", f"tcp dport {near.port}", "TCP from far", f"let TCP in to {near.address}"),
            ("near", f"meta l4proto {{ tcp, udp }} th dport {near.port}", "comes back",
             "--advertise"),
            ("far", f"ip saddr {near.host}", "does not answer", f"open port {far.port}")]:
        hosts[name].run("nft", "-f", "-", input=RULES % f"{rule} drop")
        await_finding(prompt, "problem peer", *parts, alone=True)
        hosts[name].run("nft", "flush", "ruleset")
    await_finding(prompt, "problem join", "--join nowhere.invalid does not resolve",
                  options=["--join", "nowhere.invalid"])
    for agent in cluster.agents:  # they may have lost each other, and would be slow to leave
        agent.power_off()


@needs_root
@needs_faketime
def test_it_finds_a_wrong_clock_a_full_disk_and_too_few_files(cluster, accounts):
    sound = cluster.add("sound", prefix=accounts.as_root())
    sick = cluster.define("sick")
    sick.joins = [sound.address]
    disk = Namespace(cluster, "mount")
    sick.data_dir.mkdir()
    inside = disk.mount_tmpfs(sick.data_dir, "16m")
    sick.agent_prefix += [*disk.prefix, "prlimit", "--nofile=200"]
    sick.socket = inside / "agent.sock"
    sick.start()
    late = cluster.define("late")
    late.joins = [sound.address]
    Clock(late, -DAY_S)
    late.start()
    cluster.await_converged()
    await_finding(sound, "problem clock", "late is", "behind", "NTP", alone=True)
    await_finding(sick, "problem open-files", "the limit is 200", "ulimit")
    await_finding(sound.client(accounts.as_user("alice")), "note peer", "were not checked")

    subprocess.run(["cp", "/dev/zero", inside / "ballast"], capture_output=True)
    big = ["--hold", "--env", "A=" + "a" * 100000, "--", "true"]
    # Its own submits would stop at half of the reserve.
    wait_until(lambda: sound.submit(*big) and sick.json("status")["disk_failure"],
               "the store is full")
    prompt = sound.client([*disk.prefix, "env", f"SHOAL_SOCKET={sick.data_dir}/agent.sock"])
    await_finding(prompt, "problem disk", "has nothing free")
    await_finding(prompt, "problem disk", "the agent cannot write its store")
    await_finding(sound, "problem disk", "sick cannot write its store")
    (inside / "ballast").unlink()
