"""`shoal sim`, which needs no agent."""

import json
from collections import Counter

import pytest

from harness.client import Client

HOUR = 3600
SLOTS = [{"name": "n", "cpus": 2, "count": 2}]
ONE_JOB = [{"name": "j", "duration": 10}]


class Simulator:
    def __init__(self, cluster):
        self.work = cluster.work
        self.client = Client(cluster, cluster.root / "no-agent.sock")

    def shoal(self, machines, jobs, queues=None, options=(), status=0):
        """Each file is given as objects, or as the bytes to save."""
        arguments = ["sim", *options]
        for name, content in [("machines", machines), ("jobs", jobs), ("queues", queues)]:
            if isinstance(content, list):
                content = "".join(json.dumps(item) + "\n" for item in content).encode()
            if content is not None:
                (self.work / name).write_bytes(content)
                arguments += [f"--{name}", name]
        return self.client.shoal(*arguments, status=status)

    def run(self, machines, jobs, queues=None, options=()):
        """The report and the trace."""
        done = self.shoal(machines, jobs, queues, ["--json", "--trace", "trace", *options])
        lines = (self.work / "trace").read_text().splitlines()
        return json.loads(done.stdout), [json.loads(line) for line in lines]


@pytest.fixture
def sim(cluster):
    return Simulator(cluster)


def running_at(trace, time):
    return Counter(run["job"] for run in trace if run["start"] <= time < run["end"])


def by_name(rows, key="name"):
    return {row[key]: row for row in rows}


def test_five_hour_tasks_with_preemption(sim):
    report, trace = sim.run(
        [{"name": "n", "cpus": 8, "count": 10}],
        [{"name": "A", "queue": "a", "owner": "ann", "array": "1-200", "duration": 5 * HOUR},
         {"name": "B", "queue": "b", "owner": "bob", "array": "1-2", "at": 60, "duration": HOUR}],
        [{"name": "a", "quota": "50%"}, {"name": "b", "quota": "50%", "preempt": True}])
    assert running_at(trace, 30) == {"A": 80}
    assert running_at(trace, 70) == {"A": 78, "B": 2}
    assert Counter(run["state"] for run in trace) == {"succeeded": 202, "preempted": 2}
    assert list(trace[0]) == ["job", "index", "node", "submitted", "start", "end", "state"]
    assert {run["submitted"] for run in trace if run["job"] == "B"} == {60}
    assert {run["node"] for run in trace} == {f"n-{i}" for i in range(1, 11)}

    assert report["preemptions"] == 2 and report["never_ran"] == []
    assert report["makespan"] == pytest.approx(15 * HOUR, abs=10)
    assert report["use"]["cpus"] == pytest.approx(1002 / (80 * 15), abs=0.001)
    a, b = report["queues"]
    assert (a["name"], a["tasks"], a["preemptions"]) == ("a", 200, 2)
    assert a["wait"]["max"] == pytest.approx(10 * HOUR, abs=10) and b["wait"]["max"] < 10
    first = report["shares"][0]
    assert first["queues"]["b"] == first["owners"]["bob"] == pytest.approx(2 / 1.25, abs=0.01)


def test_real_attributes_arrays_dependencies_and_limits(sim):
    _, trace = sim.run(
        [{"name": "gpu", "cpus": 8, "gpus": 2, "memory": "64G", "resource": {"dongle": 1},
          "attributes": {"tools": ["blender", "nuke"], "os_version": "22.10"}},
         {"name": "picky", "cpus": 8, "accept": "job.owner == 'ann'"},
         {"name": "plain", "cpus": 8, "attributes": {"os_version": 20.04}}],
        [{"name": "frames", "array": "1000-1020x5", "gpus": 1, "duration": "1m",
          "require": "'nuke' in tools && os_version > 22"},
         {"name": "film", "after": "frames", "at": 5, "resource": "dongle=1", "duration": 0},
         {"name": "licensed", "array": "1-4", "limit": "maya", "duration": 2.5,
          "require": "os_version < 21"},
         {"command": ["/bin/slow"], "owner": "ann", "require": "name == 'picky'", "duration": 50,
          "timeout": 5, "retries": 1}],
        [{"limit": "Maya", "max": 2}])
    runs = {name: [run for run in trace if run["job"] == name]
            for name in ["frames", "film", "licensed", "slow"]}
    assert sorted(run["index"] for run in runs["frames"]) == [1000, 1005, 1010, 1015, 1020]
    assert {run["node"] for run in runs["frames"] + runs["film"]} == {"gpu"}
    assert running_at(trace, 1) == {"frames": 2, "licensed": 2, "slow": 1}
    assert 180 <= runs["film"][0]["start"] < 185
    assert {(run["node"], round(run["end"] - run["start"], 6)) for run in runs["licensed"]} == {
        ("plain", 2.5)}
    assert [run["state"] for run in runs["slow"]] == ["failed", "failed"]


def test_it_ends_when_no_job_can_go_further_and_says_why(sim):
    jobs = [{"name": "typo", "require": "cpuz > 0"}, {"name": "huge", "cpus": 99},
            {"name": "parked", "hold": True}, {"name": "behind", "after": "parked"},
            {"name": "unlicensed", "limit": "maya"}, {"name": "capped", "queue": "shut"},
            {"name": "fails", "timeout": 1}, {"name": "doomed", "after": "fails"}, {"name": "ok"}]
    files = (SLOTS, [{**job, "duration": 10} for job in jobs],
             [{"limit": "maya", "max": 0}, {"name": "shut", "max": {"cpus": 0}}])
    report, trace = sim.run(*files)
    assert {run["job"] for run in trace} == {"fails", "ok"}
    never = by_name(report["never_ran"], "job")
    assert {name: row["reason"] for name, row in never.items()} == {
        "typo": "no-match", "huge": "too-large", "parked": "held", "behind": "dependency",
        "unlicensed": "limit", "capped": "quota", "doomed": "dependency"}
    assert "fails" in never["doomed"]["detail"] and "parked" in never["behind"]["detail"]
    text = sim.shoal(*files).stdout
    assert all(word in text for word in ["use of cpus", "MEAN-WAIT", "over time", "cpuz"])


def test_a_machine_that_is_down_loses_its_tasks_and_takes_none(sim):
    _, trace = sim.run(
        [{"name": "flaky", "down": [[100, 500], [400, 1000]]}, {"name": "late", "down": [[0, 700]]},
         {"name": "desk", "cpus": 0, "count": 3}],
        [{"name": "j", "duration": 200}])
    assert [(run["node"], run["state"]) for run in trace] == [
        ("flaky", "lost"), ("late", "succeeded")]
    assert trace[0]["end"] == 100 and 700 <= trace[1]["start"] < 760


def test_the_only_machine_may_be_down_for_a_while_or_for_good(sim):
    report, trace = sim.run(
        [{"name": "only", "down": [[5, 50], [100, None]]}],
        [{"name": name, "at": at, "duration": 10}
         for name, at in [("first", 0), ("second", 20), ("last", 200)]])
    assert [(run["job"], run["state"]) for run in trace] == [
        ("first", "lost"), ("first", "succeeded"), ("second", "succeeded")]
    assert [(row["job"], row["reason"]) for row in report["never_ran"]] == [("last", "no-machine")]


def test_the_same_input_and_seed_give_the_same_bytes(sim):
    def output(seed):
        return sim.shoal([{"name": "n", "count": 5}], [{"array": "1-20", "duration": 3}], b"[]",
                         ["--trace", "-", "--loss", "0.05", "--latency", "2ms", "--seed", seed]
                         ).stdout
    assert output(1) == output(1) != output(2)


def test_files_read_alike_however_they_were_saved(sim):
    clean = sim.shoal(SLOTS, ONE_JOB, [{"name": "default", "surplus": False, "quota": 1}]).stdout
    assert clean == sim.shoal(
        '[\r\n {"Name": "n", "CPUS": "2", "count": 2.0, "down": null},\r\n]'.encode("utf-8-sig"),
        '// one job\n\n{"name": "j", "duration": "10 S"}'.encode("utf-16"),
        b'{"name": "Default", "no-surplus": true, "Quota": "1"}').stdout


@pytest.mark.parametrize("file, entry, words", [
    ("machines", {"name": "m", "cpu": 4}, ['"cpu"', '"cpus"']),
    ("machines", {"name": "n", "count": 2}, ['"name"', "n-1"]),
    ("machines", {"name": "m", "count": 10**9}, ['"count"', "20000"]),
    ("machines", {"name": "m", "count": 19999}, ["20001 machines"]),
    ("machines", {"name": "m", "down": [[9, 5]]}, ['"down"', "ends before"]),
    ("machines", {"name": "m", "down": [5, 9]}, ['"down"', "pairs"]),
    ("machines", {"name": "m", "attributes": {"a": {"b": 1}}}, ['"attributes"', "a must be"]),
    ("machines", {"name": "m", "accept": "job.owner =="}, ['"accept"']),
    ("jobs", {"duratoin": 5}, ['"duratoin"', '"duration"']),
    ("jobs", {"name": "k"}, ['"duration"']),
    ("jobs", {"duration": 5, "at": -1}, ['"at"']),
    ("jobs", {"duration": 5, "queue": "nowhere"}, ["nowhere", "--queues"]),
    ("jobs", {"duration": 5, "limit": "maya"}, ["maya"]),
    ("jobs", {"duration": 5, "after": "nobody"}, ["nobody"]),
    ("jobs", {"name": "k", "duration": 5, "after": "k"}, ["k"]),
    ("jobs", {"duration": 5, "array": "1-5000000"}, ["1000000"]),
    ("queues", {"name": "r", "quota": "140%"}, ['"quota"', "100%"]),
    ("queues", {"name": "r", "topshare": "60%"}, ['"top_share"']),
    ("queues", {"name": "r..s"}, ['"name"']),
    ("queues", {"limit": "maya"}, ['"max"']),
])
def test_an_error_names_the_file_the_line_and_the_key(sim, file, entry, words):
    files = {"machines": SLOTS, "jobs": ONE_JOB, "queues": [{"name": "q"}]}
    done = sim.shoal(**{**files, file: files[file] + [entry]}, status=2)
    assert done.stdout == ""
    for word in [f"{file}: line 2", *words]:
        assert word in done.stderr


@pytest.mark.parametrize("options, status", [
    (["--loss", "1"], 2), (["--latency", "5"], 2), (["--seed", "x"], 2),
    (["--trace", "absent/trace"], 1)])
def test_a_bad_option_is_refused(sim, options, status):
    assert options[1] in sim.shoal(SLOTS, ONE_JOB, None, options, status).stderr
