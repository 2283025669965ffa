"""Stands in for a machine: runs a command, and stays the ancestor of all that it starts.

So a test can list a machine's processes, however they detach, and cut its power. The keeper ends
them all when its standard input closes, which also happens if the test itself is killed.
"""

import contextlib
import ctypes
import os
import signal
import sys
import threading
import time

PR_SET_CHILD_SUBREAPER = 36


def proc_file(pid, name):
    """Empty if the process has gone."""
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except OSError:
        return b""


def state_and_parent(pid, name="stat"):
    return proc_file(pid, name).rpartition(b")")[2].split()[:2] or [b"X", b"0"]


def parent_if_running(pid):
    state, parent = state_and_parent(pid)
    return None if state in b"ZX" else int(parent)


def is_running(pid):
    return parent_if_running(pid) is not None


def is_stopped(pid):
    """All of its threads, of which one may first have to finish a write."""
    return all(state_and_parent(pid, f"task/{thread}/stat")[0] in b"TZX"
               for thread in os.listdir(f"/proc/{pid}/task"))


def descendants(root):
    """Parents come before their children."""
    parents = {int(name): parent_if_running(name) for name in os.listdir("/proc") if name.isdigit()}
    found = [root]
    for ancestor in found:
        found += [pid for pid, parent in parents.items() if parent == ancestor]
    return found[1:]


def signal_all(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def reap(child):
    with contextlib.suppress(ChildProcessError):
        while True:
            pid, status = os.wait()
            if pid == child:
                with contextlib.suppress(BrokenPipeError):
                    os.write(1, b"%d\n" % os.waitstatus_to_exitcode(status))


def keep(command):
    """Prints the command's process id, and later its exit status."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    child = os.posix_spawnp(
        command[0], command, os.environ, setsigdef=[signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ],
        file_actions=[(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                      (os.POSIX_SPAWN_DUP2, 2, 1)])
    os.write(1, b"%d\n" % child)
    reaper = threading.Thread(target=reap, args=[child])
    reaper.start()
    sys.stdin.read()
    while reaper.is_alive():
        pids = descendants(os.getpid())
        signal_all(pids, signal.SIGSTOP)  # so that none sees another go
        signal_all(pids, signal.SIGKILL)
        time.sleep(0.01)


if __name__ == "__main__":
    keep(sys.argv[1:])
