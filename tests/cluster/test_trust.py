"""Without the key, nothing that is sent to an agent has an effect or keeps others out."""

import contextlib
import json
import random
import socket

import pytest

from harness import PATIENCE_S, wait_until
from harness.checks import await_same_state, shown_state
from harness.relay import Relay

SILENT_CONNECTIONS = 400
HANDSHAKE_BYTES = 49
MAX_DATAGRAM_BYTES = 65507


@pytest.fixture
def recording(cluster, witness):
    """An agent, and all that a visitor sent it while it joined, gave it work and left."""
    target = cluster.define("target", lease="5s")  # after a restart, it looks for peers that long
    with Relay(target) as relay:
        target.start()
        visitor = cluster.define("visitor", cpus=0)
        visitor.joins = [relay.address]
        visitor.start()
        cluster.await_converged()
        # Too large for a datagram, even when compressed.
        padding = "PAD=" + random.Random(0).randbytes(5000).hex()
        for options in ([], ["--env", padding]):
            visitor.wait(visitor.submit(*options, *witness.task("recorded")))
        held = visitor.submit("--hold", "--require", "name=nobody", *witness.task("held"))
        visitor.shoal("release", held)
        visitor.shoal("hold", held)
        visitor.stop()
        target.await_node("visitor", "left")
        target.await_job(held, "held")
        wait_until(lambda: target.show(held)["steward"] == "target", "it has the visitor's job")
    streams = [bytes(stream) for stream in relay.streams if len(stream) > HANDSHAKE_BYTES]
    assert relay.datagrams and max(map(len, streams)) > 5000
    return target, relay.datagrams, streams


def send_datagrams(agent, datagrams):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for count, datagram in enumerate(datagrams):
            sender.sendto(datagram, (agent.host, agent.port))
            if count % 50 == 0:  # lets it read them, so that the kernel drops none
                agent.shoal("status")


def send_until_closed(end, data, then_close):
    """Returns the answer. It fails if the agent keeps the connection open."""
    answer = b""
    with end, contextlib.suppress(ConnectionError):
        end.sendall(data)
        if then_close:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_WR)
        while chunk := end.recv(65536):
            answer += chunk
    return answer


def call_port(agent):
    return socket.create_connection((agent.host, agent.port), timeout=PATIENCE_S)


def call_socket(agent):
    end = socket.socket(socket.AF_UNIX)
    end.connect(str(agent.socket))
    end.settimeout(PATIENCE_S)
    return end


@contextlib.contextmanager
def nothing_changes(agent):
    witness = agent.cluster.witness
    wait_until(lambda: agent.json("status")["synced"], "it has settled")
    before = shown_state(agent), witness.labels()
    yield
    assert (shown_state(agent), witness.labels()) == before
    agent.wait(agent.submit(*witness.task("afterwards")))
    assert witness.labels() == [*before[1], "afterwards"]


@pytest.mark.parametrize("restarted", [False, True])
def test_replayed_traffic_changes_nothing(recording, restarted):
    target, datagrams, streams = recording
    if restarted:  # it no longer knows which datagrams it has seen
        target.shoal("restart")
    with nothing_changes(target):
        send_datagrams(target, [*datagrams, *reversed(datagrams)])
        for stream in streams:
            assert len(send_until_closed(call_port(target), stream, False)) <= HANDSHAKE_BYTES


def test_truncated_altered_and_oversized_traffic_changes_nothing(recording):
    target, datagrams, streams = recording
    target.shoal("restart")
    chance = random.Random(0)
    longest = max(datagrams, key=len)
    stream = max(streams, key=len)
    with nothing_changes(target):
        send_datagrams(target, [longest[:size] for size in range(len(longest))])
        send_datagrams(target, [longest[:at] + bytes([longest[at] ^ 1]) + longest[at + 1:]
                                for at in range(len(longest))])
        for size in (len(longest) + 1, 1500, 9000, MAX_DATAGRAM_BYTES):
            send_datagrams(target, [longest.ljust(size, b"\xff"), chance.randbytes(size)])
        for size in [*range(HANDSHAKE_BYTES + 25), len(stream) - 1]:
            send_until_closed(call_port(target), stream[:size], True)
        for start in (b"", stream[:1], stream[:HANDSHAKE_BYTES]):
            send_until_closed(call_port(target), start + b"\xff" * (20 << 20), False)


def test_truncated_and_oversized_requests_change_nothing(solo, witness):
    def request(label, **more):
        job = {"command": witness.command(label), **more}
        return json.dumps({"op": "submit", "jobs": [job], "directory": "/"}).encode() + b"\n"

    whole = request("whole")
    with nothing_changes(solo):
        for size in range(0, len(whole) - 1, 7):
            send_until_closed(call_socket(solo), whole[:size], True)
        for bad in (whole[:-5] + b"\n", b"[" * 100_000 + b"\n", b"\0\xff\n",
                    request("large", env={"PAD": "x" * (2 << 20)})):
            with call_socket(solo) as end:
                end.sendall(bad)
                assert "error" in json.loads(end.makefile().readline())
        send_until_closed(call_socket(solo), request("huge", env={"PAD": "x" * (20 << 20)}), False)
    with call_socket(solo) as end:  # the same request is good when it is whole
        end.sendall(whole)
        solo.wait(*json.loads(end.makefile().readline())["result"]["ids"])


@pytest.mark.parametrize("call, opening", [
    pytest.param(call_port, b"", id="port"),
    pytest.param(call_port, b"\x01half", id="port-half-a-handshake"),
    pytest.param(call_socket, b'{"op": ', id="control-socket"),
])
def test_hundreds_of_silent_connections_starve_nobody(cluster, witness, call, opening):
    # The usual default for a service. These connections alone would use up much of it.
    besieged = cluster.add("besieged", prefix=["prlimit", "--nofile=1024:1024"], lease="3s")
    gate = witness.gate()
    job = besieged.submit(*witness.task("long", f"{gate}; seq 100000"))
    witness.await_starts("long")
    with contextlib.ExitStack() as silent:
        for count in range(SILENT_CONNECTIONS):
            silent.enter_context(call(besieged)).sendall(opening)
            if count % 50 == 0:
                besieged.shoal("status")
        newcomer = cluster.add("newcomer")
        besieged.wait(besieged.submit(*witness.task("meanwhile")))
        gate.open()
        newcomer.wait(job)
        assert newcomer.shoal("logs", job).stdout.split()[-1] == "100000"
        await_same_state(cluster.agents)
    assert [(start.label, start.node) for start in witness.starts()] \
        == [("long", "besieged"), ("meanwhile", "newcomer")]
