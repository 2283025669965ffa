"""Ports that no other test takes, even while their agent is down."""

import random
import socket

# Below the range from which the kernel numbers outgoing connections.
PORTS = range(10000, 20000)


def is_free(port):
    try:
        for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
            with socket.socket(type=kind) as probe:
                probe.bind(("127.0.0.1", port))
    except OSError:
        return False
    return True


def reserve_port():
    """Returns a port, and a lock that keeps it from other tests until it is closed."""
    lock = socket.socket(socket.AF_UNIX)
    for port in random.SystemRandom().sample(PORTS, 200):
        if not is_free(port):
            continue
        try:
            lock.bind(f"\0shoal-test-port-{port}")
        except OSError:
            continue
        return port, lock
    raise RuntimeError("found no free port")
