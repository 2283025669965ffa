"""Private networks and disks. They need root.

A namespace here has no name: a process holds it until its standard input closes. So it collides
with nothing, and goes away however the test ends.
"""

import functools
import os
import subprocess
from pathlib import Path

import pytest

from .waiting import wait_until

PATH = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
SUBNET = "198.51.100"  # set aside for documentation, and here connected to nothing
RULES = """flush ruleset
table inet faults {
    chain arriving {
        type filter hook input priority 0
        %s
    }
}"""


@functools.cache
def can_make_networks():
    script = "ip link add name br0 type bridge && ip link add type veth && nft add table inet t"
    return os.geteuid() == 0 and not subprocess.run(
        ["unshare", "--net", "sh", "-c", script], env=PATH, capture_output=True).returncode


needs_network = pytest.mark.skipif(
    not can_make_networks(), reason="needs root, iproute2 and nftables, to make a network")


class Namespace:
    """Of the kinds that `unshare` knows. A command runs in it after `prefix`."""

    def __init__(self, cluster, *kinds):
        flags = [f"--{kind}" for kind in kinds]
        holder = subprocess.Popen(["unshare", *flags, "sh", "-c", "echo made && exec cat"],
                                  stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=PATH)
        cluster.commands.append(holder)
        # Nothing may be run in it unless it is really there.
        assert holder.stdout.readline() == b"made\n", f"cannot make a namespace: {kinds}"
        self.pid = holder.pid
        self.prefix = ["nsenter", "--target", str(self.pid), *flags]

    def run(self, *command, input=""):
        return subprocess.run([*self.prefix, *map(str, command)], input=input, text=True, env=PATH,
                              stdout=subprocess.PIPE, check=True).stdout

    def mount_tmpfs(self, folder, size):
        """Returns the path by which the test reaches it."""
        assert "--mount" in self.prefix
        self.run("mount", "-t", "tmpfs", "-o", f"size={size},mode=755", "tmpfs", folder)
        return Path(f"/proc/{self.pid}/root{folder}")

    def serve(self, cluster, source, folder):
        """Mounts one folder on another through a file server, which hides that they are one."""
        cluster.commands.append(subprocess.Popen(
            [*self.prefix, "bindfs", "-f", "-o", "nonempty", source, folder], env=PATH))
        wait_until(lambda: f" {folder} " in Path(f"/proc/{self.pid}/mountinfo").read_text(),
                   f"{folder} is mounted")


class Network:
    """Hosts on one bridge. Faults drop packets as they arrive, so that no sender gets an error."""

    def __init__(self, cluster):
        self._cluster = cluster
        self._switch = Namespace(cluster, "net")
        self._switch.run("ip", "link", "add", "name", "br0", "up", "type", "bridge")
        self._hosts = {}
        self._rules = {}

    def plug_in(self, *kinds):
        """Returns a new host's address and namespace."""
        number = len(self._hosts) + 1
        address = f"{SUBNET}.{number}"
        host = self._hosts[address] = Namespace(self._cluster, "net", *kinds)
        self._switch.run("ip", "link", "add", "name", f"port{number}", "up", "master", "br0",
                         "type", "veth", "peer", "name", "eth0", "netns", host.pid)
        host.run("ip", "-batch", "-",
                 input=f"address add {address}/24 dev eth0\nlink set eth0 up\nlink set lo up\n")
        return address, host

    def add(self, name, *options, **settings):
        """As `Cluster.add`, on a host of its own."""
        address, host = self.plug_in()
        return self._cluster.add(name, *options, host=address, prefix=host.prefix, **settings)

    def _drop(self, receiver, condition):
        rules = self._rules.setdefault(receiver.host, [])
        rules.append(f"iifname eth0 {condition} counter drop")
        self._hosts[receiver.host].run("nft", "-f", "-", input=RULES % "\n".join(rules))

    def block(self, senders, receivers):
        """One way only."""
        for receiver in receivers:
            self._drop(receiver, "ip saddr { %s }" % ", ".join(agent.host for agent in senders))

    def cut(self, one_side, other_side):
        self.block(one_side, other_side)
        self.block(other_side, one_side)

    def lose(self, percent, receivers):
        for receiver in receivers:
            self._drop(receiver, f"numgen random mod 100 < {percent}")

    def has_dropped(self, receiver):
        """Shows that the fault was real."""
        rules = self._hosts[receiver.host].run("nft", "list", "ruleset")
        return rules.count("counter packets") > rules.count("counter packets 0 ")

    def heal(self):
        for address in self._rules:
            self._hosts[address].run("nft", "flush", "ruleset")
        self._rules.clear()
