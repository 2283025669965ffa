"""os_version, cuda_version and gpu_driver compare as versions."""


def test_jobs_go_to_machines_by_version(cluster):
    old = cluster.add("old", "--attr", "os_version=8.1", "--attr", "gpu_driver=535.54.03")
    cluster.add("new", "--attr", "os_version=8.10", "--attr", "gpu_driver=535.104.05")
    old.shoal("node", "set", "old", "cuda_version=12.9")
    old.shoal("node", "set", "new", "cuda_version=12.10")

    def machine_for(*options):
        return old.shoal("run", *options, "--", "printenv", "SHOAL_NODE").stdout.strip()

    for requirement in ("os_version >= 8.6", "os_version=8.10", "cuda_version > 12.9",
                        "gpu_driver > 535.100.1", 'gpu_driver > "535.100"'):
        assert machine_for("--require", requirement) == "new"
    assert machine_for("--require", "os_version != 8.10 && cuda_version < 12.10") == "old"
    assert [row["name"] for row in old.json("match", "--prefer", "cuda_version")] == ["new", "old"]
    [new] = [node for node in old.json("nodes") if node["name"] == "new"]
    assert (new["attributes"]["os_version"], new["spellings"]["os_version"]) == (8.1, "8.10")
