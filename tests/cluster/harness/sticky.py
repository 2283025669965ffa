"""Calls of an agent that hang for as long as a test wants, from that agent's next start."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

TOP = Path(__file__).parents[3]


class Sticky:
    """Preloads a library whose calls wait while the file that `variable` names exists."""

    def __init__(self, agent, folder, source, variable, *settings):
        folder.mkdir()
        self._flag = folder / "stuck"
        library = folder / "library.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-I", TOP, "-o", library,
                        TOP / source], check=True)
        agent.agent_prefix += [
            "env", f"LD_PRELOAD={library}", f"{variable}={self._flag}", *settings,
            f"ASAN_OPTIONS={agent.cluster.environment['ASAN_OPTIONS']}:verify_asan_link_order=0"]

    def calls_held_up(self):
        return self._flag.stat().st_size

    @contextmanager
    def stuck(self):
        self._flag.touch()
        try:
            yield
        finally:
            self._flag.unlink()


class StickyDisk(Sticky):
    def __init__(self, agent):
        folder = agent.cluster.root / "syncs"
        super().__init__(agent, folder, "tools/bench/slow_sync.c", "SLOW_SYNC_STUCK",
                         "SLOW_SYNC_US=0", f"SLOW_SYNC_TALLY={folder}")


class StickyAccounts(Sticky):
    def __init__(self, agent):
        super().__init__(agent, agent.cluster.root / "look-ups", "tests/cluster/stuck_accounts.c",
                         "STUCK_ACCOUNTS")
