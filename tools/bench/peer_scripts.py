"""Runs the scripts in peers/, and takes their samples."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from results import Results

SKIPPED_STATUS = 77
PATIENCE_S = 1200  # an installation may take minutes


class PeerScripts:
    def __init__(self, folder: Path, environment: dict[str, str], results: Results) -> None:
        self.folder = folder
        self.environment = {**os.environ, **environment}
        self.results = results

    def execute(self, peer: str, arguments: list[str]) -> tuple[int, str, str]:
        with subprocess.Popen([self.folder / f"{peer}.sh", *arguments], env=self.environment,
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.PIPE, text=True, errors="replace",
                              start_new_session=True) as script:
            try:
                output, complaints = script.communicate(timeout=PATIENCE_S)
                return script.returncode, output, complaints
            except subprocess.TimeoutExpired:
                return 1, "", f"{peer}: it took more than {PATIENCE_S} s\n"
            finally:
                if script.poll() is None:
                    os.killpg(script.pid, signal.SIGTERM)
                    script.communicate()

    def run(self, peer: str, arguments: list[str]) -> None:
        """The samples from before a failure are kept."""
        if peer in self.results.skipped:
            return
        status, output, complaints = self.execute(peer, arguments)
        if status:
            sys.stderr.write(complaints)
            own = [line for line in complaints.splitlines() if line.startswith(f"{peer}: ")]
            why = "; ".join(line.split(": ", 1)[1] for line in own) or f"status {status}"
            (self.results.skipped if status == SKIPPED_STATUS else self.results.failed)[peer] = why
        for line in output.splitlines():
            match line.split():
                case [name, "version", *words] if name == peer:
                    self.results.versions[peer] = " ".join(words)
                case [name, figure, value, _] if name == peer:
                    self.results.add(figure, peer, float(value))
