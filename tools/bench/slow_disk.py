"""Adds a delay to every disk sync of the agents and their runners, and checks that it did."""

import os
import subprocess
from pathlib import Path

from agents import Failure


class SlowDisk:
    def __init__(self, folder: Path, delay_ms: int) -> None:
        self.tally = folder / "syncs"
        self.tally.mkdir()
        self.shim = folder.resolve() / "slow_sync.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-D_GNU_SOURCE", "-o", self.shim,
                        "-I", Path(__file__).parents[2], Path(__file__).with_name("slow_sync.c")],
                       check=True)
        self.environment = {"LD_PRELOAD": str(self.shim), "SLOW_SYNC_TALLY": str(self.tally),
                            "SLOW_SYNC_US": str(1000 * delay_ms)}

    def syncs(self, pid: int) -> int:
        """How many of the process's syncs have been delayed."""
        file = self.tally / str(pid)
        return file.stat().st_size if file.exists() else 0

    def check(self, pid: int) -> None:
        if not self.syncs(pid):
            raise Failure(f"no sync of process {pid} was delayed: is it linked statically?")
        for info in Path(f"/proc/{pid}/fdinfo").iterdir():
            try:
                flags = int(info.read_text().split("flags:")[1].split()[0], 8)
            except FileNotFoundError:  # closed meanwhile
                continue
            if flags & os.O_DSYNC:
                raise Failure(f"process {pid} syncs by O_DSYNC, which slow_sync.c does not delay")
