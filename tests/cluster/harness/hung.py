"""A file server that hangs: a FUSE mount that nobody serves. It needs root."""

import os
import subprocess
import sys

import pytest

from .accounts import can_unshare

needs_fuse = pytest.mark.skipif(not (can_unshare() and os.access("/dev/fuse", os.W_OK)),
                                reason="needs root and /dev/fuse, to make a mount that hangs")

HOLDER = """
import ctypes, os, sys
fuse = os.open("/dev/fuse", os.O_RDWR)
options = f"fd={fuse},rootmode=40000,user_id=0,group_id=0,allow_other".encode()
libc = ctypes.CDLL(None)
assert libc.mount(b"hung", os.fsencode(sys.argv[1]), b"fuse", 0, options) == 0
print("mounted", flush=True)
sys.stdin.read()
libc.umount2(os.fsencode(sys.argv[1]), 2)
"""


class HungMount:
    """Covers the folder in a mount namespace. Whatever touches it waits until `end`."""

    def __init__(self, cluster, namespace, folder):
        assert "--mount" in namespace.prefix
        self._holder = subprocess.Popen([*namespace.prefix, sys.executable, "-c", HOLDER, folder],
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        cluster.commands.append(self._holder)
        assert self._holder.stdout.readline() == b"mounted\n", "cannot mount FUSE"

    def end(self):
        """Those that wait get an error, and the folder is as it was before."""
        self._holder.stdin.close()
        self._holder.wait()
