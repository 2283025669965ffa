"""The README's first screen, from a fresh clone to the job in the dashboard, with its time.

`tools/packaging/check readme` makes the clone and runs this. It builds, so it is not part of CI.
"""

import subprocess
import time

import pytest

from harness import BINARY
from harness.installed import NAMES, Machine
from harness.pages import Block, read_page

CLONE = BINARY.parents[1]
BUILD, INSTALL, TRY_OUT = read_page(CLONE / "README.md")["A cluster in five minutes"]


@pytest.fixture
def build_s():
    start_s = time.monotonic()
    subprocess.run(["sh", "-ec", BUILD.script], cwd=CLONE, check=True)
    return time.monotonic() - start_s


def test_three_machines_run_a_job_that_the_dashboard_shows(build_s, cluster, network):
    machines = [Machine(cluster, network, name) for name in NAMES]
    start_s = time.monotonic()
    # The package's service starts between the first command and the rest.
    install, join = INSTALL.script.split("\n", 1)
    for machine in machines:
        machine.receive(*CLONE.glob("build-package/shoal_*.deb"))
        machine.receive(CLONE / "cluster.key")
        machine.run(Block(install, []))
        machine.start_service()
        machine.run(Block(join, []))
    output = machines[1].run(TRY_OUT)
    print(output)
    with machines[1].browse(output.split()[-1]) as page:
        page.follow("Machines")
        page.await_rows("Machines", [[name, "alive"] for name in NAMES])
        page.follow("Jobs")
        page.await_text("naps", "table")
        page.follow("naps")
        for text in [*NAMES, "succeeded"]:
            page.await_text(text, 'table[aria-label="Tasks"]')
        assert not page.complaints()
    print(f"Building took {build_s:.0f} s, and the rest {time.monotonic() - start_s:.0f} s.")
