"""The layering check passes a clean tree, and catches each kind of planted violation."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[2] / "tools/lib/layering.py"
CLEAN = {
    "gossip/low.h": "int low(char *text);\n",
    "gossip/low.c": """
        #include <stdio.h>
        static const char *const names[] = {"a", "b"};
        int low(char *text) { return snprintf(text, 2, "%s", names[*text & 1]); }
    """,
    "match/middle.c": '#include "gossip/low.h"\nint middle(char *text) { return low(text); }\n',
    "node/core/high.c": "int middle(char *text);\nint high(char *text) { return middle(text); }\n",
    "node/io/disk.h": '#include <unistd.h>\n#include "node/core/high.h"\n',
}


def check(root, planted, others=()):
    for name, text in {**CLEAN, **planted}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    libraries = []
    for folder in ["gossip", "match", "node/core", *others]:
        sources = sorted((root / folder).glob("*.c"))
        objects = [source.with_suffix(".o") for source in sources]
        libraries.append(root / folder / "lib.a")
        subprocess.run(["cc", "-c", "-fPIC", "-I", root, *sources], cwd=root / folder, check=True)
        subprocess.run(["ar", "rc", libraries[-1], *objects], check=True)
    libraries.insert(3, "--")
    return subprocess.run([sys.executable, CHECK, root, *libraries], capture_output=True, text=True)


def test_a_clean_tree_passes(tmp_path):
    result = check(tmp_path, {})
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("file, header", [
    ("gossip/bad.h", '"match/expr.h"'),
    ("gossip/bad.h", "<match/expr.h>"),
    ("gossip/bad.h", '"../match/expr.h"'),
    ("gossip/bad.h", '"gossip/../match/expr.h"'),
    ("match/place/bad.h", '"node/core/job.h"'),
    ("node/core/bad.h", '"node/io/disk.h"'),
    ("node/core/bad.h", '"node/agent.h"'),
    ("node/io/bad.h", '"tools/cli/table.h"'),
    ("tools/cli/bad.h", '"tests/check.h"'),
    ("node/core/bad.h", "<uv.h>"),
    ("match/bad.h", "<time.h>"),
])
def test_a_wrong_include_is_caught(tmp_path, file, header):
    result = check(tmp_path, {file: f"\n#  include {header}\n"})
    assert result.returncode == 1
    assert f"{file}:2:" in result.stderr
    assert header[1:-1] in result.stderr


@pytest.mark.parametrize("folder, code, culprit", [
    ("node/core", '#include <stdio.h>\nvoid *f(void) { return fopen("x", "r"); }', "uses fopen"),
    ("node/core", "long time(long *);\nlong f(void) { return time(0); }", "uses time"),
    ("match", '#include <stdlib.h>\nchar *f(void) { return getenv("X"); }', "uses getenv"),
    ("match", "#include <stdlib.h>\nint f(void) { return rand(); }", "uses rand"),
    ("gossip", "int middle(char *);\nint f(void) { return middle(0); }", "uses middle"),
    ("gossip", "int counter = 1;", "counter"),
    ("match", "int f(void) { static int calls; return ++calls; }", "calls"),
    ("node/core", "_Thread_local int last;", "last"),
    ("node/core", 'const char *labels[] = {"a"};', "labels"),
])
def test_impure_code_is_caught(tmp_path, folder, code, culprit):
    result = check(tmp_path, {f"{folder}/bad.c": code + "\n"})
    assert result.returncode == 1
    assert "bad.o" in result.stderr
    assert culprit in result.stderr


@pytest.mark.parametrize("text, status", [
    ("int middle(char *text) { return *text; }", 1),
    ("int high = 1;", 1),
    ("static int middle = 1; int helper(void) { return middle++; }", 0),
])
def test_a_global_symbol_is_defined_once(tmp_path, text, status):
    result = check(tmp_path, {"tests/helper.c": text}, others=["tests"])
    assert (result.returncode, "also defined" in result.stderr) == (status, bool(status))
