"""Tasks that each run until the test finishes it, and their own account of what runs at once."""

import os
import shlex
from collections import Counter

from .files import write
from .waiting import wait_until


class Workload:
    """Each task blocks on a pipe of its own. It tells the witness of its `start`, of a `term`
    signal, and of its `end`, all while it holds its slot."""

    def __init__(self, cluster):
        self._witness = cluster.witness
        self._pipes = cluster.root / "pipes"
        self._pipes.mkdir()
        self._pipes.chmod(0o777)

    def script(self, lingers=False):
        """One that lingers runs on after SIGTERM, until it is finished."""
        pipes, note = shlex.quote(str(self._pipes)), self._witness.note
        return f"""end() {{ {note('end')}; exit 0; }}
                   term() {{ {note('term')}; {':' if lingers else 'end'}; }}
                   trap term TERM
                   mkfifo {pipes}/$$ && exec 3<>{pipes}/$$ || exit
                   {note('start')}
                   test -e {pipes}/over || until read -r _ <&3; do :; done
                   rm {pipes}/$$; end"""

    def task(self, lingers=False):
        """The last arguments of `submit`."""
        return ["--", "/bin/sh", "-c", self.script(lingers)]

    def install(self, path):
        """The same as a program, to stand in for one that a page names."""
        write(path, f"#!/bin/sh\n{self.script()}\n", 0o755)

    def _history(self, jobs):
        """What was running, after each note."""
        running = {}
        for note in self._witness.starts():
            if note.label == "start" and (not jobs or note.job in jobs):
                running[note.pid] = note
            elif note.label == "end":
                running.pop(note.pid, None)
            yield running

    def running(self, *jobs):
        """The starts of the running tasks of these jobs, or of all, oldest first."""
        *_, last = {}, *self._history(jobs)
        return list(last.values())

    def peak(self, *jobs):
        return max(map(len, self._history(jobs)), default=0)

    def started(self, *jobs):
        return [note for note in self._witness.starts("start") if not jobs or note.job in jobs]

    def signalled(self):
        return self._witness.starts("term")

    def shares(self, *jobs):
        counts = Counter(start.job for start in self.running())
        return [counts[job] for job in jobs]

    def await_running(self, count, *jobs):
        """Returns their starts."""
        __tracebackhide__ = True
        wait_until(lambda: len(self.running(*jobs)) >= count, f"{count} tasks of {jobs} run")
        return self.running(*jobs)

    def _release(self, start):
        try:
            pipe = os.open(self._pipes / str(start.pid), os.O_RDWR)
        except FileNotFoundError:
            return  # it is ending by itself
        os.write(pipe, b"\n")
        os.close(pipe)

    def finish(self, *starts):
        """They succeed, all at once."""
        for start in starts:
            self._release(start)
        wait_until(lambda: not set(starts) & set(self.running()), "the finished tasks have ended")

    def finish_all(self):
        """Also those that start later."""
        (self._pipes / "over").touch()
        self.finish(*self.running())
