"""Small disks that fill up. They need root."""

import errno

import pytest

from .namespaces import Namespace


class SmallDisk:
    """A tmpfs on the folder, for an agent that has not started. Only the agent sees it there."""

    def __init__(self, agent, folder, size):
        self.namespace = Namespace(agent.cluster, "mount")
        folder.mkdir()
        self.path = self.namespace.mount_tmpfs(folder, size)
        self.path.chmod(0o1777 if folder != agent.data_dir else 0o755)
        agent.agent_prefix += self.namespace.prefix
        self._ballast = self.path / "ballast"

    @classmethod
    def for_data(cls, agent, size="16m"):
        disk = cls(agent, agent.data_dir, size)
        agent.socket = disk.path / "agent.sock"
        return disk

    @classmethod
    def for_scratch(cls, agent, size="16m"):
        folder = agent.cluster.root / f"{agent.name}-scratch"
        agent.agent_env["TMPDIR"] = str(folder)
        return cls(agent, folder, size)

    def take(self, mib):
        with self._ballast.open("ab", buffering=0) as file:
            for _ in range(mib):
                file.write(bytes(1 << 20))

    def fill(self):
        with pytest.raises(OSError) as raised:
            self.take(1000)
        assert raised.value.errno == errno.ENOSPC

    def make_room(self):
        self._ballast.unlink()
