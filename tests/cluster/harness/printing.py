"""Tasks that print much, and checks of what arrives."""

import os
import select
import shlex
import sys
import zlib

from .waiting import PATIENCE_S

MIB = 1 << 20
# Each MiB is one line that names its task and its place, so that no loss or swap goes unseen.
PRINTER = """
import os, sys
for number in range(int(sys.argv[1])):
    name = f"{os.environ['SHOAL_TASK_INDEX']}/{number}"
    sys.stdout.buffer.write(name.ljust((1 << 20) - 1, ".").encode() + b"\\n")
"""


def print_mib(count):
    """A line of shell."""
    return f"{sys.executable} -IS -c {shlex.quote(PRINTER)} {count}"


def lines(count, index=0):
    """What print_mib() prints, line by line."""
    for number in range(count):
        yield f"{index}/{number}".ljust(MIB - 1, ".").encode() + b"\n"


def printed(count, index=0):
    return b"".join(lines(count, index))


def checksum(pieces):
    size = crc = 0
    for piece in pieces:
        size, crc = size + len(piece), zlib.crc32(piece, crc)
    return size, crc


def expected(count, indexes=(0,)):
    return checksum(line for index in indexes for line in lines(count, index))


def pieces_of(process):
    """Its standard output as it comes."""
    while True:
        assert select.select([process.stdout], [], [], PATIENCE_S)[0], "no output came"
        if not (piece := os.read(process.stdout.fileno(), MIB)):
            return
        yield piece


def stored_bytes(data_dir):
    """Of captured output, while files come and go."""
    total = 0
    for folder, _, names in os.walk(data_dir / "output"):
        for name in names:
            try:
                total += os.lstat(f"{folder}/{name}").st_size
            except FileNotFoundError:
                pass
    return total
