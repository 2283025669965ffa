"""Who gets in over HTTP, where it is served, and what one client can cost."""

import contextlib
import http.client
import itertools
import json
import resource
import select
import shutil
import signal
import socket
import ssl
import subprocess
import time
from pathlib import Path

import pytest

from harness import Accounts, needs_root, wait_until
from harness.checks import await_log, await_same_state
from harness.clocks import Clock, needs_faketime
from harness.rest import Rest

HELD = {"command": ["true"], "hold": True}
MAX_BODY_BYTES = 2 << 20


def token_of(client, *options):
    return client.shoal("token", *options).stdout.strip()


def is_good(api, token):
    return api.ask("GET", "/v1/token", token=token, status=None).status == 200


def test_every_route_checks_the_token(cluster):
    api = Rest(cluster.add("default", "--http", 0))
    api.ask("PUT", "/v1/limits/default", {"max": 1})  # so that one name fits every path
    (job,) = api.submit(HELD)
    read_only, expired = token_of(api.agent, "--read-only"), token_of(api.agent, "--expires=1ms")
    forged = api.token[:20] + ("A" if api.token[20] != "A" else "B") + api.token[21:]
    for method, template in api.operations():
        path = template.replace("{id}", job).replace("{name}", "default")
        request = method.upper(), path.replace("/wait", "/wait?timeout=0")
        if not template.startswith("/v1/"):
            api.ask(*request, token="")
            continue
        for token in "", "nonsense", forged, expired:
            reply = api.ask(*request, HELD if method != "get" else None, 401, token=token)
            assert reply.headers["WWW-Authenticate"].startswith("Bearer")
        if method == "get" or template == "/v1/match":
            api.ask(*request, token=read_only)
        else:
            assert "read-only" in api.refusal(403, *request, HELD, token=read_only)
    assert "expired" in api.refusal(401, "GET", "/v1/jobs", token=expired)
    assert [job["state"] for job in api.get("/v1/jobs?all")] == ["held"]

    link, token = api.agent.shoal("dashboard", "--read-only").stdout.strip().split("/#token=")
    assert link == f"http://127.0.0.1:{api.url.port}"
    assert api.get("/v1/token", token=token)["read_only"]


def test_revocations_and_keys_hold_on_every_node_and_across_restarts(cluster):
    maker, server = cluster.add("maker"), cluster.add("server", "--http", cluster.port())
    assert "--http" in maker.shoal("dashboard", status=1).stderr
    assert "microhttpd" not in Path(f"/proc/{maker.json('status')['pid']}/maps").read_text()
    assert "not a token" in maker.shoal("token", "revoke", "nonsense", status=2).stderr
    api = Rest(server)
    first, second = token_of(maker), token_of(maker)
    assert is_good(api, first)
    maker.shoal("token", "revoke", first)
    wait_until(lambda: not is_good(api, first), "the revocation has arrived")
    assert is_good(api, second)

    # An upgrade, with a request under way.
    (job,) = api.submit(HELD)
    follower = api.open("GET", f"/v1/jobs/{job}/logs?follow")
    server.shoal("restart")
    with pytest.raises(http.client.IncompleteRead):
        follower.read()
    assert not is_good(api, first) and is_good(api, second)

    server.stop()
    maker.shoal("token", "revoke")
    third = token_of(maker)
    server.start()
    await_same_state([maker, server])
    assert not is_good(api, second) and not is_good(api, api.token) and is_good(api, third)

    def use_keys(text, words):
        cluster.key_file.write_text(text)
        for agent in maker, server:
            agent.signal(signal.SIGHUP)
        for agent in maker, server:
            await_log(agent, words)

    old, new = cluster.key_file.read_text(), cluster.new_key("new.key").read_text()
    use_keys(new + old, "reloaded 2 keys")
    fourth = token_of(maker)
    assert is_good(api, third) and is_good(api, fourth)
    use_keys(new, "reloaded 1 key ")
    assert not is_good(api, third) and is_good(api, fourth)


@needs_root
def test_a_token_has_its_users_rights_on_the_node_that_is_asked(cluster, accounts):
    front = cluster.add("front", "--http", 0, prefix=accounts.as_root())
    only_alice = Accounts(cluster.root / "fewer", ["alice"])
    other = Rest(cluster.add("other", "--http", 0, cpus=0, prefix=only_alice.as_root()))
    api = Rest(front)
    as_bob = front.client(accounts.as_user("bob"))
    alice, bob = token_of(front.client(accounts.as_user("alice"))), token_of(as_bob)
    (job,) = other.submit({"command": ["id", "-un"], "env": "SECRET=hunter2"}, token=alice)
    assert api.get(f"/v1/jobs/{job}/logs?follow", token=alice) == b"alice\n"
    assert "hunter2" in json.dumps(api.get(f"/v1/jobs/{job}", token=alice))
    for query in "", "?from=1":
        assert "hunter2" not in json.dumps(api.get(f"/v1/jobs/{job}{query}", token=bob))
    for request in [("GET", f"/v1/jobs/{job}/logs"), ("DELETE", f"/v1/jobs/{job}"),
                    ("POST", f"/v1/jobs/{job}/retry"), ("PATCH", f"/v1/jobs/{job}", {"hold": True}),
                    ("PUT", "/v1/queues/q", {}), ("PUT", "/v1/limits/l", {"max": 1}),
                    ("POST", "/v1/nodes/front/drain")]:
        assert "permission denied" in api.refusal(403, *request, token=bob)
    assert "no account" in other.refusal(403, "GET", "/v1/jobs", token=bob)

    assert "permission denied" in as_bob.shoal("token", "revoke", "--user=alice", status=1).stderr
    as_bob.shoal("token", "revoke")
    assert is_good(api, alice) and not is_good(api, bob)
    assert "no account" in front.shoal("token", "revoke", "--user=alcie").stderr
    front.shoal("token", "revoke", "--user=alice")
    assert not is_good(api, alice) and is_good(api, api.token)


def make_certificate(folder, name):
    paths = folder / f"{name}.crt", folder / f"{name}.key"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:prime256v1", "-nodes", "-subj", "/CN=test", "-addext",
                    "subjectAltName=IP:127.0.0.1", "-out", paths[0], "-keyout", paths[1]],
                   check=True, capture_output=True)
    return paths


def test_tls_and_faulty_flags(cluster):
    certificate, key = make_certificate(cluster.root, "good")
    _, wrong_key = make_certificate(cluster.root, "other")
    agent = cluster.add("solo", "--http", 0, "--http-cert", certificate, "--http-key", key)
    api = Rest(agent, ssl.create_default_context(cafile=certificate))
    assert api.url.scheme == "https" and len(api.submit(HELD)) == 1
    api.refusal(413, "POST", "/v1/jobs", b" " * 4 * MAX_BODY_BYTES)

    def sleeps_during_a_handshake():
        with api.connect() as end:
            end.sendall(b"\x16\x03\x01")
            api.get("/healthz")
            for _ in range(50):
                if ") S " in Path(f"/proc/{agent.pid}/stat").read_text():
                    return True
                time.sleep(0.01)
            return False

    wait_until(sleeps_during_a_handshake, "a client that stops halfway does not keep it spinning")

    tls = ["--http", 0, "--http-cert"]
    for status, flags, words in [
        (2, [*tls, key, "--http-key", key], "no CERTIFICATE"),
        (2, [*tls, certificate, "--http-key", wrong_key], "matching pair"),
        (1, ["--http", api.url.port], "in use"),
    ]:
        result = cluster.offline.shoal("agent", "--data-dir", cluster.root / "new", "--cgroup=off",
                                       "--listen=127.0.0.1:0", *flags, status=status)
        assert words in result.stderr

    shutil.copy(wrong_key, key)
    assert "matching pair" in agent.shoal("restart", status=1).stderr
    assert len(api.get("/v1/jobs")) == 1


def is_closed(end):
    try:
        return select.select([end], [], [], 0)[0] and end.recv(1, socket.MSG_PEEK) == b""
    except ConnectionResetError:
        return True


def test_large_bodies_and_crowds_are_bounded(cluster):
    most = 32  # an eighth of the open files
    files = min(8 * most, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    api = Rest(cluster.add("solo", "--http", 0, prefix=["prlimit", f"--nofile={files}"]))
    largest = json.dumps(HELD).ljust(MAX_BODY_BYTES).encode()
    (job,) = api.submit(largest)
    for body in largest + b" ", largest * 8, iter([largest, largest]):
        assert "shoal submit" in api.refusal(413, "POST", "/v1/jobs", body)
    api.refusal(401, "POST", "/v1/jobs", largest * 8, token="")
    with api.connect() as end:
        end.sendall(api.head("POST /v1/jobs", f"Content-Length: {10**12}"))
        assert b" 413 " in end.makefile("rb").readline()

    follow = f"/v1/jobs/{job}/logs?follow"
    followers = [api.open("GET", follow) for _ in range(most // 4)]
    assert "too many" in api.refusal(503, "GET", follow)
    with contextlib.ExitStack() as stack:
        beginnings = [b"", b"GET /v1/jo", api.head("POST /v1/jobs", "Content-Length: 99") + b"{"]
        crowd = []
        for n in range(3 * most):
            crowd.append(stack.enter_context(api.connect()))
            crowd[-1].sendall(beginnings[n % 3])
        assert len(api.get("/v1/jobs")) == 1 and api.agent.json("status")["synced"]
        wait_until(lambda: sum(not is_closed(end) for end in crowd) <= most, "the slowest are cut")
    for follower in followers:
        follower.close()

    def can_follow():
        with api.open("GET", follow) as response:
            return response.status == 200

    wait_until(can_follow, "followers that have gone are forgotten")


@needs_root
@needs_faketime
def test_slow_clients_are_cut_off(cluster):
    agent = cluster.define("solo", "--http", 0)
    clock, offsets_s = Clock(agent, wall_only=False), itertools.count(0, 5)
    api = Rest(agent.start())
    with api.connect() as silent, api.connect() as dripping, api.connect() as stalled:
        stalled.sendall(api.head("POST /v1/jobs", "Content-Length: 99") + b"{")
        dripping.sendall(b"GET /healthz HTTP/1.1\r\nX-Slow: ")

        def drip():
            clock.set(next(offsets_s))
            with contextlib.suppress(OSError):
                dripping.sendall(b"x")
            return all(map(is_closed, (silent, dripping, stalled)))

        wait_until(drip, "all three are closed")
