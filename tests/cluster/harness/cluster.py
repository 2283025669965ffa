"""A test's agents, with their key and a temporary folder, and the checks that end every test."""

import contextlib
import os
import shutil
import signal
import tempfile
from pathlib import Path

from .agent import Agent
from .client import BINARY, Client
from .keeper import is_running, signal_all
from .ports import reserve_port
from .waiting import wait_until
from .witness import Witness

LOG_TAIL_LINES = 60


class Cluster:
    def __init__(self):
        self._cleanups = contextlib.ExitStack()
        self.root = Path(tempfile.mkdtemp(prefix="shoal-test.", dir="/tmp")).resolve()
        self._cleanups.callback(shutil.rmtree, self.root)
        self.root.chmod(0o755)
        self.work = self._shared_folder("work")  # where commands, and so tasks, run
        self._reports = self._shared_folder("reports")
        self.binary = BINARY
        sanitizers = f"log_path={self._reports}/report:print_stacktrace=1:handle_abort=1"
        self.environment = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": str(self.work),
                            "TMPDIR": str(self._shared_folder("tmp")), "LC_ALL": "C.UTF-8",
                            "ASAN_OPTIONS": sanitizers, "UBSAN_OPTIONS": sanitizers}
        self.agents = []
        self.commands = []
        self.witness = Witness(self.work)
        self.offline = Client(self, self.root / "absent.sock")  # a prompt with no agent
        self.key_file = self.new_key("cluster.key")

    def _shared_folder(self, name):
        (self.root / name).mkdir()
        (self.root / name).chmod(0o777)
        return self.root / name

    def share_binary(self):
        """For other users, who may be unable to reach the build folder."""
        self.binary = Path(shutil.copy(BINARY, self.root))
        self.binary.chmod(0o755)

    def new_key(self, name):
        with (self.root / name).open("w") as file:
            self.offline.shoal("keygen", stdout=file)
        return self.root / name

    def port(self):
        port, lock = reserve_port()
        self._cleanups.enter_context(lock)
        return port

    def running(self):
        return [agent for agent in self.agents if agent.pid]

    def define(self, name, *options, cpus=1, lease=None, host="127.0.0.1", prefix=()):
        """An agent that has not been started, and joins nobody yet."""
        options = ["--cpus", cpus, *(["--lease", lease] if lease else []), *options]
        self.agents.append(Agent(self, name, options, host, prefix))
        return self.agents[-1]

    def add(self, name, *options, via=None, **settings):
        """Starts an agent that joins `via` or the oldest one, and waits until all have met."""
        seeds = [via] if via else self.running()[:1]
        agent = self.define(name, *options, **settings)
        agent.joins = [seed.address for seed in seeds]
        agent.start()
        self.await_converged()
        return agent

    def await_converged(self, agents=None):
        """Each sees each alive, with its attributes."""
        agents = agents or self.running()
        names = {agent.name for agent in agents}
        for agent in agents:
            wait_until(lambda: names <= {name for name, node in agent.nodes().items()
                                         if node["state"] == "alive" and node["attributes"]},
                       f"{agent.name} knows {sorted(names)}")

    def sanitizer_reports(self):
        return "".join(path.read_text(errors="replace") for path in self._reports.iterdir())

    def evidence(self):
        """Pairs of a title and a text, for a failed test."""
        texts = [(f"log of {agent.name}", agent.log()) for agent in self.agents]
        texts.append(("tasks that started", self.witness.text()))
        tails = [(title, "\n".join(text.splitlines()[-LOG_TAIL_LINES:])) for title, text in texts]
        return [*tails, ("sanitizers", self.sanitizer_reports())]

    def finish(self):
        """Every agent is still up, and leaves cleanly. Only then do leaks get reported."""
        agents = self.running()
        assert not [agent.name for agent in agents if not is_running(agent.pid)], "agents died"
        self.witness.open_gates()
        signal_all([agent.pid for agent in agents], signal.SIGCONT)
        signal_all([agent.pid for agent in agents], signal.SIGTERM)
        for agent in agents:
            agent.await_clean_exit()
        assert not os.listdir(self._reports), self.sanitizer_reports()
        # An agent replaces a runner that crashes, so only its log tells.
        for agent in self.agents:
            assert agent.may_lose_runner or "lost the runner" not in agent.log(), "a runner died"

    def destroy(self):
        with self._cleanups:
            for process in self.commands:
                with process:
                    process.kill()
            for agent in self.agents:
                agent.power_off()
            self.witness.open_gates()
