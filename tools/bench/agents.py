"""Real agents on loopback, for as long as a measurement takes."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Callable, Iterator, NamedTuple, Sequence

PATIENCE_S = 120


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit(f"bench: gave up waiting for {what}")
        time.sleep(0.02)


def free_address() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def pss_kib(pid: int) -> int:
    """Of a process and all below it."""
    process = Path(f"/proc/{pid}")
    lines = (process / "smaps_rollup").read_text().splitlines()
    own = next(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split()
    return own + sum(pss_kib(int(child)) for child in children)


class Cost(NamedTuple):
    """Of a command. The CPU time and the peak memory are sums, of the client's and the agent's."""
    wall_ms: float
    cpu_ms: float
    peak_mib: float


class Agent:
    def __init__(self, binary: Path, folder: Path, options: list[str]) -> None:
        self.binary = binary
        self.folder = folder
        self.address = free_address()
        self.log = folder.with_suffix(".log")
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [str(binary), "agent", "--name", folder.name, "--data-dir", str(folder),
                 "--listen", self.address, *options],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)

    def command(self, verb: str, *arguments: str) -> list[str]:
        return [str(self.binary), verb, "--socket", str(self.folder / "agent.sock"), *arguments]

    def ask(self, verb: str, *arguments: str) -> str:
        result = subprocess.run(self.command(verb, *arguments), capture_output=True, text=True)
        if result.returncode:
            raise SystemExit(f"bench: shoal {verb} failed: {result.stderr}")
        return result.stdout

    def cpu_s(self) -> float:
        """Without its runner."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_mib(self) -> float:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:")) / 1024

    def measure(self, verb: str, *arguments: str) -> tuple[Cost, str]:
        """Like `ask`, with what it cost."""
        began_s, began_cpu_s = time.perf_counter(), self.cpu_s()
        with subprocess.Popen(self.command(verb, *arguments), stdout=subprocess.PIPE,
                              text=True) as client:
            output = client.stdout.read() if client.stdout else ""
            _, status, usage = os.wait4(client.pid, 0)
        if status:
            raise SystemExit(f"bench: shoal {verb} failed")
        return Cost((time.perf_counter() - began_s) * 1000,
                    (self.cpu_s() - began_cpu_s + usage.ru_utime + usage.ru_stime) * 1000,
                    self.peak_mib() + usage.ru_maxrss / 1024), output

    def json(self, verb: str, *arguments: str) -> Any:
        return json.loads(self.ask(verb, "--json", *arguments))

    def known_machines(self) -> int:
        if self.process.poll() is not None:
            raise SystemExit(f"bench: an agent ended: {self.log.read_text()}")
        result = subprocess.run(self.command("nodes", "--json"), capture_output=True)
        nodes = [] if result.returncode else json.loads(result.stdout)
        return sum(1 for node in nodes if node["attributes"])

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(PATIENCE_S)
        finally:
            self.process.kill()


@contextmanager
def cluster(binary: Path, slots: list[int], flags: Sequence[str] = ()) -> Iterator[list[Agent]]:
    """One agent for each number of slots. They have met, and each that can has run a task."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the agents are stopped
    with tempfile.TemporaryDirectory(prefix="shoal-bench.") as folder, ExitStack() as stack:
        key = Path(folder, "key")
        with key.open("w") as file:
            subprocess.run([binary, "keygen"], stdout=file, check=True)
        agents: list[Agent] = []
        for index, cpus in enumerate(slots):
            options = ["--key-file", str(key), "--cpus", str(cpus), *flags]
            options += ["--join", agents[0].address] if agents else []
            agents.append(Agent(binary, Path(folder, f"n{index}"), options))
            stack.callback(agents[-1].stop)
            wait_until(lambda: all(a.known_machines() == len(agents) for a in agents), "a join")
        for agent, cpus in zip(agents, slots):
            if cpus:
                agents[0].ask("run", "--require", f"name={agent.folder.name}", "--", "/bin/true")
        yield agents
