"""Runs the commands of a page of the manual, and compares what they print with what it shows.

A block is a run of lines that are indented by four spaces. If some start with `$ `, those are the
commands and the rest is their output. Otherwise all are commands. In shown output, a job id stands
for any id, `...` stands for any text, and lines may be left out.

A page may show a file of the reader's as `$ cat NAME` and its lines. `shown_files` finds those.
"""

import re
import subprocess
import textwrap
from collections import namedtuple
from pathlib import Path

from .waiting import PATIENCE_S, wait_until

DOCS = Path(__file__).parents[3] / "docs"
BLOCK = r"(?<=\n)    .*\n(?:\n?    .*\n)*"
JOB_ID = r"\b[0-9a-z]{10}-\d+\b"

Block = namedtuple("Block", "script shown")


def parse_block(text):
    lines = [line[4:] for line in text.splitlines()]
    if not lines[0].startswith("$ "):
        return Block("\n".join(lines), [])
    return Block("\n".join(line[2:] for line in lines if line.startswith("$ ")),
                 [line for line in lines if line and not line.startswith("$ ")])


def read_page(path):
    """The blocks under each heading of a file in docs/."""
    _, *parts = re.split(r"^#+ (.*)\n", (DOCS / path).read_text(), flags=re.MULTILINE)
    return {heading: [parse_block(text) for text in re.findall(BLOCK, body)]
            for heading, body in zip(parts[::2], parts[1::2])}


def shown_files(path):
    """The text of each, by name."""
    found = re.findall(r"^    \$ cat (\S+)\n((?:    (?!\$ ).*\n)+)", (DOCS / path).read_text(),
                       flags=re.MULTILINE)
    return {name: textwrap.dedent(text) for name, text in found}


def shows(output, shown):
    """Whether the shown lines are among those of the output, in order."""
    def plain(line):
        return re.sub(JOB_ID, "ID", " ".join(line.split()))
    lines = map(plain, output.splitlines())
    patterns = (".*".join(map(re.escape, plain(line).split("..."))) for line in shown)
    return all(any(re.fullmatch(pattern, line) for line in lines) for pattern in patterns)


class Prompt:
    """A client's shell. Its variables last from block to block, and `prompt[name]` reads one."""

    def __init__(self, client, folder=None):
        cluster = client.cluster
        programs = cluster.root / "prompt"
        if not programs.exists():
            programs.mkdir()
            (programs / "shoal").symlink_to(cluster.binary)
        self._prefix = client.prefix
        self._folder = folder or cluster.work
        self._variables = {**cluster.environment, "SHOAL_SOCKET": str(client.socket),
                           "PATH": f"{programs}:{cluster.environment['PATH']}"}

    def __getitem__(self, name):
        return self._variables[name]

    def _execute(self, script):
        __tracebackhide__ = True
        result = subprocess.run(
            [*self._prefix, "sh", "-aec", f"{script}\nprintf '\\0'; env -0"], cwd=self._folder,
            env=self._variables, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT, text=True, timeout=PATIENCE_S)
        assert result.returncode == 0, f"{script}\nended with {result.returncode}:\n{result.stdout}"
        output, *variables, _ = result.stdout.split("\0")
        self._variables = dict(variable.split("=", 1) for variable in variables)
        return output

    def run(self, block, scaled=None):
        """Every command must succeed. `scaled` replaces texts in them, such as long times."""
        __tracebackhide__ = True
        script = block.script
        for old, new in (scaled or {}).items():
            assert old in script, f"{old} is not in:\n{script}"
            script = script.replace(old, new)
        output = self._execute(script)
        assert shows(output, block.shown), f"the page shows {block.shown}, and not:\n{output}"
        return output

    def watch(self, block):
        """For commands that only look: repeats them until they print what the page shows."""
        __tracebackhide__ = True
        outputs = []

        def is_shown():
            outputs.append(self._execute(block.script))
            return shows(outputs[-1], block.shown)
        try:
            wait_until(is_shown, f"{block.script} prints {block.shown}")
        except AssertionError as error:
            raise AssertionError("\n".join([str(error), *outputs[-1:]])) from None
