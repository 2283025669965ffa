"""Real Unix users that exist only in a private mount namespace."""

import functools
import os
import subprocess

import pytest

# Name: uid (also the primary gid), and the other groups.
USERS = {"alice": (4201, [4301, 4302]), "bob": (4202, [])}
GROUPS = {"artists": 4301, "render": 4302}


@functools.cache
def can_unshare():
    return os.geteuid() == 0 and not subprocess.run(["unshare", "--mount", "true"]).returncode


needs_root = pytest.mark.skipif(not can_unshare(), reason="needs root, to make namespaces")


class Accounts:
    """Makes command prefixes. The machine's own accounts are never changed."""

    def __init__(self, folder, names=tuple(USERS)):
        self.folder = folder
        folder.mkdir()
        users = ["root:x:0:0::/root:/bin/sh\n"]
        groups = ["root:x:0:\n"]
        for name in names:
            uid = USERS[name][0]
            self.home(name).mkdir(mode=0o700)
            os.chown(self.home(name), uid, uid)
            users.append(f"{name}:x:{uid}:{uid}::{self.home(name)}:/bin/sh\n")
            groups.append(f"{name}:x:{uid}:\n")
        for group, gid in GROUPS.items():
            members = ",".join(name for name in names if gid in USERS[name][1])
            groups.append(f"{group}:x:{gid}:{members}\n")
        (folder / "passwd").write_text("".join(users))
        (folder / "group").write_text("".join(groups))

    def home(self, name):
        return self.folder / name

    def as_root(self):
        script = ('mount --bind "$0/passwd" /etc/passwd && mount --bind "$0/group" /etc/group'
                  ' && exec "$@"')
        return ["unshare", "--mount", "--propagation", "private", "sh", "-c", script, self.folder]

    def as_user(self, name):
        return [*self.as_root(), "setpriv", "--reuid", name, "--regid", name, "--init-groups"]
