"""Checks that includes point one way, and that the core is pure.

Usage: layering.py ROOT LIBRARY... [-- OTHER_LIBRARY...]

The libraries are the pure ones, lowest first. Includes alone cannot show purity (stdio.h has both
snprintf and fopen), so their symbols are read too: each may use only itself, those before it and
the functions listed here, and may define nothing that can be written to.

No global symbol may be defined twice in all the libraries, since a linker silently takes the first.
"""

import os
import re
import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Iterator, NamedTuple

# Lowest first. A file belongs to the first that holds it, and includes none after that.
LAYERS = ["gossip", "match", "node/core", "node", "tools", "tests"]
PURE_LAYERS = LAYERS[:3]

PURE_HEADERS = """
    arpa/inet.h assert.h ctype.h errno.h float.h inttypes.h limits.h math.h stdalign.h stdarg.h
    stdbool.h stddef.h stdint.h stdio.h stdlib.h string.h strings.h
    lz4.h msgpack.h msgpack/*.h pcre2.h sodium.h
""".split()

PURE_FUNCTIONS = """
    abort assert_fail calloc free malloc realloc reallocarray
    memchr memcmp memcpy memmem memmove memrchr memset explicit_bzero
    strcasecmp strcasestr strchr strchrnul strcmp strcpy strcspn strlen strncasecmp strncmp strncpy
    strnlen strpbrk strrchr strsep strspn strstr strverscmp
    snprintf vsnprintf strtod strtol strtoll strtoul strtoull errno_location
    ctype_b_loc ctype_tolower_loc ctype_toupper_loc tolower toupper
    abs labs llabs bsearch qsort qsort_r
    ceil exp exp2 fabs floor fmax fmin fmod ldexp llrint llround log log10 log2 lround nearbyint
    pow rint
    round sqrt trunc
    htonl htons ntohl ntohs inet_ntop inet_pton
    LZ4_* msgpack_* pcre2_*
    crypto_aead_*crypt crypto_aead_*crypt_detached crypto_auth crypto_auth_verify crypto_generichash
    crypto_generichash_init crypto_generichash_update crypto_generichash_final
    crypto_auth_hmacsha256 crypto_auth_hmacsha256_init crypto_auth_hmacsha256_update
    crypto_auth_hmacsha256_final crypto_hash_sha256*
    crypto_kdf_derive_from_key crypto_scalarmult crypto_scalarmult_base crypto_shorthash
    sodium_base642bin sodium_bin2base64 sodium_bin2hex sodium_hex2bin sodium_memcmp sodium_memzero
    GLOBAL_OFFSET_TABLE_ stack_chk_fail stack_chk_guard popcountdi2 udivti3 umodti3
""".split()

# .data.rel.ro holds constant tables of pointers, which only the loader writes.
READ_ONLY_SECTIONS = (".text", ".rodata", ".data.rel.ro")
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)[>"]')


class Symbol(NamedTuple):
    file: str
    name: str
    kind: str
    section: str


def is_listed(name: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def layer_of(path: str) -> str | None:
    return next((layer for layer in LAYERS if path.startswith(layer + "/")), None)


def include_problem(layer: str, header: str, quoted: bool) -> str | None:
    target = layer_of(os.path.normpath(header))
    if target:
        if LAYERS.index(target) > LAYERS.index(layer):
            return f"{layer} may not include {header}: includes point towards gossip"
    elif quoted or ".." in header:
        return f"name {header} by its path from the repository's root"
    elif layer in PURE_LAYERS and not is_listed(header, PURE_HEADERS):
        return f"{layer} is pure, and may not include <{header}>"
    return None


def check_includes(root: Path) -> Iterator[str]:
    for path in sorted(root.glob("*/**/*.[ch]")):
        name = path.relative_to(root).as_posix()
        layer = layer_of(name)
        if not layer:
            continue
        for number, line in enumerate(path.read_text(errors="replace").splitlines(), 1):
            found = INCLUDE.match(line)
            if found and (problem := include_problem(layer, found[2], found[1] == '"')):
                yield f"{name}:{number}: {problem}"


def read_symbols(library: str) -> Iterator[Symbol]:
    listing = subprocess.check_output(["nm", "--format=sysv", "-A", library], text=True)
    for line in listing.splitlines():
        fields = [field.strip() for field in line.split("|")]
        if len(fields) == 7:
            file, _, name = fields[0].rpartition(":")
            yield Symbol(file, name, kind=fields[2], section=fields[6])


def plain_name(name: str) -> str:
    """Undoes the C library's renamings: __isoc23_strtol and __memcpy_chk are strtol and memcpy."""
    return re.sub(r"^_+(isoc\d+_)?|_chk$", "", name)


def check_symbols(libraries: list[str]) -> Iterator[str]:
    defined: set[str] = set()
    for library in libraries:
        symbols = list(read_symbols(library))
        defined |= {s.name for s in symbols if s.section != "*UND*" and s.kind.isupper()}
        for file, name, _, section in symbols:
            if section == "*UND*":
                if name not in defined and not is_listed(plain_name(name), PURE_FUNCTIONS):
                    yield f"{file}: uses {name}, which is neither below it nor listed as pure"
            elif not section.startswith(READ_ONLY_SECTIONS):
                yield f"{file}: {name} is a mutable global: make it const, or move it to a struct"


def check_duplicates(libraries: list[str]) -> Iterator[str]:
    homes: dict[str, str] = {}
    for library in libraries:
        for file, name, kind, _ in read_symbols(library):
            if kind in ("T", "D", "B", "R") and homes.setdefault(name, file) != file:
                yield f"{file}: {name} is also defined in {homes[name]}: rename one"


def main() -> int:
    if len(sys.argv) < 2:
        print(__doc__, file=sys.stderr)
        return 2
    words = sys.argv[2:]
    pure = words[:words.index("--")] if "--" in words else words
    problems = [*check_includes(Path(sys.argv[1])), *check_symbols(pure),
                *check_duplicates(pure + words[len(pure) + 1:])]
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
