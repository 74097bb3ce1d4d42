"""The defaults follow the cores and the memory that a container is given."""

from types import SimpleNamespace

import pytest

from leafpool_search import BatchCost, load_game
from leafpool_server import machine
from leafpool_server.catalog import defaults

GIB = 2**30
V2, V1 = "0::/pods/own\n", "5:memory:/pods/own\n3:cpu,cpuacct:/pods/own\n"


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """Return a function that puts this process in cgroups, on 64 cores and 64 GiB."""
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "physical_memory", lambda: 64 * GIB)
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda _: range(64), raising=False)

    def write(own, files):
        for name, text in {"own": own, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(text) if name == "own" else f"{text}\n")

    return write


@pytest.mark.parametrize(
    ("own", "files", "gib"),
    [
        (V2, {"pods/own/memory.max": "max"}, 64),
        (V2, {"pods/own/memory.max": 12 * GIB}, 12),
        (V2, {"pods/own/memory.max": "max", "pods/memory.max": 8 * GIB}, 8),
        ("0::/\n", {"memory.max": 4 * GIB}, 4),
        (V1, {"memory/pods/own/memory.limit_in_bytes": 12 * GIB}, 12),
        (V1, {"memory/memory.limit_in_bytes": 4 * GIB}, 4),  # Docker mounts only its own group.
        (V1, {"memory/memory.limit_in_bytes": 2**63 - 4096}, 64),
    ],
)
def test_a_full_default_budget_fits_in_the_cgroup(cgroups, own, files, gib):
    cgroups(own, files)
    assert machine.usable_memory() == gib * GIB
    budget_mb = defaults.tree_memory_mb(cache_mb=256)
    assert gib * 1024 / 4 < budget_mb < (gib * 1024 - defaults.BASE_MB - 256) / 1.3


def test_a_tiny_container_still_has_a_budget(cgroups):
    cgroups(V2, {"memory.max": GIB // 2})
    assert defaults.tree_memory_mb(cache_mb=256) == defaults.MIN_TREE_MEMORY_MB


def test_a_system_without_cgroups(cgroups):
    assert (machine.usable_cores(), machine.usable_memory()) == (64, 64 * GIB)


def v1_quota(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("own", "files", "cores", "threads"),
    [
        (V2, {"pods/own/cpu.max": "max 100000"}, 64, defaults.MAX_SEARCH_THREADS),
        (V2, {"pods/own/cpu.max": "800000 100000", "pods/cpu.max": "400000 100000"}, 4, 3),
        (V2, {"pods/own/cpu.max": "50000 100000"}, 1, 1),
        (V1, v1_quota("cpu/pods/own", -1), 64, defaults.MAX_SEARCH_THREADS),
        (V1, v1_quota("cpu", -1) | v1_quota("cpu/pods/own", 300_000), 3, 2),
    ],
)
def test_search_threads_follow_the_quota_of_cores(cgroups, own, files, cores, threads):
    cgroups(own, files)
    assert machine.usable_cores() == cores
    assert defaults.search_threads(load_game("shogi"), [SimpleNamespace(cost=None)]) == threads


def test_a_slow_model_needs_one_search_thread(cgroups):
    slow = SimpleNamespace(cost=BatchCost(fixed=1e-3, per_row=1e-3))
    assert defaults.search_threads(load_game("shogi"), [slow]) == 1
