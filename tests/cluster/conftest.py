import os

import pytest

from harness import Accounts, Cluster
from harness.files import hiding, make_home
from harness.namespaces import Network
from harness.stalls import Stalls
from harness.workload import Workload


@pytest.fixture
def cluster():
    os.umask(0o022)
    cluster = Cluster()
    with Stalls(cluster):
        yield cluster
    cluster.destroy()


@pytest.fixture
def witness(cluster):
    return cluster.witness


@pytest.fixture
def workload(cluster):
    return Workload(cluster)


@pytest.fixture
def accounts(cluster):
    cluster.share_binary()
    return Accounts(cluster.root / "accounts")


@pytest.fixture
def network(cluster):
    return Network(cluster)


@pytest.fixture
def solo(cluster):
    """A cluster of one machine with two cpus."""
    return cluster.add("solo", cpus=2)


@pytest.fixture
def front(cluster):
    """A machine that only submits. Its tasks run on `worker`, which has one cpu."""
    front = cluster.add("front", cpus=0)
    cluster.add("worker")
    return front


@pytest.fixture
def home(cluster):
    """A submit directory that can be hidden from a worker."""
    return make_home(cluster)


@pytest.fixture
def apart(cluster, home):
    """A submit machine whose worker, of four cpus, lacks that directory."""
    front = cluster.add("front", cpus=0)
    cluster.add("worker", cpus=4, prefix=hiding(home.parent))
    return front


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item):
    """After a test's body has passed: a crash, a leak or a stray process still fails it."""
    if "cluster" in item.funcargs:
        item.funcargs["cluster"].finish()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if report.failed and call.when != "teardown" and "cluster" in item.funcargs:
        report.sections += [part for part in item.funcargs["cluster"].evidence() if part[1]]
