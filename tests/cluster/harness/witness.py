"""What the tasks themselves say happened. Verdicts come from here, not from Shoal's account."""

import fcntl
import shlex
from collections import namedtuple

from .waiting import PATIENCE_S, wait_until

Start = namedtuple("Start", "label job index attempt node pid time_s")
NOTE_START = ('read -r up _ </proc/uptime; echo "$0 $SHOAL_JOB_ID $SHOAL_TASK_INDEX $SHOAL_ATTEMPT'
              ' $SHOAL_NODE $$ $up"')


class Gate:
    """In a task's script, it waits until the test opens it."""

    def __init__(self, path):
        self._file = path.open("w")
        fcntl.flock(self._file, fcntl.LOCK_EX)

    def __str__(self):
        return f"flock -s {shlex.quote(self._file.name)} true"

    def open(self):
        self._file.close()


class Witness:
    def __init__(self, folder):
        self._folder = folder
        self._journal = folder / "starts"
        self._journal.touch()
        self._journal.chmod(0o666)
        self._gates = []

    def note(self, label):
        """A line of shell that notes the present moment like a start."""
        return f"{NOTE_START.replace('$0', label)} >>{shlex.quote(str(self._journal))}"

    def command(self, label, script=""):
        """Notes its start under a one-word label, and then runs a shell script."""
        return ["/bin/sh", "-c", f"{self.note('$0')}\n{script}", str(label)]

    def task(self, label, script=""):
        """The same, as the last arguments of `submit` or `run`."""
        return ["--", *self.command(label, script)]

    def gate(self):
        self._gates.append(Gate(self._folder / f"gate{len(self._gates)}"))
        return self._gates[-1]

    def open_gates(self):
        for gate in self._gates:
            gate.open()

    def text(self):
        return self._journal.read_text()

    def starts(self, label=None):
        """In the order in which they happened. Their times are seconds since boot."""
        rows = (line.split(" ") for line in self.text().split("\n")[:-1])
        return [Start(name, job, int(index), int(attempt), node, int(pid), float(time_s))
                for name, job, index, attempt, node, pid, time_s in rows if label in (None, name)]

    def labels(self):
        return [start.label for start in self.starts()]

    def nodes(self, label):
        return [start.node for start in self.starts(label)]

    def await_starts(self, label, count=1, patience_s=PATIENCE_S):
        wait_until(lambda: len(self.starts(label)) >= count, f"{count} of {label} have started",
                   patience_s)
        return self.starts(label)
