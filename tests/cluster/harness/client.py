"""The `shoal` command, as one user at one machine's prompt."""

import json
import os
import signal
import subprocess
from pathlib import Path

from .waiting import PATIENCE_S, wait_until

BINARY = Path(os.environ.get("SHOAL_BINARY", Path(__file__).parents[3] / "build/shoal")).resolve()

# A shell's background job ignores SIGINT, and commands would inherit that. A preexec_fn could undo
# it too, but makes every start a full fork of this process.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


class Client:
    def __init__(self, cluster, socket, prefix=()):
        self.cluster = cluster
        self.socket = socket
        self.prefix = list(prefix)

    def spawn(self, *arguments, env=None, **options):
        """Starts a command, with pipes unless told otherwise. The cluster ends it at the latest."""
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE,
                   "stderr": subprocess.PIPE, "text": True, "cwd": self.cluster.work, **options}
        process = subprocess.Popen(
            [*self.prefix, self.cluster.binary, *map(str, arguments)],
            env={**self.cluster.environment, "SHOAL_SOCKET": str(self.socket), **(env or {})},
            **options)
        self.cluster.commands.append(process)
        return process

    def shoal(self, *arguments, status=0, input=None, patience_s=PATIENCE_S, **options):
        """Runs a command to its end, and checks its exit status unless that is None."""
        __tracebackhide__ = True
        if input is not None:
            options["stdin"] = subprocess.PIPE
        process = self.spawn(*arguments, **options)
        stdout, stderr = process.communicate(input, timeout=patience_s)
        if process.returncode < 0 or status not in (None, process.returncode):
            raise AssertionError(f"shoal {' '.join(map(str, arguments))[:500]}: status "
                                 f"{process.returncode}, not {status}\n{stdout}{stderr}")
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def json(self, *arguments):
        return json.loads(self.shoal(*arguments, "--json").stdout)

    def submit(self, *arguments, **options):
        (job,) = self.shoal("submit", *arguments, **options).stdout.splitlines()
        return job

    def wait(self, *jobs, status=0, patience_s=PATIENCE_S):
        __tracebackhide__ = True
        self.shoal("wait", *jobs, "--timeout", int(patience_s), status=status,
                   patience_s=patience_s + PATIENCE_S)

    def show(self, job):
        return self.json("show", job)

    def jobs(self):
        return {job["id"]: job for job in self.json("jobs", "--all")}

    def nodes(self):
        """By name. Of members that share a name, a live one wins."""
        nodes = sorted(self.json("nodes"), key=lambda node: node["state"] == "alive")
        return {node["name"]: node for node in nodes}

    def await_job(self, job, state):
        wait_until(lambda: self.jobs().get(job, {}).get("state") == state, f"{job} is {state}")

    def await_node(self, name, state):
        wait_until(lambda: self.nodes().get(name, {}).get("state") == state, f"{name} is {state}")

    def await_why(self, job, reason):
        def answer():
            why = self.json("why", job)
            return why["reason"] == reason and why
        return wait_until(answer, f"the reason for {job} is {reason}")

    def await_reason(self, job, reason):
        """Returns the detail."""
        return self.await_why(job, reason)["detail"]
