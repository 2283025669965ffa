"""Wrong clocks for one agent, by libfaketime."""

import time
from pathlib import Path

import pytest

from .namespaces import Namespace

LIBRARY = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
# The library comes before ASan's, and cannot tell the time while ASan's allocator starts.
ASAN_OPTIONS = ":verify_asan_link_order=0:allocator_release_to_os_interval_ms=-1"

DAY_S = 24 * 3600
YEAR_S = 365 * DAY_S

needs_faketime = pytest.mark.skipif(not LIBRARY, reason="needs libfaketime")


class Clock:
    """For an agent that has not started. It needs root. Tasks keep the true time."""

    def __init__(self, agent, offset_s=0, wall_only=True):
        cluster = agent.cluster
        self._file = cluster.root / f"{agent.name}.clock"
        # The library gives all clocks one reading, which must then be credible as an uptime.
        self._base_s = 0 if wall_only else DAY_S - int(time.time())
        self.set(offset_s)
        # The library leaves files there when its process is killed.
        private = Namespace(cluster, "mount")
        private.mount_tmpfs("/dev/shm", "1m")
        agent.agent_prefix += [
            *private.prefix, "env", f"LD_PRELOAD={LIBRARY}", "FAKETIME_NO_CACHE=1",
            f"FAKETIME_TIMESTAMP_FILE={self._file}", "NO_FAKE_STAT=1",
            f"FAKETIME_DONT_FAKE_MONOTONIC={int(wall_only)}",
            f"ASAN_OPTIONS={cluster.environment['ASAN_OPTIONS']}{ASAN_OPTIONS}"]

    def set(self, offset_s):
        draft = self._file.with_suffix(".draft")
        draft.write_text(f"{self._base_s + offset_s:+}\n")
        draft.replace(self._file)
