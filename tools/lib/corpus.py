"""Packs a fuzz corpus into one file, or unpacks it. Each input is a msgpack `bin`.

usage: corpus.py pack FOLDER > FILE
       corpus.py unpack FOLDER < FILE
"""
import hashlib
import sys
from pathlib import Path

SIZE_BYTES = {0xC4: 1, 0xC5: 2, 0xC6: 4}


def pack(folder: Path) -> bytes:
    inputs = sorted(path.read_bytes() for path in folder.iterdir())
    return b"".join(b"\xc6" + len(data).to_bytes(4, "big") + data for data in inputs)


def unpack(packed: bytes, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    at = 0
    while at < len(packed):
        start = at + 1 + SIZE_BYTES[packed[at]]
        at = start + int.from_bytes(packed[at + 1:start], "big")
        data = packed[start:at]
        (folder / hashlib.sha1(data).hexdigest()).write_bytes(data)  # as libFuzzer names it


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in ("pack", "unpack"):
        sys.exit(__doc__)
    if sys.argv[1] == "pack":
        sys.stdout.buffer.write(pack(Path(sys.argv[2])))
    else:
        unpack(sys.stdin.buffer.read(), Path(sys.argv[2]))
