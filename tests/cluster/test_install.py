"""`cmake --install` of this build, and each thing that it installs."""

import os
import pty
import re
import select
import shutil
import socket
import subprocess
import uuid

import pytest

from harness import BINARY, PATIENCE_S, wait_until

ODD_NAME = "odd $(touch hacked) 'name"
# What is typed before Tab, and the last argument that the shell then has.
COMPLETIONS = [
    ("subm", "submit"),
    ("--json queues --he", "--help"),
    ("node dr", "drain"),
    ("token rev", "revoke"),
    ("token --read", "--read-only"),
    ("help queue rem", "remove"),
    ("submit --name 'a b' --at-m", "--at-most-once"),
    ("submit -f plan", "plan.json"),
    ("submit --cwd pla", "plays"),
    ("submit --hold -- whoam", "whoami"),
    ("submit -- true --at-m", "--at-m"),
    ("agent --log-level=de", "--log-level=debug"),
    ("fetch {job} pla", "plays"),
    ("fetch --disc", "--discard"),
    ("jobs --state succ", "succeeded"),
    ("queue set x --order casc", "cascade"),
    ("queue set x --no-fe", "--no-fence"),
    ("--socket {socket} node drain od", ODD_NAME),
    ("submit --socket={socket} --queue film.s", "film.shots"),
    ("limit remove --socket {socket} ma", "maya"),
    ("--socket {socket} cancel {job:.4}", "{job}"),
]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    return result.stdout


def install(*options, **variables):
    if not os.access(BINARY.parent / "cmake_install.cmake", os.W_OK):
        pytest.skip("needs the binary in a build folder of this user's")
    run("cmake", "--install", BINARY.parent, *options, env={**os.environ, **variables})


@pytest.fixture
def prefix(cluster):
    """The cluster's binary is the installed one."""
    prefix = cluster.root / "a prefix"
    install("--prefix", prefix)
    cluster.binary = prefix / "bin/shoal"
    return prefix


def options_of(client, *command):
    text = client.shoal(*command, "--help").stdout
    return set(re.findall(r"^  (?:-\w, )?--([\w-]+)", text, re.MULTILINE))


def test_the_installed_agent_runs_a_job_and_tells_its_service_manager(cluster, prefix):
    name = f"shoal-test-{uuid.uuid4()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{name}")
        manager.settimeout(PATIENCE_S)
        agent = cluster.define("solo", "--config", prefix / "share/doc/shoal/examples/agent.conf")
        agent.agent_env["NOTIFY_SOCKET"] = f"@{name}"
        agent.start(wait=False)
        assert manager.recv(100) == b"READY=1" and agent.socket.exists()
        assert agent.shoal("run", "sh", "-c", "echo ${NOTIFY_SOCKET-unset}").stdout == "unset\n"
        agent.shoal("restart")
        agent.stop()
        assert [manager.recv(100) for _ in range(3)] == [b"RELOADING=1", b"READY=1", b"STOPPING=1"]
    agent.start()
    wait_until(lambda: "cannot notify the service manager" in agent.log(), "it warns")


def test_systemd_finds_no_fault_in_the_unit(cluster, prefix):
    unit = prefix / "lib/systemd/system/shoal.service"
    assert f'\nExecStart="{cluster.binary}" agent' in unit.read_text()
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd-analyze")
    result = subprocess.run(["systemd-analyze", "verify", "--man=no", unit], text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    # It also speaks of this machine's other units.
    assert result.returncode == 0 and "shoal" not in result.stdout, result.stdout


def test_the_configuration_has_every_key_and_never_replaces_the_operators(cluster):
    install("--prefix", "/usr/local", DESTDIR=str(cluster.root))
    path = cluster.root / "etc/shoal/agent.conf"
    lines = re.findall(r"^#([a-z-]+) = (.*)", path.read_text(), re.MULTILINE)
    keys = options_of(cluster.offline, "agent") - {"config", "help"}
    assert sorted(key for key, _ in lines) == sorted(keys)

    # The file is read to its end, where a fault keeps the agent from starting.
    edited = "".join(f"{key} = {value}\n" for key, value in lines) + "cpsu = 1\n"
    path.write_text(edited)
    refusal = cluster.offline.shoal("agent", "--config", path, status=2).stderr
    assert f"agent.conf:{len(lines) + 1}: unknown key 'cpsu'" in refusal
    install("--prefix", "/usr/local", DESTDIR=str(cluster.root))
    assert path.read_text() == edited


def test_the_system_is_told_to_leave_tasks_alone(cluster):
    root = cluster.root / "system"
    install("--prefix", "/usr", DESTDIR=str(root))
    unit = (root / "usr/lib/systemd/system/shoal.service").read_text()
    settings = dict(re.findall(r"^(\w+)=(.*)", unit, re.MULTILINE))
    assert int(settings["LimitNOFILE"]) > 65536 and settings["LimitMEMLOCK"] == "infinity"
    assert -1000 < int(settings["OOMScoreAdjust"]) < 0 and settings["OOMPolicy"] == "continue"
    assert "\n[Login]\nRemoveIPC=no\n" in (
        root / "usr/lib/systemd/logind.conf.d/shoal.conf").read_text()

    # needrestart runs a script that is named after the service, and evaluates its settings as Perl.
    hook = root / "etc/needrestart/restart.d/shoal.service"
    (cluster.work / "systemctl").symlink_to("/bin/echo")
    assert run(hook, env={"PATH": str(cluster.work)}) == "reload shoal.service\n"
    perl = ("perl", "-e", '$nrconf{restart_d} = shift; do shift; die $@ if $@; '
            'print grep {"shoal.service" =~ $_} keys %{$nrconf{override_rc}}',
            hook.parent, root / "etc/needrestart/conf.d/shoal.conf")
    assert not run(*perl)
    hook.unlink()
    assert run(*perl), "without the script, the service is left alone"


def test_every_command_has_a_man_page_that_says_what_its_help_does(cluster, prefix):
    listing = cluster.offline.shoal("--help").stdout.partition("\nExample:")[0]
    commands = re.findall(r"^  (\w+(?: \w+)?)  ", listing, re.MULTILINE)
    pages = {path.stem: path for path in prefix.glob("share/man/*/*")}
    assert set(pages) == {"shoal", "shoal-agent.conf",
                          *("shoal-" + name.replace(" ", "-") for name in commands)}

    def render(text):
        return run("man", "--warnings=w", "--local-file", "-", input=text,
                   env={**cluster.environment, "MANWIDTH": "80"})
    if "minimized" in (shown := render("".join(path.read_text() for path in pages.values()))):
        pytest.skip("this system's man is a stub")
    shown = " ".join(shown.split())
    for command in ["submit", "agent", "queue set", "sim", "token"]:
        for line in cluster.offline.shoal(*command.split(), "--help").stdout.splitlines()[1:]:
            assert line.endswith(":") or " ".join(line.split()) in shown
    assert "cannot write" in cluster.offline.shoal("manual", "absent", status=1).stderr


class Terminal:
    def __init__(self, cluster, *command):
        self._ours, theirs = pty.openpty()
        environment = {**cluster.environment, "TERM": "dumb", "PS1": "ready> ",
                       "INPUTRC": "/dev/null", "SHOAL_SOCKET": str(cluster.offline.socket),
                       "PATH": f"{cluster.binary.parent}:{cluster.environment['PATH']}"}
        cluster.commands.append(subprocess.Popen(
            ["setsid", "--ctty", *command], stdin=theirs, stdout=theirs, stderr=theirs,
            cwd=cluster.work, env=environment))
        os.close(theirs)
        self._read_until("ready> ")

    def _read_until(self, pattern):
        seen = ""
        while not (found := re.search(pattern, seen, re.DOTALL)):
            assert select.select([self._ours], [], [], PATIENCE_S)[0], f"the shell shows {seen!r}"
            seen += os.read(self._ours, 4096).decode(errors="replace")
        return found

    def last_argument(self, keys):
        """Of the line that the keys leave. Ctrl-A goes to its start."""
        os.write(self._ours, f"{keys}\x01printf '\\2%s\\3' \n".encode())
        return self._read_until("\x02([^\x02]*)\x03[^\x02]*ready> ")[1]

    def close(self):
        os.close(self._ours)


@pytest.mark.parametrize("shell, set_up", [
    (["bash", "--norc", "-i"], "source '{}/share/bash-completion/completions/shoal'"),
    (["zsh", "-fi"], "bindkey -e; fpath+=('{}/share/zsh/site-functions'); "
                     "autoload compinit; compinit -uD"),
], ids=["bash", "zsh"])
def test_tab_completes_in_a_real_shell(cluster, prefix, shell, set_up):
    agent = cluster.define("solo", "--name", ODD_NAME).start()
    agent.shoal("queue", "set", "film.shots")
    agent.shoal("limit", "set", "maya", 1)
    agent.wait(agent.submit("true"))
    names = {"socket": agent.socket, "job": agent.submit("--hold", "true")}
    (cluster.work / "plan.json").touch()
    (cluster.work / "plays").mkdir()
    terminal = Terminal(cluster, *shell)
    terminal.last_argument(f"first; {set_up.format(prefix)}")
    for typed, expected in COMPLETIONS:
        completed = terminal.last_argument(f"shoal {typed.format(**names)}\t")
        assert completed.rstrip("/") == expected.format(**names), typed
    terminal.close()
    assert not (cluster.work / "hacked").exists()
