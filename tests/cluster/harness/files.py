"""Machines that do not share the submit directory, and a look at what they store."""

import hashlib
import os

from .accounts import can_unshare


def hiding(folder):
    """A prefix under which the folder is empty. Without root there is none, and only --input keeps
    a task out of the submit directory."""
    script = 'mount -t tmpfs tmpfs "$0" && exec "$@"'
    prefix = ["unshare", "--mount", "--propagation", "private", "sh", "-c", script, folder]
    return prefix if can_unshare() else []


def make_home(cluster):
    """A submit directory that `hiding(home.parent)` hides."""
    home = cluster.root / "front-only" / "project"
    home.mkdir(parents=True)
    return home


def sh(script):
    return ["sh", "-c", script]


def write(path, text="", mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def write_noise(path, mib):
    """Returns its MD5 sum."""
    data = os.urandom(mib << 20)
    path.write_bytes(data)
    return hashlib.md5(data).hexdigest()


def tree(folder):
    """Every file below it, with its text."""
    return {str(path.relative_to(folder)): path.read_text()
            for path in folder.rglob("*") if path.is_file()}


def packs(agent):
    """The stored files by digest, without those that are still arriving."""
    return {path.name.split("-")[2]: path for path in (agent.data_dir / "packs").glob("*-*-*")}


def leftovers(cluster):
    """Scratch directories, and the records of them."""
    records = [path for agent in cluster.agents for path in agent.data_dir.glob("stages/*")]
    return [*records, *(cluster.root / "tmp").glob("shoal-task-*")]
