"""The package of this build, and docs/first-cluster.md run with it on three machines."""

import os
import shutil
import subprocess

import pytest

from harness import BINARY, is_running
from harness.installed import NAMES, Machine, can_make_machines
from harness.namespaces import Network
from harness.pages import Block, read_page

PAGE = read_page("first-cluster.md")


def output_of(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def make_package(folder):
    if not (shutil.which("dpkg-shlibdeps") and os.access(BINARY.parent / "CPackConfig.cmake",
                                                         os.W_OK)):
        pytest.skip("needs dpkg-dev, and the binary in a build folder of this user's")
    # For any other generator, cpack would first build all of the tests.
    output_of("cpack", "-G", "DEB", "-D", "CPACK_CMAKE_GENERATOR=Ninja",
              "-D", "CPACK_DEBIAN_COMPRESSION_TYPE=none", "-B", folder, cwd=BINARY.parent)
    (package,) = folder.glob("*.deb")
    return package


def check_contents(package):
    depends = output_of("dpkg-deb", "--field", package, "Depends")
    assert "libmicrohttpd12 " in depends and "libsodium" in depends and "cmocka" not in depends
    assert output_of("dpkg-deb", "--info", package, "conffiles").split() == [
        "/etc/shoal/agent.conf", "/etc/needrestart/conf.d/shoal.conf",
        "/etc/needrestart/restart.d/shoal.service"]
    rows = [line.split() for line in output_of("dpkg-deb", "--contents", package).splitlines()]
    assert {row[0] for row in rows} == {"drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--"}
    assert {"./etc/shoal/agent.conf", "./usr/bin/shoal", "./usr/share/man/man1/shoal.1.gz",
            "./usr/share/zsh/vendor-completions/_shoal"} <= {row[-1] for row in rows}


def install_and_join(machines, package):
    install, try_alone = PAGE["Install"]
    make_key, join, list_nodes = PAGE["Join"]
    for machine in machines:
        machine.receive(package)
        machine.run(install)
        machine.start_service()
    machines[0].run(try_alone)
    machines[0].run(make_key)
    for machine in reversed(machines):  # so the others come before the one that they join
        if machine is not machines[0]:
            machine.receive(machines[0].home / "cluster.key")
        machine.run(join)
    for machine in machines:
        machine.watch(list_nodes)


def use(machine):
    set_attribute, match, run = PAGE["Choose a machine"]
    machine.run(set_attribute)
    machine.watch(match)
    machine.run(run)
    array, submit_stuck, why = PAGE["Run many tasks"]
    machine.run(array)
    machine.run(submit_stuck)
    machine.watch(why)


def upgrade_under_a_task(machine):
    machine.run(Block("shoal submit --require name=cedar --lease 1h -- "
                      "sh -c 'echo $$ >>starts; exec sleep 3600'", []))
    machine.watch(Block("grep -sc . starts || true", ["1"]))
    configuration = (machine.root / "etc/shoal/agent.conf").read_text()
    old_program = os.stat(f"/proc/{machine.agent.pid}/exe")
    machine.run(*PAGE["Upgrade"])
    assert not os.path.samestat(os.stat(f"/proc/{machine.agent.pid}/exe"), old_program)
    assert (machine.root / "etc/shoal/agent.conf").read_text() == configuration
    machine.watch(Block("shoal status", ["tasks here 1"]))
    assert is_running(int((machine.home / "starts").read_text()))


def remove_and_purge(machine, other):
    remove, list_nodes = PAGE["Take a machine away"]
    machine.run(remove)
    machine.agent.await_clean_exit()
    other.watch(list_nodes)
    assert (machine.root / "var/lib/shoal/store.db").exists()
    machine.run(Block("sudo dpkg --purge shoal", []))
    assert not (machine.root / "var/lib/shoal").exists()
    assert os.listdir(machine.root / "etc/shoal") == ["cluster.key"]


def test_the_package_makes_a_cluster_as_the_page_says(cluster):
    package = make_package(cluster.root)
    check_contents(package)
    if not can_make_machines():
        pytest.skip("the package is sound; installing it needs root, sudo, a network and overlayfs")
    network = Network(cluster)
    alder, birch, cedar = machines = [Machine(cluster, network, name) for name in NAMES]
    install_and_join(machines, package)
    use(birch)
    upgrade_under_a_task(cedar)
    remove_and_purge(cedar, alder)
    submit, dashboard = PAGE["Use the API and the dashboard"]
    assert '{"ids": ["' in alder.run(submit)
    birch.watch(Block("shoal jobs --all", ["... naps ada ..."]))
    with birch.browse(birch.run(dashboard).strip()) as page:
        page.follow("Jobs")
        page.follow("naps")
        page.await_text("1–12 of 100", ".pager")


def test_the_readme_installs_and_submits_with_the_same_commands():
    _, install, try_out = read_page("../README.md")["A cluster in five minutes"]
    tested = {line for blocks in PAGE.values() for block in blocks
              for line in block.script.splitlines()}
    for line in f"{install.script}\n{try_out.script}".splitlines():
        assert line.partition("  # ")[0].rstrip() in tested
