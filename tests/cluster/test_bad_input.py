"""A mistake gets the right status and a message with its cause, and stores nothing."""

import socket

import pytest

from harness.rest import Rest

# The arguments, and what the message must hold.
BAD_JOBS = [
    (["--require", "cpus >= && 2"], ["cpus >= && 2", "^"]),
    (["--require", "os == 'linux"], ["os == 'linux", "^"]),
    (["--prefer", "(1 +"], ["(1 +", "^"]),
    (["--require", "nosuch(1)"], ["nosuch"]),
    (["--memory", "4X"], ["--memory", "4X"]),
    (["--memory", "-1G"], ["--memory", "-1G"]),
    (["--memory", "99999999T"], ["--memory", "99999999T"]),
    (["--timeout", "soon"], ["--timeout", "soon"]),
    (["--grace", "5x"], ["--grace", "5x"]),
    (["--lease", "1ms"], ["lease"]),
    (["--priority", "high"], ["--priority", "high"]),
    (["--priority", "2147483648"], ["--priority", "2147483648"]),
    (["--cpus", "-1"], ["--cpus", "-1"]),
    (["--retries", "1.5"], ["--retries", "1.5"]),
    (["--array", "1-"], ["--array", "1-"]),
    (["--array", "1-99999999999"], ["--array"]),
    (["--env", "=x"], ["=x"]),
    (["--label", "novalue"], ["novalue"]),
    (["--prioirty", "1"], ["--prioirty", "--priority"]),
]
BAD_COMMANDS = [
    (["sumbit"], ["sumbit", "submit"]),
    (["submit"], ["command"]),
    (["submit", "--priority"], ["--priority"]),
    (["submit", "-f", "absent.json"], ["absent.json"]),
    (["run"], ["command"]),
    (["show"], ["show"]),
    (["show", "not an id"], ["not an id"]),
    (["wait", "k3f9x2m1q7-12", "--timeout", "never"], ["never"]),
    (["set", "k3f9x2m1q7-12"], ["--priority"]),
    (["nodes", "extra"], ["extra"]),
    (["match", "--require", "1 +"], ["1 +", "^"]),
    (["eval", "1 +"], ["1 +", "^"]),
    (["eval", "1", "--attr", "novalue"], ["novalue"]),
]


def assert_refused(client, arguments, words, status=2):
    __tracebackhide__ = True
    result = client.shoal(*arguments, status=status)
    assert result.stdout == ""
    assert all(str(word) in result.stderr for word in words), (arguments, result.stderr)


@pytest.mark.parametrize("command", ["submit", "run"])
def test_a_bad_job_is_not_stored(solo, command):
    for options, words in BAD_JOBS:
        assert_refused(solo, [command, *options, "--", "true"], words)
    assert solo.jobs() == {}


def test_a_bad_command_line(solo):
    for arguments, words in BAD_COMMANDS:
        assert_refused(solo, arguments, words)
    assert solo.jobs() == {}


def test_an_unknown_job_or_task_is_named(front):
    job = front.submit("--hold", "--array", "1-2", "--", "true")
    unknown = "k3f9x2m1q7-12"
    for command in ("show", "logs", "why", "wait", "cancel", "hold", "release"):
        assert_refused(front, [command, unknown], [unknown], status=1)
    for command in ("logs", "cancel"):
        assert_refused(front, [command, f"{job}:77"], ["77"], status=1)
    assert front.show(job)["counts"]["held"] == 2


def test_what_is_unknown_fails_as_a_subject_and_is_bad_input_in_a_job(cluster):
    solo = cluster.add("solo", "--http", 0)
    api = Rest(solo)
    held = solo.submit("--hold", "--array", "1-2", "--", "true")
    job, task = "k3f9x2m1q7-12", f"{held}:77"
    # The name, what is said of it, the commands, and the requests under /v1.
    for name, words, commands, requests in [
        (job, "unknown job",
         ["show {}", "logs {}", "logs {} --follow", "why {}", "wait {}", "cancel {}", "hold {}",
          "release {}", "retry {}", "set {} --priority 1"],
         ["GET jobs/{}", "GET jobs/{}/why", "GET jobs/{}/logs", "PATCH jobs/{}", "DELETE jobs/{}",
          "POST jobs/{}/retry"]),
        (task, "no task 77", ["show {}", "logs {}", "wait {}", "cancel {}"],
         ["GET jobs/{}", "GET jobs/{}/logs", "DELETE jobs/{}"]),
        ("sool", "unknown node 'sool'",
         ["node drain {}", "node resume {}", "node set {} a=1", "node forget {}", "doctor {}"],
         ["GET nodes/{}", "POST nodes/{}/drain", "POST nodes/{}/resume"]),
        ("film", "unknown queue 'film'", ["queue remove {}"],
         ["GET queues/{}", "DELETE queues/{}"]),
        ("maya", "unknown limit 'maya'", ["limit remove {}"],
         ["GET limits/{}", "DELETE limits/{}"]),
    ]:
        for command in commands:
            assert_refused(solo, command.format(name).split(), [words], status=1)
        for request in requests:
            method, path = request.format(name).split()
            body = {"priority": 1} if method == "PATCH" else None
            assert words in api.refusal(404, method, f"/v1/{path}", body), request
    assert_refused(solo, ["node", "drain", "sool"], ["did you mean 'solo'"], status=1)
    # An id may be that of a steward that has long been off the list.
    assert "warning: no node" in solo.shoal("node", "forget", "0123456789abcdef").stderr

    for key, name in [("after", job), ("after-any", job), ("queue", "film"), ("limit", "maya")]:
        for command in ("submit", "run"):
            assert_refused(solo, [command, f"--{key}", name, "--", "true"], [name, "unknown"])
        assert_refused(solo, ["match", f"--{key}", name], [name, "unknown"])
        for path in ("/v1/jobs", "/v1/match"):
            assert name in api.refusal(400, "POST", path, {"command": ["true"], key: name})
    assert_refused(solo, ["token", "revoke", api.token[:-8]], ["token"])
    assert "token" in api.refusal(401, "GET", "/v1/jobs", token=api.token[:-8])
    assert list(solo.jobs()) == [held]


@pytest.mark.parametrize("options, words", [
    (["--join", "127.0.0.1:port"], ["--join", "127.0.0.1:port"]),
    (["--join", "[::1"], ["--join", "[::1"]),
    (["--advertise", "127.0.0.1:70000"], ["--advertise", "70000"]),
    (["--memory", "lots"], ["--memory", "lots"]),
    (["--lease", "soon"], ["--lease", "soon"]),
    (["--attr", "novalue"], ["novalue"]),
    (["--colour"], ["--colour"]),
])
def test_a_bad_agent_option_stores_nothing(cluster, options, words):
    agent = cluster.define("agent", *options)
    assert_refused(cluster.offline, agent.arguments(), words)
    assert not agent.data_dir.exists()


@pytest.mark.parametrize("port", ["70000", "-1", "port"])
def test_a_bad_listen_address_stores_nothing(cluster, port):
    agent = cluster.define("agent")
    agent.port = port
    assert_refused(cluster.offline, agent.arguments(), ["--listen", agent.address])
    assert not agent.data_dir.exists()


@pytest.mark.parametrize("damage, words", [
    pytest.param(lambda key: key.unlink(), [], id="absent"),
    pytest.param(lambda key: key.write_text(""), ["keygen"], id="empty"),
    pytest.param(lambda key: key.write_text("not a key\n"), ["keygen"], id="text"),
    pytest.param(lambda key: key.write_text(key.read_text()[:-8]), ["keygen"], id="cut-short"),
    pytest.param(lambda key: key.chmod(0o644), ["chmod"], id="readable"),
])
def test_a_bad_key_file_stores_nothing(cluster, damage, words):
    agent = cluster.define("agent")
    damage(cluster.key_file)
    assert_refused(cluster.offline, agent.arguments(), [cluster.key_file, *words])
    assert not agent.data_dir.exists()


def test_joining_needs_a_key(cluster):
    agent = cluster.define("agent")
    agent.key_file = None
    agent.joins = [cluster.define("seed").address]
    assert_refused(cluster.offline, agent.arguments(), ["--key-file"])
    assert not agent.data_dir.exists()


def test_with_no_agent_a_command_says_how_to_start_one(cluster, solo):
    solo.power_off()
    assert solo.socket.exists()
    for client in (cluster.offline, solo):
        for arguments in (["nodes"], ["submit", "--", "true"]):
            assert_refused(client, arguments, [client.socket, "shoal agent"], status=1)


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM], ids=["tcp", "udp"])
def test_a_port_in_use(cluster, kind):
    agent = cluster.define("agent")
    with socket.socket(type=kind) as squatter:
        squatter.bind((agent.host, agent.port))
        assert_refused(cluster.offline, agent.arguments(), [agent.port, "in use", "--listen"],
                       status=1)
    assert not agent.data_dir.exists()
    agent.start()


@pytest.mark.parametrize("arguments, advice", [
    (["match", "--gpu=1"], "--gpus"),
    (["submit", "--require", "cpus >", "--", "true"], "--require:"),
    (["eval", "zzzzzzzz(1)"], "manual"),
])
def test_advice_points_the_right_way(cluster, arguments, advice):
    stderr = cluster.offline.shoal(*arguments, status=2).stderr
    assert advice in stderr and "--cpus" not in stderr


@pytest.mark.parametrize("option, advice", [("--attr=Name=x", "--name")])
def test_an_agent_is_told_which_option_to_use(cluster, option, advice):
    assert_refused(cluster.offline, cluster.define("agent", option).arguments(), [advice])


def test_a_data_directory_in_use_leaves_its_agent_alone(cluster, solo):
    job = solo.submit("--hold", "--", "true")
    rival = cluster.define("rival")
    rival.data_dir = solo.data_dir
    assert_refused(cluster.offline, rival.arguments(), [solo.data_dir, "--data-dir"], status=1)
    solo.shoal("release", job)
    solo.wait(job)
