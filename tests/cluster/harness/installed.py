"""Machines on which a test may install the package. They need root.

Each has a network, a host name and a root of its own: an overlay on this machine's, which goes away
with the test. None has a /sys, so none sees a cgroup.
"""

import contextlib
import ctypes
import functools
import os
import re
import shlex
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from .browser import Browser
from .namespaces import PATH, SUBNET, can_make_networks
from .pages import Prompt
from .waiting import PATIENCE_S

NAMES = ["alder", "birch", "cedar"]
USER = "ada"

MOUNT = """
cd "$1" && mkdir changes work root
mount -t overlay -o lowerdir=/,upperdir=changes,workdir=work overlay root
mount -t proc proc root/proc
for folder in dev run tmp sys home var/lib/apt/lists; do
    mount -t tmpfs -o mode=755 tmpfs root/$folder
done
for device in null zero urandom; do
    touch root/dev/$device && mount --bind /dev/$device root/dev/$device
done
"""
FURNISH = f"""
chmod 1777 /tmp
rm -rf /etc/shoal /var/lib/shoal /usr/local/bin/shoal /etc/apt/apt.conf.d/* /etc/sudoers.d/*
test ! -e /var/lib/dpkg/info/shoal.list || dpkg --purge shoal
echo 'Dpkg::Use-Pty "0";' >/etc/apt/apt.conf.d/no-terminal
rm -f /var/lib/man-db/auto-update
id {USER} >/dev/null 2>&1 || useradd {USER}
install -d -o {USER} /home/{USER}
echo '{USER} ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers
"""


@functools.cache
def can_make_machines():
    if not can_make_networks() or not shutil.which("sudo", path=PATH["PATH"]):
        return False
    # An overlay shows nothing that is mounted below the root, such as a separate /var.
    script = (f'mount -t tmpfs tmpfs "$1" {MOUNT} test -e root/var/lib/dpkg/status\n'
              "grep -q 'NoNewPrivs:.0' /proc/self/status")
    with tempfile.TemporaryDirectory() as folder:
        return not subprocess.run(["unshare", "--mount", "sh", "-ec", script, "sh", folder],
                                  env=PATH, capture_output=True).returncode


@contextlib.contextmanager
def inside_network(path):
    def enter(namespace):
        assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0

    with open("/proc/thread-self/ns/net") as own, open(path) as other:
        enter(other)
        try:
            yield
        finally:
            enter(own)


class Machine(Prompt):
    """The shell of an ordinary user who has sudo. `root` and `home` are paths for the test."""

    def __init__(self, cluster, network, name):
        address, host = network.plug_in("mount", "uts")
        folder = cluster.root / f"{name}.disk"
        folder.mkdir()
        self.root = host.mount_tmpfs(folder, "1G") / "root"
        self.home = self.root / "home" / USER
        host.run("sh", "-ec", f"{MOUNT} hostname {name}", "sh", folder)
        host.run("chroot", folder / "root", "sh", "-ec", FURNISH)
        reports = cluster.root / "reports"
        host.run("mkdir", "-p", f"{folder}/root{reports}")
        host.run("mount", "--bind", reports, f"{folder}/root{reports}")
        # As Debian's installer has it, a machine's own name is loopback.
        (self.root / "etc/hosts").unlink(missing_ok=True)
        (self.root / "etc/hosts").write_text("127.0.0.1 localhost\n" + "".join(
            f"{'127.0.1.1' if each == name else f'{SUBNET}.{number}'} {each}\n"
            for number, each in enumerate(NAMES, 1)))

        self._network = Path(f"/proc/{host.pid}/ns/net")
        self.agent = cluster.define(name, host=address)
        self.agent.agent_env = {"NOTIFY_SOCKET": "/run/notify", "TMPDIR": "/tmp", "HOME": "/root"}
        self._as_root = [*host.prefix, "chroot", folder / "root"]
        self._prefix = [*host.prefix, "chroot", f"--userspec={USER}:{USER}", folder / "root",
                        "env", "-C", f"/home/{USER}"]
        self._folder = "/"
        self._variables = {**cluster.environment, "HOME": f"/home/{USER}", "TMPDIR": "/tmp"}

    def receive(self, path):
        """As scp would."""
        copy = shutil.copy(path, self.home)
        os.chown(copy, self.home.stat().st_uid, -1)

    def start_service(self):
        """Stands in for systemd: runs the unit's command, and waits until it is ready."""
        unit = (self.root / "usr/lib/systemd/system/shoal.service").read_text()
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.bind(str(self.root / "run/notify"))
            manager.settimeout(PATIENCE_S)
            command = re.search("^ExecStart=(.*)", unit, re.MULTILINE)[1]
            self.agent.launch([*self._as_root, *shlex.split(command)])
            assert manager.recv(100) == b"READY=1"

    @contextlib.contextmanager
    def browse(self, link):
        """Opens it in a browser whose loopback is this machine's."""
        cluster = self.agent.cluster
        with inside_network(self._network):
            page = Browser(cluster.root, cluster.port())
            try:
                page.driver.get(link)
                yield page
            finally:
                page.quit()
